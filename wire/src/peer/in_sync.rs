//! What a node asks of the controller: to be registered, and to change in-sync sets.

use std::time::Duration;

use crate::{
    DirectoryId, FormatRange, LeaderEpoch, NodeEpoch, NodeId, PartitionEpoch, PartitionId,
};

/// Who is at the other end of a link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// `None` until the node belongs to a cluster.
    pub cluster: Option<String>,
    pub node: NodeId,
    pub directory: DirectoryId,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registration {
    pub node: NodeId,
    pub directory: DirectoryId,
    /// Random for each start of the process.
    pub incarnation: u64,
    /// The node's epoch in the sender's metadata. If that is no longer its epoch, the registration
    /// is out of date.
    pub replaces: Option<NodeEpoch>,
    pub client_address: String,
    pub peer_address: String,
    pub rack: Option<String>,
    /// How long its silence must last before every lease of its has run out.
    pub session: Duration,
    /// The partitions of which the node may have lost synced records.
    pub lost: Vec<PartitionId>,
    pub formats: FormatRange,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InSyncRequest {
    pub leader: NodeId,
    pub node_epoch: NodeEpoch,
    pub changes: Vec<InSyncChange>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InSyncChange {
    pub partition: PartitionId,
    pub leader_epoch: LeaderEpoch,
    /// The state that the change was decided on.
    pub partition_epoch: PartitionEpoch,
    /// The whole new set. A member that joins has the epoch in which it caught up.
    pub in_sync: Vec<(NodeId, Option<NodeEpoch>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InSyncRefused {
    pub change: InSyncChange,
    pub reason: InSyncRefusal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InSyncRefusal {
    /// The partition has changed since, perhaps by an earlier copy of this very request.
    Outdated,
    /// A joining member is fenced or stopping, or has registered again. A copy of the request that
    /// is still on its way may yet be granted, unless that member's epoch is over.
    Ineligible,
    /// The set is empty, lacks the leader, or names a node that is no replica.
    Invalid,
}
