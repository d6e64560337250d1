//! Offsets by time and by leader epoch. A search by time sees no record below the log start.

use std::rc::Rc;

use bytes::Bytes;
use corelog_wire::batch::{self, BatchHeader};
use corelog_wire::limits::MAX_DECOMPRESSED_BYTES;
use corelog_wire::{LeaderEpoch, Offset, PartitionId};

use super::{Read, ReadError, Records, Store, Transfer};
use crate::Oversize;
use crate::limits::CHUNK_BYTES;
use crate::log::segment::{Segment, batches};

/// The batch that holds the first record at or after a time.
#[derive(Clone, Debug)]
pub struct Found {
    pub leader_epoch: LeaderEpoch,
    batch: Bytes,
    timestamp: i64,
    log_start: Offset,
}

impl Found {
    /// The record's offset and timestamp. This may decompress the batch, which takes a while.
    pub fn record(&self) -> Option<(Offset, i64)> {
        batch::first_at_or_after(&self.batch, self.timestamp, self.log_start).ok().flatten()
    }

    /// [`Self::record`] for a shard's own thread: `None` if that would decompress more.
    pub fn record_within(&self, max_decompressed_bytes: usize) -> Option<Option<(Offset, i64)>> {
        let Found { batch, timestamp, log_start, .. } = self;
        batch::first_at_or_after_within(batch, *timestamp, *log_start, max_decompressed_bytes)
            .map(|found| found.ok().flatten())
    }
}

/// The batches that compaction has not emptied.
fn batches_in(records: &Records) -> impl Iterator<Item = (BatchHeader, Bytes)> {
    let slices = records.memory.iter();
    slices
        .flat_map(|slice| batches(slice).map(|(place, header)| (header, slice.slice(place))))
        .filter(|(header, _)| header.record_count > 0)
}

/// The largest timestamp from `start` on, in a batch that has been checked.
fn max_timestamp_in(batch: &[u8], start: Offset) -> Option<i64> {
    let mut largest = None;
    let visited = batch::visit_keys(batch, MAX_DECOMPRESSED_BYTES, |records| {
        let kept = records.iter().filter(|record| record.offset >= start);
        largest = largest.max(kept.map(|record| record.timestamp).max());
    });
    visited.ok().and(largest)
}

/// Searches again whenever an end of the log has passed the place that the search had reached.
async fn settled<T>(search: impl AsyncFn() -> Result<T, ReadError>) -> Result<T, ReadError> {
    loop {
        match search().await {
            Err(ReadError::OutOfRange) => {}
            result => return result,
        }
    }
}

impl Store {
    /// The first batch below the high watermark that has a record at or after `timestamp`.
    pub async fn find_time(
        self: &Rc<Self>,
        id: PartitionId,
        timestamp: i64,
    ) -> Result<Option<Found>, ReadError> {
        settled(async || self.try_find_time(id, timestamp).await).await
    }

    async fn try_find_time(
        self: &Rc<Self>,
        id: PartitionId,
        timestamp: i64,
    ) -> Result<Option<Found>, ReadError> {
        let shared = self.readable(id)?;
        let mut offset = shared.borrow().log.start();
        // The first segment may owe its largest timestamp to a record below the log start.
        loop {
            let (view, end) = {
                let partition = shared.borrow();
                let reaches =
                    |s: &&Segment| s.end.offset > offset && s.end.max_timestamp >= timestamp;
                let Some(segment) = partition.log.segments().find(reaches) else { return Ok(None) };
                (self.view(&partition, segment.id.base), segment.end.offset)
            };
            let from = async move {
                view.mark(view.last_where(0, |mark| mark.max_timestamp < timestamp).await?).await
            };
            let from = from.await.map_err(|cause| self.unreadable(&shared, end + -1, cause))?;
            offset = offset.max(from.offset);
            while offset < end {
                let Some(records) = self.read_on(id, offset).await? else { return Ok(None) };
                let log_start = records.bounds.log_start;
                for (header, batch) in batches_in(&records) {
                    let leader_epoch = header.leader_epoch;
                    let found = Found { leader_epoch, batch, timestamp, log_start };
                    if header.max_timestamp >= timestamp
                        && (header.base_offset >= log_start || self.has_record(found.clone()).await)
                    {
                        return Ok(Some(found));
                    }
                }
                offset = records.next;
            }
        }
    }

    async fn has_record(&self, found: Found) -> bool {
        let _alone = self.searching.lock().await;
        self.volume.scheduler.offload(move || found.record().is_some()).await
    }

    /// `None` at the high watermark.
    async fn read_on(
        self: &Rc<Self>,
        partition: PartitionId,
        offset: Offset,
    ) -> Result<Option<Records>, ReadError> {
        self.volume.scheduler.yield_if_needed().await;
        let (max_bytes, oversize, transfer) = (CHUNK_BYTES, Oversize::Allow, Transfer::Checked);
        let records = self.read(Read { partition, offset, max_bytes, oversize, transfer }).await?;
        Ok(Some(records).filter(|records| !records.memory.is_empty()))
    }

    /// The largest timestamp among the synced records, if there are any.
    pub async fn max_timestamp(self: &Rc<Self>, id: PartitionId) -> Result<Option<i64>, ReadError> {
        settled(async || self.try_max_timestamp(id).await).await
    }

    async fn try_max_timestamp(self: &Rc<Self>, id: PartitionId) -> Result<Option<i64>, ReadError> {
        let shared = self.readable(id)?;
        let (view, start, first, mut largest) = {
            let partition = shared.borrow();
            let start = partition.log.start();
            let ends = partition.log.sealed.iter().map(|segment| segment.end);
            let mut ends = ends
                .chain([partition.durable])
                .filter(|end| end.position > 0 && end.offset > start);
            let Some(first) = ends.next() else { return Ok(None) };
            (self.view(&partition, start), start, first, ends.map(|end| end.max_timestamp).max())
        };
        // Only the first segment can have records below the log start.
        let may_be_below_start = async move {
            if view.segment.id.base >= start || largest >= Some(first.max_timestamp) {
                return Ok(false);
            }
            let after = view.last_where(0, |mark| mark.offset < start).await? + 1;
            Ok(after > view.last() || view.mark(after).await?.max_timestamp >= first.max_timestamp)
        };
        if !may_be_below_start.await.map_err(|cause| self.unreadable(&shared, start, cause))? {
            return Ok(largest.max(Some(first.max_timestamp)));
        }
        let mut offset = start;
        while offset < first.offset
            && let Some(records) = self.read_on(id, offset).await?
        {
            for (header, batch) in batches_in(&records) {
                largest = largest.max(if header.base_offset >= start {
                    Some(header.max_timestamp)
                } else {
                    let _alone = self.searching.lock().await;
                    self.volume.scheduler.offload(move || max_timestamp_in(&batch, start)).await
                });
            }
            offset = records.next;
        }
        Ok(largest)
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
