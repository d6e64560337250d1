//! What must hold at every moment, and what must come to hold once the faults have stopped.
//! A check of the second kind says what is still missing.

use std::rc::Rc;

use corelog_coordination::metadata::{Image, Removal};
use corelog_wire::peer::Role;
use corelog_wire::{NodeId, Offset, PartitionId};

use super::clients::Client;
use super::ledger::latest_values;
use super::plan::ms;
use super::process::Process;
use super::world::World;

pub type Missing = Result<(), String>;

pub fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Missing {
    if holds { Ok(()) } else { Err(otherwise()) }
}

impl Client {
    /// Every replica that could be elected has synced all that any takes for committed.
    pub fn check_copies(&self) {
        let (id, image, end) = (self.id, self.world.image(), self.ledger.borrow().end());
        let Some(partition) = image.partition(id) else { return };
        let bounds_on = |it: Rc<Process>| Some((it.node, it.owner_of(id)?.store.bounds(id).ok()?));
        let all: Vec<_> = self.world.processes().filter_map(bounds_on).collect();
        let end = all.iter().map(|(_, bounds)| bounds.high_watermark).fold(end, Offset::max);
        for (node, bounds) in all.iter().filter(|(node, _)| partition.is_complete_on(*node)) {
            assert!(bounds.durable_end >= end, "node {node} lacks {id} up to {end}: {all:?}");
        }
    }

    /// Reads all of each replica of a partition that is at rest.
    async fn verify(&self) -> Missing {
        let (id, image) = (self.id, self.world.image());
        let partition = image.partition(id).expect("nothing is deleted in a calm");
        let (mut all_bounds, mut all_values) = (Vec::new(), Vec::new());
        for &node in &partition.replicas {
            let shard = self.world.node(node).process().and_then(|process| process.owner_of(id));
            let shard = shard.ok_or_else(|| format!("node {node} has no {id}"))?;
            let unreadable = |error| format!("node {node} cannot read {id}: {error}");
            let bounds = shard.store.bounds(id).map_err(unreadable)?;
            let (mut offset, mut records) = (bounds.log_start, Vec::new());
            while offset < bounds.high_watermark {
                let (some, next) = self.read(&shard, offset, 1 << 20).await.map_err(unreadable)?;
                assert!(next > offset, "node {node} has nothing of {id} at {offset}");
                records.extend(some);
                offset = next;
            }
            all_bounds.push(bounds);
            all_values.push(latest_values(records.into_iter()));
        }
        let (leader, mut ledger) = (all_bounds[0], self.ledger.borrow_mut());
        let is_level = all_bounds.iter().all(|it| {
            (it.high_watermark, it.log_end) == (leader.log_end, leader.log_end)
                && it.log_start >= leader.log_start
        });
        require(is_level, || format!("the replicas of {id} are at {all_bounds:?}"))?;
        let start = all_bounds.iter().map(|it| it.log_start).fold(Offset(0), Offset::max);
        ledger.check_batches(partition.leader_epoch, start);
        assert!(leader.log_end >= ledger.end(), "{id} has lost its end");
        if self.world.topic(id.topic).is_compacted() {
            all_values.iter().for_each(|values| ledger.check_values(values));
        }
        Ok(())
    }
}

impl Process {
    /// The node has no file of a partition that it neither holds nor is still to remove.
    pub fn check_files(&self) {
        if self.shards.get().is_none() {
            return;
        }
        let (served, newest) = (self.routes.borrow().image.clone(), self.world.image());
        let files = self.directory.disk.files();
        for &id in self.world.ledgers.borrow().keys() {
            if may_have(&served, self.node, id) || may_have(&newest, self.node, id) {
                continue;
            }
            // A shard may be ahead of the others.
            if self.shards.get().into_iter().flatten().any(|shard| shard.store.has(id)) {
                continue;
            }
            let names = [format!("{id}/"), format!("{}.{}", id.topic, id.index)];
            for path in files.iter().map(|(path, _)| path.display().to_string()) {
                let is_left = names.iter().any(|name| path.contains(name));
                assert!(!is_left, "node {} has {path} after its removal", self.node);
            }
        }
    }
}

fn may_have(image: &Image, node: NodeId, id: PartitionId) -> bool {
    let is_of_it = |removal| match removal {
        Removal::Topic(topic) => topic == id.topic,
        Removal::Replica(replica, _) => replica == id,
    };
    image.partition(id).is_some_and(|it| it.replicas.contains(&node))
        || image.removals(node).any(is_of_it)
}

impl World {
    /// Every node serves by the same image, in which nothing is amiss.
    pub fn is_whole(&self) -> Missing {
        let image = self.image();
        for node in &self.nodes {
            let (id, process) = (node.id, node.process().filter(|it| !it.is_stopping.get()));
            let process = process.ok_or_else(|| format!("node {id} is down"))?;
            let is_serving = image.is_active(id) && process.lease.get() > self.now();
            require(is_serving, || format!("node {id} does not serve"))?;
            require(process.routes.borrow().image == image, || format!("node {id} is behind"))?;
        }
        for (id, it) in image.partitions() {
            let is_full = it.in_sync.len() == it.replicas.len() && !it.is_reassigning();
            let is_well = is_full && it.leader == Some(it.replicas[0]) && it.lost.is_empty();
            require(is_well, || format!("{id} is {it:?}"))?;
        }
        let quorum = self.processes().find_map(|it| it.control.borrow().describe_quorum());
        for member in quorum.ok_or("there is no controller")?.members.iter().map(|it| &it.member) {
            let is_present = self.node(member.node).directory.borrow().id == member.directory;
            require(is_present && member.role != Role::Nominee, || format!("there is {member:?}"))?;
        }
        Ok(())
    }

    pub fn has_removed_all(&self) -> Missing {
        let image = self.image();
        let mut left = self.nodes.iter().flat_map(|it| image.removals(it.id).map(|r| (it.id, r)));
        left.next().map_or(Ok(()), |(node, it)| Err(format!("node {node} is to remove {it:?}")))
    }

    pub fn have_producers_finished(&self) -> Missing {
        if self.plan.has_transactions() {
            return self.have_writers_finished();
        }
        for (id, _) in self.image().partitions() {
            let ledger = self.ledgers.borrow()[&id].clone();
            let ledger = ledger.borrow();
            let is_done = ledger.unanswered == 0 && ledger.quotas.iter().all(|&quota| quota == 0);
            require(is_done, || format!("{id} takes no writes"))?;
        }
        Ok(())
    }

    pub fn is_quiet(&self) -> Missing {
        for process in self.processes() {
            let (node, mut shards) = (process.node, process.shards.get().into_iter().flatten());
            let has_timers = shards.any(|shard| shard.replicas.has_timers());
            require(!has_timers, || format!("a replica on node {node} has a timer"))?;
            let waiting = process.waiting_produces.get();
            require(waiting == 0, || format!("{waiting} produces wait on node {node}"))?;
        }
        require(self.now() > self.last_frame_at.get() + ms(500), || "there is traffic".into())
    }

    pub async fn verify(self: &Rc<Self>) -> Missing {
        if self.plan.has_transactions() {
            return self.verify_transactions().await;
        }
        for (id, _) in self.image().partitions() {
            self.client(id).verify().await?;
        }
        self.processes().for_each(|process| process.check_files());
        Ok(())
    }
}
