//! Kafka's APIs, one to a file. This file only routes.

mod acls;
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
mod in_turns;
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
pub mod produce;
mod quorum;
mod quotas;
mod rights;
mod sasl;
mod sync_group;
#[cfg(test)]
mod tests;
mod transactions;
mod unregister_broker;
mod users;

use std::rc::Rc;

use bytes::Bytes;
use corelog_coordination::groups::Caller;
use corelog_coordination::metadata::Refusal;
use corelog_shard::ReadError;
use corelog_wire::{LeaderEpoch, frame};
use futures_lite::FutureExt;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::StrBytes;

use self::rights::Guarded;
use crate::connection::{Closing, Response};
use crate::security::Client;
use crate::server::Shard;

/// The isolation level of a client that leaves out open and aborted transactions.
const READ_COMMITTED: i8 = 1;

/// A request whose header has been read.
pub struct Request {
    pub api: ApiKey,
    pub version: i16,
    pub correlation_id: i32,
    /// Empty unless the request can add a member to a group.
    caller: Caller,
    pub body: Bytes,
}

impl Request {
    /// From a client that has yet to log in.
    pub fn new(frame: Bytes) -> Result<Request, Closing> {
        Ok(Request::with_client_id(frame)?.0)
    }

    pub fn from_client(frame: Bytes, shard: &Shard, client: &Client) -> Result<Request, Closing> {
        let (mut request, client_id) = Request::with_client_id(frame)?;
        match request.api {
            ApiKey::Produce | ApiKey::Fetch => {
                let routes = shard.routes();
                let quotas = &routes.image.security().quotas;
                client.throttle.follow(&shard.buckets, quotas, &client.user, &client_id);
            }
            ApiKey::JoinGroup | ApiKey::ConsumerGroupHeartbeat => {
                request.caller = Caller {
                    client_id: client_id.to_string(),
                    client_host: format!("/{}", client.peer.ip().to_canonical()),
                    subject: client.subject().cloned(),
                };
            }
            _ => {}
        }
        Ok(request)
    }

    fn with_client_id(mut frame: Bytes) -> Result<(Request, StrBytes), Closing> {
        let (api, version) = frame::peek_api(&frame)?;
        // A client learns what is served by asking, so any ApiVersions gets an answer.
        if api != ApiKey::ApiVersions && !api_versions::is_served(api, version) {
            return Err(Closing::NotServed(api, version));
        }
        let header = frame::decode_header(&mut frame)?;
        let (correlation_id, caller) = (header.correlation_id, Caller::default());
        let request = Request { api, version, correlation_id, caller, body: frame };
        Ok((request, header.client_id.unwrap_or_default()))
    }
}

struct Call<'a> {
    request: Request,
    client: &'a Client,
}

impl Call<'_> {
    async fn answer<C, Q: Guarded>(
        self,
        context: C,
        handle: impl AsyncFnOnce(C, i16, Q) -> Q::Response,
    ) -> Result<Response, Closing> {
        let Request { version, correlation_id, body, .. } = self.request;
        let request: Q = frame::decode_body(body, version)?;
        let answer = match request.admit(self.client, version) {
            Ok(request) => handle(context, version, request).await,
            Err(denial) => denial,
        };
        Ok(frame::encode_response(correlation_id, version, &answer)?.into())
    }
}

/// Answers any request that is not pipelined. A long wait is given up when `client_leaves` ends.
pub async fn answer(
    shard: &Rc<Shard>,
    client: &Client,
    request: Request,
    session: &mut Option<fetch::Session>,
    client_leaves: impl Future<Output = Closing>,
) -> Result<Response, Closing> {
    let (api, version, context) = (request.api, request.version, &shard.context);
    let (on_shard, on_node, call) = ((shard, client), (context, client), Call { request, client });
    match api {
        ApiKey::Fetch => fetch::handle(shard, client, call.request, session, client_leaves).await,
        ApiKey::DeleteRecords => {
            let answer = call.answer(on_shard, delete_records::handle);
            answer.or(async { Err(client_leaves.await) }).await
        }
        ApiKey::DescribeLogDirs => call.answer(shard, describe_log_dirs::handle).await,
        ApiKey::DescribeProducers => call.answer(on_shard, describe_producers::handle).await,
        ApiKey::ListOffsets => call.answer(on_shard, list_offsets::handle).await,
        ApiKey::OffsetForLeaderEpoch => {
            call.answer(on_shard, offset_for_leader_epoch::handle).await
        }
        ApiKey::Metadata => call.answer(on_node, metadata::handle).await,
        ApiKey::CreateTopics => call.answer(on_node, create_topics::handle).await,
        ApiKey::DeleteTopics => call.answer(on_node, delete_topics::handle).await,
        ApiKey::CreatePartitions => call.answer(on_node, create_partitions::handle).await,
        ApiKey::DescribeConfigs => call.answer(on_node, configs::describe::handle).await,
        ApiKey::AlterConfigs => call.answer(on_node, configs::alter::handle).await,
        ApiKey::IncrementalAlterConfigs => {
            call.answer(on_node, configs::incremental_alter::handle).await
        }
        ApiKey::DescribeTopicPartitions => {
            call.answer(on_node, describe_topic_partitions::handle).await
        }
        ApiKey::DescribeCluster => call.answer(on_node, describe_cluster::handle).await,
        ApiKey::AlterPartitionReassignments => {
            call.answer(context, alter_partition_reassignments::handle).await
        }
        ApiKey::ListPartitionReassignments => {
            call.answer(context, list_partition_reassignments::handle).await
        }
        ApiKey::ElectLeaders => call.answer(context, elect_leaders::handle).await,
        ApiKey::DescribeQuorum => call.answer(context, quorum::describe::handle).await,
        ApiKey::AddRaftVoter => call.answer(context, quorum::add_voter::handle).await,
        ApiKey::RemoveRaftVoter => call.answer(context, quorum::remove_voter::handle).await,
        ApiKey::UnregisterBroker => call.answer(context, unregister_broker::handle).await,
        ApiKey::InitProducerId => call.answer(shard, init_producer_id::handle).await,
        ApiKey::AddPartitionsToTxn => {
            call.answer(on_shard, transactions::add_partitions::handle).await
        }
        ApiKey::AddOffsetsToTxn => call.answer(shard, transactions::add_offsets::handle).await,
        ApiKey::TxnOffsetCommit => call.answer(on_shard, transactions::offset_commit::handle).await,
        ApiKey::EndTxn => call.answer(shard, transactions::end::handle).await,
        ApiKey::WriteTxnMarkers => call.answer(on_shard, transactions::write_markers::handle).await,
        ApiKey::ListTransactions => call.answer(on_shard, transactions::list::handle).await,
        ApiKey::DescribeTransactions => call.answer(on_shard, transactions::describe::handle).await,
        ApiKey::FindCoordinator => call.answer(on_node, find_coordinator::handle).await,
        ApiKey::JoinGroup => {
            let caller = call.request.caller.clone();
            let answer = call.answer((shard, caller), join_group::handle);
            answer.or(async { Err(client_leaves.await) }).await
        }
        ApiKey::SyncGroup => {
            let answer = call.answer(shard, sync_group::handle);
            answer.or(async { Err(client_leaves.await) }).await
        }
        ApiKey::Heartbeat => call.answer(shard, heartbeat::handle).await,
        ApiKey::LeaveGroup => call.answer(shard, leave_group::handle).await,
        ApiKey::ConsumerGroupHeartbeat => {
            let caller = call.request.caller.clone();
            call.answer((shard, caller), consumer_group_heartbeat::handle).await
        }
        ApiKey::ConsumerGroupDescribe => {
            call.answer(on_shard, consumer_group_describe::handle).await
        }
        ApiKey::OffsetFetch => call.answer(on_shard, offset_fetch::handle).await,
        ApiKey::OffsetDelete => call.answer(on_shard, offset_delete::handle).await,
        ApiKey::ListGroups => call.answer(on_shard, list_groups::handle).await,
        ApiKey::DescribeGroups => call.answer(on_shard, describe_groups::handle).await,
        ApiKey::DeleteGroups => call.answer(on_shard, delete_groups::handle).await,
        ApiKey::DescribeAcls => call.answer(context, acls::describe::handle).await,
        ApiKey::CreateAcls => call.answer(on_node, acls::create::handle).await,
        ApiKey::DeleteAcls => call.answer(on_node, acls::delete::handle).await,
        ApiKey::DescribeUserScramCredentials => call.answer(context, users::describe::handle).await,
        ApiKey::AlterUserScramCredentials => call.answer(on_node, users::alter::handle).await,
        ApiKey::DescribeClientQuotas => call.answer(context, quotas::describe::handle).await,
        ApiKey::AlterClientQuotas => call.answer(on_node, quotas::alter::handle).await,
        ApiKey::SaslHandshake => call.answer((), sasl::handshake).await,
        ApiKey::SaslAuthenticate => call.answer((), sasl::authenticate).await,
        ApiKey::ApiVersions => api_versions::answer(call.request),
        other => Err(Closing::NotServed(other, version)),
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
