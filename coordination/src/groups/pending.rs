//! The offsets that open transactions will commit.
//!
//! Each producer has one record, of a type that Kafka lacks and its tools skip. A marker turns it
//! into plain commits, or drops them. The emptied record stays for a while, to refuse late commits.

use std::collections::{BTreeMap, BTreeSet};

use corelog_wire::ProducerId;
use corelog_wire::batch::Marker;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::offset_fetch_response::OffsetFetchResponseGroup;

use super::codec::{Lengths, Reader, Writer};
use super::offset_requests::{Commits, fetched};
use super::offsets::offset_bytes;
use super::record::{Committed, read_committed, write_committed};
use super::{Effects, Name, ReplayError, Reply};
use crate::limits::{
    ENDED_OFFSETS_MS, MAX_PENDING_OFFSETS_BYTES, MAX_TIMERS_PER_CALL, OFFSET_OVERHEAD_BYTES,
};
use crate::transactions::TransactionId;

pub const RECORD_TYPE: i16 = 10_000;

/// A topic and a partition.
type Key = (Name, i32);

/// Each with its rank: of two transactions' offsets for one partition, the later has the higher.
pub type GroupOffsets = BTreeMap<Key, (i64, Committed)>;

#[derive(Default)]
pub struct Pending {
    by_producer: BTreeMap<ProducerId, Slot>,
    by_group: BTreeSet<(Name, ProducerId)>,
    by_end: BTreeSet<(i64, ProducerId)>,
    pub bytes: usize,
}

#[derive(Clone, Default)]
struct Slot {
    /// Of the producer's latest transaction here.
    number: u64,
    ended_ms: Option<i64>,
    groups: BTreeMap<Name, GroupOffsets>,
}

impl Pending {
    /// `room` is what the coordinator's offsets may grow by.
    pub fn add(
        &mut self,
        TransactionId { producer, number }: TransactionId,
        (group, commits): (&Name, Commits),
        room: usize,
        effects: &mut Effects,
    ) -> Result<(), ResponseError> {
        let mut slot = self.by_producer.get(&producer).cloned().unwrap_or_default();
        if number < slot.number || (number == slot.number && slot.ended_ms.is_some()) {
            return Err(InvalidTxnState);
        }
        if number > slot.number {
            slot = Slot { number, ..Slot::default() };
        }
        let before = slot.bytes();
        let ranks = self.offsets_of(group).flat_map(|(_, all)| all.values().map(|it| it.0));
        let rank = ranks.max().unwrap_or(0) + 1;
        let commits =
            commits.into_iter().map(|(id, (topic, it))| ((topic.into(), id.index), (rank, it)));
        slot.groups.entry(group.clone()).or_default().extend(commits);
        if slot.bytes() > MAX_PENDING_OFFSETS_BYTES.min(before + room) {
            return Err(InvalidCommitOffsetSize);
        }
        self.write(producer, Some(slot), effects);
        Ok(())
    }

    /// Returns the offsets that take effect.
    pub fn end(
        &mut self,
        marker: Marker,
        now_ms: i64,
        effects: &mut Effects,
    ) -> BTreeMap<Name, GroupOffsets> {
        let open = self.by_producer.get(&marker.producer_id).map_or(0, |slot| slot.number);
        let number = marker.number.unwrap_or(open);
        if number < open {
            return BTreeMap::new();
        }
        let ended = Slot { number, ended_ms: Some(now_ms), ..Slot::default() };
        let slot = self.write(marker.producer_id, Some(ended), effects);
        let groups = slot.filter(|_| marker.is_commit && number == open).unwrap_or_default().groups;
        for (group, offsets) in &groups {
            self.overtake(
                group,
                |key, rank| offsets.get(key).is_some_and(|it| it.0 > rank),
                effects,
            );
        }
        groups
    }

    /// For the commit or the deletion that `reply` grants.
    pub fn yield_to(&mut self, group: &Name, reply: &Reply, effects: &mut Effects) {
        if self.offsets_of(group).next().is_none() {
            return;
        }
        let mut granted = BTreeSet::new();
        match reply {
            Reply::OffsetCommit(response) => response.topics.iter().for_each(|topic| {
                let rows = topic.partitions.iter().filter(|it| it.error_code == 0);
                granted.extend(rows.map(|it| (topic.name.as_str(), it.partition_index)));
            }),
            Reply::OffsetDelete(response) => response.topics.iter().for_each(|topic| {
                let rows = topic.partitions.iter().filter(|it| it.error_code == 0);
                granted.extend(rows.map(|it| (topic.name.as_str(), it.partition_index)));
            }),
            _ => {}
        }
        let is_deleted = matches!(reply, Reply::DeleteGroup(result) if result.error_code == 0);
        self.overtake(
            group,
            |(topic, index), _| is_deleted || granted.contains(&(&**topic, *index)),
            effects,
        );
    }

    /// A marker comes after its producer has heard that the transaction is over. So it must not undo
    /// what has happened to an offset since.
    fn overtake(
        &mut self,
        group: &Name,
        is_outdated: impl Fn(&Key, i64) -> bool,
        effects: &mut Effects,
    ) {
        let hit = self
            .offsets_of(group)
            .filter(|(_, all)| all.iter().any(|(key, it)| is_outdated(key, it.0)));
        for producer in Vec::from_iter(hit.map(|(producer, _)| producer)) {
            let mut slot = self.by_producer[&producer].clone();
            let offsets = slot.groups.get_mut(group).expect("the index says so");
            offsets.retain(|key, it| !is_outdated(key, it.0));
            self.write(producer, Some(slot), effects);
        }
    }

    /// A group counts once for each of its transactions.
    pub fn groups(&self) -> usize {
        self.by_group.len()
    }

    pub fn refuse_unstable(&self, group: &Name, response: &mut OffsetFetchResponseGroup) {
        let unstable = self.offsets_of(group).flat_map(|(_, all)| all.keys());
        let unstable = BTreeSet::from_iter(unstable.map(|(topic, index)| (&**topic, *index)));
        for topic in &mut response.topics {
            for row in &mut topic.partitions {
                if unstable.contains(&(topic.name.as_str(), row.partition_index)) {
                    *row = fetched(row.partition_index, None)
                        .with_error_code(UnstableOffsetCommit.code());
                }
            }
        }
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        self.by_end.first().map(|(ended_ms, _)| ended_ms.saturating_add(ENDED_OFFSETS_MS))
    }

    pub fn expire(&mut self, now_ms: i64, effects: &mut Effects) {
        for _ in 0..MAX_TIMERS_PER_CALL {
            let is_due = self.next_deadline_ms().is_some_and(|due_ms| due_ms <= now_ms);
            let Some(&(_, producer)) = self.by_end.first().filter(|_| is_due) else { return };
            self.write(producer, None, effects);
        }
    }

    /// `key` is what follows the type.
    pub fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), ReplayError> {
        let producer = Reader::new(key, Lengths::Fixed).i64().ok_or(ReplayError::Malformed)?;
        self.apply(ProducerId(producer), value.map(Slot::decode).transpose()?);
        Ok(())
    }

    fn offsets_of(&self, group: &Name) -> impl Iterator<Item = (ProducerId, &GroupOffsets)> {
        let [first, last] = [i64::MIN, i64::MAX].map(|id| (group.clone(), ProducerId(id)));
        self.by_group
            .range(first..=last)
            .map(|(id, producer)| (*producer, &self.by_producer[producer].groups[id]))
    }

    fn write(
        &mut self,
        producer: ProducerId,
        slot: Option<Slot>,
        effects: &mut Effects,
    ) -> Option<Slot> {
        let mut key = Writer::starting_with(RECORD_TYPE, Lengths::Fixed);
        key.i64(producer.0);
        effects.records.push((key.finish(), slot.as_ref().map(Slot::encode)));
        self.apply(producer, slot)
    }

    /// Returns the slot that was there.
    fn apply(&mut self, producer: ProducerId, slot: Option<Slot>) -> Option<Slot> {
        let old = self.by_producer.remove(&producer);
        if let Some(old) = &old {
            self.bytes -= old.bytes();
            old.groups.keys().for_each(|id| _ = self.by_group.remove(&(id.clone(), producer)));
            old.ended_ms.iter().for_each(|&ms| _ = self.by_end.remove(&(ms, producer)));
        }
        if let Some(slot) = slot {
            self.bytes += slot.bytes();
            self.by_group.extend(slot.groups.keys().map(|id| (id.clone(), producer)));
            self.by_end.extend(slot.ended_ms.map(|ms| (ms, producer)));
            self.by_producer.insert(producer, slot);
        }
        old
    }
}

impl Slot {
    fn bytes(&self) -> usize {
        let group_bytes = |(id, offsets): (&Name, &GroupOffsets)| {
            let each = offsets.iter().map(|((topic, _), it)| id.len() + offset_bytes(topic, &it.1));
            OFFSET_OVERHEAD_BYTES + id.len() + each.sum::<usize>()
        };
        OFFSET_OVERHEAD_BYTES + self.groups.iter().map(group_bytes).sum::<usize>()
    }

    fn encode(&self) -> bytes::Bytes {
        let mut out = Writer::starting_with(0, Lengths::Compact);
        out.i64(self.number as i64);
        out.i64(self.ended_ms.unwrap_or(-1));
        out.array(&self.groups, |out, (id, offsets)| {
            out.string(id);
            out.array(offsets, |out, ((topic, index), (rank, committed))| {
                out.string(topic);
                out.i32(*index);
                out.i64(*rank);
                write_committed(out, committed);
            });
        });
        out.no_tags();
        out.finish()
    }

    fn decode(value: &[u8]) -> Result<Slot, ReplayError> {
        let mut value = Reader::new(value, Lengths::Compact);
        let version = value.i16().ok_or(ReplayError::Malformed)?;
        if version != 0 {
            return Err(ReplayError::UnknownVersion { kind: RECORD_TYPE, version });
        }
        let offset =
            |it: &mut Reader| Some(((it.name()?, it.i32()?), (it.i64()?, read_committed(it)?)));
        let mut read = || {
            Some(Slot {
                number: value.i64()? as u64,
                ended_ms: Some(value.i64()?).filter(|&ms| ms >= 0),
                groups: value.array(|it| Some((it.name()?, it.array(offset)?)))?,
            })
        };
        read().ok_or(ReplayError::Malformed)
    }
}
