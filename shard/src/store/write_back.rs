//! A partition's writer: the one task that puts its bytes into the segment and checkpoints it.

use std::rc::Rc;

use bytes::Bytes;

use super::partition::{Partition, Queued, WriteBack};
use super::space::WaitForSpace;
use super::{PartitionRef, Store};
use crate::StorageError;
use crate::limits::{CONCURRENT_WRITES, WRITE_SLOT_BYTES};
use crate::log::files::{OnDisk, PartitionFiles};
use crate::log::segment::Mark;
use crate::log::state::LogState;

enum Work {
    /// Writes the whole blocks up to the mark.
    Flush(Mark),
    Checkpoint,
    Roll,
    Reshape,
}

/// What a segment write does with a block that is not full.
#[derive(PartialEq)]
pub(super) enum LastBlock {
    Keep,
    Pad,
}

impl Partition {
    /// What a write of all that the segment lacks would take of [`CONCURRENT_WRITES`].
    fn write_slots(&self) -> u32 {
        let bytes = self.tail.unwritten_bytes() + self.pending_bytes();
        (1 + bytes / WRITE_SLOT_BYTES).min(CONCURRENT_WRITES) as u32
    }
}

impl Store {
    pub(super) fn schedule_writer(
        self: &Rc<Self>,
        shared: &PartitionRef,
        partition: &mut Partition,
    ) {
        if !partition.has_writer && self.next_work(partition).is_some() {
            partition.has_writer = true;
            self.spawn(self.clone().write(shared.clone()));
        }
    }

    fn next_work(&self, partition: &Partition) -> Option<Work> {
        let tail = &partition.tail;
        // Large flushes wait for their entries beyond this, so that one entry commits little.
        let may_run_ahead = tail.written.position < partition.journaled + self.flush_bytes as u64;
        match partition.queue.front() {
            _ if !partition.is_online() => None,
            Some(Queued::Reshape(_)) if partition.log.end().position == 0 => Some(Work::Reshape),
            Some(Queued::Reshape(_)) => Some(Work::Roll),
            _ if partition.roll_wanted => Some(Work::Roll),
            _ if partition.checkpoint_wanted => Some(Work::Checkpoint),
            _ if partition.pending_bytes() >= self.crossover_bytes(partition) && may_run_ahead => {
                Some(Work::Flush(partition.log.end()))
            }
            _ if partition.write_back == WriteBack::Now => Some(Work::Flush(tail.copied)),
            _ => None,
        }
    }

    async fn write(self: Rc<Self>, partition: PartitionRef) {
        loop {
            let slots = partition.borrow().write_slots();
            let slot = self.write_slots.acquire_many(slots).await.expect("never closed");
            if partition.borrow().write_slots() > slots {
                continue;
            }
            let Some(work) = self.next_work(&partition.borrow()) else { break };
            let when_full = Box::new(WaitForSpace(&self, &partition));
            let mut files = {
                let mut partition = partition.borrow_mut();
                partition.writing = true;
                let (id, on_disk) = (partition.id, partition.on_disk);
                PartitionFiles { volume: &self.volume, id, on_disk, when_full }
            };
            let result = match work {
                Work::Flush(end) => {
                    self.write_segment(&partition, &mut files, end, LastBlock::Keep).await.map(drop)
                }
                Work::Checkpoint => self.checkpoint(&partition, &mut files).await,
                Work::Roll => Box::pin(self.roll(&partition, &mut files)).await,
                Work::Reshape => Box::pin(self.reshape(&partition, &mut files)).await,
            };
            if let Err(error) = result {
                self.fail(&partition, &error);
            }
            drop(slot);
            {
                let mut partition = partition.borrow_mut();
                // An edit may have written a later checkpoint meanwhile.
                let sequence = files.on_disk.sequence.max(partition.on_disk.sequence);
                partition.on_disk = OnDisk { sequence, ..files.on_disk };
                partition.writing = false;
                if partition.write_back == WriteBack::Now {
                    partition.write_back = WriteBack::NotDue;
                }
            }
            self.advance(&partition);
            self.progress.notify_waiters();
            if self.next_work(&partition.borrow()).is_none() {
                break;
            }
        }
        partition.borrow_mut().has_writer = false;
    }

    /// Returns, with the bytes of the partial last block, once the segment is synced up to `end`.
    pub(super) async fn write_segment(
        self: &Rc<Self>,
        shared: &PartitionRef,
        files: &mut PartitionFiles<'_>,
        end: Mark,
        last_block: LastBlock,
    ) -> Result<Bytes, StorageError> {
        let (segment, write, is_new) = {
            let mut partition = shared.borrow_mut();
            let is_new = end != partition.tail.written;
            (partition.log.active.id, partition.tail.begin_write(end), is_new)
        };
        // The next flush gathers while this one is written.
        self.advance(shared);
        let blocks = match last_block {
            LastBlock::Keep => write.whole_blocks(),
            LastBlock::Pad => write.blocks.clone(),
        };
        files.write_segment(segment, write.position, blocks).await?;
        shared.borrow_mut().tail.finish_write(&write);
        if is_new {
            self.caches.keep_tail(shared, end.offset, write.blocks.len());
        }
        self.advance(shared);
        Ok(shared.borrow().tail.last_block.clone())
    }

    /// Returns once the partition needs none of the entries that it had in the journal.
    async fn checkpoint(
        self: &Rc<Self>,
        shared: &PartitionRef,
        files: &mut PartitionFiles<'_>,
    ) -> Result<(), StorageError> {
        self.begin_checkpoint(shared);
        let mut log = shared.borrow().log.clone();
        let last_block = self.write_segment(shared, files, log.end(), LastBlock::Pad).await?;
        let paged = files.page_out_whole_pages(&mut log).await?;
        let Some(_manifest) = self.lock_manifest(shared).await else { return Ok(()) };
        log.follow_edits(&shared.borrow().log);
        self.write_checkpoint(shared, files, log, &last_block).await?;
        let mut partition = shared.borrow_mut();
        partition.log.page_out(paged);
        let released = partition.releasing.take();
        self.unpin(&partition, released);
        Ok(())
    }

    /// The caller holds the manifest's lock.
    pub(super) async fn write_checkpoint(
        &self,
        shared: &PartitionRef,
        files: &mut PartitionFiles<'_>,
        mut log: LogState,
        last_block: &[u8],
    ) -> Result<LogState, StorageError> {
        log.committed = shared.borrow().replicated.unwrap_or(log.committed).min(log.end().offset);
        files.on_disk.sequence = files.on_disk.sequence.max(shared.borrow().on_disk.sequence);
        let log = files.checkpoint(log, last_block).await?;
        shared.borrow_mut().on_disk = files.on_disk;
        Ok(log)
    }

    pub(super) fn expire_producers(&self, partition: &mut Partition) {
        let expiration_ms = self.config.producer_expiration.as_millis() as i64;
        let cutoff_ms = self.volume.scheduler.now_ms().saturating_sub(expiration_ms);
        partition.log.producers.forget_idle_since(cutoff_ms);
        partition.log.transactions.forget_idle_since(cutoff_ms);
    }

    pub(super) fn begin_checkpoint(&self, partition: &PartitionRef) {
        let mut partition = partition.borrow_mut();
        self.expire_producers(&mut partition);
        partition.checkpoint_wanted = false;
        partition.releasing = partition.pin.take();
    }
}
