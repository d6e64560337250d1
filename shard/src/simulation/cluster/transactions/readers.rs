//! Readers of committed records: one that looks anywhere during the faults, and one that reads
//! every replica in full after them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use corelog_coordination::replica::ReadFrom;
use corelog_wire::batch::{Marker, Record};
use corelog_wire::{NodeId, Offset, PartitionId};

use super::requests::fetch_offset;
use super::seat::{Seat, batches_of};
use super::{OUTPUT_TOPIC, WRITERS};
use crate::ReadError;
use crate::simulation::cluster::checks::{Missing, require};
use crate::simulation::cluster::plan::Cleaning;
use crate::simulation::cluster::world::World;

pub async fn read_for_ever(world: Rc<World>) {
    let executor = &world.executor;
    loop {
        world.pause_up_to_ms(if world.is_calm.get() { 400 } else { 40 }).await;
        // Until then some of the topics may be missing.
        if world.transactions.history.last_commit(0).is_none() {
            continue;
        }
        let id = executor.pick(&world.partitions_of(OUTPUT_TOPIC));
        if let Some(seat) = Seat::find(&world, world.any_node(), id) {
            let thread = seat.shard.thread.clone();
            thread.start(async move {
                look(&seat).await;
            });
        }
        if executor.one_in(4) {
            let (own, writer) = (world.clone(), executor.below(WRITERS));
            executor.start(async move {
                fetch_offset(&own, writer).await;
            });
        }
    }
}

/// Reads somewhere, and perhaps deletes records.
async fn look(seat: &Seat) -> Option<()> {
    let (world, executor, id) = (&seat.world, &seat.world.executor, seat.id);
    let bounds = seat.shard.store.bounds(id).ok()?;
    let length = (bounds.high_watermark - bounds.log_start) as usize;
    let back = executor.below(1 + length.min(executor.pick(&[10, usize::MAX - 1])));
    let offset = bounds.high_watermark + -(back as i64);
    seat.shard.replicas.check_fetch(id, Some(seat.epoch), ReadFrom::AnyInSync, offset).ok()?;
    read(seat, offset, executor.pick(&[1, 5000, 1 << 20])).await.ok()?;
    let may_delete = world.topic(id.topic).cleaning == Cleaning::DeleteRecords;
    if may_delete && seat.leads() && !world.is_calm.get() && executor.one_in(8) {
        seat.shard.store.delete_records(id, Some(offset)).await.ok()?;
    }
    Some(())
}

/// Drops aborted records as Kafka's consumer does. Returns the others, and the offset after them.
async fn read(
    seat: &Seat,
    offset: Offset,
    max_bytes: usize,
) -> Result<(Vec<Record>, Offset), ReadError> {
    let (found, aborted) = seat.shard.store.read_stable(seat.read_at(offset, max_bytes)).await?;
    let (mut aborted, mut dropping) = (aborted.into_iter().peekable(), BTreeSet::new());
    let mut records = Vec::<Record>::new();
    for batch in batches_of(&found) {
        let header = batch.header;
        while let Some(begun) = aborted.next_if(|it| it.first < header.end_offset()) {
            dropping.insert(begun.producer);
        }
        if Marker::parse(&header, &batch.body).is_some_and(|marker| !marker.is_commit) {
            dropping.remove(&header.producer_id);
        } else if header.is_transactional() && dropping.contains(&header.producer_id) {
            seat.world.count("aborted batches that a reader dropped");
        } else if !header.is_control() {
            records.extend(batch.records().unwrap());
        }
    }
    records.retain(|record| (offset..found.next).contains(&record.offset));
    seat.world.transactions.history.saw(seat.id, offset..found.next, &records);
    Ok((records, found.next))
}

impl World {
    /// For a cluster at rest.
    pub async fn verify_transactions(self: &Rc<Self>) -> Missing {
        let mut offsets = Vec::new();
        for writer in 0..WRITERS {
            let offset = fetch_offset(self, writer).await;
            offsets.push(offset.ok_or_else(|| format!("writer {writer} has no stable offset"))?);
        }
        let image = self.image();
        for id in self.partitions_of(OUTPUT_TOPIC) {
            for &node in &image.partition(id).expect("none is deleted").replicas {
                self.verify_replica(node, id).await?;
            }
        }
        for (writer, offset) in offsets.into_iter().enumerate() {
            let last = self.transactions.history.last_commit(writer).expect("each has committed");
            assert_eq!(
                offset, last as i64,
                "the offset of writer {writer} is not its last commit's"
            );
        }
        assert!(self.counts.borrow().contains_key("aborts"), "nothing was aborted");
        Ok(())
    }

    async fn verify_replica(self: &Rc<Self>, node: NodeId, id: PartitionId) -> Missing {
        let history = &self.transactions.history;
        let seat = Seat::find(self, node, id).ok_or_else(|| format!("node {node} has no {id}"))?;
        let unreadable = |error: ReadError| format!("node {node} cannot read {id}: {error}");
        let bounds = seat.shard.store.bounds(id).map_err(unreadable)?;
        let has_all = history.last_place(id).is_none_or(|last| last < bounds.last_stable);
        require(has_all && bounds.last_stable == bounds.log_end, || {
            format!("{id} is not stable to its end on node {node}: {bounds:?}")
        })?;
        let (mut offset, mut lasts) = (bounds.log_start, BTreeMap::new());
        while offset < bounds.last_stable {
            let (records, next) = read(&seat, offset, 1 << 20).await.map_err(unreadable)?;
            require(next > offset, || format!("node {node} has nothing of {id} at {offset}"))?;
            for record in records {
                lasts.insert(history.author_of(&record).writer, record);
            }
            offset = next;
        }
        for Record { key, offset, .. } in lasts.into_values() {
            assert!(key.is_some(), "node {node} lacks a key's last value after {id} at {offset}");
        }
        Ok(())
    }
}
