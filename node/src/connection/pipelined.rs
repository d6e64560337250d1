//! The requests that wait for a sync, of which a connection has many in flight.

use std::rc::Rc;
use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;

use super::{Alarm, Closing};
use crate::api::Request;
use crate::api::offset_commit::{self, Commit};
use crate::api::produce::{self, Produce};
use crate::security::Client;
use crate::server::Shard;

pub enum Pipelined {
    Produce(Produce),
    Commit(Commit),
}

impl Pipelined {
    pub fn serves(api: ApiKey) -> bool {
        matches!(api, ApiKey::Produce | ApiKey::OffsetCommit)
    }

    /// Returns once the request has its place in line at its owners.
    pub async fn start(
        shard: &Rc<Shard>,
        client: &Client,
        request: Request,
    ) -> Result<Pipelined, Closing> {
        match request.api {
            ApiKey::Produce => produce::start(shard, client, request).await.map(Pipelined::Produce),
            _ => offset_commit::start(shard, client, request).map(Pipelined::Commit),
        }
    }

    pub fn api(&self) -> ApiKey {
        match self {
            Pipelined::Produce(_) => ApiKey::Produce,
            Pipelined::Commit(_) => ApiKey::OffsetCommit,
        }
    }

    pub fn partitions(&self) -> usize {
        match self {
            Pipelined::Produce(produce) => produce.partitions(),
            Pipelined::Commit(commit) => commit.partitions(),
        }
    }

    /// Whether [`Self::finish`] would return at once.
    pub fn is_decided(&self) -> bool {
        match self {
            Pipelined::Produce(produce) => produce.is_decided(),
            Pipelined::Commit(commit) => commit.is_decided(),
        }
    }

    /// The frame to send, if there is one.
    pub async fn finish(
        self,
        (shard, listener): (&Shard, &str),
        received: Instant,
        alarm: &mut Alarm,
    ) -> Result<Option<Bytes>, Closing> {
        match self {
            Pipelined::Produce(produce) => {
                produce.finish((&shard.context, listener), received, alarm).await
            }
            Pipelined::Commit(commit) => commit.finish().await.map(Some),
        }
    }
}
