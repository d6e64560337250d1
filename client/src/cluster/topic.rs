//! Where a topic's partitions are led, as far as the client knows.

use std::sync::Arc;

use corelog_wire::{LeaderEpoch, NodeId};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{BrokerId, TopicName};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use crate::{Error, ErrorKind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub name: Arc<str>,
    /// Nil from a broker that has no topic ids.
    pub id: Uuid,
    /// By partition number.
    pub leaders: Vec<Leader>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leader {
    /// `None` while the partition has no leader.
    pub node: Option<NodeId>,
    /// -1 if the broker does not tell.
    pub epoch: LeaderEpoch,
}

impl Leader {
    pub fn new(node: BrokerId, epoch: i32) -> Leader {
        Leader { node: (node.0 >= 0).then_some(NodeId(node.0)), epoch: LeaderEpoch(epoch) }
    }
}

impl Topic {
    pub(super) fn from_response(
        name: Arc<str>,
        topic: &MetadataResponseTopic,
    ) -> Result<Topic, Error> {
        let code = topic.error_code;
        let missing = code == ResponseError::UnknownTopicOrPartition.code();
        Error::check(code, missing.then_some("it does not exist"), format_args!("topic {name:?}"))?;
        let mut leaders = vec![Leader::new(BrokerId(-1), -1); topic.partitions.len()];
        for partition in &topic.partitions {
            let leader = leaders.get_mut(partition.partition_index as usize).ok_or_else(|| {
                Error::new(
                    ErrorKind::Corrupt,
                    format_args!("topic {name:?} has a gap in its partitions"),
                )
            })?;
            *leader = Leader::new(partition.leader_id, partition.leader_epoch);
        }
        Ok(Topic { name, id: topic.topic_id, leaders })
    }

    /// Takes in a later answer. It may come from a broker that lags, so within one life of the topic
    /// no leader epoch goes back and no partition disappears.
    pub fn update(&mut self, mut later: Topic) {
        if later.id == self.id && !self.id.is_nil() {
            for (index, &known) in self.leaders.iter().enumerate() {
                match later.leaders.get_mut(index) {
                    Some(told) if told.epoch.0 >= 0 && told.epoch < known.epoch => *told = known,
                    Some(_) => {}
                    None => later.leaders.push(known),
                }
            }
        }
        *self = later;
    }
}

pub(crate) fn no_partition(topic: &str, partition: i32, partitions: usize) -> Error {
    let text = format!("topic {topic:?} has no partition {partition}: it has {partitions}");
    Error::new(ErrorKind::NotFound, text)
}

pub fn string(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub fn topic_name(name: &str) -> TopicName {
    string(name).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn topic(id: u128, leaders: &[(i32, i32)]) -> Topic {
        let leaders = leaders.iter().map(|&(node, epoch)| Leader::new(BrokerId(node), epoch));
        Topic { name: "t".into(), id: Uuid::from_u128(id), leaders: leaders.collect() }
    }

    #[test]
    fn a_lagging_answer_takes_nothing_back_but_a_new_life_replaces_all() {
        let mut known = topic(1, &[(1, 5), (2, 5), (3, 5)]);
        known.update(topic(1, &[(3, 4), (1, 6)]));
        assert_eq!(known, topic(1, &[(1, 5), (1, 6), (3, 5)]));
        known.update(topic(2, &[(2, 0)]));
        assert_eq!(known, topic(2, &[(2, 0)]));
    }
}
