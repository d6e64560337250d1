//! What goes into a coordinator, and what comes out.

use corelog_wire::batch::{BatchHeader, Marker};
use corelog_wire::{PartitionId, ProducerId};
use kafka_protocol::ResponseError;
use serde::{Deserialize, Serialize};

use super::{State, Transaction};
use crate::coordinator::Name;

#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub max_timeout_ms: i32,
    /// How long an id is kept after its last use.
    pub expiration_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: i16,
}

impl Producer {
    pub fn of(batch: &BatchHeader) -> Producer {
        Producer { id: batch.producer_id, epoch: batch.producer_epoch }
    }

    /// Whether its next epoch needs a new id. The highest is kept for the marker that fences it.
    pub fn is_exhausted(self) -> bool {
        self.epoch >= i16::MAX - 1
    }
}

/// Names one transaction in the whole cluster. Numbers begin at 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransactionId {
    pub producer: ProducerId,
    pub number: u64,
}

#[derive(Clone, Debug)]
pub enum Request {
    Step(Name, Step),
    /// Every partition has this marker of that transactional id.
    Marked(Name, Marker),
    Describe(Name),
    List,
}

/// A `spare` is an id that nobody has had. It is used if a new one is needed.
#[derive(Clone, Debug)]
pub enum Step {
    /// Fences all earlier producers. One that is recovering names itself as `known`.
    Init { timeout_ms: i32, known: Option<Producer>, spare: ProducerId },
    /// Adds partitions to the transaction, or without `adds` only asks whether it has them.
    Enlist { producer: Producer, partitions: Vec<PartitionId>, adds: bool },
    /// With `bumps`, the next transaction has the next epoch (KIP-890). An exhausted producer must
    /// then bring a spare.
    End { producer: Producer, is_commit: bool, bumps: bool, spare: Option<ProducerId> },
}

pub type Reply = Result<Answer, ResponseError>;

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// To `Init` and `End`: who the client is from now on.
    Producer(Producer),
    Enlisted(Enlisted),
    Noted,
    Described(Transaction),
    Listed(Vec<Listed>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enlisted {
    pub number: u64,
    /// The partitions that are not in the transaction, sorted.
    pub strangers: Vec<PartitionId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub id: Name,
    pub producer: ProducerId,
    pub state: State,
    pub started_ms: i64,
}

/// The driver gets the marker into each partition that still exists, however often it takes, and
/// then sends [`Request::Marked`].
#[derive(Clone, Debug)]
pub struct Markers {
    pub id: Name,
    pub marker: Marker,
    pub partitions: Vec<PartitionId>,
}

pub type Effects = crate::coordinator::Effects<Reply, Markers>;
