//! What the coordinators of [groups](crate::groups) and of [transactions](crate::transactions) have
//! in common. Each serves one partition of an internal topic, and keeps its state there.

pub(crate) mod codec;

use std::sync::Arc;

use bytes::Bytes;

/// A string that a coordinator keeps. It is a copy, so it holds no request's frame.
pub type Name = Arc<str>;

/// The partition that holds a group or a transactional id. It is the one that Kafka chooses.
pub fn partition_for(id: &str, partitions: usize) -> i32 {
    let java_hash =
        id.encode_utf16().fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    (java_hash.checked_abs().unwrap_or(0) as usize % partitions) as i32
}

/// The driver's name for a request. Each gets exactly one reply, maybe from a later call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);

/// Calls append to this. The records of one call must become durable all together or not at all.
/// A reply may be sent, and an errand run, once every record up to its call is durable.
#[derive(Debug)]
pub struct Effects<Reply, Errand> {
    /// Keys and values. No value is a tombstone.
    pub records: Vec<(Bytes, Option<Bytes>)>,
    pub replies: Vec<(Ticket, Reply)>,
    pub errands: Vec<Errand>,
}

impl<Reply, Errand> Default for Effects<Reply, Errand> {
    fn default() -> Self {
        Effects { records: Vec::new(), replies: Vec::new(), errands: Vec::new() }
    }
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
