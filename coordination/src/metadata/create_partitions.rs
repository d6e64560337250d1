//! Deciding which topics get more partitions, and on which nodes.

use std::sync::Arc;

use corelog_wire::NodeId;
use kafka_protocol::ResponseError::{
    InvalidPartitions, InvalidReplicaAssignment, InvalidRequest, PolicyViolation,
};
use serde::{Deserialize, Serialize};

use super::draft::Rules;
use super::placement::{Room, check_replicas, deal};
use super::topic_name::{named_twice, repeated_names};
use super::{Command, Decision, Image, Partition, Record, Refusal, Topic, is_reserved_topic_name};
use crate::limits::MAX_PARTITIONS_PER_REQUEST;

/// Adds partitions to topics. The answer has one result for each topic, in the same order.
#[derive(Debug, Serialize, Deserialize)]
pub struct CreatePartitions(pub Vec<Growth>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Growth {
    pub topic: String,
    /// How many partitions the topic is to have in all.
    pub count: i32,
    /// The nodes of each new partition, or `None` to let the controller place them.
    pub assignments: Option<Vec<Vec<NodeId>>>,
}

impl Command for CreatePartitions {
    type Answer = Vec<Result<Arc<Topic>, Refusal>>;

    fn decide(self, image: &Image) -> Decision<Self::Answer> {
        let repeated = repeated_names(self.0.iter().map(|growth| &growth.topic));
        let (mut draft, mut allowance) = (image.clone(), MAX_PARTITIONS_PER_REQUEST);
        let mut records = Vec::new();
        let grow = |growth: Growth| {
            if repeated.contains(&growth.topic) {
                return Err(named_twice());
            }
            let topic = draft.existing_topic(&growth.topic)?.clone();
            let partitions = plan(&draft, &topic, growth, allowance)?;
            allowance -= partitions.len();
            let record = Record::PartitionsAdded { topic: topic.id, partitions };
            draft.apply(record.clone());
            records.push(record);
            draft.existing_topic(&topic.name).cloned()
        };
        let answer = self.0.into_iter().map(grow).collect();
        Decision { records, answer }
    }
}

fn plan(
    image: &Image,
    topic: &Topic,
    growth: Growth,
    allowance: usize,
) -> Result<Vec<Arc<Partition>>, Refusal> {
    if is_reserved_topic_name(&topic.name) {
        let message = "An internal topic cannot grow: its keys would move to other partitions.";
        return Err(Refusal::new(InvalidRequest, message));
    }
    let (present, factor) = (topic.partitions.len(), topic.partitions[0].target().len());
    let added = usize::try_from(growth.count).unwrap_or(0).saturating_sub(present);
    if added == 0 {
        let message = format!("The topic has {present} partitions, so the count must be higher.");
        return Err(Refusal::new(InvalidPartitions, message));
    }
    if growth.assignments.as_ref().is_some_and(|assignments| assignments.len() != added) {
        let message = format!("Give one assignment for each of the {added} new partitions.");
        return Err(Refusal::new(InvalidReplicaAssignment, message));
    }
    if added > allowance {
        let message =
            format!("One request may create at most {MAX_PARTITIONS_PER_REQUEST} partitions.");
        return Err(Refusal::new(PolicyViolation, message));
    }
    let placement = match growth.assignments {
        None => deal(image, added, factor)?,
        Some(assignments) => {
            for (index, replicas) in (present as i32..).zip(&assignments) {
                check_replicas(image, index, replicas, factor, &[])?;
            }
            assignments
        }
    };
    Room::of(image).take(placement.iter().flatten().copied())?;
    Ok(Rules::of(image, &topic.settings).new_partitions(image, placement))
}
