//! Makes a coordinator by replaying its partition. Every record is replayed, or the load fails:
//! passing over one could give a partition two owners, move a group back to old offsets, or
//! undo a transaction's outcome.

use bytes::Buf;
use corelog_coordination::coordinator::ReplayError;
use corelog_shard::{Oversize, Read, ReadError, Transfer, runtime};
use corelog_wire::Offset;
use corelog_wire::batch::{Batch, BatchError};

use super::Machine;
use super::term::{Over, Term};
use crate::limits::COORDINATOR_LOAD_READ_BYTES;
use crate::server::Shard;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{0}")]
    Closed(#[from] ReadError),
    #[error("{0}")]
    Over(#[from] Over),
    #[error("at offset {0}, {1}")]
    Read(Offset, ReadError),
    #[error("the log has nothing at or after offset {0}, which is below its end")]
    EndsEarly(Offset),
    #[error("at offset {0}, {1}")]
    Batch(Offset, BatchError),
    #[error("at offset {0}, {1}")]
    Record(Offset, ReplayError),
}

/// The term must have caught up.
pub async fn load<M: Machine>(shard: &Shard, term: &Term) -> Result<M, LoadError> {
    let _turn = M::all(shard).loads.acquire().await.expect("never closed");
    let bounds = shard.store.bounds(term.partition)?;
    let mut coordinator = M::blank(shard, term.epoch);
    let mut offset = bounds.log_start;
    while offset < bounds.log_end {
        term.goes_on(shard)?;
        let read = Read {
            partition: term.partition,
            offset,
            max_bytes: COORDINATOR_LOAD_READ_BYTES,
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
    coordinator: &mut impl Machine,
    batch: &Batch,
    from: Offset,
) -> Result<(), LoadError> {
    let records =
        batch.records().map_err(|error| LoadError::Batch(batch.header.base_offset, error))?;
    for record in records.iter().filter(|record| record.offset >= from) {
        coordinator
            .load_record(record.key.as_deref().unwrap_or_default(), record.value.as_deref())
            .map_err(|error| LoadError::Record(record.offset, error))?;
        runtime::yield_if_needed().await;
    }
    Ok(())
}
