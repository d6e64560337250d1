//! What goes into a coordinator, and what comes out.

use bytes::Bytes;
use corelog_wire::acl::{Operation, ResourceType};
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::offset_fetch_response::OffsetFetchResponseGroup;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, GroupId, HeartbeatRequest,
    HeartbeatResponse, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, LeaveGroupResponse,
    ListGroupsRequest, ListGroupsResponse, OffsetCommitRequest, OffsetCommitResponse,
    OffsetDeleteRequest, OffsetDeleteResponse, SyncGroupRequest, SyncGroupResponse,
    consumer_group_describe_response, describe_groups_response,
};

use crate::metadata::Image;
use crate::metadata::security::Subject;

/// The partition of `__consumer_offsets` that holds a group. It is the one that Kafka chooses.
pub fn partition_for(group_id: &str, partitions: usize) -> i32 {
    let java_hash = (group_id.encode_utf16())
        .fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    (java_hash.checked_abs().unwrap_or(0) as usize % partitions) as i32
}

/// The driver's name for a request. Each gets exactly one reply, maybe from a later call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);

#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub client_id: String,
    /// As Kafka shows it: `/127.0.0.1`.
    pub client_host: String,
    /// If ACLs bind it.
    pub subject: Option<Subject>,
}

impl Caller {
    pub(super) fn may_describe(&self, image: &Image, topic: &str) -> bool {
        let allowed = |subject| image.security().acls.allowed(subject, ResourceType::Topic, topic);
        self.subject.as_ref().is_none_or(|subject| allowed(subject).has(Operation::Describe))
    }
}

/// A request about one group, or for the list of them.
#[derive(Clone, Debug)]
pub enum Request {
    JoinGroup(JoinGroupRequest),
    SyncGroup(SyncGroupRequest),
    Heartbeat(HeartbeatRequest),
    LeaveGroup(LeaveGroupRequest),
    ConsumerGroupHeartbeat(ConsumerGroupHeartbeatRequest),
    OffsetCommit(OffsetCommitRequest),
    OffsetDelete(OffsetDeleteRequest),
    /// In the shape of version 8 and later, whatever the version.
    OffsetFetch(OffsetFetchRequestGroup),
    ListGroups(ListGroupsRequest),
    DescribeGroup(GroupId),
    ConsumerGroupDescribe(GroupId),
    DeleteGroup(GroupId),
}

impl Request {
    /// `None` for the list, which is about no one group.
    pub fn group_id(&self) -> Option<&str> {
        Some(match self {
            Request::JoinGroup(request) => &request.group_id,
            Request::SyncGroup(request) => &request.group_id,
            Request::Heartbeat(request) => &request.group_id,
            Request::LeaveGroup(request) => &request.group_id,
            Request::ConsumerGroupHeartbeat(request) => &request.group_id,
            Request::OffsetCommit(request) => &request.group_id,
            Request::OffsetDelete(request) => &request.group_id,
            Request::OffsetFetch(request) => &request.group_id,
            Request::DescribeGroup(id)
            | Request::ConsumerGroupDescribe(id)
            | Request::DeleteGroup(id) => id,
            Request::ListGroups(_) => return None,
        })
    }
}

/// Each value encodes in the version of its request, except `OffsetFetch` below version 8.
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    JoinGroup(JoinGroupResponse),
    SyncGroup(SyncGroupResponse),
    Heartbeat(HeartbeatResponse),
    LeaveGroup(LeaveGroupResponse),
    ConsumerGroupHeartbeat(ConsumerGroupHeartbeatResponse),
    OffsetCommit(OffsetCommitResponse),
    OffsetDelete(OffsetDeleteResponse),
    OffsetFetch(OffsetFetchResponseGroup),
    ListGroups(ListGroupsResponse),
    DescribeGroup(describe_groups_response::DescribedGroup),
    ConsumerGroupDescribe(consumer_group_describe_response::DescribedGroup),
    DeleteGroup(DeletableGroupResult),
}

/// Calls append to this. The records of one call must become durable all together or not at all,
/// and a reply may be sent once every record up to its call is durable.
#[derive(Debug, Default)]
pub struct Effects {
    /// Keys and values. No value is a tombstone.
    pub records: Vec<(Bytes, Option<Bytes>)>,
    pub replies: Vec<(Ticket, Reply)>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReplayError {
    #[error("a record is cut short or malformed")]
    Malformed,
    #[error("a record of type {kind} has version {version}, which a newer release wrote")]
    UnknownVersion { kind: i16, version: i16 },
    #[error("a record has type {0}, which a newer release wrote")]
    UnknownType(i16),
}
