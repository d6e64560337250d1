//! ListPartitionReassignments, v0. It leaves out what is unknown or is not moving.

use corelog_coordination::metadata::Topic;
use kafka_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use kafka_protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse, TopicName,
};

use super::brokers;
use super::context::Context;

pub async fn handle(
    context: &Context,
    _version: i16,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let image = context.image();
    let topics = match request.topics {
        Some(asked) => Vec::from_iter(
            asked.into_iter().filter_map(|it| moving(image.topic(&it.name)?, it.partition_indexes)),
        ),
        None => Vec::from_iter(
            image.topics().filter_map(|topic| moving(topic, 0..topic.partitions.len() as i32)),
        ),
    };
    ListPartitionReassignmentsResponse::default().with_error_message(None).with_topics(topics)
}

fn moving(
    topic: &Topic,
    indexes: impl IntoIterator<Item = i32>,
) -> Option<OngoingTopicReassignment> {
    let rows = Vec::from_iter(indexes.into_iter().filter_map(|index| {
        let partition = topic.partition(index).filter(|it| it.is_reassigning())?;
        let row = OngoingPartitionReassignment::default()
            .with_partition_index(index)
            .with_replicas(brokers::ids(&partition.replicas))
            .with_adding_replicas(brokers::ids(&partition.adding))
            .with_removing_replicas(brokers::ids(&partition.removing));
        Some(row)
    }));
    (!rows.is_empty()).then(|| {
        let name = TopicName(topic.name.clone().into());
        OngoingTopicReassignment::default().with_name(name).with_partitions(rows)
    })
}
