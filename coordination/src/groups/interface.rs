//! What goes into a coordinator, and what comes out.

use corelog_wire::acl::{Operation, ResourceType};
use corelog_wire::batch::Marker;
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
use crate::transactions::TransactionId;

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
    /// A commit that takes effect if its transaction does. The reply is that of an `OffsetCommit`.
    TxnOffsetCommit(OffsetCommitRequest, TransactionId),
    /// Ends a transaction, for all groups of the coordinator.
    Marker(Marker),
    OffsetDelete(OffsetDeleteRequest),
    /// In the shape of version 8 and later, whatever the version.
    OffsetFetch(OffsetFetchRequestGroup),
    /// The same, with an error for each partition that an open transaction has an offset for.
    StableOffsetFetch(OffsetFetchRequestGroup),
    ListGroups(ListGroupsRequest),
    DescribeGroup(GroupId),
    ConsumerGroupDescribe(GroupId),
    DeleteGroup(GroupId),
}

impl Request {
    /// `None` for the list and for a marker, which are about no one group.
    pub fn group_id(&self) -> Option<&str> {
        Some(match self {
            Request::JoinGroup(request) => &request.group_id,
            Request::SyncGroup(request) => &request.group_id,
            Request::Heartbeat(request) => &request.group_id,
            Request::LeaveGroup(request) => &request.group_id,
            Request::ConsumerGroupHeartbeat(request) => &request.group_id,
            Request::OffsetCommit(request) | Request::TxnOffsetCommit(request, _) => {
                &request.group_id
            }
            Request::OffsetDelete(request) => &request.group_id,
            Request::OffsetFetch(request) | Request::StableOffsetFetch(request) => {
                &request.group_id
            }
            Request::DescribeGroup(id)
            | Request::ConsumerGroupDescribe(id)
            | Request::DeleteGroup(id) => id,
            Request::ListGroups(_) | Request::Marker(_) => return None,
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
    Marked,
}

pub type Effects = crate::coordinator::Effects<Reply, std::convert::Infallible>;
