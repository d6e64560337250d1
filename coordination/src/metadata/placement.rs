//! Which nodes get the replicas of new partitions.

use std::collections::BTreeSet;

use corelog_wire::NodeId;
use kafka_protocol::ResponseError::{
    InvalidReplicaAssignment, InvalidReplicationFactor, PolicyViolation,
};

use super::{Image, Refusal};
use crate::limits::MAX_PARTITIONS_PER_NODE;

/// Deals replicas to the nodes in turn, beginning with the one that holds the fewest.
pub fn deal(image: &Image, partitions: usize, factor: usize) -> Result<Vec<Vec<NodeId>>, Refusal> {
    let mut nodes: Vec<NodeId> = image.replica_counts().keys().copied().collect();
    if factor > nodes.len() {
        let message = format!(
            "A replication factor of {factor} needs {factor} nodes, and the cluster has {}.",
            nodes.len()
        );
        return Err(Refusal::new(InvalidReplicationFactor, message));
    }
    nodes.sort_by_key(|node| image.replica_counts()[node]);
    let replicas = |first| (first..first + factor).map(|turn| nodes[turn % nodes.len()]).collect();
    Ok((0..partitions).map(replicas).collect())
}

/// Checks the nodes that a client chose for one partition.
pub fn check_replicas(
    image: &Image,
    partition: i32,
    replicas: &[NodeId],
    factor: usize,
) -> Result<(), Refusal> {
    let unknown = replicas.iter().find(|node| !image.replica_counts().contains_key(*node));
    let problem = if replicas.is_empty() {
        format!("Partition {partition} is assigned to no node.")
    } else if let Some(node) = unknown {
        format!("Partition {partition} is assigned to node {node}, which is not in the cluster.")
    } else if BTreeSet::from_iter(replicas).len() != replicas.len() {
        format!("Partition {partition} is assigned to the same node twice.")
    } else if replicas.len() != factor {
        "Every partition must have the same number of replicas.".to_owned()
    } else {
        return Ok(());
    };
    Err(Refusal::new(InvalidReplicaAssignment, problem))
}

/// Checks that the nodes can take one more replica for each time that they are named.
pub fn check_room(image: &Image, replicas: impl Iterator<Item = NodeId>) -> Result<(), Refusal> {
    let mut counts = image.replica_counts().clone();
    for node in replicas {
        counts[&node] += 1;
        if counts[&node] > MAX_PARTITIONS_PER_NODE {
            let message = format!(
                "Node {node} would hold more than {MAX_PARTITIONS_PER_NODE} partitions. \
                 Delete topics, or ask for fewer partitions."
            );
            return Err(Refusal::new(PolicyViolation, message));
        }
    }
    Ok(())
}
