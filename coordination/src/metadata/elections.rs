//! Elections that no failure forces: those of an operator, and the return of preferred leaders.

use std::collections::BTreeSet;

use corelog_wire::{NodeId, PartitionId};
use kafka_protocol::ResponseError::{
    ElectionNotNeeded, EligibleLeadersNotAvailable, PreferredLeaderNotAvailable,
};
use serde::{Deserialize, Serialize};

use super::changes::Changes;
use super::{Command, Decision, Image, Refusal};
use crate::limits::MAX_RETURNED_LEADERS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Election {
    /// The first replica takes over, if it is in sync.
    Preferred,
    /// A partition without a leader takes any active replica, and may lose acknowledged records.
    Unclean,
}

/// An operator's election. The answer has one result for each partition, in the same order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ElectLeaders {
    pub election: Election,
    pub partitions: Vec<PartitionId>,
}

impl Command for ElectLeaders {
    type Answer = Vec<Result<(), Refusal>>;

    fn decide(self, image: &Image) -> Decision<Self::Answer> {
        let mut changes = Changes::to(image);
        let elect = |&id: &PartitionId| {
            let partition = changes.existing_partition(id)?;
            let preferred = partition.replicas[0];
            match self.election {
                Election::Preferred if partition.leader == Some(preferred) => {
                    return Err(Refusal::new(ElectionNotNeeded, "The preferred replica leads."));
                }
                Election::Preferred if !partition.is_displaced() => {
                    let message = format!("The preferred replica, {preferred}, is not in sync.");
                    return Err(Refusal::new(PreferredLeaderNotAvailable, message));
                }
                Election::Preferred => changes.edit(id, |draft| draft.elect_preferred()),
                Election::Unclean if partition.leader.is_some() => {
                    return Err(Refusal::new(ElectionNotNeeded, "The partition has a leader."));
                }
                Election::Unclean if !partition.replicas.iter().any(|it| image.is_active(*it)) => {
                    let message = "No replica is on a running node.";
                    return Err(Refusal::new(EligibleLeadersNotAvailable, message));
                }
                Election::Unclean => changes.edit(id, |draft| draft.elect_anyone()),
            }
            Ok(())
        };
        let answer = self.partitions.iter().map(elect).collect();
        changes.decide(answer)
    }
}

/// Gives up to [`MAX_RETURNED_LEADERS`] partitions back to preferred leaders that are in sync, and
/// answers how many. With nothing to return it costs nothing, however many partitions there are.
#[derive(Clone, Debug, Default)]
pub struct ReturnLeaders {
    pub not_to: BTreeSet<NodeId>,
}

impl Command for ReturnLeaders {
    type Answer = usize;

    fn decide(self, image: &Image) -> Decision<usize> {
        let (mut changes, mut count) = (Changes::to(image), 0);
        let is_due = |id: &PartitionId| {
            image.partition(*id).is_some_and(|it| !self.not_to.contains(&it.replicas[0]))
        };
        for id in image.displaced().filter(is_due).take(MAX_RETURNED_LEADERS) {
            changes.edit(id, |draft| draft.elect_preferred());
            count += 1;
        }
        changes.decide(count)
    }
}
