//! The subscriptions and assignments that consumers embed in the classic protocol.
//!
//! They come from clients unchecked. A version above the newest is read as the newest.

use std::collections::BTreeSet;

use bytes::Bytes;
use corelog_wire::{PartitionId, TopicId};

use super::codec::{Lengths, Reader, Writer};
use crate::limits::MAX_SUBSCRIBED_TOPICS;
use crate::metadata::Image;

pub const PROTOCOL_TYPE: &str = "consumer";
const NEWEST_VERSION: i16 = 3;

pub struct Subscription<'a> {
    pub version: i16,
    pub topics: BTreeSet<&'a str>,
    /// What a cooperative member holds on to while it joins.
    pub owned: Vec<PartitionId>,
    pub rack_id: Option<&'a str>,
}

impl<'a> Subscription<'a> {
    pub fn parse(bytes: &'a [u8], image: &Image) -> Option<Subscription<'a>> {
        let mut reader = Reader::new(bytes, Lengths::Fixed);
        let version = reader.i16().filter(|&version| version >= 0)?.min(NEWEST_VERSION);
        let mut allowed = 0..MAX_SUBSCRIBED_TOPICS;
        let topics = reader.array(|reader| allowed.next().and(reader.string()))?;
        let _user_data = reader.bytes()?;
        let owned = if version >= 1 { read_partitions(&mut reader, image)? } else { Vec::new() };
        if version >= 2 {
            let _generation = reader.i32()?;
        }
        let rack_id = if version >= 3 { reader.nullable_string()? } else { None };
        Some(Subscription { version, topics, owned, rack_id: rack_id.filter(|id| !id.is_empty()) })
    }
}

#[derive(Default)]
pub struct Assignment<'a> {
    pub partitions: Vec<PartitionId>,
    pub user_data: &'a [u8],
}

impl<'a> Assignment<'a> {
    /// No bytes at all are the assignment of a member that the leader left out.
    pub fn parse(bytes: &'a [u8], image: &Image) -> Option<Assignment<'a>> {
        if bytes.is_empty() {
            return Some(Assignment::default());
        }
        let mut reader = Reader::new(bytes, Lengths::Fixed);
        reader.i16().filter(|&version| version >= 0)?;
        let partitions = read_partitions(&mut reader, image)?;
        Some(Assignment { partitions, user_data: reader.bytes()? })
    }
}

/// `partitions` must be in order. Those of deleted topics are left out.
pub fn encode_assignment<'a>(
    version: i16,
    partitions: impl IntoIterator<Item = &'a PartitionId>,
    image: &Image,
) -> Bytes {
    let topics: Vec<_> = (by_topic(partitions).into_iter())
        .filter_map(|(id, indexes)| Some((image.topic_by_id(id)?, indexes)))
        .collect();
    let mut writer = Writer::starting_with(version, Lengths::Fixed);
    writer.array(topics, |writer, (topic, indexes)| {
        writer.string(&topic.name);
        writer.array(indexes, Writer::i32);
    });
    let no_user_data = -1;
    writer.i32(no_user_data);
    writer.finish()
}

/// Gathers partitions, which must be in order, under their topics.
pub fn by_topic<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
) -> Vec<(TopicId, Vec<i32>)> {
    let mut topics: Vec<(TopicId, Vec<i32>)> = Vec::new();
    for partition in partitions {
        match topics.last_mut() {
            Some((topic, indexes)) if *topic == partition.topic => indexes.push(partition.index),
            _ => topics.push((partition.topic, vec![partition.index])),
        }
    }
    topics
}

/// Leaves out the partitions that do not exist.
fn read_partitions(reader: &mut Reader, image: &Image) -> Option<Vec<PartitionId>> {
    let mut partitions = Vec::new();
    reader.array::<(), ()>(|reader| {
        let topic = image.topic(reader.string()?);
        reader.array(|reader| {
            let index = reader.i32()?;
            if let Some(topic) = topic
                && (index as usize) < topic.partitions.len()
            {
                partitions.push(PartitionId { topic: topic.id, index });
            }
            Some(())
        })
    })?;
    Some(partitions)
}
