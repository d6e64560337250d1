//! The metrics of the groups that this node coordinates.
//!
//! Lag is not among them: a partition's end is known on its leader, which may be any node. So each
//! committed offset is a series, and a rule in `tuning/alerts.yml` subtracts it from that end.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use corelog_coordination::groups::{Bookmark, Coordinator, Overview};
use corelog_coordination::metadata::Image;
use corelog_wire::{Offset, PartitionId};

use super::pace::Pace;
use super::page::Page;
use super::room::Room;
use crate::limits::{MAX_SHOWN_GROUP_ID_BYTES, OFFSETS_PER_STEP};
use crate::server::Shard;

/// One shard's part.
#[derive(Default)]
pub struct Reading {
    /// By the partition of `__consumer_offsets`, and then by id.
    groups: BTreeMap<i32, Vec<Group>>,
    /// With those that were not read.
    count: usize,
}

#[derive(Debug)]
struct Group {
    id: Arc<str>,
    members: usize,
    offsets: Vec<(PartitionId, Offset)>,
}

#[derive(Debug)]
pub struct Groups {
    shown: Vec<Group>,
    left_out: usize,
    /// It names the topics.
    image: Arc<Image>,
}

/// Stops after the first group that does not fit. The node's own room then closes there or sooner,
/// so what is kept does not depend on which shard has which coordinator.
pub async fn read(shard: &Shard, pace: &mut Pace) -> Reading {
    let (mut reading, mut room, mut has_room) = (Reading::default(), Room::default(), true);
    for (index, coordinator) in shard.groups.serving(shard) {
        let (mut groups, mut last, mut seen) = (Vec::new(), None::<Arc<str>>, 0);
        while has_room {
            let next = coordinator.borrow().group_after(last.as_deref());
            let Some(Overview { id, members, offsets }) = next else { break };
            (last, seen) = (Some(id.clone()), seen + 1);
            if id.len() <= MAX_SHOWN_GROUP_ID_BYTES && Room::could_hold(1 + offsets) {
                let offsets = read_offsets(&coordinator, &id, offsets, pace).await;
                has_room = room.admit(1 + offsets.len());
                groups.push(Group { id, members, offsets });
            }
            pace.rest_task().await;
        }
        reading.count += if has_room { seen } else { coordinator.borrow().group_count().max(seen) };
        reading.groups.insert(index, groups);
    }
    reading
}

async fn read_offsets(
    coordinator: &RefCell<Coordinator>,
    id: &str,
    expected: usize,
    pace: &mut Pace,
) -> Vec<(PartitionId, Offset)> {
    let (mut offsets, mut bookmark) = (Vec::with_capacity(expected), Bookmark::default());
    loop {
        let step = coordinator.borrow().offsets_after(id, &mut bookmark, OFFSETS_PER_STEP);
        offsets.extend_from_slice(&step);
        if step.len() < OFFSETS_PER_STEP {
            return offsets;
        }
        pace.rest_task().await;
    }
}

impl Groups {
    pub fn gather(readings: Vec<Reading>, image: Arc<Image>, pace: &mut Pace) -> Groups {
        let count: usize = readings.iter().map(|reading| reading.count).sum();
        let in_order: BTreeMap<_, _> = readings.into_iter().flat_map(|it| it.groups).collect();
        let (mut shown, mut room) = (Vec::new(), Room::default());
        for group in in_order.into_values().flatten() {
            if room.admit(1 + group.offsets.len()) {
                shown.push(group);
            }
            pace.rest_thread();
        }
        Groups { left_out: count - shown.len(), shown, image }
    }

    pub fn write(&self, page: &mut Page) -> fmt::Result {
        page.gauge("left_out_groups", "Groups with no series of their own.", self.left_out)?;
        let members = self.shown.iter().map(|group| ([("group", &*group.id)], group.members));
        page.gauges("group_members", "Members of a group, from its coordinator.", members)?;

        let image = &*self.image;
        let offsets = self.shown.iter().flat_map(|group| {
            // A client may commit -1, which stands for no offset.
            let committed = group.offsets.iter().filter(|(_, offset)| offset.0 >= 0);
            committed.filter_map(move |(partition, offset)| {
                let topic = image.topic_by_id(partition.topic)?;
                let names = [("group", &*group.id), ("topic", topic.name.as_str())];
                Some(((names, [("partition", partition.index)]), offset.0))
            })
        });
        page.gauges("group_committed_offset", "The next offset that a group will read.", offsets)
    }
}
