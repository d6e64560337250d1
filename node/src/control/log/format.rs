//! What the metadata log's files hold. `docs/metadata.md` describes it for people.

use corelog_coordination::control::{Stored, Write};
use corelog_wire::envelope;
use serde::{Deserialize, Serialize};

use crate::host::BLOCK_BYTES;
use crate::host::identity::Identity;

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

/// One use of a log file: a base and the writes after it.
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
    pub body: Body,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Body {
    /// The first frame of a generation, and no other.
    Base(Box<Contents>),
    Writes(Vec<Write>),
}

/// Whose log it is, and the sum of its writes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contents {
    pub owner: Identity,
    pub stored: Stored,
}

impl envelope::Stored for Mark {
    const MAGIC: [u8; 8] = *b"corelgmk";
}

impl envelope::Stored for Frame {
    const MAGIC: [u8; 8] = *b"corelgmd";
}
