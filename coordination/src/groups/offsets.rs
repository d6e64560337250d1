//! One group's committed offsets.
//!
//! An offset belongs to one life of its topic. It stops being visible as soon as the metadata has
//! no topic of that name and id, whenever its tombstone is written.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use super::Name;
use super::context::Context;
use super::record::{Committed, OffsetRecord};
use crate::limits::OFFSET_OVERHEAD_BYTES;
use crate::metadata::Image;

#[derive(Debug, Default, PartialEq)]
pub struct Offsets {
    by_topic: BTreeMap<Name, BTreeMap<i32, Committed>>,
    count: usize,
    /// Without the group id, which every record repeats.
    bytes: usize,
}

pub fn offset_bytes(topic: &str, committed: &Committed) -> usize {
    OFFSET_OVERHEAD_BYTES + topic.len() + committed.metadata.len()
}

pub fn is_orphan(topic: &str, committed: &Committed, image: &Image) -> bool {
    image.topic(topic).is_none_or(|topic| topic.id != committed.topic_id)
}

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn bytes(&self, group_id: &str) -> usize {
        self.bytes + self.count * group_id.len()
    }

    /// It may be an orphan.
    pub fn get(&self, topic: &str, partition: i32) -> Option<&Committed> {
        self.by_topic.get(topic)?.get(&partition)
    }

    pub fn topics(&self) -> impl Iterator<Item = (&Name, &BTreeMap<i32, Committed>)> {
        self.by_topic.iter()
    }

    /// Those that follow this one, in the order of their topics and partitions.
    pub fn after<'a>(
        &'a self,
        topic: &'a str,
        partition: i32,
    ) -> impl Iterator<Item = (&'a Name, i32, &'a Committed)> {
        let topics = self.by_topic.range::<str, _>((Included(topic), Unbounded));
        topics.flat_map(move |(name, partitions)| {
            let from = if **name == *topic { Excluded(partition) } else { Unbounded };
            let later = partitions.range::<i32, _>((from, Unbounded));
            later.map(move |(&index, committed)| (name, index, committed))
        })
    }

    pub fn write(&mut self, cx: &mut Context, record: OffsetRecord) {
        cx.effects.records.push(record.encode(cx.group_id));
        self.apply(record);
    }

    /// Deletes at most `limit` offsets, and says how many.
    pub fn delete_where(
        &mut self,
        cx: &mut Context,
        limit: usize,
        is_doomed: impl Fn(&str, &Committed) -> bool,
    ) -> usize {
        let all = self.topics().flat_map(|(topic, partitions)| {
            partitions.iter().map(move |(&partition, committed)| (topic, partition, committed))
        });
        let tombstones: Vec<_> = all
            .filter(|(topic, _, committed)| is_doomed(topic, committed))
            .map(|(topic, partition, _)| (topic.clone(), partition))
            .take(limit)
            .collect();
        let count = tombstones.len();
        for (topic, partition) in tombstones {
            self.write(cx, OffsetRecord { topic, partition, committed: None });
        }
        count
    }

    pub fn apply(&mut self, OffsetRecord { topic, partition, committed }: OffsetRecord) {
        let partitions = self.by_topic.entry(topic.clone()).or_default();
        let replaced = match committed {
            Some(committed) => {
                self.count += 1;
                self.bytes += offset_bytes(&topic, &committed);
                partitions.insert(partition, committed)
            }
            None => partitions.remove(&partition),
        };
        if let Some(replaced) = replaced {
            self.count -= 1;
            self.bytes -= offset_bytes(&topic, &replaced);
        }
        if partitions.is_empty() {
            self.by_topic.remove(&topic);
        }
    }
}
