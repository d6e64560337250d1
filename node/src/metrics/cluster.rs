//! The metrics of the whole cluster, from this node's metadata.

use std::fmt;

use corelog_coordination::metadata::{Image, NodeState, Partition, is_under_replicated};

use super::pace::Pace;
use super::page::Page;

const NODE_STATES: [(NodeState, &str); 3] = [
    (NodeState::Active, "active"),
    (NodeState::Fenced, "fenced"),
    (NodeState::Stopping, "stopping"),
];

#[derive(Debug, Default)]
pub struct Cluster {
    /// In the order of [`NODE_STATES`].
    nodes: [usize; 3],
    partitions: usize,
    offline: usize,
    under_replicated: usize,
    under_min_in_sync: usize,
}

impl Cluster {
    pub fn gather(image: &Image, pace: &mut Pace) -> Cluster {
        let nodes =
            NODE_STATES.map(|(state, _)| image.nodes().filter(|it| it.state == state).count());
        let mut cluster = Cluster { nodes, ..Cluster::default() };
        for (_, partition) in image.partitions() {
            cluster.count(partition);
            pace.rest_thread();
        }
        cluster
    }

    fn count(&mut self, partition: &Partition) {
        let Partition { leader, replicas, in_sync, adding, min_in_sync, .. } = partition;
        self.partitions += 1;
        if leader.is_none() {
            self.offline += 1;
            return;
        }
        self.under_replicated += usize::from(is_under_replicated(replicas, in_sync, adding));
        self.under_min_in_sync += usize::from(in_sync.len() < usize::from(*min_in_sync));
    }

    pub fn write(&self, page: &mut Page) -> fmt::Result {
        let states = NODE_STATES.map(|(_, name)| [("state", name)]);
        page.gauges("cluster_nodes", "Registered nodes.", states.into_iter().zip(self.nodes))?;
        page.gauge("cluster_partitions", "Partitions of all topics.", self.partitions)?;
        page.gauge("cluster_offline_partitions", "Partitions with no leader.", self.offline)?;
        page.gauge(
            "cluster_under_replicated_partitions",
            "Partitions that have a leader, and a replica out of sync.",
            self.under_replicated,
        )?;
        page.gauge(
            "cluster_under_min_in_sync_partitions",
            "Partitions that have a leader, and fewer replicas in sync than min.insync.replicas.",
            self.under_min_in_sync,
        )
    }
}
