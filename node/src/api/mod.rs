//! Kafka's APIs, one to a file. This file only routes.

pub mod api_versions;
pub mod context;
mod create_topics;
mod delete_topics;
mod describe_cluster;
pub mod fetch;
mod find_coordinator;
mod init_producer_id;
mod list_offsets;
mod metadata;
mod offset_for_leader_epoch;
mod operations;
pub mod produce;
#[cfg(test)]
mod tests;

use std::rc::Rc;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use corelog_shard::ReadError;
use corelog_wire::frame;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};

use crate::connection::{Closing, Response};
use crate::server::Shard;

/// A request whose header has been read.
pub struct Request {
    pub api: ApiKey,
    version: i16,
    correlation_id: i32,
    body: Bytes,
}

impl Request {
    pub fn new(mut frame: Bytes) -> Result<Request, Closing> {
        let (api, version) = frame::peek_api(&frame)?;
        // A client learns what is served by asking, so any ApiVersions gets an answer.
        if api != ApiKey::ApiVersions && !api_versions::is_served(api, version) {
            return Err(Closing::NotServed(api, version));
        }
        let correlation_id = frame::decode_header(&mut frame)?.correlation_id;
        Ok(Request { api, version, correlation_id, body: frame })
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

/// Answers any request but a produce. A long poll is given up when `client_leaves` ends.
pub async fn answer(
    shard: &Rc<Shard>,
    request: Request,
    session: &mut Option<fetch::Session>,
    client_leaves: impl Future<Output = Closing>,
) -> Result<Response, Closing> {
    let context = &shard.context;
    match request.api {
        ApiKey::Fetch => fetch::handle(shard, request, session, client_leaves).await,
        ApiKey::ListOffsets => request.answer_with(shard, list_offsets::handle).await,
        ApiKey::OffsetForLeaderEpoch => {
            request.answer_with(shard, offset_for_leader_epoch::handle).await
        }
        ApiKey::Metadata => request.answer_with(context, metadata::handle).await,
        ApiKey::CreateTopics => request.answer_with(context, create_topics::handle).await,
        ApiKey::DeleteTopics => request.answer_with(context, delete_topics::handle).await,
        ApiKey::DescribeCluster => request.answer_with(context, describe_cluster::handle).await,
        ApiKey::FindCoordinator => request.answer_with(context, find_coordinator::handle).await,
        ApiKey::InitProducerId => request.answer_with(context, init_producer_id::handle).await,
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

fn read_error_code(error: ReadError) -> ResponseError {
    match error {
        ReadError::UnknownPartition => ResponseError::UnknownTopicOrPartition,
        ReadError::OutOfRange => ResponseError::OffsetOutOfRange,
        ReadError::Offline | ReadError::Unreadable => ResponseError::KafkaStorageError,
    }
}

fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
