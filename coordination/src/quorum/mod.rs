//! The metadata quorum: a replicated log of opaque entries, and who its members are.
//!
//! A member is a data directory, so a wiped node is a stranger and never votes as its former self.
//! Every member's log begins with the cluster's charter. Only [`Control`](crate::control::Control)
//! drives this machine: it calls `advance` after every other call, and then takes all events.

mod consensus;
mod discovery;
mod founding;
mod leadership;
mod log;
mod membership;
mod outbox;
mod snapshots;
mod stored;
mod succession;
mod translate;

use std::collections::BTreeMap;
use std::time::Duration;

use corelog_wire::peer::{Charter, EntryId, Identity, QuorumMessage};
use corelog_wire::{DirectoryId, NodeId};

pub(crate) use consensus::Consensus;
use founding::Founding;
pub use leadership::{MemberStatus, QuorumStatus};
pub use membership::VoterChange;
pub(crate) use outbox::Event;
use outbox::Outbox;
pub use stored::{Ballot, LogEntry, Snapshot, Stored, Write};
pub(crate) use succession::successor;

/// What the quorum needs to know of this node.
#[derive(Clone, Debug)]
pub(crate) struct Seat {
    pub node: NodeId,
    pub directory: DirectoryId,
    pub address: String,
    /// The voters that it was started with.
    pub listed: BTreeMap<NodeId, String>,
    pub seed: u64,
    pub ping: Duration,
    pub election: Duration,
    /// A directory that is silent for this long may lose its node id to another.
    pub absence: Duration,
    pub trim_bytes: usize,
}

pub(crate) enum Quorum {
    /// The directory belongs to no cluster yet.
    Empty(Box<Founding>),
    Joined(Box<Consensus>),
}

impl Quorum {
    pub fn open(seat: Seat, stored: Stored, now: Duration) -> Quorum {
        match stored.charter {
            Some(_) => Quorum::Joined(Consensus::open(seat, stored, Outbox::default(), now).into()),
            None => Quorum::Empty(Founding::new(seat, now).into()),
        }
    }

    pub fn joined(&self) -> Option<&Consensus> {
        match self {
            Quorum::Empty(_) => None,
            Quorum::Joined(consensus) => Some(consensus),
        }
    }

    pub fn joined_mut(&mut self) -> Option<&mut Consensus> {
        match self {
            Quorum::Empty(_) => None,
            Quorum::Joined(consensus) => Some(consensus),
        }
    }

    pub fn receive(&mut self, now: Duration, from: &Identity, message: QuorumMessage) {
        match self {
            Quorum::Empty(founding) => {
                if let Some(charter) = founding.receive(now, from, message) {
                    self.adopt(now, charter);
                }
            }
            Quorum::Joined(consensus) => match message {
                QuorumMessage::Founded { charter, .. }
                    if succession::left_at(consensus.charter(), &charter).is_some() =>
                {
                    if consensus.gives_way(now, from.node, &charter) {
                        self.adopt(now, charter);
                    }
                }
                message => consensus.receive(now, from, message),
            },
        }
    }

    /// Does what is due.
    pub fn advance(&mut self, now: Duration) {
        if let Quorum::Empty(founding) = self
            && let Some(charter) = founding.advance(now)
        {
            self.adopt(now, charter);
        }
        if let Quorum::Joined(consensus) = self {
            consensus.advance(now);
        }
    }

    pub fn next_deadline(&self) -> Duration {
        match self {
            Quorum::Empty(founding) => founding.next_probe,
            Quorum::Joined(consensus) => consensus.next_deadline(),
        }
    }

    pub fn next_event(&mut self) -> Option<Event> {
        match self {
            Quorum::Empty(founding) => founding.outbox.events.pop_front(),
            Quorum::Joined(consensus) => consensus.outbox.events.pop_front(),
        }
    }

    /// Nothing is sent until the charter is durable, so a directory that has once spoken as a
    /// member is never empty again. It has never spoken under this charter, so it may begin anew.
    fn adopt(&mut self, now: Duration, charter: Charter) {
        let (seat, outbox) = match self {
            Quorum::Empty(founding) => (founding.seat.clone(), &mut founding.outbox),
            Quorum::Joined(consensus) => (consensus.seat.clone(), &mut consensus.outbox),
        };
        let (last, members) = (EntryId { index: 1, term: 1 }, charter.founders.clone());
        let write = Write {
            charter: Some(charter),
            ballot: Ballot { term: 1, vote: 0, committed: 1 },
            snapshot: Some(Snapshot { last, members, data: Default::default() }),
            entries: Vec::new(),
        };
        let (mut stored, mut outbox) = (Stored::default(), std::mem::take(outbox));
        outbox.persist(&mut stored, write);
        *self = Quorum::Joined(Consensus::open(seat, stored, outbox, now).into());
    }
}
