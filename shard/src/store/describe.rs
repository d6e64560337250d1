//! What can be asked about a partition beside its records.

use std::collections::BTreeMap;

use corelog_coordination::transactions::Producer;
use corelog_wire::PartitionId;

use super::{ReadError, Store};
use crate::ActiveProducer;

impl Store {
    /// The bytes of all the partition's batches, whether or not they have reached their segment.
    pub fn size_bytes(&self, id: PartitionId) -> Result<u64, ReadError> {
        Ok(self.readable(id)?.borrow().log.size_bytes())
    }

    /// The producers that the partition remembers, by id.
    pub fn producers(&self, id: PartitionId) -> Result<Vec<ActiveProducer>, ReadError> {
        let shared = self.readable(id)?;
        let mut partition = shared.borrow_mut();
        self.expire_producers(&mut partition);
        let mut all = BTreeMap::from_iter(partition.log.producers.active().map(|it| (it.id, it)));
        let ledger = &partition.log.transactions;
        for (id, standing) in ledger.producers().filter_map(|id| Some((id, ledger.standing(id)?))) {
            let producer = all.entry(id).or_insert(ActiveProducer::without_batches(id));
            if standing.epoch > producer.epoch {
                (producer.epoch, producer.last_sequence) = (standing.epoch, -1);
            }
            producer.open_since = standing.open_since;
            if let Some((epoch, timestamp)) = standing.last_marker {
                producer.coordinator_epoch = epoch;
                if standing.open_since.is_none() {
                    producer.last_timestamp = timestamp;
                }
            }
        }
        Ok(all.into_values().collect())
    }

    /// Whether the producer's batches need no [`Append::transaction`](super::Append::transaction).
    pub fn is_in_transaction(&self, id: PartitionId, producer: Producer) -> bool {
        self.readable(id).is_ok_and(|shared| shared.borrow().log.transactions.is_open(producer))
    }
}
