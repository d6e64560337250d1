//! The subscriptions and assignments that classic members pass through the coordinator, in the bytes
//! that Java's consumer uses. A version above the newest is read as the newest.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use corelog_wire::frame;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, consumer_protocol_assignment,
    consumer_protocol_subscription,
};
use kafka_protocol::protocol::{Decodable, Encodable};

use super::assignors::Subscription;
use super::member::{Partitions, View};
use crate::cluster::{string, topic_name};
use crate::consumer::{Assignor, by_topic, invalid};
use crate::{Error, ErrorKind, TopicPartition};

pub const PROTOCOL_TYPE: &str = "consumer";
const VERSION: i16 = 3;
const NO_GENERATION: i32 = -1;

pub fn name(assignor: &Assignor) -> &'static str {
    match assignor {
        Assignor::Range => "range",
        Assignor::CooperativeSticky => "cooperative-sticky",
    }
}

pub fn write_subscription(
    assignor: &Assignor,
    view: &View,
    generation: Option<i32>,
) -> Result<Bytes, Error> {
    let generation = generation.unwrap_or(NO_GENERATION);
    let owned = listed(&view.owned).map(|(name, indexes)| {
        consumer_protocol_subscription::TopicPartition::default()
            .with_topic(topic_name(name))
            .with_partitions(indexes)
    });
    // Java before 3.4 looks for the generation here.
    let user_data = (*assignor == Assignor::CooperativeSticky)
        .then(|| Bytes::copy_from_slice(&generation.to_be_bytes()));
    let subscription = ConsumerProtocolSubscription::default()
        .with_topics(view.topics.iter().map(|name| string(name)).collect())
        .with_user_data(user_data)
        .with_owned_partitions(owned.collect())
        .with_generation_id(generation);
    write(&subscription)
}

/// One that cannot be read counts as empty, so that it does not stop the other members.
pub fn read_subscription(member: &JoinGroupResponseMember) -> Subscription {
    let what = format!("the subscription of member {:?}", member.member_id.as_str());
    let told = read(member.metadata.clone(), &what).unwrap_or_else(|error| {
        tracing::warn!("{error}: it gets no partitions");
        ConsumerProtocolSubscription::default()
    });
    let in_user_data = told.user_data.as_deref().and_then(|bytes| bytes.try_into().ok());
    let owned =
        told.owned_partitions.iter().flat_map(|it| TopicPartition::each(&it.topic, &it.partitions));
    Subscription {
        member_id: member.member_id.to_string(),
        instance_id: member.group_instance_id.as_ref().map(ToString::to_string),
        topics: told.topics.iter().map(|name| name.as_str().into()).collect(),
        owned: owned.collect(),
        generation: match told.generation_id {
            NO_GENERATION => in_user_data.map_or(NO_GENERATION, i32::from_be_bytes),
            generation => generation,
        },
    }
}

pub fn write_assignment(partitions: &Partitions) -> Result<Bytes, Error> {
    let topics = listed(partitions).map(|(name, indexes)| {
        consumer_protocol_assignment::TopicPartition::default()
            .with_topic(topic_name(name))
            .with_partitions(indexes)
    });
    write(&ConsumerProtocolAssignment::default().with_assigned_partitions(topics.collect()))
}

/// No bytes at all are the assignment of a member that the leader left out.
pub fn read_assignment(bytes: Bytes) -> Result<Partitions, Error> {
    if bytes.is_empty() {
        return Ok(Partitions::new());
    }
    let told: ConsumerProtocolAssignment = read(bytes, "the assignment from the group's leader")?;
    Ok(told
        .assigned_partitions
        .iter()
        .flat_map(|it| TopicPartition::each(&it.topic, &it.partitions))
        .collect())
}

pub fn listed(partitions: &Partitions) -> impl Iterator<Item = (&Arc<str>, Vec<i32>)> {
    by_topic(partitions.iter().map(|it| (&it.topic, it.partition))).into_iter()
}

fn write(message: &impl Encodable) -> Result<Bytes, Error> {
    let mut bytes = BytesMut::new();
    bytes.put_i16(VERSION);
    message.encode(&mut bytes, VERSION).map_err(invalid)?;
    Ok(bytes.freeze())
}

fn read<M: Decodable>(mut bytes: Bytes, what: &str) -> Result<M, Error> {
    let version = bytes.try_get_i16().unwrap_or(-1);
    frame::decode_body(bytes, version.min(VERSION))
        .map_err(|cause| Error::new(ErrorKind::Corrupt, format_args!("{what} is a {cause}")))
}
