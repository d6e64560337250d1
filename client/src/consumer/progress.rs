//! How far one assigned partition has been fetched, given out and committed.
//!
//! Whatever is prefetched or looked up carries the partition's stamp, and counts only while that
//! stamp is current. A seek or a pause takes a new one.

use std::sync::atomic::{AtomicU64, Ordering};

use corelog_wire::{LeaderEpoch, NodeId};
use tokio::time::Instant;
use uuid::Uuid;

use crate::cluster::{Backoff, Leader};
use crate::{Error, ErrorKind, Position};

pub(super) const NO_EPOCH: LeaderEpoch = LeaderEpoch(-1);

/// An offset, with the leader epoch of the record before it, by which a leader sees a truncation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub offset: i64,
    pub epoch: LeaderEpoch,
}

impl Place {
    pub fn at(offset: i64) -> Place {
        Place { offset, epoch: NO_EPOCH }
    }
}

/// Each is different from, and greater than, all before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stamp(u64);

impl Stamp {
    pub fn fresh() -> Stamp {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Stamp(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    Find(Position),
    At(Place),
}

/// What the application knows of its owning the partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// The group has assigned it, and no poll has seen that yet.
    Offered,
    /// The listener is being told, and may still choose the start.
    Announced,
    Owned,
    Revoked,
}

/// All that a fetch says about a partition. An answer counts only if this has not changed since.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ticket {
    pub stamp: Stamp,
    pub topic_id: Uuid,
    pub leader_epoch: LeaderEpoch,
    pub from: Place,
}

/// A run of failures with no success between them.
pub(super) struct Trouble {
    pub error: Error,
    pub since: Instant,
    /// `since`, or when the application was last told.
    pub untold_since: Instant,
    pub is_queued: bool,
    pub backoff: Backoff,
}

pub(super) struct Progress {
    /// Names this stretch of ownership. A commit must not outlive it.
    pub tenure: Stamp,
    pub stamp: Stamp,
    /// When it last got records. Who has waited longest is asked for first.
    pub served: Stamp,
    pub phase: Phase,
    pub is_paused: bool,
    pub next: Next,
    /// After the last record that the application was given. `None` until the start is found.
    pub given: Option<Place>,
    pub committed: Option<Place>,
    /// The high watermark, or the last stable offset if only committed records are read.
    pub end: Option<i64>,
    pub topic_id: Uuid,
    pub leader: Leader,
    pub is_looked_up: bool,
    pub not_before: Option<Instant>,
    pub trouble: Option<Trouble>,
}

impl Progress {
    pub fn new(position: Position, phase: Phase) -> Progress {
        let stamp = Stamp::fresh();
        let mut progress = Progress {
            tenure: stamp,
            stamp,
            served: stamp,
            phase,
            is_paused: false,
            next: Next::Find(position),
            given: None,
            committed: None,
            end: None,
            topic_id: Uuid::nil(),
            leader: Leader { node: None, epoch: NO_EPOCH },
            is_looked_up: false,
            not_before: None,
            trouble: None,
        };
        progress.seek(position);
        progress
    }

    pub fn seek(&mut self, position: Position) {
        self.next = Next::Find(position);
        self.given = match position {
            Position::Offset(offset) => Some(Place::at(offset)),
            _ => None,
        };
        self.rewind();
    }

    /// Voids what has been prefetched, and goes back to what the application was given.
    pub fn rewind(&mut self) {
        self.stamp = Stamp::fresh();
        self.next = self.given.map_or(self.next, Next::At);
        self.end = None;
        self.is_looked_up = false;
        self.not_before = None;
        self.trouble = None;
    }

    pub fn needs_lookup(&self) -> bool {
        let lacks = self.leader.node.is_none() || matches!(self.next, Next::Find(_));
        lacks && self.phase == Phase::Owned && !self.is_looked_up
    }

    /// `None` unless the partition is to be fetched from `node` now.
    pub fn ticket(&self, node: NodeId) -> Option<Ticket> {
        let Next::At(from) = self.next else { return None };
        let is_wanted = self.phase == Phase::Owned && !self.is_paused;
        (is_wanted && self.leader.node == Some(node)).then_some(Ticket {
            stamp: self.stamp,
            topic_id: self.topic_id,
            leader_epoch: self.leader.epoch,
            from,
        })
    }

    pub fn is_fetched_to_end(&self) -> bool {
        matches!((self.next, self.end), (Next::At(next), Some(end)) if next.offset >= end)
    }

    /// The place of a deleted topic is withheld: it would be taken for one in a new topic of that name.
    pub fn to_commit(&self) -> Option<Place> {
        let error = self.trouble.as_ref().map(|trouble| trouble.error.kind());
        self.given.filter(|_| error != Some(ErrorKind::NotFound))
    }
}
