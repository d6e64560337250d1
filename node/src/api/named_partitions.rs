//! What the APIs that move replicas and leaders share: partitions that a client names.

use corelog_coordination::metadata::{Image, Partition, Refusal};
use corelog_wire::PartitionId;
use kafka_protocol::ResponseError::UnknownTopicOrPartition;

pub fn find<'a>(
    image: &'a Image,
    topic: &str,
    index: i32,
) -> Result<(PartitionId, &'a Partition), Refusal> {
    let topic = image.existing_topic(topic)?;
    let missing = || Refusal::new(UnknownTopicOrPartition, "The topic has no such partition.");
    Ok((PartitionId { topic: topic.id, index }, topic.partition(index).ok_or_else(missing)?))
}
