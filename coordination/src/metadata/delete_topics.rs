//! The two steps of a topic's end: it is deleted at once, and purged when its data is gone.
//!
//! Between the two its id stays in the image, so a node that crashes still knows what to remove.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use corelog_wire::TopicId;
use kafka_protocol::ResponseError::{InvalidRequest, UnknownTopicId};

use super::topic_name::named_twice;
use super::{Command, Decision, Image, OFFSETS_TOPIC, Record, Refusal, Topic};

/// A topic as a client named it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TopicRef {
    Name(String),
    Id(TopicId),
}

/// Deletes topics. The answer has one result for each, in the same order.
///
/// A topic that is named more than once, in whichever way, is refused and stays.
#[derive(Debug)]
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
    if topic.name == OFFSETS_TOPIC {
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

/// Forgets deleted topics whose data is gone. Any other id is passed over.
#[derive(Debug)]
pub struct PurgeTopics(pub Vec<TopicId>);

impl Command for PurgeTopics {
    type Answer = ();

    fn decide(self, image: &Image) -> Decision<()> {
        let deleted = BTreeSet::from_iter(self.0).into_iter().filter(|id| image.is_deleted(*id));
        Decision { records: deleted.map(Record::TopicPurged).collect(), answer: () }
    }
}
