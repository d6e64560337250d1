//! What the metadata log's files hold. `docs/metadata.md` describes it for people.

use corelog_coordination::metadata::Record;
use corelog_wire::NodeId;
use serde::{Deserialize, Serialize};

use crate::host::BLOCK_BYTES;
use corelog_wire::envelope::Stored;

pub const MARKS_FILE: &str = "marks";
pub const LOG_FILES: [&str; 2] = ["log-0", "log-1"];

/// Says which file is the log, and how much of it is known to be synced.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Mark {
    pub sequence: u64,
    pub generation: Generation,
    pub synced_bytes: u64,
}

impl Mark {
    /// Marks take turns in two blocks, so that writing one never endangers the one before.
    pub fn position(&self) -> u64 {
        self.sequence % 2 * BLOCK_BYTES
    }
}

/// One use of a log file: a snapshot and the entries after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generation {
    pub number: u64,
    /// Random, to tell this use's frames from whatever any other left in the file.
    pub salt: u64,
}

impl Generation {
    /// Generations take turns in the two files.
    pub fn file(self) -> usize {
        (self.number % 2) as usize
    }
}

/// One write to a log file. It starts on a block of its own.
#[derive(Debug, Serialize, Deserialize)]
pub struct Frame {
    pub generation: Generation,
    pub position: u64,
    pub ballot: Ballot,
    pub body: Body,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Body {
    /// The first frame of a generation, and no other.
    Snapshot(Snapshot),
    Entries(Vec<Entry>),
}

/// Raft's current term, and whom this node voted for in it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ballot {
    pub term: u64,
    pub vote: u64,
}

/// An entry's place in the Raft log.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct EntryId {
    pub index: u64,
    pub term: u64,
}

/// The records of one decision, which take effect together.
#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub id: EntryId,
    pub records: Vec<Record>,
}

/// Stands for every entry up to and including `last`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub last: EntryId,
    pub voters: Vec<NodeId>,
    pub records: Vec<Record>,
}

impl Stored for Mark {
    const MAGIC: [u8; 8] = *b"corelgmk";
}

impl Stored for Frame {
    const MAGIC: [u8; 8] = *b"corelgmd";
}
