//! Keeps enough of the disk free for what has been acknowledged.
//!
//! Appends stop while there is still room. In case something else takes that room, each shard holds
//! a reserve file as large as its journal's contents can become, and removes it when a write fails.

use std::cell::Cell;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use tracing::{info, warn};

use super::throttle::Throttle;
use super::{AppendError, PartitionRef, Store};
use crate::StorageError;
use crate::disk::Change;
use crate::limits::{PARTITION_OVERHEAD_BYTES, SPACE_CHECK_BYTES, SPACE_CHECK_INTERVAL};
use crate::log::files::WhenFull;

#[derive(Default)]
pub(super) struct Space {
    is_full: Cell<bool>,
    /// What may still be appended on the strength of the last look.
    credit_bytes: Cell<u64>,
    checked_ms: Cell<i64>,
    reserved_bytes: Cell<u64>,
    is_reserving: Cell<bool>,
    /// Writes that found no space and will try again.
    stuck_writes: Cell<usize>,
    /// Whether the log's last word is that the disk is full.
    is_logged_full: Cell<bool>,
    full_warnings: Throttle,
    faults: Throttle,
}

impl Space {
    pub fn is_full(&self) -> bool {
        self.is_full.get()
    }

    pub fn has_stuck_writes(&self) -> bool {
        self.stuck_writes.get() > 0
    }
}

impl Store {
    pub(super) fn has_space_for(self: &Rc<Self>, bytes: u64, now_ms: i64) -> bool {
        let space = &self.space;
        let is_stale =
            now_ms.abs_diff(space.checked_ms.get()) >= SPACE_CHECK_INTERVAL.as_millis() as u64;
        let was_full = space.is_full.get();
        // A refusal stands until the next look, so a small batch does not overtake a refused one.
        if is_stale || (!was_full && bytes > space.credit_bytes.get()) {
            let spare = self.spare_bytes().filter(|&spare| spare >= bytes);
            space.checked_ms.set(now_ms);
            space.credit_bytes.set(spare.unwrap_or(0).min(SPACE_CHECK_BYTES));
            self.set_full(spare.is_none() || space.stuck_writes.get() > 0);
            // A recovery that finds the disk full, on any shard, removes every shard's reserve.
            if !space.is_full.get() && (was_full || self.unreserved_bytes() > 0) {
                let store = self.clone();
                self.spawn(async move { store.find_reserve().await });
            }
        }
        space.credit_bytes.set(space.credit_bytes.get().saturating_sub(bytes));
        !space.is_full.get()
    }

    /// The last quarter of the headroom is left to the metadata.
    pub(super) fn has_headroom_for(&self, bytes: u64) -> bool {
        self.has_free(self.config.min_free_bytes / 4 + bytes)
    }

    pub(super) fn has_free(&self, bytes: u64) -> bool {
        !self.space.has_stuck_writes() && self.volume.free_bytes().is_ok_and(|free| free >= bytes)
    }

    /// The free space that a compaction which begins now must leave. It may take half of what
    /// produces could still use. When they have all but stopped it may take half of the headroom,
    /// since nothing else can shrink a compacted topic.
    pub(super) fn compaction_floor_bytes(&self) -> u64 {
        let (headroom, shards) = (self.config.min_free_bytes, self.config.shards as u64);
        match self.spare_bytes().map(|share| share * shards) {
            Some(spare) if spare > headroom / 16 => {
                headroom + self.unreserved_bytes() * shards + spare / 2
            }
            _ => headroom / 2,
        }
    }

    /// This shard's share of the space above all reserves.
    fn spare_bytes(&self) -> Option<u64> {
        let free = self.volume.free_bytes().inspect_err(|error| self.warn_of(error)).ok()?;
        let share = free.checked_sub(self.config.min_free_bytes)? / self.config.shards as u64;
        share.checked_sub(self.unreserved_bytes())
    }

    fn unreserved_bytes(&self) -> u64 {
        let overhead = self.partitions.borrow().len() as u64 * PARTITION_OVERHEAD_BYTES;
        let wanted = self.journal.borrow().file_bytes() + overhead;
        wanted.saturating_sub(self.space.reserved_bytes.get())
    }

    fn set_full(&self, is_full: bool) {
        let (shard, directory) = (self.config.shard, self.volume.root().display());
        let (space, now_ms) = (&self.space, self.volume.scheduler.now_ms());
        space.is_full.set(is_full);
        match (space.is_logged_full.get(), is_full) {
            (false, true) if space.full_warnings.allows(self.volume.root(), now_ms) => {
                space.is_logged_full.set(true);
                warn!(
                    "the disk of {directory} is full, so shard {shard} refuses produces: delete \
                     topics or free space, and it goes on by itself"
                );
            }
            (true, false) => {
                space.is_logged_full.set(false);
                info!("the disk has space again: shard {shard} takes produces");
            }
            _ => {}
        }
        if is_full {
            self.space.credit_bytes.set(0);
            self.start_draining();
        }
    }

    /// Takes over the reserve that is on disk, and fills it up if there is room.
    pub(super) async fn find_reserve(&self) {
        if !self.space.is_reserving.replace(true) {
            self.reserve().await.unwrap_or_else(|error| self.warn_of(&error));
            self.space.is_reserving.set(false);
        }
    }

    async fn reserve(&self) -> Result<(), StorageError> {
        let path = self.volume.reserve(self.config.shard);
        let files = self.volume.list(&self.volume.journals()).await?;
        let found = files.iter().find(|(name, _)| path.ends_with(name)).map_or(0, |&(_, len)| len);
        self.space.reserved_bytes.set(found);
        let wanted = found + self.unreserved_bytes();
        if wanted > found && self.spare_bytes().is_some() {
            self.volume.change(&path, Change::Allocate(wanted)).await?;
            self.space.reserved_bytes.set(wanted);
            // It is the start after a power cut that needs it most.
            self.volume.change(&path, Change::SetLength(wanted)).await?;
            self.volume.change(&self.volume.journals(), Change::SyncDirectory).await?;
        }
        Ok(())
    }

    fn warn_of(&self, error: &StorageError) {
        if self.space.faults.allows(error.path(), self.volume.scheduler.now_ms()) {
            warn!("the free space could not be measured or set aside: {error}");
        }
    }

    /// Waits after one of `partition`'s writes found no space, and says whether to try it again.
    async fn wait_for_space(&self, partition: &PartitionRef) -> bool {
        let space = &self.space;
        space.stuck_writes.set(space.stuck_writes.get() + 1);
        self.set_full(true);
        if space.reserved_bytes.take() > 0 {
            let reserve = self.volume.reserve(self.config.shard);
            if let Err(error) = self.volume.change(&reserve, Change::RemoveFile).await {
                warn!("the reserve cannot be released: {error}");
            }
        } else {
            // Nobody is left waiting on a disk that may stay full for hours.
            let partitions: Vec<_> = self.partitions.borrow().values().cloned().collect();
            partitions.iter().for_each(|p| p.borrow_mut().refuse_waiting(AppendError::DiskFull));
        }
        self.volume.scheduler.sleep(SPACE_CHECK_INTERVAL).await;
        space.stuck_writes.set(space.stuck_writes.get() - 1);
        partition.borrow().is_online()
    }
}

pub(super) struct WaitForSpace<'a>(pub &'a Store, pub &'a PartitionRef);

impl WhenFull for WaitForSpace<'_> {
    fn wait(&self) -> LocalBoxFuture<'_, bool> {
        Box::pin(self.0.wait_for_space(self.1))
    }
}
