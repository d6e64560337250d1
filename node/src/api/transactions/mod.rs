//! The APIs that only transactions have.

pub mod add_offsets;
pub mod add_partitions;
pub mod describe;
pub mod end;
pub mod list;
pub mod offset_commit;
pub mod write_markers;

use corelog_coordination::coordinator::partition_for;
use corelog_coordination::metadata::{Image, OFFSETS_TOPIC};
use corelog_coordination::transactions::Producer;
use corelog_wire::{PartitionId, ProducerId};
use kafka_protocol::messages;

/// Of AddPartitionsToTxn, AddOffsetsToTxn and EndTxn.
const FIRST_WITH_FENCED: i16 = 2;

fn producer(id: messages::ProducerId, epoch: i16) -> Producer {
    Producer { id: ProducerId(id.0), epoch }
}

/// The partition that stands for a group's offsets in a transaction.
fn offsets_partition(image: &Image, group: &str) -> Option<PartitionId> {
    let topic = image.topic(OFFSETS_TOPIC)?;
    Some(PartitionId { topic: topic.id, index: partition_for(group, topic.partitions.len()) })
}
