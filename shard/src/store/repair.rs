//! What follows an I/O error. The write is not tried again: the partition goes offline, forgets
//! what it had in memory, and comes back only by the recovery that a start would give it.

use std::rc::Rc;

use tracing::{error, info, warn};

use super::partition::Health;
use super::{PartitionRef, Store};
use crate::StorageError;
use crate::disk::Change;
use crate::journal::scan;
use crate::limits::REPAIR_BACKOFF;
use crate::recovery;

impl Store {
    pub(super) fn fail(&self, shared: &PartitionRef, cause: &StorageError) {
        let mut partition = shared.borrow_mut();
        if partition.is_online() {
            error!("partition {} is offline: {cause}", partition.id);
            partition.close(Health::Offline);
            self.failed.borrow_mut().push(shared.clone());
            self.wake_repair.notify_one();
        }
    }

    pub(super) async fn on_journal_error(
        &self,
        in_frame: impl Iterator<Item = &PartitionRef>,
        cause: &StorageError,
    ) {
        error!("a journal write failed: {cause}");
        in_frame.for_each(|partition| self.fail(partition, cause));
        self.volume.scheduler.sleep(REPAIR_BACKOFF.0).await;
    }

    pub(super) async fn repair_for_ever(self: Rc<Self>) {
        let mut backoff = REPAIR_BACKOFF.0;
        loop {
            if self.failed.borrow().is_empty() {
                backoff = REPAIR_BACKOFF.0;
                self.wake_repair.notified().await;
            }
            self.volume.scheduler.sleep(backoff).await;
            backoff = REPAIR_BACKOFF.1.min(2 * backoff);
            let mut failed = self.failed.take();
            // A frame that failed may be intact on disk. Once a later one is synced no start will
            // use it, so what is recovered now is what a start would find.
            let last_begun = self.journal.borrow().head.sequence - 1;
            self.until(|| self.journal.borrow().synced >= last_begun).await;
            self.until(|| failed.iter().all(|partition| !partition.borrow().writing)).await;
            failed.retain(|partition| partition.borrow().health == Health::Offline);

            failed.iter().for_each(|partition| partition.borrow_mut().writing = true);
            if let Err(error) = self.repair(&failed).await {
                warn!("offline partitions cannot be recovered yet: {error}");
                self.failed.borrow_mut().extend(failed.iter().cloned());
            }
            failed.iter().for_each(|partition| partition.borrow_mut().writing = false);
            self.progress.notify_waiters();
        }
    }

    async fn repair(&self, failed: &[PartitionRef]) -> Result<(), StorageError> {
        self.volume.change(self.volume.root(), Change::SyncAll).await?;
        self.move_out_of_journal(failed).await?;
        for old in failed {
            let id = old.borrow().id;
            match recovery::load(&self.volume, id).await {
                _ if old.borrow().health == Health::Deleted => {}
                Ok(recovered) => {
                    self.insert(id, recovered).borrow_mut().replicated = old.borrow().replicated;
                    info!("partition {id} has been recovered from disk and is online");
                }
                Err(error @ StorageError::Io { .. }) => {
                    warn!("partition {id} cannot be recovered yet: {error}");
                    self.failed.borrow_mut().push(old.clone());
                }
                Err(damage) => error!(
                    "partition {id} stays offline, with its files untouched: {damage}. Restore \
                     the file and restart the node, or delete the topic"
                ),
            }
        }
        Ok(())
    }

    /// Sets the partitions' entries aside, so that they cannot stop the rest of the shard.
    async fn move_out_of_journal(&self, failed: &[PartitionRef]) -> Result<(), StorageError> {
        let pin_of = |partition: &PartitionRef| {
            let partition = partition.borrow();
            partition.releasing.or(partition.pin)
        };
        let Some(oldest) = failed.iter().filter_map(pin_of).min() else { return Ok(()) };
        let (path, label, synced) = {
            let journal = self.journal.borrow();
            (journal.path.clone(), journal.label, journal.synced)
        };
        let mut entries =
            scan::read_pinned(&self.volume, &path, label, oldest.sequence, synced).await?;
        for partition in failed.iter().filter(|partition| pin_of(partition).is_some()) {
            let id = partition.borrow().id;
            if let Some(entries) = entries.remove(&id) {
                recovery::hold(&self.volume, id, entries).await?;
            }
            self.unpin_all(partition);
        }
        Ok(())
    }
}
