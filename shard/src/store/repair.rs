//! What follows an I/O error. The write is not tried again: the partition goes offline, forgets
//! what it had in memory, and comes back only by the recovery that a start would give it.

use std::rc::Rc;

use futures_util::{StreamExt, stream};
use tracing::{error, info, warn};

use super::line::Line;
use super::partition::Health;
use super::throttle::Throttle;
use super::{PartitionRef, Store};
use crate::StorageError;
use crate::disk::Change;
use crate::journal::scan;
use crate::limits::{CONCURRENT_RECOVERIES, REPAIR_BACKOFF};
use crate::recovery::partition::Recovered;
use crate::recovery::{self, roster};

/// Two lines, each with its own pace: a partition that pins the journal stops the whole shard if it
/// has to wait behind one whose files fail for good.
#[derive(Default)]
pub(super) struct Repairs {
    /// These may still have entries in the journal.
    failed: Line,
    /// These have none, and have been tried before.
    unrecovered: Line,
    faults: Throttle,
}

impl Store {
    pub(super) fn fail(&self, shared: &PartitionRef, cause: &StorageError) {
        let mut partition = shared.borrow_mut();
        if partition.is_online() {
            error!("partition {} is offline: {cause}", partition.id);
            self.count_fault();
            partition.close(Health::Offline);
            self.repairs.failed.push(shared);
        }
    }

    /// For a partition that has been added as an empty one, although it may have files.
    pub(super) fn load_later(&self, shared: &PartitionRef) {
        shared.borrow_mut().close(Health::Offline);
        self.repairs.failed.push(shared);
    }

    pub(super) async fn on_journal_error(
        self: &Rc<Self>,
        in_frame: impl Iterator<Item = &PartitionRef>,
        cause: &StorageError,
    ) {
        if self.may_log(cause) {
            error!("a journal write failed: {cause}");
        }
        in_frame.for_each(|partition| self.fail(partition, cause));
        if cause.is_missing() {
            let store = self.clone();
            self.spawn(async move { store.check_journal().await });
        }
        self.volume.scheduler.sleep(REPAIR_BACKOFF.0).await;
    }

    pub(super) async fn repair_for_ever(self: Rc<Self>) {
        self.serve(&self.repairs.failed).await;
    }

    pub(super) async fn retry_for_ever(self: Rc<Self>) {
        self.serve(&self.repairs.unrecovered).await;
    }

    async fn serve(&self, line: &Line) {
        let mut backoff = REPAIR_BACKOFF.0;
        loop {
            line.wait().await;
            self.volume.scheduler.sleep(backoff).await;
            let mut failed = line.take(usize::MAX).await;
            // A frame that failed may be intact on disk. Once a later one is synced no start will
            // use it, so what is recovered now is what a start would find.
            let last_begun = self.journal.borrow().head.sequence - 1;
            self.until(|| self.journal.borrow().synced >= last_begun).await;
            self.until(|| failed.iter().all(|partition| !partition.borrow().uses_files())).await;
            failed.retain(|partition| partition.borrow().health == Health::Offline);

            failed.iter().for_each(|partition| partition.borrow_mut().writing = true);
            let came_back = match self.prepare_recovery(&failed).await {
                Ok(()) => {
                    let load = |partition| self.load_again(partition);
                    stream::iter(&failed).for_each_concurrent(CONCURRENT_RECOVERIES, load).await;
                    // Only this line gets back those that failed again.
                    std::ptr::eq(line, &self.repairs.unrecovered) && !line.is_empty()
                }
                Err(error) => {
                    if self.may_log(&error) {
                        warn!("offline partitions cannot be recovered yet: {error}");
                    }
                    for partition in &failed {
                        self.put_down(partition);
                        line.push(partition);
                    }
                    true
                }
            };
            backoff = if came_back { REPAIR_BACKOFF.1.min(2 * backoff) } else { REPAIR_BACKOFF.0 };
        }
    }

    async fn prepare_recovery(&self, failed: &[PartitionRef]) -> Result<(), StorageError> {
        // A file that has lost its name reads well for as long as it is kept open.
        self.volume.close_files();
        self.volume.change(self.volume.root(), Change::SyncAll).await?;
        self.move_out_of_journal(failed).await
    }

    async fn load_again(&self, old: &PartitionRef) {
        let id = old.borrow().id;
        let loaded = async {
            let checked = self.check_reloaded(old, recovery::load(&self.volume, id).await?);
            // A start would take the log as it is, and report no loss.
            if checked.is_err() && self.config.has_peers {
                roster::mark_lost(&self.volume, vec![id]).await?;
            }
            checked
        };
        match loaded.await {
            _ if old.borrow().health == Health::Deleted => {}
            Ok(recovered) => {
                let new = self.insert(id, recovered);
                // Until its replica is open, cleaning must not take all of the log for committed.
                let known = self.config.has_peers.then_some(new.borrow().log.committed);
                new.borrow_mut().replicated = old.borrow().replicated.or(known);
                new.borrow_mut().note_change();
                info!("partition {id} has been recovered from disk and is online");
            }
            Err(error @ StorageError::Io { .. }) => {
                if self.may_log(&error) {
                    warn!("partition {id} cannot be recovered yet: {error}");
                }
                self.repairs.unrecovered.push(old);
            }
            Err(damage @ StorageError::Damaged { .. }) if self.config.has_peers => {
                self.lose(old, &damage)
            }
            Err(damage) => error!(
                "partition {id} stays offline, with its files untouched: {damage}. Restore the \
                 file and restart the node, or delete the topic"
            ),
        }
        self.put_down(old);
    }

    /// Refuses a log that a start would take, but that this shard knows to be damaged or too short.
    fn check_reloaded(
        &self,
        old: &PartitionRef,
        new: Recovered,
    ) -> Result<Recovered, StorageError> {
        let (old, end) = (old.borrow(), new.log.end().offset);
        let (offset, what) = match old.bad_from {
            Some(offset) => (offset, "damaged"),
            None if new.log.generation <= old.log.generation && end < old.durable.offset => {
                (end, "gone")
            }
            None => return Ok(new),
        };
        let path = self.volume.segment(old.id, new.log.segment_of(offset).id);
        Err(StorageError::damaged(
            &path,
            0,
            format!("its records from offset {offset} on are {what}"),
        ))
    }

    /// Lets a deletion, or the next attempt, have the partition's files.
    pub(super) fn put_down(&self, partition: &PartitionRef) {
        partition.borrow_mut().writing = false;
        self.progress.notify_waiters();
    }

    pub(super) fn may_log(&self, error: &StorageError) -> bool {
        self.repairs.faults.allows(error.path(), self.volume.scheduler.now_ms())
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
        let pinned = || failed.iter().filter(|partition| pin_of(partition).is_some());
        let mut entries =
            match scan::read_pinned(&self.volume, &path, label, oldest.sequence, synced).await {
                Err(damage) if damage.is_damage() && self.config.has_peers => {
                    error!("the entries of offline partitions cannot be read back: {damage}");
                    let ids: Vec<_> = pinned().map(|partition| partition.borrow().id).collect();
                    roster::mark_lost(&self.volume, ids).await.map(|()| Default::default())?
                }
                read => read?,
            };
        for partition in pinned() {
            let id = partition.borrow().id;
            if let Some(entries) = entries.remove(&id) {
                recovery::hold(&self.volume, id, entries).await?;
            }
            self.unpin_all(partition);
        }
        Ok(())
    }
}
