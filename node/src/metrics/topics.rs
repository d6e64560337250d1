//! The metrics that take a look at each of the node's replicas.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use corelog_coordination::metadata::{Image, Topic};
use corelog_shard::{PartitionFigures, ReadError};
use corelog_wire::{Offset, PartitionId, TopicId};

use super::pace::Pace;
use super::page::Page;
use super::room::Room;
use crate::server::Shard;

/// One shard's part.
#[derive(Default)]
pub struct Reading {
    online: Vec<Replica>,
    offline: usize,
    damaged_segments: usize,
}

struct Replica {
    id: PartitionId,
    size_bytes: u64,
    /// Only a leader has it.
    end: Option<End>,
}

#[derive(Clone, Copy, Debug)]
struct End {
    high_watermark: Offset,
    last_stable: Offset,
}

#[derive(Debug, Default)]
pub struct Topics {
    size_bytes: u64,
    led: usize,
    offline: usize,
    damaged_segments: usize,
    shown: Vec<(Arc<Topic>, Held)>,
    left_out: usize,
}

/// What this node has of one topic.
#[derive(Debug, Default)]
struct Held {
    size_bytes: u64,
    ends: Vec<(i32, End)>,
}

pub async fn read(shard: &Shard, pace: &mut Pace) -> Reading {
    let (routes, is_leased) = (shard.routes(), shard.context.lease.is_held());
    let mut reading = Reading::default();
    reading.online.reserve(shard.store.figures().replicas);
    for route in routes.all() {
        for id in route.owned_by(shard.id) {
            match shard.store.figures_of(id) {
                Ok(PartitionFigures { bounds, size_bytes, damaged_segments }) => {
                    let (high_watermark, last_stable) = (bounds.high_watermark, bounds.last_stable);
                    let leads = is_leased && shard.replicas.leads(id).is_some();
                    let end = leads.then_some(End { high_watermark, last_stable });
                    reading.online.push(Replica { id, size_bytes, end });
                    reading.damaged_segments += damaged_segments;
                }
                Err(ReadError::Offline) => reading.offline += 1,
                // It has left the shard since these routes.
                Err(_) => {}
            }
            pace.rest_task().await;
        }
        pace.rest_task().await;
    }
    reading
}

impl Topics {
    /// Keeps the topics in the order of their names.
    pub fn gather(readings: Vec<Reading>, image: &Image, pace: &mut Pace) -> Topics {
        let (mut topics, mut by_id) = (Topics::default(), BTreeMap::<TopicId, Held>::new());
        for reading in readings {
            topics.offline += reading.offline;
            topics.damaged_segments += reading.damaged_segments;
            for Replica { id, size_bytes, end } in reading.online {
                let held = by_id.entry(id.topic).or_default();
                held.size_bytes += size_bytes;
                held.ends.extend(end.map(|end| (id.index, end)));
                topics.size_bytes += size_bytes;
                topics.led += usize::from(end.is_some());
                pace.rest_thread();
            }
        }
        let mut room = Room::default();
        for topic in image.topics() {
            match by_id.remove(&topic.id) {
                // Last stable offsets come and go, and must not change what is kept.
                Some(held) if room.admit(1 + held.ends.len()) => {
                    topics.shown.push((topic.clone(), held));
                }
                Some(_) => topics.left_out += 1,
                None => {}
            }
            pace.rest_thread();
        }
        topics
    }

    pub fn write(&self, page: &mut Page) -> fmt::Result {
        page.gauge("log_bytes", "Size of the batches in this node's replicas.", self.size_bytes)?;
        page.gauge("led_partitions", "Partitions that this node leads.", self.led)?;
        page.gauge("offline_replicas", "Replicas offline after a storage error.", self.offline)?;
        page.gauge("damaged_segments", "Segments known to be damaged.", self.damaged_segments)?;
        page.gauge("left_out_topics", "Topics with no series of their own.", self.left_out)?;
        let sizes = self
            .shown
            .iter()
            .map(|(topic, held)| ([("topic", topic.name.as_str())], held.size_bytes));
        page.gauges("topic_log_bytes", "Size of a topic's batches on this node.", sizes)?;

        let ends = self.shown.iter().flat_map(|(topic, held)| {
            let of_topic = [("topic", topic.name.as_str())];
            held.ends.iter().map(move |&(index, end)| ((of_topic, [("partition", index)]), end))
        });
        page.gauges(
            "partition_high_watermark",
            "The offset below which consumers may read, from the partition's leader.",
            ends.clone().map(|(labels, end)| (labels, end.high_watermark.0)),
        )?;
        let held_back = ends.filter(|(_, end)| end.last_stable < end.high_watermark);
        page.gauges(
            "partition_last_stable_offset",
            "Where the oldest open transaction begins, for a partition that has one.",
            held_back.map(|(labels, end)| (labels, end.last_stable.0)),
        )
    }
}
