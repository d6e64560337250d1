//! DescribeQuorum, v0 to v2: the controller's view. An offset is an index of the metadata log, and
//! the leader epoch is Raft's term.

use std::time::Duration;

use corelog_coordination::control::{MemberStatus, QuorumStatus};
use corelog_shard::runtime::{now_ms, uptime};
use corelog_wire::peer::{Member, Role};
use kafka_protocol::ResponseError::UnknownTopicOrPartition;
use kafka_protocol::messages::describe_quorum_response::{
    Listener, Node, PartitionData, ReplicaState, TopicData,
};
use kafka_protocol::messages::{BrokerId, DescribeQuorumRequest, DescribeQuorumResponse};

use super::directory_uuid;
use crate::api::code_and_message;
use crate::api::context::Context;
use crate::settings::Address;

/// Kafka's name for the metadata log, which has one partition.
const METADATA_TOPIC: &str = "__cluster_metadata";
const PEER_LISTENER: &str = "CONTROLLER";

pub async fn handle(
    context: &Context,
    version: i16,
    request: DescribeQuorumRequest,
) -> DescribeQuorumResponse {
    let response = DescribeQuorumResponse::default();
    if !names_the_metadata_log(&request) {
        return response.with_topics(each_partition(request, || {
            PartitionData::default().with_error_code(UnknownTopicOrPartition.code())
        }));
    }
    match context.control.describe_quorum().await {
        Ok(status) => {
            let members = status.members.iter().map(|it| &it.member);
            let voters = members.filter(|member| member.role == Role::Voter && version >= 2);
            let topics = each_partition(request, || describe(&status, version));
            response.with_topics(topics).with_nodes(voters.map(endpoint).collect())
        }
        Err(refusal) => {
            let (error_code, message) = code_and_message(Some(refusal));
            response.with_error_code(error_code).with_error_message(message)
        }
    }
}

fn names_the_metadata_log(request: &DescribeQuorumRequest) -> bool {
    let [topic] = &request.topics[..] else { return false };
    topic.topic_name.as_str() == METADATA_TOPIC
        && matches!(&topic.partitions[..], [only] if only.partition_index == 0)
}

fn each_partition(
    request: DescribeQuorumRequest,
    row: impl Fn() -> PartitionData,
) -> Vec<TopicData> {
    let topics = request.topics.into_iter().map(|topic| {
        let rows = topic.partitions.iter().map(|it| row().with_partition_index(it.partition_index));
        TopicData::default().with_partitions(rows.collect()).with_topic_name(topic.topic_name)
    });
    topics.collect()
}

fn describe(status: &QuorumStatus, version: i16) -> PartitionData {
    let (now, now_ms) = (uptime(), now_ms());
    let timestamp = |time: Option<Duration>| match time {
        Some(time) if version >= 1 => now_ms - now.saturating_sub(time).as_millis() as i64,
        _ => -1,
    };
    let state = |it: &MemberStatus| {
        let directory = (version >= 2).then(|| directory_uuid(it.member.directory));
        ReplicaState::default()
            .with_replica_id(BrokerId(it.member.node.0))
            .with_replica_directory_id(directory.unwrap_or_default())
            .with_log_end_offset(it.matched as i64)
            .with_last_fetch_timestamp(timestamp(it.heard_at))
            .with_last_caught_up_timestamp(timestamp(it.caught_up_at))
    };
    let (voters, observers): (Vec<_>, Vec<_>) =
        status.members.iter().partition(|it| it.member.role == Role::Voter);
    PartitionData::default()
        .with_leader_id(BrokerId(status.leader.0))
        .with_leader_epoch(status.term.try_into().unwrap_or(i32::MAX))
        .with_high_watermark(status.committed as i64)
        .with_current_voters(voters.into_iter().map(state).collect())
        .with_observers(observers.into_iter().map(state).collect())
}

/// A lone node has no peer address.
fn endpoint(member: &Member) -> Node {
    let listener = member.address.parse().ok().map(|Address { host, port }| {
        Listener::default().with_name(PEER_LISTENER.into()).with_host(host.into()).with_port(port)
    });
    Node::default().with_node_id(BrokerId(member.node.0)).with_listeners(Vec::from_iter(listener))
}
