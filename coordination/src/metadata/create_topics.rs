//! Deciding which topics are created, and on which nodes.
//!
//! A topic with several faults gets the error that Kafka would report first.

use std::collections::BTreeMap;
use std::sync::Arc;

use corelog_wire::{NodeId, TopicId};
use kafka_protocol::ResponseError::{
    InvalidConfig, InvalidPartitions, InvalidReplicaAssignment, InvalidReplicationFactor,
    InvalidRequest, InvalidTopicException, PolicyViolation, TopicAlreadyExists,
};
use serde::{Deserialize, Serialize};

use super::draft::Rules;
use super::placement::{Room, check_replicas, deal};
use super::topic_name::{named_twice, repeated_names};
use super::{
    Command, Decision, Image, Record, Refusal, Topic, check_topic_name, is_reserved_topic_name,
};
use crate::limits::{DEFAULT_REPLICAS, MAX_PARTITIONS_PER_REQUEST};

/// Creates topics. The answer has one result for each, in the same order.
#[derive(Debug, Serialize, Deserialize)]
pub struct CreateTopics {
    pub topics: Vec<NewTopic>,
    pub defaults: TopicDefaults,
    pub mode: CreateMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CreateMode {
    Create,
    /// Like `Create`, for the node itself, which may use the reserved names.
    CreateInternal,
    /// Answers as `Create` would, and yields no records.
    ValidateOnly,
}

/// What -1 stands for in a [`NewTopic`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TopicDefaults {
    pub partitions: i32,
    /// -1 stands for 3 on a cluster of three nodes or more, and otherwise 1.
    pub replication_factor: i16,
}

/// A topic as a client asked for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewTopic {
    /// Drawn at random by the caller.
    pub id: TopicId,
    pub name: String,
    pub partitions: i32,
    pub replication_factor: i16,
    /// Empty to let the controller place the replicas.
    pub assignments: Vec<Assignment>,
    /// The settings, or what the caller found wrong with them.
    pub settings: Result<BTreeMap<String, String>, String>,
}

/// The nodes that a client chose for one partition. The first leads it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub partition: i32,
    pub replicas: Vec<NodeId>,
}

impl NewTopic {
    /// A topic that takes every default.
    pub fn new(id: TopicId, name: String) -> NewTopic {
        NewTopic {
            id,
            name,
            partitions: -1,
            replication_factor: -1,
            assignments: Vec::new(),
            settings: Ok(BTreeMap::new()),
        }
    }

    /// Zero if the count that was asked for is invalid.
    fn partition_count(&self, defaults: TopicDefaults) -> usize {
        match (self.assignments.len(), self.partitions) {
            (0, -1) => defaults.partitions.try_into().unwrap_or(0),
            (0, asked) => asked.try_into().unwrap_or(0),
            (assigned, _) => assigned,
        }
    }
}

impl Command for CreateTopics {
    type Answer = Vec<Result<Arc<Topic>, Refusal>>;

    fn decide(self, image: &Image) -> Decision<Self::Answer> {
        let CreateTopics { topics, defaults, mode } = self;
        let asked: usize = topics.iter().map(|topic| topic.partition_count(defaults)).sum();
        if asked > MAX_PARTITIONS_PER_REQUEST {
            let message =
                format!("One request may create at most {MAX_PARTITIONS_PER_REQUEST} partitions.");
            let answer = vec![Err(Refusal::new(PolicyViolation, message)); topics.len()];
            return Decision { records: Vec::new(), answer };
        }

        let repeated = repeated_names(topics.iter().map(|topic| &topic.name));

        // Each topic is checked against the ones before it, too.
        let mut draft = image.clone();
        let mut decision = Decision { records: Vec::new(), answer: Vec::new() };
        for topic in topics {
            let result = if repeated.contains(&topic.name) {
                Err(named_twice())
            } else if is_reserved_topic_name(&topic.name)
                && mode != CreateMode::CreateInternal
                && image.topic(&topic.name).is_none()
            {
                let message =
                    format!("The name '{}' is reserved for an internal topic.", topic.name);
                Err(Refusal::new(InvalidRequest, message))
            } else {
                plan(&draft, topic, defaults).map(Arc::new)
            };
            if let Ok(topic) = &result {
                let record = Record::TopicCreated(topic.clone());
                draft.apply(record.clone());
                if mode != CreateMode::ValidateOnly {
                    decision.records.push(record);
                }
            }
            decision.answer.push(result);
        }
        decision
    }
}

fn plan(image: &Image, new: NewTopic, defaults: TopicDefaults) -> Result<Topic, Refusal> {
    check_name_is_free(image, &new.name)?;
    let placement = if new.assignments.is_empty() {
        place(image, &new, defaults)
    } else {
        follow_assignments(image, &new)
    };
    let settings = new.settings.map_err(|problem| Refusal::new(InvalidConfig, problem))?;
    let partitions = Rules::of(image, &settings).new_partitions(image, placement?);
    let topic = Topic { id: new.id, name: new.name, partitions, settings };
    Room::of(image).take(topic.replicas())?;
    Ok(topic)
}

fn check_name_is_free(image: &Image, name: &str) -> Result<(), Refusal> {
    check_topic_name(name)?;
    match image.colliding_topic(name) {
        None => Ok(()),
        // Some clients recognise this error by these words.
        Some(other) if other.name == name => {
            Err(Refusal::new(TopicAlreadyExists, format!("Topic '{name}' already exists.")))
        }
        Some(other) => Err(Refusal::new(
            InvalidTopicException,
            format!("'{name}' collides with topic '{}': '.' and '_' count as equal.", other.name),
        )),
    }
}

fn place(
    image: &Image,
    new: &NewTopic,
    defaults: TopicDefaults,
) -> Result<Vec<Vec<NodeId>>, Refusal> {
    let factor = match (new.replication_factor, defaults.replication_factor) {
        // Decommissioned nodes count: a refusal is better than a sole replica that nobody chose.
        (-1, -1) if image.nodes().count() >= DEFAULT_REPLICAS => DEFAULT_REPLICAS as i16,
        (-1, -1) => 1,
        (-1, factor) | (factor, _) => factor,
    };
    let Ok(factor @ 1..) = usize::try_from(factor) else {
        let message = "The replication factor must be at least 1, or -1 for the default.";
        return Err(Refusal::new(InvalidReplicationFactor, message));
    };
    let count = new.partition_count(defaults);
    if count == 0 {
        let message = "The number of partitions must be at least 1, or -1 for the default.";
        return Err(Refusal::new(InvalidPartitions, message));
    }
    deal(image, count, factor)
}

fn follow_assignments(image: &Image, new: &NewTopic) -> Result<Vec<Vec<NodeId>>, Refusal> {
    if new.partitions != -1 || new.replication_factor != -1 {
        let message = "With assignments, the partition count and replication factor must be -1.";
        return Err(Refusal::new(InvalidRequest, message));
    }
    let mut assignments: Vec<&Assignment> = new.assignments.iter().collect();
    assignments.sort_by_key(|assignment| assignment.partition);
    let factor = assignments[0].replicas.len();
    let check = |(expected, assignment): (i32, &Assignment)| {
        let Assignment { partition, replicas } = assignment;
        if *partition != expected {
            let message = "Assignments must name each partition once, counting from 0.";
            return Err(Refusal::new(InvalidReplicaAssignment, message));
        }
        check_replicas(image, *partition, replicas, factor, &[]).map(|()| replicas.clone())
    };
    (0..).zip(assignments).map(check).collect()
}
