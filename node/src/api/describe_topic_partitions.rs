//! DescribeTopicPartitions, v0: topics in the order of their names, a page of partitions at a time.

use std::collections::BTreeSet;

use corelog_coordination::metadata::{
    Image, Partition, Topic, check_topic_name, is_reserved_topic_name,
};
use corelog_wire::PartitionId;
use corelog_wire::acl::Operation::Describe;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition as PartitionRow,
    DescribeTopicPartitionsResponseTopic as TopicRow,
};
use kafka_protocol::messages::{
    DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, TopicName,
};

use super::brokers;
use super::context::Context;
use crate::security::{Client, Resource};

pub async fn handle(
    (context, client): (&Context, &Client),
    _version: i16,
    request: DescribeTopicPartitionsRequest,
) -> DescribeTopicPartitionsResponse {
    let mut response = DescribeTopicPartitionsResponse::default();
    let asked: BTreeSet<&str> = request.topics.iter().map(|topic| topic.name.as_str()).collect();
    let cursor = request.cursor.as_ref();
    let (first_name, first_index) =
        cursor.map_or(("", 0), |cursor| (cursor.topic_name.as_str(), cursor.partition_index));
    if first_index < 0 || (cursor.is_some() && !asked.is_empty() && !asked.contains(first_name)) {
        let refuse = |name| row(name).with_error_code(ResponseError::InvalidRequest.code());
        return response.with_topics(asked.into_iter().map(refuse).collect());
    }

    let image = context.image();
    let names: Box<dyn Iterator<Item = &str>> = if asked.is_empty() {
        let all = image.topics_from(first_name).map(|topic| topic.name.as_str());
        Box::new(all.filter(|name| client.may(Describe, Resource::Topic(name))))
    } else {
        Box::new(asked.into_iter().filter(|name| *name >= first_name))
    };
    let mut room = request
        .response_partition_limit
        .clamp(1, context.settings.max_described_partitions) as usize;
    for name in names {
        let start = if name == first_name { first_index as usize } else { 0 };
        if room == 0 {
            return response.with_next_cursor(Some(cursor_at(name, start)));
        }
        if let Err(error) = client.check(Describe, Resource::Topic(name)) {
            response.topics.push(row(name).with_error_code(error.code()));
            continue;
        }
        let row =
            row(name).with_topic_authorized_operations(client.operations(Resource::Topic(name)));
        let Some(topic) = image.topic(name) else {
            let error = check_topic_name(name)
                .map_or_else(|refusal| refusal.error, |()| ResponseError::UnknownTopicOrPartition);
            response.topics.push(row.with_error_code(error.code()));
            continue;
        };
        let row = describe(row, &image, topic, start, room);
        let end = start + row.partitions.len();
        room -= row.partitions.len();
        response.topics.push(row);
        if end < topic.partitions.len() {
            return response.with_next_cursor(Some(cursor_at(name, end)));
        }
    }
    response
}

fn row(name: &str) -> TopicRow {
    TopicRow::default().with_name(Some(TopicName(name.to_owned().into())))
}

fn cursor_at(name: &str, index: usize) -> Cursor {
    let name = TopicName(name.to_owned().into());
    Cursor::default().with_topic_name(name).with_partition_index(index as i32)
}

fn describe(row: TopicRow, image: &Image, topic: &Topic, start: usize, room: usize) -> TopicRow {
    let partition = |(id, partition): (PartitionId, &Partition)| {
        PartitionRow::default()
            .with_partition_index(id.index)
            .with_leader_id(brokers::id_or_none(partition.leader))
            .with_leader_epoch(partition.leader_epoch.0)
            .with_replica_nodes(brokers::ids(&partition.replicas))
            .with_isr_nodes(brokers::ids(&partition.in_sync))
            .with_offline_replicas(brokers::offline(image, partition))
            .with_eligible_leader_replicas(Some(brokers::ids(&partition.eligible)))
            .with_last_known_elr(Some(Vec::new()))
    };
    let partitions = topic.identified().skip(start).take(room);
    row.with_topic_id(topic.id.0)
        .with_is_internal(is_reserved_topic_name(&topic.name))
        .with_partitions(partitions.map(partition).collect())
}
