//! The facts that the metadata log stores.
//!
//! These types are a disk format. Variants are stored by position, so new ones go at the end. Any
//! change needs a new format version: docs/formats.md has the rules.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use corelog_wire::{
    DirectoryId, FormatRange, FormatVersion, LeaderEpoch, NodeEpoch, NodeId, PartitionEpoch,
    PartitionId, ProducerId, TopicId,
};
use serde::{Deserialize, Serialize};

use super::security::SecurityRecord;

/// One change to the metadata.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record {
    ClusterFounded(ClusterId),
    /// A node registered, or its state changed. Its partitions change by records of their own.
    NodeChanged(Node),
    TopicCreated(Arc<Topic>),
    /// The name is free again, and each node with a replica is to remove the topic's data.
    TopicDeleted(TopicId),
    /// The node no longer has this data.
    Purged {
        node: NodeId,
        removals: Vec<Removal>,
    },
    /// Every id below `end` may have been given to a producer.
    ProducerIdsAllocated {
        end: ProducerId,
    },
    /// These follow the topic's last partition.
    PartitionsAdded {
        topic: TopicId,
        partitions: Vec<Arc<Partition>>,
    },
    /// These replace all of the topic's own settings.
    SettingsChanged {
        topic: TopicId,
        settings: BTreeMap<String, String>,
    },
    /// These replace the partitions at their indexes. A node that is no longer among a partition's
    /// replicas is to remove its copy.
    PartitionsChanged {
        topic: TopicId,
        partitions: Vec<(i32, Arc<Partition>)>,
    },
    /// The node holds no replica, and is forgotten but for what it has yet to remove. A second such
    /// record forgets that too.
    NodeRemoved(NodeId),
    DefaultsChanged(ClusterDefaults),
    /// Only in snapshots: what the node has yet to remove. Removed nodes come in the order of their
    /// removal.
    RemovalsPending {
        node: NodeId,
        removals: Vec<Removal>,
    },
    /// Only in snapshots: the latest node epoch, whose node may have been removed.
    NodeEpochReached(NodeEpoch),
    Security(SecurityRecord),
    /// What nodes write and send from here on. It never falls, and every registered node, running
    /// or not, must support it.
    FormatChanged(FormatVersion),
}

/// Data that a node is to remove.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Removal {
    /// Every partition of a deleted topic.
    Topic(TopicId),
    /// A replica, and the epoch in which it was dropped. That tells one removal from the next, if
    /// the partition comes back to the node and leaves again.
    Replica(PartitionId, PartitionEpoch),
}

/// What holds for a topic that has no setting of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterDefaults {
    /// `min.insync.replicas`. `None` stands for 2 with three replicas or more, and otherwise 1.
    pub min_in_sync: Option<u16>,
    /// `unclean.leader.election.enable`.
    pub unclean_election: bool,
}

/// Names a cluster, in the form that clients are told.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterId(pub String);

/// One life of a topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub id: TopicId,
    pub name: String,
    /// By partition index. Never empty. Images share the partitions that did not change.
    pub partitions: Vec<Arc<Partition>>,
    /// Only the settings that were given for this topic.
    pub settings: BTreeMap<String, String>,
}

/// Where a partition lives, and who leads it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    /// Always in the in-sync set.
    pub leader: Option<NodeId>,
    /// Rises with every change of leader, also to none. It may rise under the same leader.
    pub leader_epoch: LeaderEpoch,
    /// Rises with every change to any field.
    pub epoch: PartitionEpoch,
    /// The preferred leader first. During a reassignment, the old and the new ones together.
    pub replicas: Vec<NodeId>,
    /// Only active nodes. Empty exactly when there is no leader.
    pub in_sync: Vec<NodeId>,
    /// Replicas that left the in-sync set as it fell below the minimum. The high watermark has not
    /// moved since, so they still hold everything below it.
    pub eligible: Vec<NodeId>,
    /// The high watermark moves only while this many are in sync. From 1 to the number of replicas.
    pub min_in_sync: u16,
    /// The latest leader epoch that began with a leader which may have lacked acknowledged records.
    pub unclean_epoch: Option<LeaderEpoch>,
    /// Replicas that a reassignment brought.
    pub adding: Vec<NodeId>,
    /// Replicas that go when the reassignment completes. After a change of plan, some may also be
    /// in `adding`.
    pub removing: Vec<NodeId>,
    /// Replicas that lost synced records, and have not been in sync since.
    pub lost: Vec<NodeId>,
}

/// A node, as of its latest registration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub id: NodeId,
    pub epoch: NodeEpoch,
    pub directory: DirectoryId,
    pub incarnation: u64,
    /// Each listener for clients as `NAME://HOST:PORT`, with commas between.
    pub client_address: String,
    pub peer_address: String,
    pub rack: Option<String>,
    /// It is fenced no sooner than after this much silence, whatever the controller's own setting.
    pub session: Duration,
    pub state: NodeState,
    /// It is being decommissioned, and gets no new replicas. This outlasts its restarts.
    pub draining: bool,
    /// Those of the release that it last started with.
    pub formats: FormatRange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeState {
    /// It has not caught up since it started, or it has fallen silent. It leads nothing.
    Fenced,
    Active,
    /// It has handed over its partitions, and gets no more.
    Stopping,
}

impl Record {
    /// Whether the metadata may take more room after this record than was set aside before it.
    pub fn needs_room(&self) -> bool {
        matches!(
            self,
            Record::TopicCreated(_)
                | Record::PartitionsAdded { .. }
                | Record::SettingsChanged { .. }
        ) || matches!(self, Record::Security(record) if record.needs_room())
    }
}

impl Partition {
    /// A new partition, led by the first of its replicas, with all of them in sync.
    pub fn new(replicas: Vec<NodeId>, min_in_sync: u16) -> Partition {
        Partition {
            leader: replicas.first().copied(),
            leader_epoch: LeaderEpoch(0),
            epoch: PartitionEpoch(0),
            in_sync: replicas.clone(),
            replicas,
            eligible: Vec::new(),
            min_in_sync,
            unclean_epoch: None,
            adding: Vec::new(),
            removing: Vec::new(),
            lost: Vec::new(),
        }
    }

    pub fn is_reassigning(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    /// The replicas that it has once its reassignment, if any, is complete.
    pub fn target(&self) -> Vec<NodeId> {
        self.replicas.iter().copied().filter(|node| !self.removing.contains(node)).collect()
    }

    /// The replicas that it had before its reassignment, if any.
    pub fn origin(&self) -> Vec<NodeId> {
        self.replicas.iter().copied().filter(|node| !self.adding.contains(node)).collect()
    }

    /// Whether the node is known to hold everything below the high watermark.
    pub fn is_complete_on(&self, node: NodeId) -> bool {
        self.in_sync.contains(&node) || self.eligible.contains(&node)
    }

    /// Whether the preferred leader could lead, and does not.
    pub(super) fn is_displaced(&self) -> bool {
        self.leader != Some(self.replicas[0]) && self.in_sync.contains(&self.replicas[0])
    }
}

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.get(usize::try_from(index).ok()?).map(Arc::as_ref)
    }

    /// Each partition with its id, in the order of their indexes.
    pub fn identified(&self) -> impl Iterator<Item = (PartitionId, &Partition)> {
        let ids = (0..).map(|index| PartitionId { topic: self.id, index });
        ids.zip(self.partitions.iter().map(Arc::as_ref))
    }

    /// The node of every replica of every partition.
    pub(super) fn replicas(&self) -> impl Iterator<Item = NodeId> {
        self.partitions.iter().flat_map(|partition| partition.replicas.iter().copied())
    }
}
