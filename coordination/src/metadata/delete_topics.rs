//! The two steps of data's end: a topic is deleted or a replica dropped at once, and each node
//! purges it when its copy is gone.
//!
//! Between the two it stays in the image, so a node that crashes still knows what to remove. A
//! node acts on [`Image::removals`] only once its image holds its own present registration: an
//! older image may list a replica that has since come back to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use corelog_wire::{NodeId, TopicId};
use kafka_protocol::ResponseError::{InvalidRequest, UnknownTopicId};
use serde::{Deserialize, Serialize};

use super::topic_name::named_twice;
use super::{Command, Decision, Image, Record, Refusal, Removal, Topic, is_reserved_topic_name};

/// A topic as a client named it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TopicRef {
    Name(String),
    Id(TopicId),
}

/// Deletes topics. The answer has one result for each, in the same order.
///
/// A topic that is named more than once, in whichever way, is refused and stays.
#[derive(Debug, Serialize, Deserialize)]
pub struct DeleteTopics(pub Vec<TopicRef>);

impl Command for DeleteTopics {
    type Answer = Vec<Result<Arc<Topic>, Refusal>>;

    fn decide(self, image: &Image) -> Decision<Self::Answer> {
        let identity = |topic: &TopicRef| match find(image, topic) {
            Ok(found) => TopicRef::Id(found.id),
            Err(_) => topic.clone(),
        };
        let mut mentions = BTreeMap::<TopicRef, usize>::new();
        for topic in &self.0 {
            *mentions.entry(identity(topic)).or_default() += 1;
        }
        let decide = |topic| match mentions[&identity(topic)] {
            1 => find(image, topic).and_then(check_deletable),
            _ => Err(named_twice()),
        };
        let answer: Self::Answer = self.0.iter().map(decide).collect();
        let records = answer.iter().flatten().map(|topic| Record::TopicDeleted(topic.id)).collect();
        Decision { records, answer }
    }
}

fn check_deletable(topic: &Arc<Topic>) -> Result<Arc<Topic>, Refusal> {
    if is_reserved_topic_name(&topic.name) {
        return Err(Refusal::new(InvalidRequest, "An internal topic cannot be deleted."));
    }
    Ok(topic.clone())
}

fn find<'a>(image: &'a Image, topic: &TopicRef) -> Result<&'a Arc<Topic>, Refusal> {
    match topic {
        TopicRef::Name(name) => image.existing_topic(name),
        TopicRef::Id(id) => image
            .topic_by_id(*id)
            .ok_or_else(|| Refusal::new(UnknownTopicId, "No topic has this id.")),
    }
}

/// Records that data is durably gone from a node. What it was not to remove is passed over.
#[derive(Clone, Debug)]
pub struct Purge {
    pub node: NodeId,
    pub removals: Vec<Removal>,
}

impl Command for Purge {
    type Answer = ();

    fn decide(self, image: &Image) -> Decision<()> {
        let Purge { node, mut removals } = self;
        removals.retain(|removal| image.must_remove(node, *removal));
        let record = (!removals.is_empty()).then_some(Record::Purged { node, removals });
        Decision { records: Vec::from_iter(record), answer: () }
    }
}
