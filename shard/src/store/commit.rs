//! Group commit: one journal write for all the partitions that are waiting, and the checkpoints
//! that free the journal again.
//!
//! A small flush travels inside its entry. A large one has gone to its segment first, and its entry
//! carries only the partial last block. Either way the entry is what moves the durable position.

use std::ops::Range;
use std::rc::Rc;

use tracing::debug;

use super::partition::Partition;
use super::{PartitionRef, Store};
use crate::buffer::align_down;
use crate::journal::{Cursor, ENTRY_HEADER_BYTES, EntryHeader, Frame, FrameWrite};
use crate::limits::{CONCURRENT_WRITES, DRAIN_AFTER, SEAL_AFTER};
use crate::log::segment::{Mark, SegmentId};
use crate::log::tail::Cuts;

/// What a partition has for the journal.
#[derive(Clone, Copy)]
struct Due {
    /// A segment write has ended that no entry has committed.
    last_block: bool,
    pending: bool,
    len: usize,
}

/// What becomes durable with an entry.
struct Commit {
    partition: PartitionRef,
    segment: SegmentId,
    end: Mark,
    cuts: Range<usize>,
}

impl Store {
    pub(super) fn schedule_entry(&self, shared: &PartitionRef, partition: &mut Partition) {
        if !partition.is_ready && self.due(partition).is_some() {
            partition.is_ready = true;
            self.ready.borrow_mut().push_back(shared.clone());
            self.wake_commit.notify_one();
        }
    }

    /// Whether a flush that begins now would have the disk to itself, or share it with one other.
    pub(super) fn is_disk_idle(&self) -> bool {
        let journal = self.journal.borrow();
        journal.synced + 1 == journal.head.sequence
            && self.ready.borrow().len() < 2
            && self.write_slots.available_permits() == CONCURRENT_WRITES
    }

    /// The size from which the partition's pending bytes go straight to its segment.
    pub(super) fn crossover_bytes(&self, partition: &Partition) -> usize {
        let config = &self.config;
        if partition.found_disk_idle { config.idle_crossover_bytes } else { config.crossover_bytes }
    }

    fn due(&self, partition: &Partition) -> Option<Due> {
        let (tail, pending_bytes) = (&partition.tail, partition.pending_bytes());
        let last_block = tail.written.position > partition.journaled;
        // An entry may not follow bytes that are still on their way to the segment: a crash would
        // leave a hole before it.
        let contiguous = tail.written.position.max(partition.journaled) == tail.copied.position;
        let pending = contiguous && (1..self.crossover_bytes(partition)).contains(&pending_bytes);
        let len =
            usize::from(last_block) * tail.last_block.len() + usize::from(pending) * pending_bytes;
        (partition.is_online() && (last_block || pending)).then_some(Due {
            last_block,
            pending,
            len,
        })
    }

    pub(super) async fn commit_for_ever(self: Rc<Self>) {
        loop {
            let head = self.journal.borrow().head;
            let next = self.next_frame();
            self.start_checkpoints(next.is_none() && !self.ready.borrow().is_empty());
            let Some((write, commits)) = next else {
                let has_written = self.write_between_frames().await;
                self.progress.notify_waiters();
                if !has_written {
                    self.wake_commit.notified().await;
                }
                continue;
            };
            let began = self.volume.scheduler.uptime();
            match write.put(&self.volume).await {
                Ok(()) => {
                    self.syncs.borrow_mut().record(self.volume.scheduler.uptime() - began);
                    self.journal.borrow_mut().on_synced(write);
                    self.owe_checkpoints(head);
                    commits.iter().for_each(Commit::apply);
                    self.tell_of_release();
                    self.wake_upkeep.notify_one();
                }
                Err(error) => {
                    self.on_journal_error(commits.iter().map(|c| &c.partition), &error).await
                }
            }
            self.progress.notify_waiters();
        }
    }

    /// Makes one write that only saves time later, if there is any. Its failure costs no more.
    async fn write_between_frames(&self) -> bool {
        let is_resting = self.rest_wanted.get();
        let write = match is_resting {
            true if self.pins.borrow().is_empty() => self.journal.borrow_mut().mark_rest(),
            true => None,
            false => self.journal.borrow_mut().next_zeros(),
        };
        if let Some((position, blocks)) = &write {
            let path = self.journal.borrow().path.clone();
            if let Err(error) = self.volume.write(&path, *position, blocks.clone()).await {
                debug!("a write between a journal's frames failed: {error}");
            }
        }
        if is_resting {
            self.rest_wanted.set(false);
        }
        write.is_some()
    }

    fn next_frame(self: &Rc<Self>) -> Option<(FrameWrite, Vec<Commit>)> {
        let (chosen, entry_bytes) = self.choose();
        if chosen.is_empty() && !self.needs_empty_frame() {
            return None;
        }
        self.seal_wanted.set(false);
        let (mut frame, mut cuts) = (self.journal.borrow().begin(entry_bytes), Cuts::default());
        let stage = |(partition, due)| self.stage(partition, due, &mut frame, &mut cuts);
        let commits: Vec<Commit> = chosen.into_iter().map(stage).collect();
        let write = self.journal.borrow_mut().finish(frame, self.oldest_pin());
        for commit in &commits {
            let chunks = cuts.chunks(commit.cuts.clone(), &write.blocks);
            commit.partition.borrow_mut().tail.keep_journaled(chunks);
            self.advance(&commit.partition);
        }
        Some((write, commits))
    }

    /// Takes from the ready partitions, in order, as many as the journal and the bound on a
    /// replay have room for.
    fn choose(&self) -> (Vec<(PartitionRef, Due)>, usize) {
        if self.is_behind_with_checkpoints() {
            return (Vec::new(), 0);
        }
        let (journal, mut ready) = (self.journal.borrow(), self.ready.borrow_mut());
        let (room, mut chosen, mut entry_bytes) = (journal.room(), Vec::new(), 0);
        let oldest = self.oldest_pin().unwrap_or(journal.head);
        let mut to_replay = journal.head.committed_bytes - oldest.committed_bytes;
        while let Some(shared) = ready.front().cloned() {
            let mut partition = shared.borrow_mut();
            if let Some(due) = self.due(&partition) {
                let committed = partition.end_of(due).position - partition.journaled;
                if chosen.len() == journal.max_entries()
                    || entry_bytes + ENTRY_HEADER_BYTES + due.len > room
                    || (to_replay > 0 && to_replay + committed > self.config.replay_bytes)
                {
                    break;
                }
                entry_bytes += ENTRY_HEADER_BYTES + due.len;
                to_replay += committed;
                chosen.push((shared.clone(), due));
            }
            partition.is_ready = false;
            ready.pop_front();
        }
        (chosen, entry_bytes)
    }

    /// A frame with no entries seals the one before, passes over one that failed, or frees room.
    fn needs_empty_frame(&self) -> bool {
        let journal = self.journal.borrow();
        let oldest = self.oldest_pin().unwrap_or(journal.head);
        let frees_room = oldest.ring_bytes > journal.tail.ring_bytes;
        let wanted = self.seal_wanted.get();
        let is_awaited =
            self.awaiting_release.borrow().front().is_some_and(|it| it.0 < oldest.sequence);
        journal.synced + 1 < journal.head.sequence
            || (wanted && journal.is_unsealed())
            || (frees_room && (wanted || is_awaited || !self.ready.borrow().is_empty()))
    }

    fn stage(&self, shared: PartitionRef, due: Due, frame: &mut Frame, cuts: &mut Cuts) -> Commit {
        let mut partition = shared.borrow_mut();
        let (segment, end) = (partition.log.active.id, partition.end_of(due));
        frame.begin_entry(EntryHeader {
            partition: partition.id,
            generation: partition.log.generation,
            segment_base: segment.base,
            synced: align_down(partition.tail.written.position),
            end: end.position,
            end_offset: end.offset,
            end_digest: end.digest,
            len: due.len,
        });
        if due.last_block {
            frame.buffer.extend(&partition.tail.last_block);
        }
        let first_cut = cuts.count();
        if due.pending {
            partition.tail.copy_pending(end, &mut frame.buffer, cuts);
        }
        frame.committed_bytes += end.position - partition.journaled;
        partition.journaled = end.position;
        if partition.pin.is_none() {
            let head = self.journal.borrow().head;
            partition.pin = Some(head);
            self.pins.borrow_mut().insert((head, partition.id), shared.clone());
        }
        drop(partition);
        Commit { partition: shared, segment, end, cuts: first_cut..cuts.count() }
    }

    pub(super) fn oldest_pin(&self) -> Option<Cursor> {
        self.pins.borrow().first_key_value().map(|(&(cursor, _), _)| cursor)
    }

    /// Has all that is in the journal now checkpointed.
    pub(crate) fn start_draining(&self) {
        let head = self.journal.borrow().head.sequence;
        if self.drain_before.replace(head) != head {
            self.wake_commit.notify_one();
        }
    }

    /// The journal may overwrite the partition's entries from `pin` up to its next pin.
    pub(super) fn unpin(&self, partition: &Partition, pin: Option<Cursor>) {
        if let Some(pin) = pin {
            self.pins.borrow_mut().remove(&(pin, partition.id));
            self.wake_commit.notify_one();
        }
    }

    pub(super) fn unpin_all(&self, partition: &PartitionRef) {
        let mut partition = partition.borrow_mut();
        for pin in [partition.pin.take(), partition.releasing.take()] {
            self.unpin(&partition, pin);
        }
    }

    /// When writes pause, seals the last one; when they stay away, gives back buffers and
    /// descriptors. It sleeps for good once that is done.
    pub(super) async fn keep_up_for_ever(self: Rc<Self>) {
        let synced = || self.journal.borrow().synced;
        loop {
            self.wake_upkeep.notified().await;
            let mut quiet = std::time::Duration::ZERO;
            while self.journal.borrow().is_unsealed() || !self.pins.borrow().is_empty() {
                let before = synced();
                self.volume.scheduler.sleep(SEAL_AFTER).await;
                quiet = if synced() == before { quiet + SEAL_AFTER } else { Default::default() };
                if quiet >= DRAIN_AFTER {
                    self.start_draining();
                } else if quiet >= SEAL_AFTER && self.journal.borrow().is_unsealed() {
                    self.seal_wanted.set(true);
                    self.wake_commit.notify_one();
                }
            }
            self.volume.close_files();
        }
    }
}

impl Partition {
    fn end_of(&self, due: Due) -> Mark {
        if due.pending { self.log.end() } else { self.tail.written }
    }
}

impl Commit {
    fn apply(&self) {
        let mut partition = self.partition.borrow_mut();
        // A roll or a truncation that overtook the frame has set the position itself.
        if partition.is_online() && partition.log.active.id == self.segment {
            let before = partition.bounds();
            partition.durable = self.end;
            partition.on_bounds_moved(before);
        }
    }
}
