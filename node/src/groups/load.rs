//! Makes a coordinator by replaying its partition. Every record is replayed, or the load fails:
//! passing over one could give a partition two owners, or move a group back to old offsets.

use bytes::Buf;
use corelog_coordination::groups::{Coordinator, ReplayError};
use corelog_shard::{Oversize, Read, ReadError, Transfer, runtime};
use corelog_wire::batch::{Batch, BatchError};
use corelog_wire::{Offset, PartitionId};

use crate::limits::GROUP_LOAD_READ_BYTES;
use crate::server::Shard;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{0}")]
    Closed(#[from] ReadError),
    #[error("an earlier write is still waiting for the disk")]
    Unsettled,
    #[error("at offset {0}, {1}")]
    Read(Offset, ReadError),
    #[error("the log has nothing at or after offset {0}, which is below its end")]
    EndsEarly(Offset),
    #[error("at offset {0}, {1}")]
    Batch(Offset, BatchError),
    #[error("at offset {0}, {1}")]
    Record(Offset, ReplayError),
}

pub async fn load(shard: &Shard, partition: PartitionId) -> Result<Coordinator, LoadError> {
    let _turn = shard.groups.loads.acquire().await.expect("never closed");
    let bounds = shard.store.bounds(partition)?;
    // A write that was reported as failed may yet become durable.
    if bounds.high_watermark < bounds.log_end {
        return Err(LoadError::Unsettled);
    }
    let config = shard.context.settings.groups.coordinator.clone();
    let mut coordinator = Coordinator::new(config, fastrand::u64(..));
    let mut offset = bounds.log_start;
    while offset < bounds.log_end {
        let read = Read {
            partition,
            offset,
            max_bytes: GROUP_LOAD_READ_BYTES,
            oversize: Oversize::Allow,
            transfer: Transfer::Checked,
        };
        let found = shard.store.read(read).await.map_err(|error| LoadError::Read(offset, error))?;
        if found.next <= offset {
            return Err(LoadError::EndsEarly(offset));
        }
        for mut bytes in found.memory {
            while !bytes.is_empty() {
                let batch =
                    Batch::parse(bytes.clone()).map_err(|error| LoadError::Batch(offset, error))?;
                bytes.advance(batch.header.size_bytes);
                replay(&mut coordinator, &batch, offset).await?;
                offset = offset.max(batch.header.end_offset());
            }
        }
        offset = offset.max(found.next);
        runtime::yield_if_needed().await;
    }
    Ok(coordinator)
}

async fn replay(
    coordinator: &mut Coordinator,
    batch: &Batch,
    from: Offset,
) -> Result<(), LoadError> {
    let records =
        batch.records().map_err(|error| LoadError::Batch(batch.header.base_offset, error))?;
    for record in records.iter().filter(|record| record.offset >= from) {
        coordinator
            .replay(record.key.as_deref().unwrap_or_default(), record.value.as_deref())
            .map_err(|error| LoadError::Record(record.offset, error))?;
        runtime::yield_if_needed().await;
    }
    Ok(())
}
