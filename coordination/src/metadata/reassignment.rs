//! The commands that move replicas between nodes. The rules are in the parent module's overview.

use corelog_wire::{NodeId, PartitionId};
use kafka_protocol::ResponseError::{InvalidReplicationFactor, NoReassignmentInProgress};
use serde::{Deserialize, Serialize};

use super::changes::Changes;
use super::placement::{Loads, Room, check_replicas};
use super::{Command, Decision, Image, Node, Record, Refusal, is_reserved_topic_name};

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

/// Gives a node no more replicas, and starts to move away those that it has: all of them or, with a
/// refusal, none. The answer is how many. It works on a dead node too, and may be repeated.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Decommission(pub NodeId);

impl Command for Decommission {
    type Answer = Result<usize, Refusal>;

    fn decide(self, image: &Image) -> Decision<Self::Answer> {
        drain(image, self.0).unwrap_or_else(|refusal| Decision::only(Err(refusal)))
    }
}

fn drain(image: &Image, node: NodeId) -> Result<Decision<Result<usize, Refusal>>, Refusal> {
    let (mut moves, mut loads, mut count) = (Moves::within(image), Loads::of(image), 0);
    let known = image.existing_node(node)?;
    if !known.draining {
        moves.changes.record(Record::NodeChanged(Node { draining: true, ..known.clone() }));
    }
    loads.close(node);
    for (id, partition) in image.partitions_on(node) {
        let mut target = partition.target();
        let Some(place) = target.iter().position(|replica| *replica == node) else {
            continue;
        };
        target.remove(place);
        let heir = loads.best_beside(&target).ok_or_else(|| {
            let name = &image.topic_by_id(id.topic).expect("a partition has a topic").name;
            let message = format!(
                "No running node can take the replica of {name}-{} from node {node}. \
                 Add a node, or give the topic fewer replicas.",
                id.index
            );
            Refusal::new(InvalidReplicationFactor, message)
        })?;
        loads.shift(None, heir);
        target.insert(place, heir);
        moves.start(id, Some(target))?;
        count += 1;
    }
    Ok(moves.changes.decide(Ok(count)))
}

/// Lets a decommissioned node take replicas again. Moves that have begun go on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Recommission(pub NodeId);

impl Command for Recommission {
    type Answer = Result<(), Refusal>;

    fn decide(self, image: &Image) -> Decision<Self::Answer> {
        let node = image.existing_node(self.0);
        let draining = node.iter().filter(|node| node.draining);
        let records =
            draining.map(|&node| Record::NodeChanged(Node { draining: false, ..node.clone() }));
        Decision { records: records.collect(), answer: node.map(|_| ()) }
    }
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
        let (mut moves, mut loads, mut count) = (Moves::within(image), Loads::of(image), 0);
        let internal = image.topics().filter(|topic| is_reserved_topic_name(&topic.name));
        for (id, partition) in internal.flat_map(|topic| topic.identified()) {
            let mut target = partition.target();
            let present = target.len();
            while target.len() < self.replicas
                && let Some(node) = loads.best_beside(&target)
            {
                loads.shift(None, node);
                target.push(node);
            }
            if target.len() > present && moves.start(id, Some(target)).is_ok() {
                count += 1;
            }
        }
        moves.changes.decide(count)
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
