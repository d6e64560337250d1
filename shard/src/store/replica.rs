//! What replication needs of the store: word of each change to a log, a view of it, and its batches
//! whether or not they are synced.

use std::cell::RefCell;
use std::fmt::Display;
use std::mem;
use std::rc::Rc;

use bytes::Bytes;
use corelog_coordination::replica::LogView;
use corelog_wire::batch::BatchHeader;
use corelog_wire::peer::Batches;
use corelog_wire::{LeaderEpoch, Offset, PartitionId};
use tokio::sync::Notify;
use tracing::error;

use super::partition::{Partition, Queued};
use super::{AppendError, PartitionRef, Placement, Read, Store, Transfer};
use crate::Scheduler;
use crate::log::tail::{self, Oversize};

/// The partitions that have changed since replication last looked. Each is listed once.
#[derive(Default)]
pub(super) struct Changes {
    ids: RefCell<Vec<PartitionId>>,
    wake: Notify,
}

/// A partition's side of being followed by replication.
pub(super) struct Following {
    changes: Rc<Changes>,
    is_listed: bool,
    /// Whether appends and syncs are changes. Going offline or online always is one.
    wants_progress: bool,
    /// Something was refused, so a follower's later batches would leave a hole in its place.
    pub has_refused: bool,
}

impl Following {
    pub fn new(changes: Rc<Changes>) -> Following {
        Following { changes, is_listed: false, wants_progress: false, has_refused: false }
    }
}

impl Partition {
    pub fn note_change(&mut self) {
        let following = &mut self.following;
        if !mem::replace(&mut following.is_listed, true) {
            following.changes.ids.borrow_mut().push(self.id);
            following.changes.wake.notify_one();
        }
    }

    pub fn note_progress(&mut self) {
        if self.following.wants_progress {
            self.note_change();
        }
    }

    pub fn note_refusal(&mut self) {
        self.following.has_refused |= self.following.wants_progress;
        self.note_progress();
    }
}

pub(crate) struct Log<'a>(&'a Partition);

impl Log<'_> {
    /// A high watermark that the replica has had.
    pub fn committed(&self) -> Offset {
        self.0.replicated.unwrap_or(self.0.log.committed)
    }
}

impl LogView for Log<'_> {
    fn start(&self) -> Offset {
        self.0.log.start()
    }

    fn end(&self) -> Offset {
        self.0.log.end().offset
    }

    fn durable_end(&self) -> Offset {
        self.0.durable.offset
    }

    fn clean_end(&self) -> Offset {
        self.0.log.compacted.clean_end
    }

    fn epochs(&self) -> &[(LeaderEpoch, Offset)] {
        self.0.log.epochs.all()
    }

    fn has_queued_appends(&self) -> bool {
        !self.0.queue.is_empty()
    }
}

/// What memory has of the batches that a follower wants.
pub(crate) enum Memory {
    Has(Option<Batches>),
    Lacks,
}

impl Store {
    pub(crate) fn scheduler(&self) -> &dyn Scheduler {
        &*self.volume.scheduler
    }

    pub(crate) fn has(&self, id: PartitionId) -> bool {
        self.partitions.borrow().contains_key(&id)
    }

    /// `None` unless the partition is online.
    pub(crate) fn with_log<T>(&self, id: PartitionId, look: impl FnOnce(&Log) -> T) -> Option<T> {
        Some(look(&Log(&self.readable(id).ok()?.borrow())))
    }

    /// Waits for changes, and swaps their list with the empty `ids`.
    pub(crate) async fn changes(&self, ids: &mut Vec<PartitionId>) {
        while self.changes.ids.borrow().is_empty() {
            self.changes.wake.notified().await;
        }
        mem::swap(ids, &mut self.changes.ids.borrow_mut());
    }

    /// Lets the partition be listed again, and says whether it has refused anything meanwhile.
    pub(crate) fn take_change(self: &Rc<Self>, id: PartitionId) -> bool {
        let Some(shared) = self.partition(id) else { return false };
        let has_refused = shared.borrow().following.has_refused;
        if has_refused {
            // They may lie beyond the hole.
            self.refuse_queued(&shared, |placement| matches!(placement, Placement::AsGiven));
        }
        let following = &mut shared.borrow_mut().following;
        (following.is_listed, following.has_refused) = (false, false);
        has_refused
    }

    pub(crate) fn follow_progress(&self, id: PartitionId, is_wanted: bool) {
        if let Some(partition) = self.partition(id) {
            partition.borrow_mut().following.wants_progress = is_wanted;
        }
    }

    /// Treats what a leader sent as a refused append.
    pub(crate) fn refuse_copies(&self, id: PartitionId, cause: &dyn Display) {
        if self.refused_reads.allows(&self.volume.partition(id), self.volume.scheduler.now_ms()) {
            error!("partition {id}: its leader's batches were refused: {cause}");
        }
        if let Some(partition) = self.partition(id) {
            partition.borrow_mut().note_refusal();
        }
    }

    /// Has readers look again, as when this node no longer leads.
    pub(crate) fn wake_readers(&self, id: PartitionId) {
        if let Some(partition) = self.partition(id) {
            partition.borrow_mut().wake_watchers();
        }
    }

    /// Fails the produces that wait for other replicas. Their batches stay in the log.
    pub(crate) fn fail_unreplicated(&self, id: PartitionId, error: AppendError) {
        let Some(partition) = self.partition(id) else { return };
        for waiter in partition.borrow_mut().awaiting_replicas.drain(..) {
            waiter.ticket.answer(Err(error));
        }
    }

    /// Fails every produce that waits, and keeps those out of the log that are not in it yet.
    pub(crate) fn fail_produces(self: &Rc<Self>, id: PartitionId) {
        self.fail_unreplicated(id, AppendError::NotLeader);
        let Some(shared) = self.partition(id) else { return };
        for waiter in shared.borrow_mut().awaiting_sync.drain(..) {
            waiter.ticket.answer(Err(AppendError::NotLeader));
        }
        self.refuse_queued(&shared, |placement| matches!(placement, Placement::Next(_)));
    }

    fn refuse_queued(self: &Rc<Self>, shared: &PartitionRef, is_void: fn(Placement) -> bool) {
        let mut partition = shared.borrow_mut();
        for queued in mem::take(&mut partition.queue) {
            match queued {
                Queued::Append(append, ticket) if is_void(append.placement) => {
                    partition.turn_away(&append, ticket, AppendError::NotLeader);
                    partition.note_change();
                }
                other => partition.queue.push_back(other),
            }
        }
        drop(partition);
        self.advance(shared);
    }

    /// The batches from the first that ends after `offset`, and that one even if it is too large.
    pub(crate) fn stream_from_memory(
        &self,
        id: PartitionId,
        offset: Offset,
        max_bytes: usize,
    ) -> Memory {
        let Ok(shared) = self.readable(id) else { return Memory::Has(None) };
        let partition = shared.borrow();
        let (tail, mut pieces, mut end) = (&partition.tail, Vec::new(), offset);
        if offset < partition.log.start() {
            return Memory::Has(None);
        }
        if offset < tail.copied.offset {
            let Some(chunks) = tail.chunks_from(offset) else { return Memory::Lacks };
            let limit = (max_bytes, Oversize::Allow);
            end = tail::slice(chunks, offset..tail.copied.offset, limit, &mut pieces);
        }
        if end >= tail.copied.offset {
            let mut taken: usize = pieces.iter().map(Bytes::len).sum();
            for batch in tail.pending_from(end) {
                if taken > 0 && taken + batch.header.size_bytes > max_bytes {
                    break;
                }
                pieces.extend([Bytes::copy_from_slice(&batch.header.encode()), batch.body.clone()]);
                (end, taken) = (batch.header.end_offset(), taken + batch.header.size_bytes);
            }
        }
        Memory::Has(batches(pieces, end))
    }

    /// Like [`Self::stream_from_memory`]. Every batch is checked, so damage never spreads.
    pub(crate) async fn stream_from_disk(
        self: &Rc<Self>,
        partition: PartitionId,
        offset: Offset,
        max_bytes: usize,
    ) -> Option<Batches> {
        let (oversize, transfer) = (Oversize::Allow, Transfer::Checked);
        let read = Read { partition, offset, max_bytes, oversize, transfer };
        let records = self.read_below(read, |bounds| bounds.log_end).await.ok()?;
        batches(records.memory, records.next)
    }
}

fn batches(pieces: Vec<Bytes>, end: Offset) -> Option<Batches> {
    let first = BatchHeader::parse(pieces.first()?).expect("these batches were checked");
    Some(Batches { base: first.base_offset, end, pieces })
}
