//! Lets batches into the logs in the order they arrive, and answers when their promise is kept.

use std::cell::RefCell;
use std::mem;
use std::rc::Rc;

use corelog_coordination::transactions::LedgerError;
use corelog_wire::batch::Batch;
use corelog_wire::{LeaderEpoch, Offset, PartitionId};
use tokio::sync::oneshot;

use super::partition::{Partition, Queued};
use super::{PartitionRef, Store};
use crate::SequenceError;
use crate::limits::WRITES_PAUSED_AFTER;

pub struct Append {
    pub partition: PartitionId,
    pub batch: Batch,
    pub placement: Placement,
    pub ack: Ack,
    pub rules: AppendRules,
    /// The number of the batch's transaction, if its coordinator has said that the partition is in it.
    pub transaction: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub enum Placement {
    /// As a leader: at the end of the log, in this epoch, if the producer's sequence allows.
    Next(LeaderEpoch),
    /// As a follower: at the offset and in the epoch that the batch names. It may leave a gap.
    AsGiven,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ack {
    /// Answer once the batch is synced here.
    Synced,
    /// Answer once the batch is below the high watermark.
    Replicated,
}

/// The settings of the batch's topic.
#[derive(Clone, Copy, Debug)]
pub struct AppendRules {
    pub segment_bytes: u64,
    pub segment_ms: i64,
    /// The answer does not wait for the sync while fewer records than this are unsynced.
    pub flush_messages: u64,
    pub headroom: Headroom,
}

/// Whether an append may take the free space below which produces are refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Headroom {
    Keep,
    /// For the node's own records, so that consumers can commit on a disk that is nearly full.
    Use,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    /// For a retry, this and the timestamp are the original's.
    pub base_offset: Offset,
    pub max_timestamp: i64,
    pub log_start: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AppendError {
    #[error("the partition is not on this shard")]
    UnknownPartition,
    #[error("the partition is offline after a storage error: see the node's log")]
    Offline,
    #[error("the node's disk is full")]
    DiskFull,
    #[error("the batch is larger than segment.bytes")]
    LargerThanSegment,
    #[error("the batch's offset or leader epoch is below the end of the log")]
    BehindLog,
    #[error("the batch was cut from the log before it was replicated")]
    Truncated,
    #[error("this node does not lead the partition")]
    NotLeader,
    #[error("fewer replicas are in sync than min.insync.replicas")]
    NotEnoughReplicas,
    #[error("the in-sync replicas fell below min.insync.replicas before the batch was replicated")]
    NotEnoughReplicasAfterAppend,
    #[error(transparent)]
    Sequence(#[from] SequenceError),
    #[error(transparent)]
    Transaction(#[from] LedgerError),
}

pub type AppendResults = Vec<Result<Appended, AppendError>>;

/// The answers to one call of [`Store::append`]. They are sent when its last ticket is gone.
struct Answers {
    results: RefCell<AppendResults>,
    reply: Option<oneshot::Sender<AppendResults>>,
}

impl Drop for Answers {
    fn drop(&mut self) {
        if let Some(reply) = self.reply.take() {
            // The client may have gone.
            let _ = reply.send(mem::take(self.results.get_mut()));
        }
    }
}

pub(super) struct Ticket {
    answers: Rc<Answers>,
    slot: usize,
}

impl Ticket {
    pub fn answer(self, result: Result<Appended, AppendError>) {
        self.answers.results.borrow_mut()[self.slot] = result;
    }
}

pub(super) struct Waiter {
    pub end: Offset,
    pub ticket: Ticket,
    pub appended: Appended,
}

impl Waiter {
    pub fn succeed(self) {
        self.ticket.answer(Ok(self.appended));
    }
}

impl Store {
    /// Takes the batches' places in line at once, and sends one result for each, in order, when
    /// all are decided. After an error a batch may still be in the log, as after a lost reply.
    pub fn append(self: &Rc<Self>, appends: Vec<Append>, reply: oneshot::Sender<AppendResults>) {
        self.append_if(appends, reply, |_| Ok(()));
    }

    /// [`Self::append`], for those that `check` passes.
    pub(crate) fn append_if(
        self: &Rc<Self>,
        appends: Vec<Append>,
        reply: oneshot::Sender<AppendResults>,
        mut check: impl FnMut(&Append) -> Result<(), AppendError>,
    ) {
        let results = RefCell::new(vec![Err(AppendError::Offline); appends.len()]);
        let answers = Rc::new(Answers { results, reply: Some(reply) });
        let now_ms = self.volume.scheduler.now_ms();
        self.requests.set(self.requests.get() + 1);
        self.last_append.set(Some(self.volume.scheduler.uptime()));
        let bytes = appends.iter().map(|append| append.batch.header.size_bytes as u64).sum();
        let no_space = (!self.has_space_for(bytes, now_ms)).then_some(AppendError::DiskFull);
        for (slot, append) in appends.into_iter().enumerate() {
            let ticket = Ticket { answers: answers.clone(), slot };
            if let Err(error) = check(&append) {
                match self.partition(append.partition) {
                    Some(shared) => shared.borrow_mut().turn_away(&append, ticket, error),
                    None => ticket.answer(Err(error)),
                }
                continue;
            }
            let Some(shared) = self.partition(append.partition) else {
                ticket.answer(Err(AppendError::UnknownPartition));
                continue;
            };
            let no_space = no_space.filter(|_| {
                append.rules.headroom == Headroom::Keep || !self.has_headroom_for(bytes)
            });
            let mut partition = shared.borrow_mut();
            if let Some(error) = partition.refusal().or(no_space) {
                partition.note_refusal();
                partition.turn_away(&append, ticket, error);
                continue;
            }
            if partition.pending_bytes() == 0 {
                partition.found_disk_idle = self.is_disk_idle();
            }
            if partition.queue.is_empty() && self.can_admit(&mut partition, &append, now_ms) {
                partition.admit(append, ticket, now_ms);
            } else {
                partition.queue.push_back(Queued::Append(append, ticket));
            }
            self.schedule(&shared, &mut partition);
        }
    }

    pub(super) fn has_producers(&self) -> bool {
        let now = self.volume.scheduler.uptime();
        self.last_append.get().is_some_and(|at| now - at < WRITES_PAUSED_AFTER)
    }

    /// Holds the high watermark at or below `replicated`, a boundary between batches.
    /// With `None` it follows the durable position.
    pub(crate) fn set_replicated(&self, id: PartitionId, replicated: Option<Offset>) {
        if let Some(partition) = self.partition(id) {
            let mut partition = partition.borrow_mut();
            let before = partition.bounds();
            partition.replicated = replicated;
            partition.answer_up_to_bounds(before);
        }
    }

    /// Admits what has been waiting, and arranges the writes that the partition needs now.
    pub(super) fn advance(self: &Rc<Self>, shared: &PartitionRef) {
        let mut partition = shared.borrow_mut();
        while let Some(next) = partition.queue.pop_front() {
            let now_ms = self.volume.scheduler.now_ms();
            match next {
                Queued::Append(append, ticket)
                    if self.can_admit(&mut partition, &append, now_ms) =>
                {
                    partition.admit(append, ticket, now_ms);
                }
                waiting => {
                    partition.queue.push_front(waiting);
                    break;
                }
            }
        }
        self.schedule(shared, &mut partition);
    }

    fn schedule(self: &Rc<Self>, shared: &PartitionRef, partition: &mut Partition) {
        self.schedule_entry(shared, partition);
        self.schedule_write_back(shared, partition);
        self.schedule_writer(shared, partition);
    }

    /// Whether the append that is next in line may enter now. Asks for a roll if it needs one.
    fn can_admit(&self, partition: &mut Partition, append: &Append, now_ms: i64) -> bool {
        partition.roll_wanted |= partition.must_roll_for(append, now_ms);
        !partition.reshaping
            && !partition.roll_wanted
            && partition.pending_bytes() < self.flush_bytes
    }
}
