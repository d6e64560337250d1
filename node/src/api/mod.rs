//! Kafka's APIs, one to a file. This file only routes.

mod alter_partition_reassignments;
pub mod api_versions;
mod brokers;
mod configs;
mod consumer_group_describe;
mod consumer_group_heartbeat;
pub mod context;
mod create_partitions;
mod create_topics;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_cluster;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_topic_partitions;
mod elect_leaders;
pub mod fetch;
mod find_coordinator;
mod heartbeat;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod metadata;
mod named_partitions;
pub mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod operations;
pub mod produce;
mod quorum;
mod sync_group;
#[cfg(test)]
mod tests;
mod unregister_broker;

use std::net::IpAddr;
use std::rc::Rc;

use bytes::Bytes;
use corelog_coordination::groups::Caller;
use corelog_coordination::metadata::Refusal;
use corelog_shard::ReadError;
use corelog_wire::{LeaderEpoch, frame};
use futures_lite::FutureExt;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};

use crate::connection::{Closing, Response};
use crate::server::Shard;

/// A request whose header has been read.
pub struct Request {
    pub api: ApiKey,
    version: i16,
    correlation_id: i32,
    /// Empty unless the request can add a member to a group.
    caller: Caller,
    body: Bytes,
}

impl Request {
    pub fn new(mut frame: Bytes, peer: IpAddr) -> Result<Request, Closing> {
        let (api, version) = frame::peek_api(&frame)?;
        // A client learns what is served by asking, so any ApiVersions gets an answer.
        if api != ApiKey::ApiVersions && !api_versions::is_served(api, version) {
            return Err(Closing::NotServed(api, version));
        }
        let header = frame::decode_header(&mut frame)?;
        let caller = match api {
            ApiKey::JoinGroup | ApiKey::ConsumerGroupHeartbeat => Caller {
                client_id: header.client_id.unwrap_or_default().to_string(),
                client_host: format!("/{}", peer.to_canonical()),
            },
            _ => Caller::default(),
        };
        Ok(Request { api, version, correlation_id: header.correlation_id, caller, body: frame })
    }

    async fn answer_with<C, Q: Decodable, A: Encodable + HeaderVersion>(
        self,
        context: C,
        handle: impl AsyncFnOnce(C, i16, Q) -> A,
    ) -> Result<Response, Closing> {
        let answer =
            handle(context, self.version, frame::decode_body(self.body, self.version)?).await;
        Ok(frame::encode_response(self.correlation_id, self.version, &answer)?.into())
    }
}

/// Answers any request that is not pipelined. A long wait is given up when `client_leaves` ends.
pub async fn answer(
    shard: &Rc<Shard>,
    request: Request,
    session: &mut Option<fetch::Session>,
    client_leaves: impl Future<Output = Closing>,
) -> Result<Response, Closing> {
    let context = &shard.context;
    match request.api {
        ApiKey::Fetch => fetch::handle(shard, request, session, client_leaves).await,
        ApiKey::DeleteRecords => {
            let answer = request.answer_with(shard, delete_records::handle);
            answer.or(async { Err(client_leaves.await) }).await
        }
        ApiKey::DescribeLogDirs => request.answer_with(shard, describe_log_dirs::handle).await,
        ApiKey::DescribeProducers => request.answer_with(shard, describe_producers::handle).await,
        ApiKey::ListOffsets => request.answer_with(shard, list_offsets::handle).await,
        ApiKey::OffsetForLeaderEpoch => {
            request.answer_with(shard, offset_for_leader_epoch::handle).await
        }
        ApiKey::Metadata => request.answer_with(context, metadata::handle).await,
        ApiKey::CreateTopics => request.answer_with(context, create_topics::handle).await,
        ApiKey::DeleteTopics => request.answer_with(context, delete_topics::handle).await,
        ApiKey::CreatePartitions => request.answer_with(context, create_partitions::handle).await,
        ApiKey::DescribeConfigs => request.answer_with(context, configs::describe::handle).await,
        ApiKey::AlterConfigs => request.answer_with(context, configs::alter::handle).await,
        ApiKey::IncrementalAlterConfigs => {
            request.answer_with(context, configs::incremental_alter::handle).await
        }
        ApiKey::DescribeTopicPartitions => {
            request.answer_with(context, describe_topic_partitions::handle).await
        }
        ApiKey::DescribeCluster => request.answer_with(context, describe_cluster::handle).await,
        ApiKey::AlterPartitionReassignments => {
            request.answer_with(context, alter_partition_reassignments::handle).await
        }
        ApiKey::ListPartitionReassignments => {
            request.answer_with(context, list_partition_reassignments::handle).await
        }
        ApiKey::ElectLeaders => request.answer_with(context, elect_leaders::handle).await,
        ApiKey::DescribeQuorum => request.answer_with(context, quorum::describe::handle).await,
        ApiKey::AddRaftVoter => request.answer_with(context, quorum::add_voter::handle).await,
        ApiKey::RemoveRaftVoter => request.answer_with(context, quorum::remove_voter::handle).await,
        ApiKey::UnregisterBroker => request.answer_with(context, unregister_broker::handle).await,
        ApiKey::InitProducerId => request.answer_with(context, init_producer_id::handle).await,
        ApiKey::FindCoordinator => request.answer_with(context, find_coordinator::handle).await,
        ApiKey::JoinGroup => {
            let caller = request.caller.clone();
            let answer = request.answer_with((shard, caller), join_group::handle);
            answer.or(async { Err(client_leaves.await) }).await
        }
        ApiKey::SyncGroup => {
            let answer = request.answer_with(shard, sync_group::handle);
            answer.or(async { Err(client_leaves.await) }).await
        }
        ApiKey::Heartbeat => request.answer_with(shard, heartbeat::handle).await,
        ApiKey::LeaveGroup => request.answer_with(shard, leave_group::handle).await,
        ApiKey::ConsumerGroupHeartbeat => {
            let caller = request.caller.clone();
            request.answer_with((shard, caller), consumer_group_heartbeat::handle).await
        }
        ApiKey::ConsumerGroupDescribe => {
            request.answer_with(shard, consumer_group_describe::handle).await
        }
        ApiKey::OffsetFetch => request.answer_with(shard, offset_fetch::handle).await,
        ApiKey::OffsetDelete => request.answer_with(shard, offset_delete::handle).await,
        ApiKey::ListGroups => request.answer_with(shard, list_groups::handle).await,
        ApiKey::DescribeGroups => request.answer_with(shard, describe_groups::handle).await,
        ApiKey::DeleteGroups => request.answer_with(shard, delete_groups::handle).await,
        ApiKey::ApiVersions if api_versions::is_served(request.api, request.version) => {
            request.answer_with(context, api_versions::handle).await
        }
        ApiKey::ApiVersions => {
            let answer = api_versions::unsupported_version();
            Ok(frame::encode_response(request.correlation_id, 0, &answer)?.into())
        }
        other => Err(Closing::NotServed(other, request.version)),
    }
}

fn code_and_message(refusal: Option<Refusal>) -> (i16, Option<StrBytes>) {
    refusal.map_or((0, None), |refusal| (refusal.error.code(), Some(refusal.message.into())))
}

/// The leader epoch that a request takes for the current one, if it names any.
fn believed_epoch(named: i32) -> Option<LeaderEpoch> {
    (named != -1).then_some(LeaderEpoch(named))
}

fn read_error_code(error: ReadError) -> ResponseError {
    match error {
        ReadError::UnknownPartition => ResponseError::UnknownTopicOrPartition,
        ReadError::OutOfRange => ResponseError::OffsetOutOfRange,
        ReadError::Offline | ReadError::Unreadable => ResponseError::KafkaStorageError,
    }
}
