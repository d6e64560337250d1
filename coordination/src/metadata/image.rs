//! The metadata at one point of the log.
//!
//! Images share structure: a clone is O(1), and a topic or partition that did not change is the
//! same `Arc` in both images. A record costs what it touches, plus a pointer for each partition of
//! its topic.

use std::ops::Bound;
use std::sync::Arc;

use corelog_wire::{
    FormatVersion, NodeEpoch, NodeId, PartitionEpoch, PartitionId, ProducerId, TopicId,
};
use imbl::ordmap::DiffItem;
use imbl::{OrdMap, OrdSet};
use kafka_protocol::ResponseError::{BrokerIdNotRegistered, UnknownTopicOrPartition};

use super::departed::Departed;
use super::security::Security;
use super::topic_name::collision_key;
use super::{
    ClusterDefaults, ClusterId, Node, NodeState, Partition, Record, Refusal, Removal, Topic,
};
use crate::guard::Guard;

/// The result of replaying records. Nothing outside this module can change one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    cluster_id: ClusterId,
    format: FormatVersion,
    defaults: ClusterDefaults,
    nodes: OrdMap<NodeId, Node>,
    /// One for each node.
    holdings: OrdMap<NodeId, Holdings>,
    departed: Departed,
    last_node_epoch: NodeEpoch,
    by_name: OrdMap<Arc<str>, Arc<Topic>>,
    by_id: OrdMap<TopicId, Arc<Topic>>,
    by_collision_key: OrdMap<Arc<str>, TopicId>,
    /// The partitions whose preferred leader could lead, and does not.
    displaced: OrdSet<PartitionId>,
    next_producer_id: ProducerId,
    security: Security,
}

/// What is on one node's disk.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Holdings {
    replicas: OrdSet<PartitionId>,
    /// Of how many partitions the node is the preferred leader.
    preferred: usize,
    removals: OrdSet<Removal>,
}

pub enum TopicChange<'a> {
    Created(&'a Arc<Topic>),
    Changed(&'a Arc<Topic>),
    Deleted(&'a Arc<Topic>),
}

impl Image {
    pub fn cluster_id(&self) -> &str {
        &self.cluster_id.0
    }

    /// The format version in force.
    pub fn format(&self) -> FormatVersion {
        self.format
    }

    pub fn defaults(&self) -> ClusterDefaults {
        self.defaults
    }

    pub fn security(&self) -> &Security {
        &self.security
    }

    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(&id)
    }

    pub(super) fn existing_node(&self, id: NodeId) -> Result<&Node, Refusal> {
        let message = || format!("Node {id} is not in the cluster.");
        self.node(id).ok_or_else(|| Refusal::new(BrokerIdNotRegistered, message()))
    }

    /// The node, if `epoch` is its latest registration.
    pub fn node_in_epoch(&self, id: NodeId, epoch: NodeEpoch) -> Option<&Node> {
        self.node(id).filter(|node| node.epoch == epoch)
    }

    /// Every registered node, in the order of their ids.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values()
    }

    pub fn is_active(&self, id: NodeId) -> bool {
        self.node(id).is_some_and(|node| node.state == NodeState::Active)
    }

    pub fn partition(&self, id: PartitionId) -> Option<&Partition> {
        self.topic_by_id(id.topic)?.partition(id.index)
    }

    /// Every partition, in the order of their ids.
    pub fn partitions(&self) -> impl Iterator<Item = (PartitionId, &Partition)> {
        self.by_id.values().flat_map(|topic| topic.identified())
    }

    /// The partitions with a replica on the node, in the order of their ids, from an index.
    pub fn partitions_on(&self, node: NodeId) -> impl Iterator<Item = (PartitionId, &Partition)> {
        let ids = self.holdings.get(&node).into_iter().flat_map(|held| held.replicas.iter());
        ids.map(|&id| (id, self.partition(id).expect("the index lists only what exists")))
    }

    pub fn replica_count(&self, node: NodeId) -> usize {
        self.holdings.get(&node).map_or(0, |held| held.replicas.len())
    }

    /// Of how many partitions the node is the preferred leader.
    pub fn preferred_count(&self, node: NodeId) -> usize {
        self.holdings.get(&node).map_or(0, |held| held.preferred)
    }

    /// What the node is to remove, and then report with [`Purge`](super::Purge). A partition that
    /// has come back to the node stays closed there for as long as its earlier copy is listed.
    pub fn removals(&self, node: NodeId) -> impl Iterator<Item = Removal> {
        self.holdings.get(&node).into_iter().flat_map(|held| held.removals.iter().copied())
    }

    /// Whether the topic was deleted, and some registered node may still have its data.
    pub fn is_deleted(&self, id: TopicId) -> bool {
        self.nodes().any(|node| self.must_remove(node.id, Removal::Topic(id)))
    }

    pub(super) fn must_remove(&self, node: NodeId, removal: Removal) -> bool {
        self.holdings.get(&node).is_some_and(|held| held.removals.contains(&removal))
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.by_name.get(name)
    }

    pub fn existing_topic(&self, name: &str) -> Result<&Arc<Topic>, Refusal> {
        let missing = || Refusal::new(UnknownTopicOrPartition, "No topic has this name.");
        self.topic(name).ok_or_else(missing)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.by_id.get(&id)
    }

    /// Every topic, in the order of their names.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.by_name.values()
    }

    /// The topics whose names are `first` or later, in that order.
    pub fn topics_from(&self, first: &str) -> impl Iterator<Item = &Arc<Topic>> {
        let names = (Bound::Included(Arc::<str>::from(first)), Bound::Unbounded);
        self.by_name.range::<_, Arc<str>>(names).map(|(_, topic)| topic)
    }

    /// How the topics differ from those of `earlier`. It passes over what the images share.
    pub fn changes_since<'a>(
        &'a self,
        earlier: &'a Image,
    ) -> impl Iterator<Item = TopicChange<'a>> {
        earlier.by_id.diff(&self.by_id).map(|change| match change {
            DiffItem::Add(_, topic) => TopicChange::Created(topic),
            DiffItem::Update { new: (_, topic), .. } => TopicChange::Changed(topic),
            DiffItem::Remove(_, topic) => TopicChange::Deleted(topic),
        })
    }

    /// Records whose replay makes this image from an empty one.
    pub fn snapshot(&self) -> Vec<Record> {
        let mut records = vec![
            Record::ClusterFounded(self.cluster_id.clone()),
            Record::FormatChanged(self.format),
            Record::DefaultsChanged(self.defaults),
            Record::NodeEpochReached(self.last_node_epoch),
            Record::ProducerIdsAllocated { end: self.next_producer_id },
        ];
        records.extend(self.nodes().cloned().map(Record::NodeChanged));
        records.extend(self.topics().cloned().map(Record::TopicCreated));
        for (&node, held) in self.holdings.iter().filter(|(_, held)| !held.removals.is_empty()) {
            let removals = held.removals.iter().copied().collect();
            records.push(Record::RemovalsPending { node, removals });
        }
        records.extend(self.departed.snapshot());
        records.extend(self.security.snapshot().map(Record::Security));
        records
    }

    pub(super) fn departed(&self) -> &Departed {
        &self.departed
    }

    pub(super) fn displaced(&self) -> impl Iterator<Item = PartitionId> {
        self.displaced.iter().copied()
    }

    pub(super) fn last_node_epoch(&self) -> NodeEpoch {
        self.last_node_epoch
    }

    pub(super) fn next_producer_id(&self) -> ProducerId {
        self.next_producer_id
    }

    /// The topic whose name differs from `name` at most in its choice of '.' and '_'.
    pub(super) fn colliding_topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topic_by_id(*self.by_collision_key.get(collision_key(name).as_str())?)
    }

    pub(super) fn apply(&mut self, record: Record) {
        match record {
            Record::ClusterFounded(id) => self.cluster_id = id,
            Record::FormatChanged(version) => self.change_format(version),
            Record::DefaultsChanged(defaults) => self.defaults = defaults,
            Record::Security(record) => self.security.apply(record),
            Record::NodeEpochReached(epoch) => self.last_node_epoch = epoch,
            Record::NodeChanged(node) => {
                self.last_node_epoch = self.last_node_epoch.max(node.epoch);
                if !self.holdings.contains_key(&node.id) {
                    let removals = self.departed.take(node.id);
                    self.holdings.insert(node.id, Holdings { removals, ..Holdings::default() });
                }
                self.nodes.insert(node.id, node);
            }
            Record::NodeRemoved(node) => {
                assert_eq!(self.replica_count(node), 0, "node {node} was removed with replicas");
                self.nodes.remove(&node);
                match self.holdings.remove(&node) {
                    Some(held) => self.departed.add(node, held.removals),
                    None => drop(self.departed.take(node)),
                }
            }
            Record::TopicCreated(topic) => self.create_topic(topic),
            Record::TopicDeleted(id) => self.delete_topic(id),
            Record::RemovalsPending { node, removals } => match self.holdings.get_mut(&node) {
                Some(held) => held.removals.extend(removals),
                None => self.departed.add(node, removals.into_iter().collect()),
            },
            Record::Purged { node, removals } => {
                for removal in &removals {
                    self.holdings[&node].removals.remove(removal);
                }
            }
            Record::ProducerIdsAllocated { end } => {
                assert!(end >= self.next_producer_id, "producer ids went back");
                self.next_producer_id = end;
            }
            Record::PartitionsAdded { topic, partitions } => {
                let mut topic = Topic::clone(&self.by_id[&topic]);
                let present = topic.partitions.len();
                topic.partitions.extend(partitions);
                topic.identified().skip(present).for_each(|(id, new)| self.index(id, new));
                self.store(Arc::new(topic));
            }
            Record::PartitionsChanged { topic, partitions } => {
                let mut topic = Topic::clone(&self.by_id[&topic]);
                for (index, new) in partitions {
                    let old = &mut topic.partitions[index as usize];
                    self.reindex(PartitionId { topic: topic.id, index }, old, &new);
                    *old = new;
                }
                self.store(Arc::new(topic));
            }
            Record::SettingsChanged { topic, settings } => {
                self.store(Arc::new(Topic { settings, ..Topic::clone(&self.by_id[&topic]) }));
            }
        }
    }

    fn change_format(&mut self, version: FormatVersion) {
        assert!(version >= self.format, "the format version went back");
        for node in self.nodes() {
            assert!(node.formats.check(version).is_ok(), "node {} lacks format {version}", node.id);
        }
        self.format = version;
    }

    fn create_topic(&mut self, topic: Arc<Topic>) {
        let earlier = self.by_collision_key.insert(collision_key(&topic.name).into(), topic.id);
        assert!(earlier.is_none(), "topic {} was created twice", topic.name);
        topic.identified().for_each(|(id, partition)| self.index(id, partition));
        self.store(topic);
    }

    fn delete_topic(&mut self, id: TopicId) {
        let topic = self.by_id.remove(&id).expect("only a topic that exists is deleted");
        self.by_name.remove(topic.name.as_str());
        self.by_collision_key.remove(collision_key(&topic.name).as_str());
        for (id, partition) in topic.identified() {
            self.displaced.remove(&id);
            self.holdings[&partition.replicas[0]].preferred -= 1;
            for node in &partition.replicas {
                let held = &mut self.holdings[node];
                held.replicas.remove(&id);
                held.removals.insert(Removal::Topic(id.topic));
            }
        }
    }

    fn index(&mut self, id: PartitionId, partition: &Partition) {
        if partition.is_displaced() {
            self.displaced.insert(id);
        }
        self.holdings[&partition.replicas[0]].preferred += 1;
        for node in &partition.replicas {
            self.holdings[node].replicas.insert(id);
        }
    }

    fn reindex(&mut self, id: PartitionId, old: &Partition, new: &Partition) {
        assert!(new.epoch > old.epoch, "the epoch of {id:?} did not rise");
        assert!(new.leader_epoch >= old.leader_epoch, "the leader epoch of {id:?} went back");
        match (old.is_displaced(), new.is_displaced()) {
            (false, true) => drop(self.displaced.insert(id)),
            (true, false) => drop(self.displaced.remove(&id)),
            _ => {}
        }
        if old.replicas == new.replicas {
            return;
        }
        self.holdings[&old.replicas[0]].preferred -= 1;
        self.holdings[&new.replicas[0]].preferred += 1;
        for node in old.replicas.iter().filter(|node| !new.replicas.contains(node)) {
            let held = &mut self.holdings[node];
            held.replicas.remove(&id);
            held.removals.insert(Removal::Replica(id, new.epoch));
        }
        for node in new.replicas.iter().filter(|node| !old.replicas.contains(node)) {
            let held = &mut self.holdings[node];
            held.replicas.insert(id);
            // An earlier copy must still go. Tombstones have not waited for it since it was dropped.
            if Guard::DroppedCopyGoes.holds() {
                continue;
            }
            let earlier = Removal::Replica(id, PartitionEpoch(0))..Removal::Replica(id, new.epoch);
            let pending = held.removals.range(earlier).next().copied();
            if let Some(removal) = pending {
                held.removals.remove(&removal);
            }
        }
    }

    fn store(&mut self, topic: Arc<Topic>) {
        self.by_name.insert(topic.name.as_str().into(), topic.clone());
        self.by_id.insert(topic.id, topic);
    }
}
