//! Takes segments out of a log, or swaps them, by one checkpoint. Appends go on meanwhile.
//!
//! An edit is made to the checkpoint that is on disk, which is then written again in place. So it
//! needs no free space, and does not wait for a writer that has found none: it goes ahead, or gives
//! up if that writer is in the middle of a checkpoint. A partition's `manifest` lock is held by
//! whoever writes its checkpoint, until memory agrees with it again.

use std::rc::Rc;

use futures_lite::FutureExt;
use tokio::sync::OwnedMutexGuard;
use tracing::warn;

use super::partition::Partition;
use super::space::WaitForSpace;
use super::{AppendError, PartitionRef, Store};
use crate::disk::Change;
use crate::limits::{READERS_POLL_INTERVAL, SPACE_CHECK_INTERVAL};
use crate::log::checkpoint::{self, Checkpoint, Copies};
use crate::log::files::PartitionFiles;
use crate::log::segment::SegmentId;
use crate::log::state::Edit;

/// While it lives, neither a deletion nor a repair touches the partition's files.
pub(super) struct FileUse<'a>(&'a Store, &'a PartitionRef);

impl<'a> FileUse<'a> {
    pub fn new(store: &'a Store, partition: &'a PartitionRef) -> FileUse<'a> {
        partition.borrow_mut().file_uses += 1;
        FileUse(store, partition)
    }
}

impl Drop for FileUse<'_> {
    fn drop(&mut self) {
        self.1.borrow_mut().file_uses -= 1;
        self.0.progress.notify_waiters();
    }
}

impl Store {
    /// `None` if the partition is not online: the last holder may have left a copy torn.
    pub(super) async fn lock_manifest(&self, shared: &PartitionRef) -> Option<OwnedMutexGuard<()>> {
        let manifest = shared.borrow().manifest.clone();
        let guard = manifest.lock_owned().await;
        shared.borrow().is_online().then_some(guard)
    }

    /// Returns once the edit, which was decided in `generation`, is durable and the files that it
    /// frees are removed. After an error a partition that is still online has not changed.
    /// The future must be run to its end.
    pub(super) async fn edit(
        self: &Rc<Self>,
        shared: &PartitionRef,
        generation: u32,
        edit: Edit,
    ) -> Result<(), AppendError> {
        let _files = FileUse::new(self, shared);
        let (guard, Checkpoint { mut log, last_block, .. }) = self.open_manifest(shared).await?;
        let (id, on_disk) = (shared.borrow().id, shared.borrow().on_disk);
        if log.generation != generation || !log.allows(&edit) {
            return Err(AppendError::Truncated);
        }
        log.edit(&edit);
        let when_full = Box::new(WaitForSpace(self, shared));
        let mut files = PartitionFiles { volume: &self.volume, id, on_disk, when_full };
        if let Err(error) = files.checkpoint(log, &last_block).await {
            self.fail(shared, &error);
            return Err(AppendError::Offline);
        }
        let (removed, earlier_reads) = {
            let mut partition = shared.borrow_mut();
            partition.on_disk.sequence = files.on_disk.sequence;
            (partition.adopt(&edit), partition.lease.renew())
        };
        drop(guard);
        while !removed.is_empty() && !earlier_reads.have_ended() {
            self.volume.scheduler.sleep(READERS_POLL_INTERVAL).await;
        }
        for segment in removed {
            self.remove_segment(shared, segment).await;
        }
        self.wake_upkeep.notify_one();
        Ok(())
    }

    /// Removes the files of a segment that no checkpoint names.
    pub(super) async fn remove_segment(&self, shared: &PartitionRef, segment: SegmentId) {
        let (volume, id) = (&self.volume, shared.borrow().id);
        for path in [volume.segment(id, segment), volume.index(id, segment)] {
            if let Err(error) = volume.change(&path, Change::RemoveFile).await {
                warn!("{error}; the file is not needed, and the next start removes it");
            }
        }
    }

    /// Takes the lock and reads the checkpoint. If there is none yet, or a copy is bad, the writer
    /// makes a new one first.
    async fn open_manifest(
        self: &Rc<Self>,
        shared: &PartitionRef,
    ) -> Result<(OwnedMutexGuard<()>, Checkpoint), AppendError> {
        let mut is_fresh = false;
        loop {
            // Its holder may be waiting for space, which the rest of the cleaning could free.
            let is_stuck = async {
                self.volume.scheduler.sleep(SPACE_CHECK_INTERVAL).await;
                while !self.space.has_stuck_writes() {
                    self.volume.scheduler.sleep(SPACE_CHECK_INTERVAL).await;
                }
                Err(AppendError::DiskFull)
            };
            let Some(guard) = async { Ok(self.lock_manifest(shared).await) }.or(is_stuck).await?
            else {
                return Err(shared.borrow().refusal().expect("it is not online"));
            };
            let (id, sequence) = (shared.borrow().id, shared.borrow().on_disk.sequence);
            match checkpoint::read(&self.volume, id).await {
                Ok(Copies::Equal(found)) if found.sequence == sequence && sequence > 1 => {
                    return Ok((guard, found));
                }
                _ if is_fresh => {
                    warn!("partition {id} cannot be cleaned: its checkpoint cannot be read back");
                    return Err(AppendError::Offline);
                }
                _ => drop(guard),
            }
            let is_done = |partition: &Partition| partition.on_disk.sequence > sequence.max(1);
            self.have_written(shared, is_done, |partition| partition.checkpoint_wanted = true)
                .await?;
            is_fresh = true;
        }
    }

    /// Returns once the segment that is active now is sealed, or at once if it is empty.
    pub(super) async fn seal_active(
        self: &Rc<Self>,
        shared: &PartitionRef,
    ) -> Result<(), AppendError> {
        let active = shared.borrow().log.active.id;
        let is_done = |p: &Partition| p.log.active.id != active || p.log.end().position == 0;
        self.have_written(shared, is_done, |partition| partition.roll_wanted = true).await
    }

    /// Asks the partition's writer for something, and waits for it unless the disk has no room.
    async fn have_written(
        self: &Rc<Self>,
        shared: &PartitionRef,
        is_done: impl Fn(&Partition) -> bool,
        ask: impl Fn(&mut Partition),
    ) -> Result<(), AppendError> {
        let mut has_asked = false;
        loop {
            {
                let mut partition = shared.borrow_mut();
                partition.refusal().map_or(Ok(()), Err)?;
                if is_done(&partition) {
                    return Ok(());
                }
                if self.space.has_stuck_writes() {
                    return Err(AppendError::DiskFull);
                }
                // A truncation forgets what was wanted.
                if !has_asked || !partition.has_writer {
                    ask(&mut partition);
                    self.schedule_writer(shared, &mut partition);
                    has_asked = true;
                }
            }
            let pause = self.volume.scheduler.sleep(SPACE_CHECK_INTERVAL);
            self.progress.notified().or(pause).await;
        }
    }
}

impl Partition {
    /// Follows an edit that is durable, and returns the segments that left the log.
    fn adopt(&mut self, edit: &Edit) -> Vec<SegmentId> {
        let before = self.bounds();
        let removed = self.log.edit(edit);
        if let Edit::Swap { output, .. } | Edit::Mend { output, .. } = edit {
            // A record that was served from a cache could outlive its tombstone.
            self.tail.evict(output.end.offset);
            self.spans.clear();
        }
        self.on_bounds_moved(before);
        removed
    }
}
