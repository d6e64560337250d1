//! Offsets by time and by leader epoch.

use std::rc::Rc;

use bytes::Bytes;
use corelog_wire::{LeaderEpoch, Offset, PartitionId, batch};

use super::{Read, ReadError, Store, Transfer};
use crate::Oversize;
use crate::limits::CHUNK_BYTES;
use crate::log::segment::{Segment, batches};

/// The batch that holds the first record at or after a time.
#[derive(Debug)]
pub struct Found {
    pub leader_epoch: LeaderEpoch,
    batch: Bytes,
    timestamp: i64,
}

impl Found {
    /// The record's offset and timestamp. This may decompress the batch, which takes a while.
    pub fn record(&self) -> Option<(Offset, i64)> {
        batch::first_at_or_after(&self.batch, self.timestamp, Offset(0)).ok().flatten()
    }
}

impl Store {
    /// The first batch below the high watermark that has a record at or after `timestamp`.
    pub async fn find_time(
        self: &Rc<Self>,
        id: PartitionId,
        timestamp: i64,
    ) -> Result<Option<Found>, ReadError> {
        let shared = self.readable(id)?;
        let view = {
            let partition = shared.borrow();
            let reaches = |segment: &&Segment| segment.end.max_timestamp >= timestamp;
            let Some(segment) = partition.log.segments().find(reaches) else { return Ok(None) };
            self.view(&partition, segment.id.base)
        };
        let from =
            async { view.mark(view.last_where(0, |m| m.max_timestamp < timestamp).await?).await };
        let mut offset = from.await.map_err(|cause| self.unreadable(cause))?.offset;
        loop {
            let (max_bytes, oversize, transfer) = (CHUNK_BYTES, Oversize::Allow, Transfer::Checked);
            let records =
                self.read(Read { partition: id, offset, max_bytes, oversize, transfer }).await?;
            for slice in &records.memory {
                if let Some((place, header)) =
                    batches(slice).find(|(_, b)| b.max_timestamp >= timestamp)
                {
                    let (leader_epoch, batch) = (header.leader_epoch, slice.slice(place));
                    return Ok(Some(Found { leader_epoch, batch, timestamp }));
                }
            }
            if records.memory.is_empty() {
                return Ok(None);
            }
            offset = records.next;
        }
    }

    /// The largest timestamp among the synced records, if there are any.
    pub fn max_timestamp(&self, id: PartitionId) -> Result<Option<i64>, ReadError> {
        let partition = self.readable(id)?;
        let partition = partition.borrow();
        let ends =
            partition.log.sealed.iter().map(|segment| segment.end).chain([partition.durable]);
        Ok(ends.filter(|end| end.position > 0).map(|end| end.max_timestamp).max())
    }

    /// The epoch in which `offset` was written.
    pub fn epoch_at(
        &self,
        id: PartitionId,
        offset: Offset,
    ) -> Result<Option<LeaderEpoch>, ReadError> {
        Ok(self.readable(id)?.borrow().log.epochs.at(offset))
    }

    /// The latest epoch up to `epoch` that wrote to the log, and the offset where it ends.
    pub fn end_of_epoch(
        &self,
        id: PartitionId,
        epoch: LeaderEpoch,
    ) -> Result<(LeaderEpoch, Offset), ReadError> {
        let partition = self.readable(id)?;
        let partition = partition.borrow();
        Ok(partition.log.epochs.end_of(epoch, partition.durable.offset))
    }
}
