//! Opens, closes and removes replicas, as the metadata and the health of their logs say.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use corelog_coordination::metadata::{Image, Partition, Removal, Topic, TopicChange};
use corelog_coordination::replica::{self, Replica};
use corelog_wire::{PartitionId, TopicId};
use futures_util::future::join_all;

use super::{Replicas, Slot, Turn};
use crate::{AppendError, AppendRules};

impl Replicas {
    /// Follows a new image, whose new removals must have gone to [`Self::remove`] first. `owned`
    /// gives a topic's rules, and those of its replicas on this node that are this shard's.
    pub fn adopt(
        self: &Rc<Self>,
        image: Arc<Image>,
        owned: impl Fn(&Topic) -> (AppendRules, Vec<PartitionId>),
    ) {
        let (now, earlier) = (self.now(), self.image.replace(image.clone()));
        let mut due = self.held_back.take();
        for change in image.changes_since(&earlier) {
            if let TopicChange::Created(topic) | TopicChange::Changed(topic) = change {
                let (rules, ids) = owned(topic);
                due.extend(ids.into_iter().map(|id| (id, rules)));
            }
        }
        let being_removed: BTreeSet<_> =
            dropped_replicas(image.removals(self.config.node)).collect();
        let have_nodes_changed = !image.nodes().eq(earlier.nodes());
        for (id, rules) in due {
            let is_here = |partition: &&Partition| partition.replicas.contains(&self.config.node);
            let Some(partition) = image.partition(id).filter(is_here) else { continue };
            if being_removed.contains(&id) {
                self.held_back.borrow_mut().insert(id, rules);
                continue;
            }
            let slot = self.slot(id).unwrap_or_else(|| self.add(id, rules, &earlier));
            slot.rules.set(rules);
            if slot.partition_epoch.get() != Some(partition.epoch) && !have_nodes_changed {
                self.review(&slot, now);
            }
        }
        if have_nodes_changed {
            self.all_slots().iter().for_each(|slot| self.review(slot, now));
        }
        self.discard_aside(&image);
        // The earlier copy of a replica that has come back may have been any shard's.
        let me = self.config.node;
        let is_back = |&id| image.partition(id).is_some_and(|it| it.replicas.contains(&me));
        if being_removed.iter().any(is_back) {
            self.store.start_draining();
        }
        self.send_reports();
    }

    /// Closes this shard's part of `removals` at once. The future removes its files, and ends once
    /// no start can bring them back.
    pub fn remove(
        self: &Rc<Self>,
        removals: &BTreeSet<Removal>,
    ) -> impl Future<Output = ()> + use<> {
        let mut by_topic = BTreeMap::<TopicId, Vec<i32>>::new();
        for slot in self.all_slots() {
            if removals.contains(&Removal::Topic(slot.id.topic)) {
                by_topic.entry(slot.id.topic).or_default().push(slot.id.index);
                self.discard(slot.id);
            }
        }
        let mut dropped: Vec<_> = dropped_replicas(removals.iter().copied()).collect();
        dropped.retain(|&id| self.discard(id));
        let had_any = !dropped.is_empty() || !by_topic.is_empty();
        let delete = |(topic, indexes): (_, Vec<_>)| self.store.delete(topic, indexes.into_iter());
        let deletions: Vec<_> = by_topic.into_iter().map(delete).collect();
        let (store, removal) = (self.store.clone(), self.store.remove(dropped));
        async move {
            join_all(deletions).await;
            removal.await;
            if had_any {
                store.forget_removed().await;
            }
        }
    }

    fn add(&self, id: PartitionId, rules: AppendRules, earlier: &Image) -> Rc<Slot> {
        // Those that the node had at its start have been loaded.
        if !self.store.has(id) {
            self.store.claim(id, !self.is_registered_in(earlier));
        }
        let slot = Rc::new(Slot {
            id,
            replica: None.into(),
            life: 0.into(),
            rules: rules.into(),
            partition_epoch: None.into(),
            is_sole: false.into(),
            leads: None.into(),
            resigned_in: None.into(),
            timer: None.into(),
            catching_up: Default::default(),
        });
        self.slots.borrow_mut().insert(id, slot.clone());
        slot
    }

    /// Returns whether the partition was here.
    fn discard(&self, id: PartitionId) -> bool {
        self.forget_loss(id);
        let slot = self.slots.borrow_mut().remove(&id);
        slot.inspect(|slot| self.close(slot)).is_some()
    }

    fn close(&self, slot: &Slot) {
        slot.replica.take();
        slot.life.set(slot.life.get() + 1);
        self.set_leads(slot, None);
    }

    /// Brings the slot in line with the image and with its log's health.
    pub(super) fn review(self: &Rc<Self>, slot: &Rc<Slot>, now: Duration) {
        let image = self.image.borrow().clone();
        let Some(partition) = image.partition(slot.id) else { return };
        slot.partition_epoch.set(Some(partition.epoch));
        let is_sole = partition.replicas == [self.config.node];
        if self.store.bounds(slot.id).is_err() {
            return self.step_back(slot, &image, partition, is_sole);
        }
        if slot.replica.borrow().is_none() {
            if Some(partition.leader_epoch) <= slot.resigned_in.get() {
                return;
            }
            self.open(slot);
        } else if slot.is_sole.get() {
            // It has not been told of its log, and what readers have seen must stay committed.
            self.drive(slot, now, |replica, Turn { now, log, actions }| {
                replica.on_log_changed(now, log, actions);
            });
        }
        let was_sole = slot.is_sole.replace(is_sole);
        let high_watermark = slot.replica.borrow().as_ref().map(Replica::high_watermark);
        self.store.set_replicated(slot.id, high_watermark.filter(|_| !is_sole));
        if was_sole && slot.leads.get().is_none() {
            self.set_leads(slot, None);
        }
        self.drive(slot, now, |replica, Turn { now, log, actions }| {
            replica.on_metadata(now, log, partition, |id| image.node(id), actions);
        });
        self.store.follow_progress(slot.id, !is_sole || slot.leads.get().is_none());
        if !is_sole && partition.in_sync.len() < partition.min_in_sync.into() {
            self.store.fail_unreplicated(slot.id, AppendError::NotEnoughReplicasAfterAppend);
        }
        self.store.wake_readers(slot.id);
    }

    fn open(&self, slot: &Slot) {
        let replica = self.store.with_log(slot.id, |log| {
            let config = replica::Config {
                node: self.config.node,
                incarnation: self.config.incarnation,
                partition: slot.id,
                high_watermark: log.committed(),
                spent_epoch: slot.resigned_in.get(),
                settings: self.config.settings,
            };
            Replica::open(config, log)
        });
        slot.replica.replace(replica);
    }

    /// Has the controller take a partition whose log is offline from this node. A sole replica has
    /// streamed nothing, so it may go on in the same leader epoch.
    fn step_back(&self, slot: &Slot, image: &Image, partition: &Partition, is_sole: bool) {
        let (me, epoch) = (self.config.node, partition.leader_epoch);
        let was_open = slot.replica.borrow().is_some();
        self.close(slot);
        if self.store.is_lost(slot.id) {
            // The controller raises the leader epoch for a loss too.
            slot.resigned_in.set(slot.resigned_in.get().max(was_open.then_some(epoch)));
            // A replica that is being added has only what this one gave it.
            let is_new = |node| partition.adding.contains(node) && !partition.is_complete_on(*node);
            let is_only_copy = partition.replicas.iter().all(|node| *node == me || is_new(node));
            return self.on_loss(slot, is_only_copy);
        }
        let could_serve =
            |&node: &_| node != me && partition.is_complete_on(node) && image.is_active(node);
        // One that is out of sync holds nobody up, and a new epoch would only disturb the leader.
        if !is_sole
            && partition.in_sync.contains(&me)
            && (was_open || partition.replicas.iter().any(could_serve))
            && slot.resigned_in.replace(Some(epoch)) < Some(epoch)
        {
            self.resignations.borrow_mut().push((slot.id, epoch));
        }
    }
}

fn dropped_replicas(removals: impl Iterator<Item = Removal>) -> impl Iterator<Item = PartitionId> {
    removals.filter_map(|removal| match removal {
        Removal::Replica(id, _) => Some(id),
        Removal::Topic(_) => None,
    })
}
