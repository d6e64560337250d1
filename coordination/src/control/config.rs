//! What a node is started with.

use std::time::Duration;

use corelog_wire::{DirectoryId, NodeId, PartitionId};

use crate::metadata::ClusterDefaults;
use crate::quorum::Seat;

#[derive(Clone, Debug)]
pub struct Config {
    pub node: NodeId,
    /// Must be durable before the machine is opened.
    pub directory: DirectoryId,
    /// Different for each start of the process.
    pub incarnation: u64,
    pub client_address: String,
    pub peer_address: String,
    pub rack: Option<String>,
    /// The nodes that found the cluster, or through which to find it, with their peer addresses.
    /// A lone node lists itself.
    pub voters: Vec<(NodeId, String)>,
    pub timings: Timings,
    /// Random. The id of a cluster that this node founds comes from it too.
    pub seed: u64,
    /// The partitions of which the node may have lost synced records.
    pub lost: Vec<PartitionId>,
    /// They become the cluster's whenever this node becomes the controller.
    pub defaults: ClusterDefaults,
    /// As controller, it grows the internal topics to this many replicas while nodes join.
    pub internal_replicas: usize,
}

/// Nodes may differ in them: each is fenced by the longer of its own session and the controller's.
#[derive(Clone, Copy, Debug)]
pub struct Timings {
    /// Between a node's heartbeats, and between the controller's pings.
    pub heartbeat: Duration,
    /// How long a heartbeat lets a node lead. Less than `session`, by what clocks may drift in it.
    pub lease: Duration,
    /// A node that is silent for this long is fenced.
    pub session: Duration,
    /// A voter stands for election once the controller is silent for 1 to 1.5 times this.
    pub election: Duration,
    /// A node sends no heartbeats while a shard has not run for this long.
    pub stuck_shard: Duration,
    /// Nor while a read or write has been waiting for this long.
    pub slow_io: Duration,
    /// Between batches of leaderships that return to their preferred replicas.
    pub return_leaders: Duration,
    /// A stop waits this long for its handover.
    pub stop: Duration,
    /// The log is trimmed once its entries take this much, and more than the snapshot. It is here so
    /// that a test can make snapshots frequent.
    pub trim_bytes: usize,
}

impl Default for Timings {
    fn default() -> Timings {
        Timings {
            heartbeat: Duration::from_millis(100),
            lease: Duration::from_millis(650),
            session: Duration::from_millis(700),
            election: Duration::from_millis(600),
            stuck_shard: Duration::from_millis(500),
            slow_io: Duration::from_secs(10),
            return_leaders: Duration::from_secs(5),
            stop: Duration::from_secs(5),
            trim_bytes: 1 << 20,
        }
    }
}

impl Config {
    pub(super) fn seat(&self) -> Seat {
        Seat {
            node: self.node,
            directory: self.directory,
            address: self.peer_address.clone(),
            listed: self.voters.iter().cloned().collect(),
            seed: self.seed ^ self.directory.0.rotate_left(16) ^ self.incarnation.rotate_left(40),
            ping: self.timings.heartbeat,
            election: self.timings.election,
            absence: self.timings.session,
            trim_bytes: self.timings.trim_bytes,
        }
    }
}
