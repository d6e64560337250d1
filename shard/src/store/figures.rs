//! What the node's metrics read of a store. Nothing in the store depends on it.

use corelog_wire::PartitionId;

use super::{Bounds, ReadError, Store};
use crate::Latencies;

/// Counted since the start, but for `replicas`.
#[derive(Clone, Debug, Default)]
pub struct StoreFigures {
    pub replicas: usize,
    /// The journal's writes, one of which every acknowledgement waits for.
    pub syncs: Latencies,
    pub read_bytes: u64,
    pub written_bytes: u64,
    /// Segments that were found damaged, and replicas that went offline.
    pub faults: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct PartitionFigures {
    pub bounds: Bounds,
    pub size_bytes: u64,
    pub damaged_segments: usize,
}

impl Store {
    /// It looks at no partition.
    pub fn figures(&self) -> StoreFigures {
        StoreFigures {
            replicas: self.partitions.borrow().len(),
            syncs: self.syncs.borrow().clone(),
            read_bytes: self.volume.bytes_read(),
            written_bytes: self.volume.bytes_written(),
            faults: self.faults.get(),
        }
    }

    pub fn figures_of(&self, id: PartitionId) -> Result<PartitionFigures, ReadError> {
        let shared = self.readable(id)?;
        let partition = shared.borrow();
        let (bounds, size_bytes) = (partition.bounds(), partition.log.size_bytes());
        let damaged_segments = partition.damage().count();
        Ok(PartitionFigures { bounds, size_bytes, damaged_segments })
    }

    pub(super) fn count_fault(&self) {
        self.faults.set(self.faults.get() + 1);
    }
}
