//! A group's requests, and members of both protocols that make them.

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Encodable, StrBytes};
use uuid::Uuid;

use super::{Connection, FOREVER_MS, ResponseError, Topic, error, text, wait_until};

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

#[derive(Clone)]
pub struct Group(pub GroupId);

/// What a consumer of `topic` gives as its metadata in a classic group.
pub fn subscription(topic: &Topic) -> Bytes {
    let mut bytes = Vec::new();
    bytes.put_i16(0);
    let topics = vec![topic.name.0.clone()];
    ConsumerProtocolSubscription::default().with_topics(topics).encode(&mut bytes, 0).unwrap();
    bytes.into()
}

impl Group {
    /// A commit from outside the group, of each (partition, offset).
    pub fn commit(&self, topic: &Topic, offsets: &[(i32, i64)]) -> OffsetCommitRequest {
        let partitions = offsets.iter().map(|&(index, offset)| {
            OffsetCommitRequestPartition::default()
                .with_partition_index(index)
                .with_committed_offset(offset)
        });
        let topic = OffsetCommitRequestTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect());
        OffsetCommitRequest::default().with_group_id(self.0.clone()).with_topics(vec![topic])
    }

    pub fn offsets(&self, topic: &Topic, partitions: &[i32]) -> OffsetFetchRequestGroup {
        let topic = OffsetFetchRequestTopics::default()
            .with_name(topic.name.clone())
            .with_partition_indexes(partitions.to_vec());
        OffsetFetchRequestGroup::default()
            .with_group_id(self.0.clone())
            .with_topics(Some(vec![topic]))
    }

    /// A new consumer's first JoinGroup. Its timeouts outlast a test.
    pub fn join(&self, topic: &Topic) -> JoinGroupRequest {
        let protocol = JoinGroupRequestProtocol::default()
            .with_name(text("range"))
            .with_metadata(subscription(topic));
        JoinGroupRequest::default()
            .with_group_id(self.0.clone())
            .with_session_timeout_ms(FOREVER_MS)
            .with_rebalance_timeout_ms(FOREVER_MS)
            .with_protocol_type(text("consumer"))
            .with_protocols(vec![protocol])
    }

    /// For each (member, assignment), which only the leader gives.
    pub fn sync(
        &self,
        joined: &JoinGroupResponse,
        assignments: &[(&StrBytes, &'static str)],
    ) -> SyncGroupRequest {
        let assignments = assignments.iter().map(|&(member, assignment)| {
            SyncGroupRequestAssignment::default()
                .with_member_id(member.clone())
                .with_assignment(assignment.into())
        });
        SyncGroupRequest::default()
            .with_group_id(self.0.clone())
            .with_generation_id(joined.generation_id)
            .with_member_id(joined.member_id.clone())
            .with_protocol_type(Some(text("consumer")))
            .with_protocol_name(Some(text("range")))
            .with_assignments(assignments.collect())
    }

    pub fn heartbeat(&self, joined: &JoinGroupResponse) -> HeartbeatRequest {
        HeartbeatRequest::default()
            .with_group_id(self.0.clone())
            .with_generation_id(joined.generation_id)
            .with_member_id(joined.member_id.clone())
    }
}

/// A member of a group that uses the consumer protocol, and reads one topic.
pub struct Consumer {
    pub request: ConsumerGroupHeartbeatRequest,
    pub partitions: Vec<i32>,
}

impl Consumer {
    pub fn new(group: &Group, topic: &Topic) -> Consumer {
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(group.0.clone())
            .with_member_id(text(&Uuid::new_v4().to_string()))
            .with_rebalance_timeout_ms(FOREVER_MS)
            .with_subscribed_topic_names(Some(vec![topic.name.clone()]))
            .with_topic_partitions(Some(Vec::new()));
        Consumer { request, partitions: Vec::new() }
    }

    /// Sends one heartbeat, and takes what it is given.
    #[track_caller]
    pub fn beat(&mut self, client: &mut Connection, version: i16) {
        let response = client.call_in(version, &self.request);
        assert_eq!(error(response.error_code), None, "{:?}", response.error_message);
        self.request.member_epoch = response.member_epoch;
        if let Some(assignment) = response.assignment {
            let topics = assignment.topic_partitions;
            self.partitions = topics.iter().flat_map(|topic| topic.partitions.clone()).collect();
            self.partitions.sort();
            let owned = topics.into_iter().map(|topic| {
                TopicPartitions::default()
                    .with_topic_id(topic.topic_id)
                    .with_partitions(topic.partitions)
            });
            self.request.topic_partitions = Some(owned.collect());
        }
    }

    /// Sends heartbeats until it has this many partitions, and has said so.
    #[track_caller]
    pub fn settle(&mut self, client: &mut Connection, partitions: usize) {
        wait_until("the member has its partitions", || {
            self.beat(client, 1);
            self.partitions.len() == partitions
        });
        self.beat(client, 1);
    }
}

impl Connection {
    /// A new name, whose coordinator is ready.
    #[track_caller]
    pub fn new_group(&mut self) -> Group {
        let group = Group(text(&format!("test-{}", Uuid::new_v4())));
        self.await_coordinator(&group);
        group
    }

    #[track_caller]
    pub fn await_coordinator(&mut self, group: &Group) {
        let find = FindCoordinatorRequest::default().with_key(group.0.0.clone());
        let fetch =
            OffsetFetchRequest::default().with_groups(vec![group.offsets(&Topic::missing(), &[])]);
        wait_until("the coordinator is ready", || {
            self.call_in(3, &find).error_code == 0 && self.call(&fetch).groups[0].error_code == 0
        });
    }

    /// The error of each partition.
    #[track_caller]
    pub fn commit(&mut self, request: &OffsetCommitRequest) -> Vec<Option<ResponseError>> {
        commit_errors(&self.call(request))
    }

    #[track_caller]
    pub fn committed(&mut self, group: &Group, topic: &Topic, partition: i32) -> i64 {
        let request =
            OffsetFetchRequest::default().with_groups(vec![group.offsets(topic, &[partition])]);
        let row = self.call(&request).groups.remove(0);
        assert_eq!(error(row.error_code), None);
        row.topics[0].partitions[0].committed_offset
    }

    /// Asks for a member id, and returns the request that joins with it.
    #[track_caller]
    pub fn with_member_id(&mut self, version: i16, join: JoinGroupRequest) -> JoinGroupRequest {
        if version < 4 {
            return join;
        }
        let response = self.call_in(version, &join);
        assert_eq!(error(response.error_code), Some(ResponseError::MemberIdRequired));
        join.with_member_id(response.member_id)
    }

    /// Makes a stable classic group of one member, whose assignment is "all".
    #[track_caller]
    pub fn lead(&mut self, group: &Group, topic: &Topic) -> JoinGroupResponse {
        let join = self.with_member_id(9, group.join(topic));
        let joined = self.call(&join);
        assert_eq!(error(joined.error_code), None);
        let synced = self.call(&group.sync(&joined, &[(&joined.member_id, "all")]));
        assert_eq!(error(synced.error_code), None);
        joined
    }

    #[track_caller]
    pub fn describe_group(&mut self, group: &Group) -> describe_groups_response::DescribedGroup {
        let request = DescribeGroupsRequest::default().with_groups(vec![group.0.clone()]);
        self.call(&request).groups.remove(0)
    }
}

pub fn commit_errors(response: &OffsetCommitResponse) -> Vec<Option<ResponseError>> {
    let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
    partitions.map(|partition| error(partition.error_code)).collect()
}
