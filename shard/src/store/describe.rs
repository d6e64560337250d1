//! What an operator can ask about a partition.

use corelog_wire::PartitionId;

use super::{ReadError, Store};
use crate::ActiveProducer;

impl Store {
    /// The bytes of all the partition's batches, whether or not they have reached their segment.
    pub fn size_bytes(&self, id: PartitionId) -> Result<u64, ReadError> {
        Ok(self.readable(id)?.borrow().log.size_bytes())
    }

    /// The idempotent producers that the partition remembers, by id.
    pub fn producers(&self, id: PartitionId) -> Result<Vec<ActiveProducer>, ReadError> {
        let shared = self.readable(id)?;
        let mut partition = shared.borrow_mut();
        self.expire_producers(&mut partition);
        Ok(partition.log.producers.active().collect())
    }
}
