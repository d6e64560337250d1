//! A node's life: it registers, is unfenced, is fenced or stops, and at last is removed.
//!
//! Only active nodes lead or are in sync: the decision that changes a node's state also moves all
//! of its partitions. A command that names an epoch which is over does nothing.

use std::collections::BTreeSet;

use corelog_wire::peer::Registration;
use corelog_wire::{NodeEpoch, NodeId, PartitionId};
use kafka_protocol::ResponseError::{
    DuplicateBrokerRegistration, InvalidRegistration, InvalidRequest, PolicyViolation,
    StaleBrokerEpoch, UnsupportedVersion,
};
use serde::{Deserialize, Serialize};

use super::changes::Changes;
use super::{Command, Decision, Image, Node, NodeState, Record, Refusal};
use crate::guard::Guard;
use crate::limits::{MAX_NODE_STRING_BYTES, MAX_NODES};

/// Gives a node that has started a new epoch, in which it is fenced. A repeat gets the same epoch.
///
/// | refusal | meaning |
/// |---|---|
/// | `StaleBrokerEpoch` | `replaces` is out of date. Ask again from a newer image. |
/// | `DuplicateBrokerRegistration` | An active node has this id and another directory. If that was this node before a wipe, it will soon be fenced. |
/// | any other | Asking again will not help. |
#[derive(Clone, Debug)]
pub struct RegisterNode {
    pub registration: Registration,
}

impl Command for RegisterNode {
    type Answer = Result<NodeEpoch, Refusal>;

    fn decide(self, image: &Image) -> Decision<Self::Answer> {
        let new = self.registration;
        let (id, known) = (new.node, image.node(new.node));
        let wiped = known.is_some_and(|node| node.directory != new.directory);
        if let Some(node) = known.filter(|node| !wiped && node.incarnation == new.incarnation) {
            return Decision::only(Ok(node.epoch));
        }
        if let Err(refusal) = check_registration(image, &new) {
            return Decision::only(Err(refusal));
        }
        let epoch = NodeEpoch(image.last_node_epoch().0 + 1);
        let mut changes = Changes::to(image);
        changes.record(Record::NodeChanged(Node {
            id,
            epoch,
            directory: new.directory,
            incarnation: new.incarnation,
            client_address: new.client_address,
            peer_address: new.peer_address,
            session: new.session,
            rack: new.rack,
            state: NodeState::Fenced,
            draining: known.is_some_and(|node| node.draining),
            formats: new.formats,
        }));
        let lost = BTreeSet::from_iter(new.lost);
        for (partition, state) in image.partitions_on(id) {
            if wiped || lost.contains(&partition) {
                changes.edit(partition, |draft| draft.lose(id));
            } else if state.in_sync.contains(&id) && Guard::NewEpochAfterStart.holds() {
                changes.edit(partition, |draft| draft.leave(id));
            }
        }
        changes.decide(Ok(epoch))
    }
}

fn check_registration(image: &Image, new: &Registration) -> Result<(), Refusal> {
    let (id, known) = (new.node, image.node(new.node));
    let strings = [Some(&new.client_address), Some(&new.peer_address), new.rack.as_ref()];
    if id.0 < 0 || strings.iter().flatten().any(|text| text.len() > MAX_NODE_STRING_BYTES) {
        let message = format!(
            "A node's id may not be negative, and its addresses and rack may have at most \
             {MAX_NODE_STRING_BYTES} bytes each."
        );
        return Err(Refusal::new(InvalidRegistration, message));
    }
    if let Some(node) = known.filter(|node| image.is_active(id) && node.directory != new.directory)
    {
        let message = format!(
            "Node id {id} is in use by the node at {}, which has another data directory. \
             Give this node an id of its own.",
            node.client_address
        );
        return Err(Refusal::new(DuplicateBrokerRegistration, message));
    }
    if new.replaces != known.map(|node| node.epoch) {
        let message = format!("The registration of node {id} was made from outdated metadata.");
        return Err(Refusal::new(StaleBrokerEpoch, message));
    }
    // Only now: this one stops the node, and a stale registration may be from before its upgrade.
    if let Err(unsupported) = new.formats.check(image.format()) {
        return Err(Refusal::new(UnsupportedVersion, unsupported.to_string()));
    }
    if known.is_none() && image.nodes().count() >= MAX_NODES {
        let message = format!("A cluster may have at most {MAX_NODES} nodes. Remove one first.");
        return Err(Refusal::new(PolicyViolation, message));
    }
    Ok(())
}

/// Fences nodes whose leases have run out. None of them inherits a partition from another.
#[derive(Clone, Debug)]
pub struct FenceNodes(pub Vec<(NodeId, NodeEpoch)>);

impl Command for FenceNodes {
    type Answer = ();

    fn decide(self, image: &Image) -> Decision<()> {
        withdraw(image, &self.0, NodeState::Fenced)
    }
}

/// Hands over all that a node leads, before it stops. A partition that nobody else can lead is left
/// without a leader. The node may stop once its image shows it as stopping.
#[derive(Clone, Copy, Debug)]
pub struct StopNode(pub NodeId, pub NodeEpoch);

impl Command for StopNode {
    type Answer = ();

    fn decide(self, image: &Image) -> Decision<()> {
        withdraw(image, &[(self.0, self.1)], NodeState::Stopping)
    }
}

fn withdraw(image: &Image, nodes: &[(NodeId, NodeEpoch)], state: NodeState) -> Decision<()> {
    let mut changes = Changes::to(image);
    let mut leaving = BTreeSet::new();
    let mut partitions = BTreeSet::<PartitionId>::new();
    for node in nodes.iter().filter_map(|&(id, epoch)| image.node_in_epoch(id, epoch)) {
        if node.state != state && leaving.insert(node.id) {
            changes.record(Record::NodeChanged(Node { state, ..node.clone() }));
            let held = image.partitions_on(node.id);
            partitions.extend(held.filter(|(_, it)| it.in_sync.contains(&node.id)).map(|it| it.0));
        }
    }
    for partition in partitions {
        changes.edit(partition, |draft| draft.keep_in_sync(|node| !leaving.contains(&node)));
    }
    changes.decide(())
}

/// Makes a fenced node active, and the leader of the partitions that were waiting for it. It joins
/// the other in-sync sets by catching up.
#[derive(Clone, Copy, Debug)]
pub struct UnfenceNode(pub NodeId, pub NodeEpoch);

impl Command for UnfenceNode {
    type Answer = ();

    fn decide(self, image: &Image) -> Decision<()> {
        let node = image.node_in_epoch(self.0, self.1);
        let Some(node) = node.filter(|node| node.state == NodeState::Fenced) else {
            return Decision::only(());
        };
        let mut changes = Changes::to(image);
        changes.record(Record::NodeChanged(Node { state: NodeState::Active, ..node.clone() }));
        for (id, _) in image.partitions_on(node.id).filter(|(_, it)| it.leader.is_none()) {
            changes.settle(id);
        }
        changes.decide(())
    }
}

/// Forgets a node that has stopped and holds no replica. What it had yet to remove is kept for its
/// return, until nodes that are removed later need the room.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RemoveNode(pub NodeId);

impl Command for RemoveNode {
    type Answer = Result<(), Refusal>;

    fn decide(self, image: &Image) -> Decision<Self::Answer> {
        let id = self.0;
        let answer = image.existing_node(id).and_then(|node| {
            let message = match image.replica_count(id) {
                0 if node.state != NodeState::Active => return Ok(()),
                0 => format!("Node {id} is running. Stop it first."),
                count => format!("Node {id} holds {count} replicas. Decommission it first."),
            };
            Err(Refusal::new(InvalidRequest, message))
        });
        if answer.is_err() {
            return Decision::only(answer);
        }
        let earlier = image.departed().in_the_way_of(image.removals(id).count());
        let records = earlier.into_iter().chain([id]).map(Record::NodeRemoved).collect();
        Decision { records, answer }
    }
}
