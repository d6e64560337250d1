//! One partition while a decision changes it. The rules of elections, eligibility and reassignment
//! are here and nowhere else, and every change ends in [`Draft::finish`], which applies them.

use std::collections::BTreeMap;
use std::sync::Arc;

use corelog_wire::{LeaderEpoch, NodeId, PartitionEpoch};

use super::{Image, Partition};
use crate::guard::Guard;
use crate::limits::{DEFAULT_MIN_IN_SYNC, DEFAULT_REPLICAS};

/// The settings of a topic that the controller acts on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Rules {
    min_in_sync: Option<usize>,
    unclean_election: bool,
}

impl Rules {
    pub fn of(image: &Image, settings: &BTreeMap<String, String>) -> Rules {
        let defaults = image.defaults();
        let value = |name: &str| settings.get(name).map(|value| value.trim());
        let min_in_sync = value("min.insync.replicas").and_then(|value| value.parse().ok());
        Rules {
            min_in_sync: min_in_sync.or(defaults.min_in_sync.map(usize::from)),
            unclean_election: value("unclean.leader.election.enable")
                .map_or(defaults.unclean_election, |value| value.eq_ignore_ascii_case("true")),
        }
    }

    fn minimum(self, replicas: usize) -> usize {
        let default = if replicas >= DEFAULT_REPLICAS { DEFAULT_MIN_IN_SYNC } else { 1 };
        self.min_in_sync.unwrap_or(default).clamp(1, replicas)
    }

    /// They are empty, so a replica whose node is away lacks nothing.
    pub fn new_partitions(self, image: &Image, placement: Vec<Vec<NodeId>>) -> Vec<Arc<Partition>> {
        placement.into_iter().map(|nodes| Arc::new(self.new_partition(image, nodes))).collect()
    }

    fn new_partition(self, image: &Image, replicas: Vec<NodeId>) -> Partition {
        let minimum = self.minimum(replicas.len());
        let (in_sync, mut eligible): (Vec<NodeId>, Vec<NodeId>) =
            replicas.iter().partition(|node| image.is_active(**node));
        if in_sync.len() >= minimum {
            eligible.clear();
        }
        let leader = in_sync.first().copied();
        Partition { leader, in_sync, eligible, ..Partition::new(replicas, minimum as u16) }
    }
}

pub struct Draft<'a> {
    before: &'a Partition,
    image: &'a Image,
    rules: Rules,
    now: Partition,
}

impl<'a> Draft<'a> {
    pub fn of(before: &'a Partition, image: &'a Image, rules: Rules) -> Draft<'a> {
        Draft { before, image, rules, now: before.clone() }
    }

    /// Those who leave become eligible, which lasts only if the set ends below its minimum.
    pub fn keep_in_sync(&mut self, stays: impl Fn(NodeId) -> bool) {
        self.now.eligible.extend(self.now.in_sync.extract_if(.., |node| !stays(*node)));
        if self.now.leader.is_some_and(|leader| !stays(leader)) {
            self.now.leader = None;
            self.raise_leader_epoch();
        }
    }

    pub fn leave(&mut self, node: NodeId) {
        self.keep_in_sync(|member| member != node);
    }

    pub fn lose(&mut self, node: NodeId) {
        self.leave(node);
        if Guard::LostReplicaIsNotElected.holds() && !self.now.lost.contains(&node) {
            self.now.eligible.retain(|member| *member != node);
            self.now.lost.push(node);
        }
    }

    pub fn resign(&mut self, node: NodeId) {
        self.leave(node);
        self.elect_cleanly(|candidate| candidate != node);
    }

    /// `members` are replicas, and the leader is among them.
    pub fn set_in_sync(&mut self, members: &[NodeId]) {
        self.keep_in_sync(|node| members.contains(&node));
        self.now.in_sync = members.to_vec();
        self.now.eligible.retain(|node| !members.contains(node));
        self.now.lost.retain(|node| !members.contains(node));
        self.raise_epoch();
    }

    /// `target` is not empty, and names registered nodes, each once.
    pub fn reassign(&mut self, target: &[NodeId]) {
        let origin = self.now.origin();
        let (removing, unwanted): (Vec<NodeId>, Vec<NodeId>) = (self.now.replicas.iter())
            .filter(|node| !target.contains(node))
            .partition(|node| origin.contains(node) || self.now.is_complete_on(**node));
        self.now.replicas = [target, &removing].concat();
        self.now.adding = self.now.replicas.clone();
        self.now.adding.retain(|node| !origin.contains(node));
        self.now.removing = removing;
        self.drop_replicas(&unwanted);
    }

    /// The preferred leader is in sync.
    pub fn elect_preferred(&mut self) {
        self.install(self.now.replicas[0]);
    }

    /// There is no leader, and no active replica that is complete.
    pub fn elect_anyone(&mut self) {
        self.elect_uncleanly(|_| true);
    }

    /// However often it is called, the epoch rises by one.
    pub fn raise_leader_epoch(&mut self) {
        self.now.leader_epoch = LeaderEpoch(self.before.leader_epoch.0 + 1);
    }

    /// The partition's next state, unless nothing has changed.
    pub fn finish(mut self) -> Option<Partition> {
        self.elect();
        if self.can_complete_reassignment() {
            self.now.adding.clear();
            let removing = std::mem::take(&mut self.now.removing);
            self.drop_replicas(&removing);
            self.elect();
        }
        let minimum = self.rules.minimum(self.now.replicas.len() - self.now.adding.len());
        self.now.min_in_sync = minimum as u16;
        if self.now.in_sync.len() >= minimum {
            self.now.eligible.clear();
        }
        if self.now == *self.before {
            return None;
        }
        self.raise_epoch();
        Some(self.now)
    }

    fn raise_epoch(&mut self) {
        self.now.epoch = PartitionEpoch(self.before.epoch.0 + 1);
    }

    fn elect(&mut self) {
        self.elect_cleanly(|_| true);
        if self.now.leader.is_some() {
            return;
        }
        if !Guard::ElectionIsClean.holds() {
            self.elect_anyone();
        } else if self.rules.unclean_election {
            let lost = self.now.lost.clone();
            let all_lost = lost.len() == self.now.replicas.len();
            self.elect_uncleanly(|node| all_lost || !lost.contains(&node));
        }
    }

    fn elect_cleanly(&mut self, allowed: impl Fn(NodeId) -> bool) {
        if self.now.leader.is_some() {
            return;
        }
        let first_of = |members: &[NodeId]| {
            self.active_replicas().find(|node| members.contains(node) && allowed(*node))
        };
        if let Some(node) = first_of(&self.now.in_sync).or_else(|| first_of(&self.now.eligible)) {
            self.install(node);
        }
    }

    fn elect_uncleanly(&mut self, allowed: impl Fn(NodeId) -> bool) {
        let doubts = |node: &NodeId| (self.now.lost.contains(node), self.now.adding.contains(node));
        if let Some(node) = self.active_replicas().filter(|it| allowed(*it)).min_by_key(doubts) {
            self.now.in_sync.clear();
            self.now.eligible.clear();
            self.now.lost.retain(|member| *member != node);
            self.install(node);
            self.now.unclean_epoch = Some(self.now.leader_epoch);
        }
    }

    fn active_replicas(&self) -> impl Iterator<Item = NodeId> {
        self.now.replicas.iter().copied().filter(|node| self.image.is_active(*node))
    }

    fn install(&mut self, leader: NodeId) {
        self.now.leader = Some(leader);
        self.raise_leader_epoch();
        self.now.eligible.retain(|node| *node != leader);
        if !self.now.in_sync.contains(&leader) {
            self.now.in_sync.push(leader);
        }
    }

    fn can_complete_reassignment(&self) -> bool {
        let now = &self.now;
        if !now.is_reassigning() || now.leader.is_none() {
            return false;
        }
        let target = now.target();
        let in_sync = target.iter().filter(|node| now.in_sync.contains(node)).count();
        target.iter().all(|node| now.in_sync.contains(node) || !now.adding.contains(node))
            && (in_sync >= self.rules.minimum(target.len())
                || !now.removing.iter().any(|node| now.is_complete_on(*node)))
    }

    fn drop_replicas(&mut self, nodes: &[NodeId]) {
        if nodes.is_empty() {
            return;
        }
        self.keep_in_sync(|node| !nodes.contains(&node));
        for members in [&mut self.now.replicas, &mut self.now.eligible, &mut self.now.lost] {
            members.retain(|node| !nodes.contains(node));
        }
        // If one comes back, empty, the leader must not remember how far it had come.
        self.raise_leader_epoch();
    }
}
