//! Which nodes get new replicas.
//!
//! A partition spans as many racks as it can. Within that, each topic is spread evenly. Followers
//! are drawn at random, from a seed that the image gives, so that the partitions of a node that
//! fails go to all the others and not to one neighbour.

use std::collections::{BTreeMap, BTreeSet};

use corelog_wire::NodeId;
use kafka_protocol::ResponseError::{
    InvalidReplicaAssignment, InvalidReplicationFactor, PolicyViolation,
};

use super::{Image, Node, NodeState, Refusal};
use crate::limits::MAX_PARTITIONS_PER_NODE;

/// The nodes that may get new replicas, whether or not they are running.
fn open_nodes(image: &Image) -> impl Iterator<Item = &Node> {
    image.nodes().filter(|node| !node.draining)
}

/// Numbers each node's rack. A node without one is alone in its own.
fn number_racks(image: &Image) -> BTreeMap<NodeId, usize> {
    let mut named = BTreeMap::new();
    let number = |(place, node): (usize, &Node)| match &node.rack {
        Some(rack) => (node.id, *named.entry(rack.clone()).or_insert(place)),
        None => (node.id, place),
    };
    image.nodes().enumerate().map(number).collect()
}

struct Seat {
    node: NodeId,
    rack: usize,
    /// A node that is not running gets a replica only if no other can.
    is_away: bool,
    replicas: usize,
    preferred: usize,
    /// Of the partitions that are being dealt.
    new_replicas: usize,
}

/// Chooses the replicas of new partitions of one topic, the preferred leader first.
pub fn deal(image: &Image, partitions: usize, factor: usize) -> Result<Vec<Vec<NodeId>>, Refusal> {
    let racks = number_racks(image);
    let mut seats = Vec::from_iter(open_nodes(image).map(|node| Seat {
        node: node.id,
        rack: racks[&node.id],
        is_away: node.state != NodeState::Active,
        replicas: image.replica_count(node.id),
        preferred: image.preferred_count(node.id),
        new_replicas: 0,
    }));
    if factor > seats.len() {
        let message = format!(
            "A replication factor of {factor} needs {factor} nodes, and {} can take new replicas.",
            seats.len()
        );
        return Err(Refusal::new(InvalidReplicationFactor, message));
    }
    let mut rng = fastrand::Rng::with_seed(seats.iter().map(|seat| seat.replicas as u64).sum());
    // All leaders come first, so that the followers can even out what they leave.
    let lead = |_| {
        let rank = |seat: &Seat| (seat.is_away, seat.new_replicas, seat.preferred, seat.replicas);
        let at = (0..seats.len()).min_by_key(|&at| rank(&seats[at])).expect("there is a node");
        seats[at].new_replicas += 1;
        at
    };
    let leaders = Vec::from_iter((0..partitions).map(lead));
    let (mut placement, mut in_rack) = (Vec::new(), vec![0; racks.len()]);
    for (done, leader) in leaders.into_iter().enumerate() {
        // What does not divide evenly goes to the nodes that hold the least.
        let is_last_round = (partitions - done) * (factor - 1) <= seats.len();
        let mut taken = vec![leader];
        in_rack.fill(0);
        in_rack[seats[leader].rack] = 1;
        while taken.len() < factor {
            let rank = |&at: &usize| {
                let seat = &seats[at];
                let load = if is_last_round { seat.replicas } else { 0 };
                (seat.is_away, in_rack[seat.rack], seat.new_replicas, load, rng.u32(..))
            };
            let free = (0..seats.len()).filter(|at| !taken.contains(at));
            let at = free.min_by_key(rank).expect("there are enough nodes");
            seats[at].new_replicas += 1;
            in_rack[seats[at].rack] += 1;
            taken.push(at);
        }
        placement.push(taken.iter().map(|&at| seats[at].node).collect());
    }
    Ok(placement)
}

/// How many replicas each active, open node has, while a plan moves some.
pub struct Loads {
    racks: BTreeMap<NodeId, usize>,
    counts: BTreeMap<NodeId, usize>,
}

impl Loads {
    pub fn of(image: &Image) -> Loads {
        let active = open_nodes(image).filter(|node| node.state == NodeState::Active);
        let counts = active.map(|node| (node.id, image.replica_count(node.id))).collect();
        Loads { racks: number_racks(image), counts }
    }

    pub fn counts(&self) -> &BTreeMap<NodeId, usize> {
        &self.counts
    }

    pub fn close(&mut self, node: NodeId) {
        self.counts.remove(&node);
    }

    /// Counts one replica less on `from`, and one more on `to`.
    pub fn shift(&mut self, from: Option<NodeId>, to: NodeId) {
        if let Some(count) = from.and_then(|node| self.counts.get_mut(&node)) {
            *count -= 1;
        }
        *self.counts.entry(to).or_default() += 1;
    }

    /// How many of `others` are in the node's rack.
    pub fn neighbours(&self, node: NodeId, others: &[NodeId]) -> usize {
        others.iter().filter(|other| self.racks[other] == self.racks[&node]).count()
    }

    /// The best node for one more replica of a partition that has `others`.
    pub fn best_beside(&self, others: &[NodeId]) -> Option<NodeId> {
        let free = self.counts.iter().filter(|(node, _)| !others.contains(node));
        let best = free.min_by_key(|&(node, count)| (self.neighbours(*node, others), count));
        best.map(|(node, _)| *node)
    }
}

/// Checks the nodes that a client chose for one partition. `held` are those that have it already.
pub fn check_replicas(
    image: &Image,
    partition: i32,
    replicas: &[NodeId],
    factor: usize,
    held: &[NodeId],
) -> Result<(), Refusal> {
    let unknown = replicas.iter().find(|node| image.node(**node).is_none());
    let is_draining = |node: &NodeId| image.node(*node).is_some_and(|node| node.draining);
    let draining = replicas.iter().find(|node| is_draining(node) && !held.contains(node));
    let problem = if replicas.is_empty() {
        format!("Partition {partition} is assigned to no node.")
    } else if let Some(node) = unknown {
        format!("Partition {partition} is assigned to node {node}, which is not in the cluster.")
    } else if let Some(node) = draining {
        format!("Partition {partition} is assigned to node {node}, which is decommissioned.")
    } else if BTreeSet::from_iter(replicas).len() != replicas.len() {
        format!("Partition {partition} is assigned to the same node twice.")
    } else if replicas.len() != factor {
        "Every partition must have the same number of replicas.".to_owned()
    } else {
        return Ok(());
    };
    Err(Refusal::new(InvalidReplicaAssignment, problem))
}

/// The replicas that one decision has added to each node.
pub struct Room<'a> {
    image: &'a Image,
    added: BTreeMap<NodeId, usize>,
}

impl Room<'_> {
    pub fn of(image: &Image) -> Room<'_> {
        Room { image, added: BTreeMap::new() }
    }

    /// Takes room for one more replica for each time that a node is named: all of it, or none.
    pub fn take(&mut self, replicas: impl Iterator<Item = NodeId>) -> Result<(), Refusal> {
        let mut added = BTreeMap::new();
        for node in replicas {
            let earlier = self.added.get(&node).copied().unwrap_or(0);
            let count = added.entry(node).or_insert(earlier);
            *count += 1;
            if self.image.replica_count(node) + *count > MAX_PARTITIONS_PER_NODE {
                let message = format!(
                    "Node {node} would hold more than {MAX_PARTITIONS_PER_NODE} partitions. \
                     Delete topics, or ask for fewer partitions."
                );
                return Err(Refusal::new(PolicyViolation, message));
            }
        }
        self.added.extend(added);
        Ok(())
    }
}
