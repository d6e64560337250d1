//! The rights that each API needs. They are Kafka's, and no API can be served without its entry.

use corelog_coordination::metadata::Refusal;
use corelog_wire::acl::Operation::{
    Alter, AlterConfigs, Delete, Describe, DescribeConfigs, IdempotentWrite, Read, Write,
};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

use super::{acls, alter_partition_reassignments, elect_leaders, quotas, users};
use crate::security::Client;
use crate::security::Resource::{Cluster, Group, Topic, TransactionalId};

pub trait Guarded: Request {
    /// Checks what the request needs as a whole. The error is its answer.
    fn admit(self, client: &Client, version: i16) -> Result<Self, Self::Response>;
}

/// `Request: |request, client| check => |refusal, version| answer;`
macro_rules! needs {
    ($($api:ty: |$request:ident, $client:ident| $check:expr => |$refusal:pat_param, $version:pat_param| $answer:expr;)*) => {$(
        impl Guarded for $api {
            fn admit(self, $client: &Client, $version: i16) -> Result<Self, Self::Response> {
                let $request = self;
                match $check {
                    Ok(()) => Ok($request),
                    Err($refusal) => Err($answer),
                }
            }
        }
    )*};
}

macro_rules! needs_nothing_as_a_whole {
    ($($api:ty),* $(,)?) => {$(
        impl Guarded for $api {
            fn admit(self, _: &Client, _: i16) -> Result<Self, Self::Response> {
                Ok(self)
            }
        }
    )*};
}

/// An answer with only an error, and perhaps its message.
macro_rules! refused {
    ($refusal:ident) => {
        Self::Response::default().with_error_code($refusal.error.code())
    };
    ($refusal:ident, with_message) => {
        refused!($refusal).with_error_message(Some($refusal.message.into()))
    };
}

needs_nothing_as_a_whole! {
    ApiVersionsRequest,
    DescribeClusterRequest,
    SaslAuthenticateRequest,
    SaslHandshakeRequest,
}

// Their handlers check each item, before they look whether it exists.
needs_nothing_as_a_whole! {
    ProduceRequest,                 // Write on the topic, and on a transactional id
    FetchRequest,                   // Read on the topic. For a replica: ClusterAction
    ListOffsetsRequest,             // Describe on the topic
    OffsetForLeaderEpochRequest,    // Describe on the topic, or ClusterAction
    MetadataRequest,                // Describe on the topic. To create it: as CreateTopics
    DescribeTopicPartitionsRequest, // Describe on the topic
    DescribeProducersRequest,       // Read on the topic
    CreateTopicsRequest,            // Create on the topic or the cluster
    CreatePartitionsRequest,        // Alter on the topic
    DeleteTopicsRequest,            // Delete on the topic or the cluster
    DeleteRecordsRequest,           // Delete on the topic
    DescribeConfigsRequest,         // DescribeConfigs on the topic, group or cluster
    AlterConfigsRequest,            // AlterConfigs on the same
    IncrementalAlterConfigsRequest, // AlterConfigs on the same
    FindCoordinatorRequest,         // Describe on the group or transactional id
    ListGroupsRequest,              // Describe on the group or the cluster
    DescribeGroupsRequest,          // Describe on the group
    ConsumerGroupDescribeRequest,   // Describe on the group, and on its members' topics
    DeleteGroupsRequest,            // Delete on the group
    OffsetCommitRequest,            // Read on the group and the topic
    OffsetFetchRequest,             // Describe on the group and the topic
    AddPartitionsToTxnRequest,      // Write on the transactional id and the topic
    TxnOffsetCommitRequest,         // Write on the transactional id. Read on the group and the topic
    ListTransactionsRequest,        // Describe on the transactional id
    DescribeTransactionsRequest,    // Describe on the transactional id, and on its topics
    WriteTxnMarkersRequest,         // Alter or ClusterAction on the cluster
}

needs! {
    InitProducerIdRequest: |it, client| may_get_producer_id(client, &it)
        => |refusal, _| refused!(refusal).with_producer_epoch(-1);
    AddOffsetsToTxnRequest: |it, client| client.require(Write, TransactionalId(&it.transactional_id))
        .and_then(|()| client.require(Read, Group(&it.group_id)))
        => |refusal, _| refused!(refusal);
    EndTxnRequest: |it, client| client.require(Write, TransactionalId(&it.transactional_id))
        => |refusal, _| refused!(refusal);

    JoinGroupRequest: |it, client| client.require(Read, Group(&it.group_id))
        => |refusal, version| refused!(refusal).with_protocol_name((version < 7).then(Default::default));
    SyncGroupRequest: |it, client| client.require(Read, Group(&it.group_id))
        => |refusal, _| refused!(refusal);
    HeartbeatRequest: |it, client| client.require(Read, Group(&it.group_id))
        => |refusal, _| refused!(refusal);
    LeaveGroupRequest: |it, client| client.require(Read, Group(&it.group_id))
        => |refusal, _| refused!(refusal);
    ConsumerGroupHeartbeatRequest: |it, client| may_subscribe(client, &it)
        => |refusal, _| refused!(refusal, with_message);
    // Its handler also checks Read on each topic.
    OffsetDeleteRequest: |it, client| client.require(Delete, Group(&it.group_id))
        => |refusal, _| refused!(refusal);

    DescribeLogDirsRequest: |it, client| client.require(Describe, Cluster)
        => |refusal, _| refused!(refusal);
    ListPartitionReassignmentsRequest: |it, client| client.require(Describe, Cluster)
        => |refusal, _| refused!(refusal, with_message);
    AlterPartitionReassignmentsRequest: |it, client| client.require(Alter, Cluster)
        => |refusal, _| alter_partition_reassignments::refuse(it, refusal);
    ElectLeadersRequest: |it, client| client.require(Alter, Cluster)
        => |refusal, version| elect_leaders::refuse(it, version, refusal);
    DescribeQuorumRequest: |it, client| client.require(Describe, Cluster)
        => |refusal, _| refused!(refusal, with_message);
    AddRaftVoterRequest: |it, client| client.require(Alter, Cluster)
        => |refusal, _| refused!(refusal, with_message);
    RemoveRaftVoterRequest: |it, client| client.require(Alter, Cluster)
        => |refusal, _| refused!(refusal, with_message);
    UnregisterBrokerRequest: |it, client| client.require(Alter, Cluster)
        => |refusal, _| refused!(refusal, with_message);

    DescribeAclsRequest: |it, client| client.require(Describe, Cluster)
        => |refusal, _| refused!(refusal, with_message);
    CreateAclsRequest: |it, client| client.require(Alter, Cluster)
        => |refusal, _| acls::create::refuse(it, refusal);
    DeleteAclsRequest: |it, client| client.require(Alter, Cluster)
        => |refusal, _| acls::delete::refuse(it, refusal);
    DescribeUserScramCredentialsRequest: |it, client| client.require(Describe, Cluster)
        => |refusal, _| users::describe::refuse(it, refusal);
    AlterUserScramCredentialsRequest: |it, client| client.require(Alter, Cluster)
        => |refusal, _| users::alter::refuse(it, refusal);
    DescribeClientQuotasRequest: |it, client| client.require(DescribeConfigs, Cluster)
        => |refusal, _| quotas::describe::refuse(refusal);
    AlterClientQuotasRequest: |it, client| client.require(AlterConfigs, Cluster)
        => |refusal, _| quotas::alter::refuse(it, refusal);
}

fn may_get_producer_id(client: &Client, request: &InitProducerIdRequest) -> Result<(), Refusal> {
    match &request.transactional_id {
        Some(id) => client.require(Write, TransactionalId(id)),
        None if client.may_write_any_topic() => Ok(()),
        None => client.require(IdempotentWrite, Cluster),
    }
}

fn may_subscribe(client: &Client, request: &ConsumerGroupHeartbeatRequest) -> Result<(), Refusal> {
    client.require(Read, Group(&request.group_id))?;
    let mut topics = request.subscribed_topic_names.iter().flatten();
    topics.try_for_each(|name| client.require(Describe, Topic(name)))
}
