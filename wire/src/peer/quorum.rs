//! What the members of the metadata quorum say to each other: how to find a cluster, and Raft.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{DirectoryId, NodeId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum QuorumMessage {
    /// Asks whether the receiver belongs to a cluster. The answer goes to `address`.
    Probe { ticket: u64, address: String },
    /// Answers a probe from a node with no cluster. `voters` is the list that it was started with.
    Empty { ticket: u64, voters: Vec<NodeId> },
    /// Answers a probe from a node that has a cluster.
    Founded { ticket: u64, charter: Charter, controller: Option<Member> },
    /// Asks the controller to make the sender a member, or to note its new address. `listed` says
    /// whether it is among the voters that it was started with.
    Join { address: String, listed: bool },
    /// Turns down the `Join` of `directory` for good. The reason is for its operator.
    Refused { directory: DirectoryId, reason: String },
    /// Only the directory `to` may act on it: a wiped node is not its former self.
    Raft { to: DirectoryId, term: u64, message: RaftMessage },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RaftMessage {
    RequestVote {
        kind: VoteKind,
        last: EntryId,
        committed: EntryId,
    },
    /// `committed` is zero in a vote that is granted.
    Vote {
        kind: VoteKind,
        granted: bool,
        committed: EntryId,
    },
    /// The entries follow `previous` without a gap.
    Append {
        previous: EntryId,
        entries: Vec<Entry>,
        committed: u64,
    },
    /// The sender's log is synced, and equal to the leader's, up to `index`.
    Appended {
        index: u64,
    },
    /// The sender lacks the entry at `index`. The logs can agree up to `hint` at most.
    Rejected {
        index: u64,
        hint: EntryId,
    },
    /// Rounds count up within a term.
    Ping {
        round: u64,
        committed: u64,
    },
    Pong {
        round: u64,
    },
    /// The leader hands over: the receiver is to stand for election at once.
    TakeOver,
    SnapshotChunk(SnapshotChunk),
    /// The sender holds the first `bytes` of the snapshot that ends at `index`.
    SnapshotReceived {
        index: u64,
        bytes: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VoteKind {
    /// Asks whether an election could be won, and changes nothing.
    PreVote,
    Election,
    /// An election that the leader asked for. It is answered as an `Election`.
    TakeOver,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotChunk {
    pub last: EntryId,
    pub members: Vec<Member>,
    pub total_bytes: u64,
    pub position: u64,
    pub data: Bytes,
}

/// How a cluster began. It stands for the first entry of every member's log, and only the
/// recovery of a lost quorum replaces it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charter {
    pub cluster: String,
    pub founders: Vec<Member>,
}

/// One data directory that follows the metadata log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub node: NodeId,
    pub directory: DirectoryId,
    pub address: String,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Voter,
    /// A learner that becomes a voter once it has caught up.
    Nominee,
    Learner,
}

/// An entry's place in the metadata log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryId {
    pub index: u64,
    pub term: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub term: u64,
    pub payload: Payload,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Payload {
    /// The records of one decision. Empty in a leader's first entry.
    Data(Bytes),
    /// All members from here on.
    Members(Vec<Member>),
}
