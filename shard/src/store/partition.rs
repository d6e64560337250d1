//! One partition while its shard runs.
//!
//! It has one durable position, which moves only when a journal entry or a checkpoint that covers
//! everything before it has been synced. Acknowledgements and readers follow that position.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Weak;
use std::sync::{self, Arc};

use corelog_wire::{Offset, PartitionId};
use tokio::sync::Mutex;

use super::append::{Append, AppendError, Ticket, Waiter};
use super::cache::Span;
use super::damage::Damage;
use super::replica::Following;
use super::reshape::Reshape;
use super::turned_away::TurnedAway;
use crate::journal::Cursor;
use crate::log::files::OnDisk;
use crate::log::lease::Lease;
use crate::log::segment::Mark;
use crate::log::state::LogState;
use crate::log::tail::Tail;
use crate::recovery::partition::Recovered;

/// Told once, on the owner's thread, when a partition has more to read or has gone.
pub trait Watch: Send + Sync {
    fn changed(&self);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub log_start: Offset,
    /// Readers see the records below this.
    pub high_watermark: Offset,
    /// The transactions that have records below this are over.
    pub last_stable: Offset,
    /// The records below this are synced here.
    pub durable_end: Offset,
    pub log_end: Offset,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Health {
    Online,
    /// What is in memory can no longer be trusted to match the disk.
    Offline,
    Deleted,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WriteBack {
    NotDue,
    InLine,
    /// It is this partition's turn, until its writer has done anything at all.
    Now,
}

/// What waits to enter the log, in order, behind a roll or a full flush.
pub(super) enum Queued {
    Append(Append, Ticket),
    Reshape(Reshape),
}

pub(super) struct Partition {
    pub id: PartitionId,
    pub health: Health,
    pub log: LogState,
    pub tail: Tail,
    pub on_disk: OnDisk,
    /// The position in the active segment where the last journal entry ends.
    pub journaled: u64,
    pub durable: Mark,
    /// How far the other replicas have come, if there are any.
    pub replicated: Option<Offset>,
    pub following: Following,
    pub turned_away: TurnedAway,
    pub queue: VecDeque<Queued>,
    pub awaiting_sync: VecDeque<Waiter>,
    pub awaiting_replicas: VecDeque<Waiter>,
    pub watchers: Vec<sync::Weak<dyn Watch>>,
    pub spans: Vec<Weak<Span>>,
    /// The latest run of offsets that readers have had from the disk.
    pub read_from_disk: Range<Offset>,
    /// The frame of the first entry since the last checkpoint began.
    pub pin: Option<Cursor>,
    /// The pin that the checkpoint under way will release.
    pub releasing: Option<Cursor>,
    pub checkpoint_wanted: bool,
    pub write_back: WriteBack,
    /// Decided once, for the append at the head of the queue: the clock may step back.
    pub roll_wanted: bool,
    pub is_ready: bool,
    /// Whether the disk was idle when the first of the pending batches came.
    pub found_disk_idle: bool,
    /// Whether a task exists that writes this partition's files. There is never a second.
    pub has_writer: bool,
    /// Whether files are being written at this moment.
    pub writing: bool,
    /// While the list of segments changes, nothing enters the log.
    pub reshaping: bool,
    /// Held by whoever writes the checkpoint: the writer, or an edit.
    pub manifest: Arc<Mutex<()>>,
    /// The edits and compactions that are under way.
    pub file_uses: usize,
    pub lease: Lease,
    /// Whether segments are being compacted or mended.
    pub is_rewriting: bool,
    /// Compaction waits for as long as a sealed one of these is in the log.
    pub damaged: Vec<Damage>,
    /// It went offline for damage here that cannot be mended, and does not come back as it was.
    pub bad_from: Option<Offset>,
    /// It is offline until it has been salvaged.
    pub is_lost: bool,
}

impl Partition {
    pub fn new(id: PartitionId, recovered: Recovered, following: Following) -> Partition {
        let Recovered { log, last_block, on_disk, .. } = recovered;
        Partition {
            id,
            health: Health::Online,
            tail: Tail::new(log.end(), last_block),
            on_disk,
            journaled: log.end().position,
            durable: log.end(),
            log,
            replicated: None,
            following,
            turned_away: TurnedAway::default(),
            queue: VecDeque::new(),
            awaiting_sync: VecDeque::new(),
            awaiting_replicas: VecDeque::new(),
            watchers: Vec::new(),
            spans: Vec::new(),
            read_from_disk: Offset(0)..Offset(0),
            pin: None,
            releasing: None,
            checkpoint_wanted: false,
            write_back: WriteBack::NotDue,
            roll_wanted: false,
            is_ready: false,
            found_disk_idle: false,
            has_writer: false,
            writing: false,
            reshaping: false,
            manifest: Arc::default(),
            file_uses: 0,
            lease: Lease::default(),
            is_rewriting: false,
            damaged: Vec::new(),
            bad_from: None,
            is_lost: false,
        }
    }

    pub fn uses_files(&self) -> bool {
        self.writing || self.file_uses > 0
    }

    pub fn is_online(&self) -> bool {
        self.health == Health::Online
    }

    pub fn bounds(&self) -> Bounds {
        let (log_start, durable_end) = (self.log.start(), self.durable.offset);
        let high_watermark = self.replicated.unwrap_or(durable_end).clamp(log_start, durable_end);
        Bounds {
            log_start,
            high_watermark,
            last_stable: self.log.transactions.last_stable(high_watermark).max(log_start),
            durable_end,
            log_end: self.log.end().offset,
        }
    }

    /// Bytes that no write has taken yet.
    pub fn pending_bytes(&self) -> usize {
        (self.log.end().position - self.tail.copied.position) as usize
    }

    /// Answers the appends and wakes the readers that the bounds, once `before`, now allow.
    pub fn on_bounds_moved(&mut self, before: Bounds) {
        self.note_progress();
        self.answer_up_to_bounds(before);
    }

    pub fn answer_up_to_bounds(&mut self, before: Bounds) {
        let bounds = self.bounds();
        self.log.transactions.settle(bounds.high_watermark);
        // Readers hear first, so that a fetch which follows an acknowledgement finds the record.
        if (bounds.log_start, bounds.high_watermark) != (before.log_start, before.high_watermark) {
            self.wake_watchers();
        }
        let reached = [
            (&mut self.awaiting_sync, bounds.durable_end),
            (&mut self.awaiting_replicas, bounds.high_watermark),
        ];
        for (waiters, reached) in reached {
            while waiters.front().is_some_and(|waiter| waiter.end <= reached) {
                waiters.pop_front().expect("just seen").succeed();
            }
        }
    }

    pub fn watch(&mut self, watcher: sync::Weak<dyn Watch>) {
        // Pruning only when the list would grow keeps the cost per watcher constant.
        if self.watchers.len() == self.watchers.capacity() {
            self.watchers.retain(|watcher| watcher.strong_count() > 0);
            // A reader that polls an idle partition may bring the same watcher every time.
            self.watchers.sort_unstable_by_key(|watcher| watcher.as_ptr().addr());
            self.watchers.dedup_by(|a, b| a.ptr_eq(b));
            self.watchers.reserve(self.watchers.len());
        }
        self.watchers.push(watcher);
    }

    pub fn wake_watchers(&mut self) {
        for watcher in self.watchers.drain(..).filter_map(|watcher| watcher.upgrade()) {
            watcher.changed();
        }
    }

    /// Refuses all that waits here. Batches that are in the log already may still become durable.
    pub fn refuse_waiting(&mut self, error: AppendError) {
        for waiter in self.awaiting_sync.drain(..).chain(self.awaiting_replicas.drain(..)) {
            waiter.ticket.answer(Err(error));
        }
        if !self.queue.is_empty() {
            self.note_refusal();
        }
        for queued in self.queue.drain(..) {
            match queued {
                Queued::Append(_, ticket) => ticket.answer(Err(error)),
                Queued::Reshape(reshape) => reshape.answer(Err(error)),
            }
        }
    }

    pub fn close(&mut self, health: Health) {
        self.health = health;
        self.refuse_waiting(self.refusal().expect("it is no longer online"));
        self.note_change();
        self.wake_watchers();
    }

    pub fn refusal(&self) -> Option<AppendError> {
        match self.health {
            Health::Online => None,
            Health::Offline => Some(AppendError::Offline),
            Health::Deleted => Some(AppendError::UnknownPartition),
        }
    }
}
