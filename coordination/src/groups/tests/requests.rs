//! Requests as well-behaved clients send them, all for the group "g".

use bytes::{Buf, BufMut, Bytes};
use corelog_wire::{PartitionId, TopicId};
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable};

use crate::groups::consumer_protocol::by_topic;
use crate::groups::{Partitions, text};
use crate::metadata::Image;

pub const SESSION_MS: i32 = 6_000;
pub const REBALANCE_MS: i32 = 10_000;

pub fn group() -> GroupId {
    GroupId("g".into())
}

fn versioned(version: i16, message: impl Encodable) -> Bytes {
    let mut bytes = Vec::new();
    bytes.put_i16(version);
    message.encode(&mut bytes, version).unwrap();
    bytes.into()
}

pub fn unversioned<T: Decodable>(mut bytes: Bytes) -> T {
    let version = bytes.get_i16();
    T::decode(&mut bytes, version).unwrap()
}

pub fn topic_name(image: &Image, id: TopicId) -> TopicName {
    TopicName(text(&image.topic_by_id(id).unwrap().name))
}

pub fn partitions(image: &Image, topic: &str, indexes: &[i32]) -> Partitions {
    let topic = image.topic(topic).unwrap().id;
    indexes.iter().map(|&index| PartitionId { topic, index }).collect()
}

pub fn subscription(image: &Image, topics: &[&str], owned: &Partitions) -> Bytes {
    let owned = by_topic(owned).into_iter().map(|(id, indexes)| {
        consumer_protocol_subscription::TopicPartition::default()
            .with_topic(topic_name(image, id))
            .with_partitions(indexes)
    });
    let subscription = ConsumerProtocolSubscription::default()
        .with_topics(topics.iter().map(|topic| text(topic)).collect())
        .with_owned_partitions(owned.collect());
    versioned(3, subscription)
}

pub fn assignment(image: &Image, assigned: &Partitions) -> Bytes {
    let topics = by_topic(assigned).into_iter().map(|(id, indexes)| {
        consumer_protocol_assignment::TopicPartition::default()
            .with_topic(topic_name(image, id))
            .with_partitions(indexes)
    });
    versioned(3, ConsumerProtocolAssignment::default().with_assigned_partitions(topics.collect()))
}

pub fn synced_partitions(image: &Image, response: &SyncGroupResponse) -> Partitions {
    let assignment: ConsumerProtocolAssignment = unversioned(response.assignment.clone());
    let topics = assignment.assigned_partitions.iter();
    topics.flat_map(|topic| partitions(image, &topic.topic, &topic.partitions)).collect()
}

pub fn protocol(name: &str, metadata: Bytes) -> JoinGroupRequestProtocol {
    JoinGroupRequestProtocol::default().with_name(text(name)).with_metadata(metadata)
}

pub fn join(member_id: &str, metadata: Bytes) -> JoinGroupRequest {
    JoinGroupRequest::default()
        .with_group_id(group())
        .with_member_id(text(member_id))
        .with_session_timeout_ms(SESSION_MS)
        .with_rebalance_timeout_ms(REBALANCE_MS)
        .with_protocol_type("consumer".into())
        .with_protocols(vec![protocol("range", metadata)])
}

pub fn sync(member_id: &str, generation: i32, assignments: &[(&str, Bytes)]) -> SyncGroupRequest {
    let assignments = assignments.iter().map(|(id, bytes)| {
        SyncGroupRequestAssignment::default()
            .with_member_id(text(id))
            .with_assignment(bytes.clone())
    });
    SyncGroupRequest::default()
        .with_group_id(group())
        .with_member_id(text(member_id))
        .with_generation_id(generation)
        .with_assignments(assignments.collect())
}

pub fn heartbeat(member_id: &str, generation: i32) -> HeartbeatRequest {
    let request = HeartbeatRequest::default().with_group_id(group());
    request.with_member_id(text(member_id)).with_generation_id(generation)
}

pub fn leave(member_id: &str, instance_id: Option<&str>) -> LeaveGroupRequest {
    let member = MemberIdentity::default()
        .with_member_id(text(member_id))
        .with_group_instance_id(instance_id.map(text));
    LeaveGroupRequest::default().with_group_id(group()).with_members(vec![member])
}

/// A heartbeat of the consumer protocol that has nothing new to tell.
pub fn beat(member_id: &str, epoch: i32) -> ConsumerGroupHeartbeatRequest {
    let request = ConsumerGroupHeartbeatRequest::default().with_group_id(group());
    request.with_member_id(text(member_id)).with_member_epoch(epoch)
}

pub fn beat_owning(
    member_id: &str,
    epoch: i32,
    owned: &Partitions,
) -> ConsumerGroupHeartbeatRequest {
    let topics = by_topic(owned).into_iter().map(|(id, indexes)| {
        let topic = consumer_group_heartbeat_request::TopicPartitions::default();
        topic.with_topic_id(id.0).with_partitions(indexes)
    });
    beat(member_id, epoch).with_topic_partitions(Some(topics.collect()))
}

pub fn first_beat(member_id: &str, topics: &[&str]) -> ConsumerGroupHeartbeatRequest {
    let topics = topics.iter().map(|topic| TopicName(text(topic)));
    beat_owning(member_id, 0, &Partitions::new())
        .with_rebalance_timeout_ms(REBALANCE_MS)
        .with_subscribed_topic_names(Some(topics.collect()))
}

pub fn assigned(response: &ConsumerGroupHeartbeatResponse) -> Option<Partitions> {
    let topics = response.assignment.as_ref()?.topic_partitions.iter();
    let partitions = topics.flat_map(|assigned| {
        let topic = TopicId(assigned.topic_id);
        assigned.partitions.iter().map(move |&index| PartitionId { topic, index })
    });
    Some(partitions.collect())
}

pub fn commit(
    member_id: &str,
    epoch: i32,
    topic: &str,
    offsets: &[(i32, i64)],
) -> OffsetCommitRequest {
    let partitions = offsets.iter().map(|&(index, offset)| {
        let partition = OffsetCommitRequestPartition::default();
        partition.with_partition_index(index).with_committed_offset(offset)
    });
    let topic = OffsetCommitRequestTopic::default()
        .with_name(TopicName(text(topic)))
        .with_partitions(partitions.collect());
    OffsetCommitRequest::default()
        .with_group_id(group())
        .with_member_id(text(member_id))
        .with_generation_id_or_member_epoch(epoch)
        .with_topics(vec![topic])
}
