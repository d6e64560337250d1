//! Consumer groups and their committed offsets.
//!
//! One [`Coordinator`] serves one partition of `__consumer_offsets`. Requests and the time go in,
//! records and replies come out. What must survive a restart changes only by replaying records,
//! so a running coordinator and a loading one share one path. Each record key is a slot of its
//! own, so the state depends only on the last value of each key, and compaction cannot change it.

mod administration;
mod classic;
mod config;
mod consumer;
mod consumer_protocol;
mod context;
mod coordinator;
mod counts;
mod group;
mod interface;
mod join;
mod migration;
mod offset_requests;
mod offsets;
mod overview;
mod pending;
mod record;
mod routing;
mod sweep;
#[cfg(test)]
mod tests;
mod timers;

use std::collections::BTreeSet;

pub use config::{Assignor, Config, MigrationPolicy};
pub use coordinator::Coordinator;
use corelog_wire::PartitionId;
pub use interface::{Caller, Effects, Reply, Request};
use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
pub use overview::{Bookmark, Overview};

use crate::coordinator::{Name, codec};
pub use crate::coordinator::{ReplayError, Ticket, partition_for};

type Partitions = BTreeSet<PartitionId>;

fn text(string: &str) -> StrBytes {
    StrBytes::from_string(string.to_owned())
}

fn error_code<T>(result: &Result<T, ResponseError>) -> i16 {
    result.as_ref().err().map_or(0, ResponseError::code)
}
