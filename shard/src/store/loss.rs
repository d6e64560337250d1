//! A replica that has lost records which it had synced. It stays offline, with its files as they
//! are, until the controller knows. It is then salvaged, and copies the rest from its leader.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::rc::Rc;

use corelog_wire::{Offset, PartitionId};
use tracing::{error, info, warn};

use super::manifest::FileUse;
use super::partition::Health;
use super::{PartitionRef, Store};
use crate::disk::Change;
use crate::recovery::roster;
use crate::recovery::salvage::{Loss, salvage};
use crate::{StorageError, Volume};

/// What a node found on its disk at its start, beside the partitions that it loaded.
#[derive(Default)]
pub(super) struct Leftovers {
    /// The metadata that a start reads may be older than these, or they may be another shard's.
    unclaimed: BTreeSet<PartitionId>,
    has_lost_a_journal: bool,
    /// This shard's replicas that have files set aside.
    salvaged: BTreeSet<PartitionId>,
}

impl Leftovers {
    pub async fn find(volume: &Volume, owned: &[PartitionId]) -> Result<Leftovers, StorageError> {
        let mut unclaimed = roster::partitions(volume).await?;
        for id in owned {
            unclaimed.remove(id);
        }
        if !volume.has_roster.get() {
            // It may have had peers, and be given a replica again whose files it has kept.
            return Ok(Leftovers { unclaimed, ..Leftovers::default() });
        }
        let mut salvaged = roster::partitions_in(volume, &volume.lost()).await?;
        salvaged.retain(|id| !unclaimed.contains(id));
        let has_lost_a_journal = roster::has_lost_a_journal(volume).await?;
        Ok(Leftovers { unclaimed, has_lost_a_journal, salvaged })
    }
}

impl Store {
    /// Adds a replica that the metadata did not list at the start. If `may_be_old`, an earlier
    /// process may have had it, so it is offline until its files have been looked at.
    pub(crate) fn claim(&self, id: PartitionId, may_be_old: bool) {
        self.create(id);
        let (shared, mut leftovers) =
            (self.partition(id).expect("just made"), self.leftovers.borrow_mut());
        let has_files = leftovers.unclaimed.remove(&id);
        if may_be_old && leftovers.has_lost_a_journal {
            self.lose(&shared, &"its records may have been in a journal that is lost");
        } else if has_files {
            leftovers.salvaged.insert(id);
            self.load_later(&shared);
        }
    }

    /// For a partition that has no entries in the journal, and that nothing tries to load.
    pub(super) fn lose(&self, shared: &PartitionRef, cause: &dyn Display) {
        let mut partition = shared.borrow_mut();
        error!("partition {} has lost records, and is offline: {cause}", partition.id);
        self.count_fault();
        partition.is_lost = true;
        partition.close(Health::Offline);
    }

    pub(crate) fn is_lost(&self, id: PartitionId) -> bool {
        self.partition(id).is_some_and(|partition| partition.borrow().is_lost)
    }

    /// Has the replica count as lost, for damage from `offset` on that cannot be mended.
    pub(crate) fn give_up(&self, id: PartitionId, offset: Offset) {
        if let Ok(shared) = self.readable(id) {
            let path = self.volume.segment(id, shared.borrow().log.segment_of(offset).id);
            shared.borrow_mut().bad_from = Some(offset);
            let what = format!("the records from offset {offset} on cannot be mended");
            self.fail(&shared, &StorageError::damaged(&path, 0, what));
        }
    }

    /// Brings a lost replica online with what is left of it. The future must be run to its end.
    pub(crate) async fn salvage(self: &Rc<Self>, id: PartitionId) -> Result<(), StorageError> {
        let Some(old) = self.partition(id).filter(|old| old.borrow().is_lost) else {
            return Ok(());
        };
        let loss =
            Loss { generation: old.borrow().log.generation, bad_from: old.borrow().bad_from };
        old.borrow_mut().writing = true;
        let salvaged = salvage(&self.volume, id, loss).await;
        self.put_down(&old);
        if old.borrow().health == Health::Deleted {
            return Ok(());
        }
        let new = self.insert(id, salvaged?);
        let mut new = new.borrow_mut();
        new.replicated = Some(new.log.committed);
        new.note_change();
        self.leftovers.borrow_mut().salvaged.insert(id);
        info!(
            "partition {id} keeps its records below offset {}, and copies the rest from its leader. \
             Until it is in sync, what it could not use stays in {}",
            new.log.end().offset,
            self.volume.aside(id).display(),
        );
        self.wake_upkeep.notify_one();
        Ok(())
    }

    /// The replicas that have been salvaged, and whose other files are still kept.
    pub(crate) fn salvaged(&self) -> Vec<PartitionId> {
        let salvaged = &mut self.leftovers.borrow_mut().salvaged;
        salvaged.retain(|&id| self.has(id));
        salvaged.iter().copied().filter(|&id| self.readable(id).is_ok()).collect()
    }

    /// Removes those files, for replicas that are in sync again.
    pub(crate) fn discard_aside(self: &Rc<Self>, ids: BTreeSet<PartitionId>) {
        self.leftovers.borrow_mut().salvaged.retain(|id| !ids.contains(id));
        let store = self.clone();
        self.spawn(async move {
            for &id in &ids {
                // One that has been lost again may have a new mark there.
                let Ok(shared) = store.readable(id) else { continue };
                let _files = FileUse::new(&store, &shared);
                if let Err(error) =
                    store.volume.change(&store.volume.aside(id), Change::RemoveDirectory).await
                {
                    warn!("{error}; it is not needed, and the next start removes it");
                }
            }
            if let Err(error) = roster::discard_journals(&store.volume).await {
                warn!("a journal that was set aside cannot be removed: {error}");
            }
        });
    }
}
