//! The facts that the metadata log stores.
//!
//! These types are a disk format. Variants are stored by position, so new ones go at the end, and
//! a change to an existing type needs a new format version.

use std::collections::BTreeMap;
use std::sync::Arc;

use corelog_wire::{LeaderEpoch, NodeId, ProducerId, TopicId};
use serde::{Deserialize, Serialize};

/// One change to the metadata.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record {
    ClusterFounded(ClusterId),
    /// Registers the node, and raises the leader epoch of every partition that it leads.
    NodeStarted(NodeId),
    TopicCreated(Arc<Topic>),
    /// The name is free again, and the topic's data is to be removed.
    TopicDeleted(TopicId),
    /// A deleted topic's data is gone.
    TopicPurged(TopicId),
    /// Every id below `end` may have been given to a producer.
    ProducerIdsAllocated {
        end: ProducerId,
    },
    /// These follow the topic's last partition.
    PartitionsAdded {
        topic: TopicId,
        partitions: Vec<Partition>,
    },
    /// These replace all of the topic's own settings.
    SettingsChanged {
        topic: TopicId,
        settings: BTreeMap<String, String>,
    },
}

/// Names a cluster, in the form that clients are told.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterId(pub String);

/// One life of a topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub id: TopicId,
    pub name: String,
    /// By partition index. Never empty.
    pub partitions: Vec<Partition>,
    /// Only the settings that were given for this topic.
    pub settings: BTreeMap<String, String>,
}

/// Where a partition lives, and who leads it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    pub leader: NodeId,
    pub leader_epoch: LeaderEpoch,
    pub replicas: Vec<NodeId>,
    pub in_sync: Vec<NodeId>,
}

impl Record {
    /// Whether the metadata may take more room after this record than was set aside before it.
    pub fn needs_room(&self) -> bool {
        matches!(
            self,
            Record::TopicCreated(_)
                | Record::PartitionsAdded { .. }
                | Record::SettingsChanged { .. }
        )
    }
}

impl Partition {
    /// A new partition, led by the first of its replicas.
    pub(super) fn new(replicas: Vec<NodeId>) -> Partition {
        let (leader, in_sync) = (replicas[0], replicas.clone());
        Partition { leader, leader_epoch: LeaderEpoch(0), replicas, in_sync }
    }
}

impl Topic {
    /// The node of every replica of every partition.
    pub(super) fn replicas(&self) -> impl Iterator<Item = NodeId> {
        self.partitions.iter().flat_map(|partition| partition.replicas.iter().copied())
    }
}
