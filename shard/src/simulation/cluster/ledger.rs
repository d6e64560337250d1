//! What one partition has promised, kept outside the cluster: every batch that was acknowledged
//! with `acks=all` or shown to a reader. Each stays where it is, and only cleaning takes from it.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use corelog_wire::batch::{Batch, BatchHeader, Record};
use corelog_wire::{LeaderEpoch, Offset, PartitionId, ProducerId};

use super::plan::{Cleaning, TopicPlan};

/// A producer, its epoch and a sequence number. Compaction keeps them.
pub type BatchId = (ProducerId, i16, i32);

pub fn id_of(header: &BatchHeader) -> BatchId {
    (header.producer_id, header.producer_epoch, header.base_sequence)
}

pub type Values = BTreeMap<Bytes, Record>;

pub struct Ledger {
    id: PartitionId,
    topic: TopicPlan,
    /// Their offsets count from 0.
    sent: BTreeMap<BatchId, Vec<Record>>,
    /// By base offset.
    committed: BTreeMap<Offset, Committed>,
    places: BTreeMap<BatchId, Vec<Offset>>,
    /// What was acknowledged with `acks=1`, and in which leader epoch.
    taken: Vec<(BatchId, Offset, LeaderEpoch)>,
    /// The furthest that DeleteRecords has asked for.
    pub asked_start: Offset,
    /// How many more batches each of the producers is to have acknowledged.
    pub quotas: Vec<usize>,
    pub unanswered: usize,
}

struct Committed {
    batch: BatchId,
    end: Offset,
    /// `None` until a reader has seen it.
    leader_epoch: Option<LeaderEpoch>,
}

impl Ledger {
    pub fn new(id: PartitionId, topic: TopicPlan, quotas: Vec<usize>) -> Ledger {
        let (sent, committed, places, taken, asked_start, unanswered) = Default::default();
        Ledger { id, topic, sent, committed, places, taken, asked_start, quotas, unanswered }
    }

    pub fn end(&self) -> Offset {
        self.committed.last_key_value().map_or(Offset(0), |(_, last)| last.end)
    }

    /// A replica that begins again at the log start forgets the producers that wrote before it.
    pub fn may_forget_producers(&self) -> bool {
        self.asked_start > Offset(0) || matches!(self.topic.cleaning, Cleaning::Retention(_))
    }

    pub fn send(&mut self, batch: &Batch) {
        self.sent.insert(id_of(&batch.header), batch.records().unwrap());
    }

    pub fn take(&mut self, batch: BatchId, base: Offset, epoch: LeaderEpoch) {
        self.taken.push((batch, base, epoch));
    }

    pub fn commit(&mut self, batch: BatchId, base: Offset) {
        let (id, end) = (self.id, base + self.sent[&batch].len() as i64);
        match self.committed.range(..end).next_back().filter(|(_, known)| known.end > base) {
            Some((&at, known)) => {
                assert_eq!((at, known.batch), (base, batch), "{id} has had two batches there");
            }
            None => {
                self.committed.insert(base, Committed { batch, end, leader_epoch: None });
                self.places.entry(batch).or_default().push(base);
            }
        }
    }

    pub fn saw_start(&self, start: Offset) {
        let is_retained = matches!(self.topic.cleaning, Cleaning::Retention(_));
        assert!(is_retained || start <= self.asked_start, "{} begins at {start}", self.id);
    }

    /// Takes in the batches that a reader got for `offsets`, and returns their records there.
    pub fn saw(&mut self, offsets: Range<Offset>, batches: &[Batch]) -> Vec<Record> {
        let (id, mut records) = (self.id, Vec::new());
        for batch in batches {
            let BatchHeader { base_offset, leader_epoch, .. } = batch.header;
            // Mending ends a segment with an empty batch where the supplier has none left.
            if batch.header.has_producer_id() || batch.header.record_count > 0 {
                self.commit(id_of(&batch.header), base_offset);
                let known = self.committed.get_mut(&base_offset).expect("just committed");
                let first = *known.leader_epoch.get_or_insert(leader_epoch);
                assert_eq!(first, leader_epoch, "{id} has had two epochs at {base_offset}");
            }
            records.extend(batch.records().unwrap());
        }
        records.retain(|record| offsets.contains(&record.offset));
        let mut found = records.iter().peekable();
        for promised in self.records(offsets.clone()) {
            let is_there = found.next_if(|record| **record == promised).is_some();
            let may_go = self.topic.is_compacted() && promised.key.is_some();
            assert!(is_there || may_go, "{id} has lost or changed offset {}", promised.offset);
        }
        assert_eq!(found.next(), None, "{id} has a record that was not sent");
        let is_dense = records.len() as i64 == offsets.end - offsets.start;
        assert!(is_dense || self.topic.is_compacted(), "{id} has a hole in {offsets:?}");
        records
    }

    fn records(&self, offsets: Range<Offset>) -> impl Iterator<Item = Record> {
        let first = self.committed.range(..=offsets.start).next_back();
        let batches = self.committed.range(first.map_or(Offset(0), |it| *it.0)..offsets.end);
        let placed = batches.flat_map(|(&base, known)| {
            self.sent[&known.batch].iter().map(move |it| (base + it.offset.0, it))
        });
        let wanted = placed.filter(move |(offset, _)| offsets.contains(offset));
        wanted.map(|(offset, record)| Record { offset, ..record.clone() })
    }

    /// For a replica that has all there is. Tombstones are acknowledged, so every one is known.
    pub fn check_values(&self, values: &Values) {
        assert!(
            *values == latest_values(self.records(Offset(0)..self.end())),
            "compaction has left {} with other values than were written last",
            self.id
        );
    }

    /// For a partition at rest in `epoch`, whose replicas begin no later than `start`.
    pub fn check_batches(&mut self, epoch: LeaderEpoch, start: Offset) {
        let id = self.id;
        for (batch, base, taken_in) in std::mem::take(&mut self.taken) {
            // Only a change of leader loses it, and then with all that the leader wrote later.
            let mut later = self.committed.range(base..).map(|(_, known)| known.leader_epoch);
            if taken_in == epoch || later.any(|written_in| written_in == Some(taken_in)) {
                self.commit(batch, base);
            }
        }
        for (batch, places) in &self.places {
            let kept = places.iter().filter(|&&place| place >= start).count();
            let is_excused = places.iter().any(|&place| place < start);
            assert!(kept <= 1 || is_excused, "{id} has {batch:?} at {places:?}");
        }
    }
}

/// The last record of each key that has a value.
pub fn latest_values(records: impl Iterator<Item = Record>) -> Values {
    let mut values = Values::new();
    values.extend(records.filter_map(|record| Some((record.key.clone()?, record))));
    values.retain(|_, record| record.value.is_some());
    values
}
