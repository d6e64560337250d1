//! A partition as users name it.

use std::fmt;
use std::sync::Arc;

/// One partition of a topic. It is cheap to clone.
///
/// ```
/// let partition = corelog_client::TopicPartition::new("orders", 3);
/// assert_eq!((partition.topic(), partition.partition()), ("orders", 3));
/// assert_eq!(partition.to_string(), "orders-3");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    pub(crate) topic: Arc<str>,
    pub(crate) partition: i32,
}

impl TopicPartition {
    /// Partitions are numbered from 0.
    pub fn new(topic: impl Into<Arc<str>>, partition: i32) -> TopicPartition {
        TopicPartition { topic: topic.into(), partition }
    }

    /// These partitions of one topic, which share its name.
    pub(crate) fn each<'a>(
        topic: &str,
        numbers: &'a [i32],
    ) -> impl Iterator<Item = TopicPartition> + use<'a> {
        let topic = Arc::<str>::from(topic);
        numbers.iter().map(move |&number| TopicPartition::new(topic.clone(), number))
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition's number.
    pub fn partition(&self) -> i32 {
        self.partition
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}
