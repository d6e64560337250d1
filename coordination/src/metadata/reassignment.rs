//! The commands that move replicas between nodes. The rules are in the parent module's overview.

use corelog_wire::{NodeId, PartitionId};
use kafka_protocol::ResponseError::NoReassignmentInProgress;
use serde::{Deserialize, Serialize};

use super::changes::Changes;
use super::placement::{Room, check_replicas};
use super::{Command, Decision, Image, Node, Record, Refusal, is_reserved_topic_name, plan_growth};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reassignment {
    pub partition: PartitionId,
    /// The replicas that it is to have, the preferred leader first. `None` cancels.
    pub target: Option<Vec<NodeId>>,
}

/// Starts, redirects or cancels reassignments. The answer has one result for each, in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reassign(pub Vec<Reassignment>);

impl Command for Reassign {
    type Answer = Vec<Result<(), Refusal>>;

    fn decide(self, image: &Image) -> Decision<Self::Answer> {
        let mut moves = Moves::within(image);
        let answer = self.0.into_iter().map(|it| moves.start(it.partition, it.target)).collect();
        moves.changes.decide(answer)
    }
}

/// Gives a node no more replicas. It keeps those that it has, until the moves of
/// [`plan_decommission`](super::plan_decommission) are made. It works on a dead node too.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Decommission(pub NodeId);

impl Command for Decommission {
    type Answer = Result<(), Refusal>;

    fn decide(self, image: &Image) -> Decision<Self::Answer> {
        mark(image, self.0, true)
    }
}

/// Lets a decommissioned node take replicas again. Moves that have begun go on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Recommission(pub NodeId);

impl Command for Recommission {
    type Answer = Result<(), Refusal>;

    fn decide(self, image: &Image) -> Decision<Self::Answer> {
        mark(image, self.0, false)
    }
}

fn mark(image: &Image, node: NodeId, draining: bool) -> Decision<Result<(), Refusal>> {
    let node = image.existing_node(node);
    let changed = node.iter().filter(|node| node.draining != draining);
    let records = changed.map(|&node| Record::NodeChanged(Node { draining, ..node.clone() }));
    Decision { records: records.collect(), answer: node.map(|_| ()) }
}

/// Adds replicas to the internal topics, up to this many or as far as the active nodes go. The
/// answer is how many partitions grow.
#[derive(Clone, Copy, Debug)]
pub struct GrowInternalTopics {
    pub replicas: usize,
}

impl Command for GrowInternalTopics {
    type Answer = usize;

    fn decide(self, image: &Image) -> Decision<usize> {
        let plan = plan_growth(image, self.replicas, |topic| is_reserved_topic_name(&topic.name));
        let Decision { records, answer } = Reassign(plan).decide(image);
        Decision { records, answer: answer.iter().flatten().count() }
    }
}

struct Moves<'a> {
    image: &'a Image,
    changes: Changes,
    room: Room<'a>,
}

impl Moves<'_> {
    fn within(image: &Image) -> Moves<'_> {
        Moves { image, changes: Changes::to(image), room: Room::of(image) }
    }

    fn start(&mut self, id: PartitionId, target: Option<Vec<NodeId>>) -> Result<(), Refusal> {
        let partition = self.changes.existing_partition(id)?;
        let target = match target {
            Some(target) => target,
            None if partition.is_reassigning() => partition.origin(),
            None => {
                let message = "The partition is not being reassigned.";
                return Err(Refusal::new(NoReassignmentInProgress, message));
            }
        };
        check_replicas(self.image, id.index, &target, target.len(), &partition.replicas)?;
        self.room.take(target.iter().copied().filter(|node| !partition.replicas.contains(node)))?;
        self.changes.edit(id, |draft| draft.reassign(&target));
        Ok(())
    }
}
