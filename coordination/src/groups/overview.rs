//! Shows the groups and their offsets a little at a time, for metrics. The coordinator may change
//! between any two calls, and what it shows may not be durable yet.

use std::ops::Bound;

use corelog_wire::{Offset, PartitionId};

use super::{Coordinator, Name};

#[derive(Debug)]
pub struct Overview {
    pub id: Name,
    pub members: usize,
    pub offsets: usize,
}

/// The last topic and partition that were shown of a group. The default is before all.
#[derive(Clone, Default)]
pub struct Bookmark(Name, i32);

impl Coordinator {
    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    /// The next group in the order of their ids.
    pub fn group_after(&self, id: Option<&str>) -> Option<Overview> {
        let after = id.map_or(Bound::Unbounded, Bound::Excluded);
        let (id, group) = self.groups.range::<str, _>((after, Bound::Unbounded)).next()?;
        let members = group.classic.member_count() + group.consumer.member_count();
        Some(Overview { id: id.clone(), members, offsets: group.offsets.len() })
    }

    /// At most `most` more of a group's offsets. Some may be those of deleted topics.
    pub fn offsets_after(
        &self,
        id: &str,
        bookmark: &mut Bookmark,
        most: usize,
    ) -> Vec<(PartitionId, Offset)> {
        let Some(group) = self.groups.get(id) else { return Vec::new() };
        let Bookmark(topic, index) = bookmark.clone();
        let mut offsets = Vec::new();
        for (topic, index, committed) in group.offsets.after(&topic, index).take(most) {
            *bookmark = Bookmark(topic.clone(), index);
            let partition = PartitionId { topic: committed.topic_id, index };
            offsets.push((partition, Offset(committed.offset)));
        }
        offsets
    }
}
