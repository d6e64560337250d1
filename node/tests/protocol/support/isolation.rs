//! What a consumer with `isolation.level=read_committed` sees.

use std::collections::HashSet;

use corelog_wire::batch::{Batch, Marker};
use kafka_protocol::messages::OffsetFetchRequest;
use kafka_protocol::messages::fetch_response::PartitionData;

use super::{Connection, Group, ResponseError, Topic, batches_in, error};

pub const READ_COMMITTED: i8 = 1;

pub fn offset_after(batch: &Batch) -> i64 {
    batch.header.base_offset.0 + i64::from(batch.header.last_offset_delta) + 1
}

/// The keys that are left once markers and aborted records are skipped, as Java's consumer does it.
#[track_caller]
pub fn committed_keys(partition: &PartitionData) -> Vec<String> {
    let mut ahead = partition.aborted_transactions.clone().unwrap_or_default();
    let (mut aborted, mut keys) = (HashSet::new(), Vec::new());
    for batch in batches_in(partition) {
        let (producer, end) = (batch.header.producer_id.0, offset_after(&batch));
        aborted.extend(ahead.iter().filter(|it| it.first_offset < end).map(|it| it.producer_id.0));
        ahead.retain(|it| it.first_offset >= end);
        if batch.header.is_control() {
            if Marker::parse(&batch.header, &batch.body).is_some_and(|marker| !marker.is_commit) {
                aborted.remove(&producer);
            }
        } else if !(batch.header.is_transactional() && aborted.contains(&producer)) {
            for record in batch.records().unwrap() {
                keys.push(String::from_utf8(record.key.unwrap().to_vec()).unwrap());
            }
        }
    }
    keys
}

impl Connection {
    #[track_caller]
    pub fn fetch_committed(&mut self, topic: &Topic, partition: i32, offset: i64) -> PartitionData {
        let request = topic.fetch(&[(partition, offset)]).with_isolation_level(READ_COMMITTED);
        self.call(&request).responses.remove(0).partitions.remove(0)
    }

    /// The committed keys of partition 0, from offset 0 to the last stable offset.
    #[track_caller]
    pub fn read_committed(&mut self, topic: &Topic) -> Vec<String> {
        let (mut keys, mut next) = (Vec::new(), 0);
        loop {
            let fetched = self.fetch_committed(topic, 0, next);
            keys.extend(committed_keys(&fetched));
            match batches_in(&fetched).last() {
                Some(last) => next = offset_after(last),
                None => return keys,
            }
        }
    }

    /// The group's offset in partition 0, asked for with `require_stable`.
    #[track_caller]
    pub fn stable_offset(&mut self, group: &Group, topic: &Topic) -> Result<i64, ResponseError> {
        let request = OffsetFetchRequest::default()
            .with_groups(vec![group.offsets(topic, &[0])])
            .with_require_stable(true);
        let row = self.call(&request).groups.remove(0);
        assert_eq!(error(row.error_code), None);
        let partition = &row.topics[0].partitions[0];
        error(partition.error_code).map_or(Ok(partition.committed_offset), Err)
    }
}
