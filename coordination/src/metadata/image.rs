//! The metadata at one point of the log.
//!
//! Images share structure: a clone is O(1), a record costs what it touches, and a topic that did
//! not change is the same `Arc` in both images.

use std::ops::Bound;
use std::sync::Arc;

use corelog_wire::{NodeId, ProducerId, TopicId};
use imbl::ordmap::DiffItem;
use imbl::{OrdMap, OrdSet};
use kafka_protocol::ResponseError::UnknownTopicOrPartition;

use super::topic_name::collision_key;
use super::{ClusterId, Record, Refusal, Topic};

/// The result of replaying records. Nothing outside this module can change one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    cluster_id: ClusterId,
    /// Every node that has started, with the number of replicas that it holds.
    replica_counts: OrdMap<NodeId, usize>,
    by_name: OrdMap<Arc<str>, Arc<Topic>>,
    by_id: OrdMap<TopicId, Arc<Topic>>,
    by_collision_key: OrdMap<Arc<str>, TopicId>,
    deleted: OrdSet<TopicId>,
    next_producer_id: ProducerId,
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

    /// The topics that were deleted, and whose data may still be on disk.
    pub fn deleted_topics(&self) -> impl Iterator<Item = TopicId> {
        self.deleted.iter().copied()
    }

    pub fn is_deleted(&self, id: TopicId) -> bool {
        self.deleted.contains(&id)
    }

    /// Records whose replay makes this image from an empty one.
    pub fn snapshot(&self) -> Vec<Record> {
        let mut records = vec![Record::ClusterFounded(self.cluster_id.clone())];
        // Nodes come before topics, so that these records raise no epoch.
        records.extend(self.replica_counts.keys().copied().map(Record::NodeStarted));
        records.extend(self.topics().cloned().map(Record::TopicCreated));
        records.extend(self.deleted_topics().map(Record::TopicDeleted));
        records.push(Record::ProducerIdsAllocated { end: self.next_producer_id });
        records
    }

    pub(super) fn replica_counts(&self) -> &OrdMap<NodeId, usize> {
        &self.replica_counts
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
            Record::NodeStarted(node) => self.start_node(node),
            Record::TopicCreated(topic) => self.create_topic(topic),
            Record::TopicDeleted(id) => self.delete_topic(id),
            Record::TopicPurged(id) => {
                self.deleted.remove(&id);
            }
            Record::ProducerIdsAllocated { end } => {
                assert!(end >= self.next_producer_id, "producer ids went back");
                self.next_producer_id = end;
            }
            Record::PartitionsAdded { topic, partitions } => {
                for node in partitions.iter().flat_map(|partition| &partition.replicas) {
                    self.replica_counts[node] += 1;
                }
                let mut topic = Topic::clone(&self.by_id[&topic]);
                topic.partitions.extend(partitions);
                self.store(Arc::new(topic));
            }
            Record::SettingsChanged { topic, settings } => {
                self.store(Arc::new(Topic { settings, ..Topic::clone(&self.by_id[&topic]) }));
            }
        }
    }

    fn start_node(&mut self, node: NodeId) {
        self.replica_counts.entry(node).or_default();
        for topic in self.by_id.clone().values() {
            if topic.partitions.iter().any(|partition| partition.leader == node) {
                let mut topic = Topic::clone(topic);
                for partition in &mut topic.partitions {
                    partition.leader_epoch.0 += i32::from(partition.leader == node);
                }
                self.store(Arc::new(topic));
            }
        }
    }

    fn create_topic(&mut self, topic: Arc<Topic>) {
        let earlier = self.by_collision_key.insert(collision_key(&topic.name).into(), topic.id);
        assert!(earlier.is_none(), "topic {} was created twice", topic.name);
        for node in topic.replicas() {
            self.replica_counts[&node] += 1;
        }
        self.store(topic);
    }

    fn delete_topic(&mut self, id: TopicId) {
        self.deleted.insert(id);
        // A snapshot names deleted topics that it does not create.
        let Some(topic) = self.by_id.remove(&id) else {
            return;
        };
        self.by_name.remove(topic.name.as_str());
        self.by_collision_key.remove(collision_key(&topic.name).as_str());
        for node in topic.replicas() {
            self.replica_counts[&node] -= 1;
        }
    }

    fn store(&mut self, topic: Arc<Topic>) {
        self.by_name.insert(topic.name.as_str().into(), topic.clone());
        self.by_id.insert(topic.id, topic);
    }
}
