//! Changes to a log's list of segments: a roll, a truncation, a restart at a new offset.
//!
//! Each takes its turn among the appends and takes effect by one checkpoint, before which a start
//! finds the old log and after which the new. No byte that a reader may hold is ever rewritten.

use std::rc::Rc;

use bytes::Bytes;
use corelog_wire::{Offset, PartitionId};
use tokio::sync::oneshot;

use super::partition::{Partition, Queued};
use super::write_back::LastBlock;
use super::{AppendError, Bounds, PartitionRef, Store};
use crate::StorageError;
use crate::disk::Change;
use crate::log::files::PartitionFiles;
use crate::log::segment::{Mark, Segment};
use crate::log::state::LogState;
use crate::log::tail::Tail;

#[derive(Clone, Copy)]
enum Shape {
    EndBy(Offset),
    EmptyAt(Offset),
}

pub(super) struct Reshape {
    shape: Shape,
    reply: oneshot::Sender<Result<Bounds, AppendError>>,
}

impl Reshape {
    pub fn answer(self, result: Result<Bounds, AppendError>) {
        // The caller may have stopped waiting.
        let _ = self.reply.send(result);
    }
}

impl Partition {
    /// Whether there is nothing to cut, so that the active segment need not be rolled.
    fn has_shape(&self, shape: Shape) -> bool {
        let is_settled = self.is_online() && self.queue.is_empty() && !self.reshaping;
        is_settled && matches!(shape, Shape::EndBy(offset) if offset >= self.log.end().offset)
    }
}

impl Store {
    /// Cuts every batch that has a record at or after `offset`, and rolls producers and epochs
    /// back. It follows the appends made so far, and ends once no start can bring them back.
    pub(crate) fn truncate(
        self: &Rc<Self>,
        id: PartitionId,
        offset: Offset,
    ) -> impl Future<Output = Result<Bounds, AppendError>> + 'static {
        self.enqueue(id, Shape::EndBy(offset))
    }

    /// Like [`Self::truncate`], but drops the whole log, which then begins at `start`.
    pub(crate) fn restart_at(
        self: &Rc<Self>,
        id: PartitionId,
        start: Offset,
    ) -> impl Future<Output = Result<Bounds, AppendError>> + 'static {
        self.enqueue(id, Shape::EmptyAt(start))
    }

    fn enqueue(
        self: &Rc<Self>,
        id: PartitionId,
        shape: Shape,
    ) -> impl Future<Output = Result<Bounds, AppendError>> + 'static {
        let (reply, answer) = oneshot::channel();
        let reshape = Reshape { shape, reply };
        match self.partition(id) {
            Some(partition) if partition.borrow().has_shape(shape) => {
                reshape.answer(Ok(partition.borrow().bounds()));
            }
            Some(partition) if partition.borrow().is_online() => {
                partition.borrow_mut().queue.push_back(Queued::Reshape(reshape));
                self.advance(&partition);
            }
            Some(_) => reshape.answer(Err(AppendError::Offline)),
            None => reshape.answer(Err(AppendError::UnknownPartition)),
        }
        async { answer.await.unwrap_or(Err(AppendError::Offline)) }
    }

    /// Returns once the active segment is whole, synced and sealed, and an empty one follows it.
    pub(super) async fn roll(
        self: &Rc<Self>,
        shared: &PartitionRef,
        files: &mut PartitionFiles<'_>,
    ) -> Result<(), StorageError> {
        shared.borrow_mut().reshaping = true;
        self.begin_checkpoint(shared);
        let mut log = shared.borrow().log.clone();
        self.write_segment(shared, files, log.end(), LastBlock::Pad).await?;
        let marks = log.recent_marks.len();
        files.page_out(&mut log, marks).await?;
        let sealed = self.volume.segment(files.id, log.active.id);
        files.change(&sealed, Change::SetLength(log.end().position)).await?;
        let Some(_manifest) = self.lock_manifest(shared).await else { return Ok(()) };
        log.follow_edits(&shared.borrow().log);
        log.roll();
        let log = self.write_checkpoint(shared, files, log, &[]).await?;
        shared.borrow_mut().tail.roll(log.end());
        self.take_shape(shared, log);
        Ok(())
    }

    /// Carries out the change at the head of the queue. The active segment is empty.
    pub(super) async fn reshape(
        self: &Rc<Self>,
        shared: &PartitionRef,
        files: &mut PartitionFiles<'_>,
    ) -> Result<(), StorageError> {
        let Some(Queued::Reshape(reshape)) = shared.borrow_mut().queue.pop_front() else {
            unreachable!("the writer saw it at the head of the queue");
        };
        shared.borrow_mut().reshaping = true;
        let Some(_manifest) = self.lock_manifest(shared).await else { return Ok(()) };
        let old = shared.borrow().log.clone();
        let log = match reshape.shape {
            Shape::EndBy(offset) if offset >= old.end().offset => {
                self.take_shape(shared, old);
                reshape.answer(Ok(shared.borrow().bounds()));
                return Ok(());
            }
            Shape::EndBy(offset) if offset >= old.start() => {
                let mut log = old.clone();
                // The records below the cut may be committed, so they cannot just go as well.
                let give_up = |cause: &StorageError| {
                    if (cause.is_damage() || cause.is_bad_block()) && self.config.has_peers {
                        shared.borrow_mut().bad_from = Some(offset);
                    }
                };
                log.truncate(self.shortened(shared, offset).await.inspect_err(give_up)?);
                log
            }
            Shape::EndBy(start) | Shape::EmptyAt(start) => old.restarted(start),
        };
        let log = self.write_checkpoint(shared, files, log, &[]).await?;
        let cut = old.sealed.iter().filter(|old| log.segment_of(old.id.base).id != old.id);
        let cut: Vec<_> = cut.map(|segment| segment.id).collect();
        {
            let mut partition = shared.borrow_mut();
            let end = log.end();
            partition.tail = Tail::new(end, Bytes::new());
            partition.spans.clear();
            partition.replicated = partition.replicated.map(|offset| offset.min(end.offset));
            let kept = match reshape.shape {
                Shape::EndBy(_) => {
                    partition.awaiting_replicas.partition_point(|w| w.end <= end.offset)
                }
                Shape::EmptyAt(_) => 0,
            };
            for waiter in partition.awaiting_replicas.split_off(kept) {
                waiter.ticket.answer(Err(AppendError::Truncated));
            }
            partition.wake_watchers();
        }
        self.take_shape(shared, log);
        reshape.answer(Ok(shared.borrow().bounds()));
        for segment in cut {
            files.change(&self.volume.segment(files.id, segment), Change::RemoveFile).await?;
            files.change(&self.volume.index(files.id, segment), Change::RemoveFile).await?;
        }
        Ok(())
    }

    /// The segment that holds `offset`, ending before the batch that does.
    async fn shortened(
        &self,
        shared: &PartitionRef,
        offset: Offset,
    ) -> Result<Segment, StorageError> {
        let view = self.view(&shared.borrow(), offset);
        let number = view.last_where(0, |mark| mark.offset <= offset).await?;
        let (from, to) = (view.mark(number).await?, view.mark(number + 1).await?);
        let mut end = from;
        let last_kept = |before: Mark, _: &_, _: &_| {
            if before.offset <= offset {
                end = before;
            }
        };
        view.bytes.scan(&self.volume, from, (to.position, to.digest), last_kept).await?;
        // A mark at the very end of a segment is not one of its index's.
        let paged_marks = if end == from { number.saturating_sub(1) } else { number };
        Ok(Segment { end, paged_marks, ..view.segment })
    }

    /// Adopts a checkpointed log whose active segment is empty.
    fn take_shape(&self, shared: &PartitionRef, log: LogState) {
        self.unpin_all(shared);
        let mut partition = shared.borrow_mut();
        let before = partition.bounds();
        (partition.journaled, partition.durable, partition.roll_wanted) = (0, log.end(), false);
        (partition.log, partition.reshaping, partition.checkpoint_wanted) = (log, false, false);
        partition.on_bounds_moved(before);
    }
}
