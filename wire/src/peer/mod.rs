//! What nodes say to each other, and its form on a link. docs/peer-protocol.md describes that form.

mod codec;
mod control;
mod frame;
// flatc's output, which scripts/schemas writes. Its accessors are sound on a verified buffer, and
// `frame` hands them no other.
#[allow(unsafe_code, warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
#[rustfmt::skip]
#[path = "generated/peer_generated.rs"]
mod generated;
mod hello;
mod in_sync;
mod quorum;
mod replication;

pub use control::{ControlMessage, Heartbeat, NodeRequest};
pub use frame::{Call, DataFrame, PREFIX_BYTES, PeerError, PeerFrame};
pub use hello::{Hello, HelloRefusal, NEWEST_VERSION, OLDEST_VERSION, Purpose};
pub use in_sync::{
    Identity, InSyncChange, InSyncRefusal, InSyncRefused, InSyncRequest, Registration,
};
pub use quorum::{
    Charter, Entry, EntryId, Member, Payload, QuorumMessage, RaftMessage, Role, SnapshotChunk,
    VoteKind,
};
pub use replication::{
    Batches, Marks, Progress, Records, Replication, ReplicationMessage, Session,
};
