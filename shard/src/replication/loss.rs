//! Tells the controller of replicas that have lost records, and opens them again only once it
//! knows. From then on it elects none of them cleanly until they are in sync.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::rc::Rc;

use corelog_coordination::metadata::Image;
use corelog_wire::PartitionId;
use futures_util::{StreamExt, stream};
use tracing::{error, warn};

use super::{Replicas, Report, Slot};
use crate::limits::{CONCURRENT_RECOVERIES, REPAIR_BACKOFF};

#[derive(Default)]
pub(super) struct Losses {
    stages: RefCell<BTreeMap<PartitionId, Stage>>,
    unreported: RefCell<Vec<PartitionId>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// No other replica could give the records back, so that is for the operator to decide.
    Sole,
    Reported,
    Salvaging,
}

impl Replicas {
    /// For a replica that has been closed because its log has lost records.
    pub(super) fn on_loss(&self, slot: &Slot, is_sole: bool) {
        let (id, mut stages) = (slot.id, self.losses.stages.borrow_mut());
        match stages.get(&id) {
            None if is_sole => {
                error!(
                    "partition {id} has no other replica, and stays offline with its files \
                     untouched. Restore or remove the file named above and restart the node, or \
                     delete the topic"
                );
                stages.insert(id, Stage::Sole);
            }
            None | Some(Stage::Sole) if !is_sole => {
                stages.insert(id, Stage::Reported);
                self.losses.unreported.borrow_mut().push(id);
            }
            _ => {}
        }
    }

    pub(super) fn forget_loss(&self, id: PartitionId) {
        self.losses.stages.borrow_mut().remove(&id);
    }

    pub(super) fn report_losses(&self) {
        if !self.losses.unreported.borrow().is_empty() {
            self.host.report(Report::Lost(self.losses.unreported.take()));
        }
    }

    /// The shard has adopted the image that holds the controller's decision.
    pub(super) fn on_loss_recorded(self: &Rc<Self>, ids: &[PartitionId]) {
        let mut stages = self.losses.stages.borrow_mut();
        let mut slots = Vec::new();
        for id in ids {
            if let Some(stage @ Stage::Reported) = stages.get_mut(id) {
                *stage = Stage::Salvaging;
                slots.extend(self.slot(*id));
            }
        }
        let replicas = self.clone();
        self.spawn(async move {
            let mut backoff = REPAIR_BACKOFF.0;
            while !slots.is_empty() {
                let all = stream::iter(mem::take(&mut slots)).map(|slot| replicas.salvage(slot));
                let failed = all.buffer_unordered(CONCURRENT_RECOVERIES).collect::<Vec<_>>().await;
                slots.extend(failed.into_iter().flatten());
                replicas.store.scheduler().sleep(backoff).await;
                backoff = REPAIR_BACKOFF.1.min(2 * backoff);
            }
        });
    }

    /// Gives the slot back if it must be tried again.
    async fn salvage(&self, slot: Rc<Slot>) -> Option<Rc<Slot>> {
        let is_here = || self.slot(slot.id).is_some_and(|now| Rc::ptr_eq(&now, &slot));
        if !is_here() {
            return None;
        }
        if let Err(error) = self.store.salvage(slot.id).await {
            warn!("partition {} cannot be salvaged yet: {error}", slot.id);
            return Some(slot);
        }
        if is_here() {
            self.forget_loss(slot.id);
        }
        None
    }

    pub(super) fn is_registered_in(&self, image: &Image) -> bool {
        image.node(self.config.node).is_some_and(|own| own.incarnation == self.config.incarnation)
    }

    /// Lets go of what was set aside for the replicas that have all committed records again. After
    /// an unclean election it may be the only copy of some, and stays.
    pub(super) fn discard_aside(&self, image: &Image) {
        let me = self.config.node;
        // An image from before this start may be from before the loss.
        if !self.is_registered_in(image) {
            return;
        }
        let is_whole = |id: &PartitionId| {
            image
                .partition(*id)
                .is_some_and(|it| it.in_sync.contains(&me) && it.unclean_epoch.is_none())
        };
        let whole: BTreeSet<_> = self.store.salvaged().into_iter().filter(is_whole).collect();
        if !whole.is_empty() {
            self.store.discard_aside(whole);
        }
    }
}
