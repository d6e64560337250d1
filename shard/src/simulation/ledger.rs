//! The model of a partition that is cleaned: every record that was ever sent, and a plain statement
//! of when one may be missing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use corelog_wire::batch::{Batch, BatchHeader, Record};
use corelog_wire::{Offset, ProducerId};

use crate::{Compaction, Retention};

/// Timestamps from here on never expire in a run. Those below expire within moments.
pub const FUTURE_MS: i64 = 1 << 40;

#[derive(Default)]
pub struct Ledger {
    pub retention: Retention,
    pub compaction: Option<Compaction>,
    pub records: BTreeMap<Offset, Record>,
    /// Each batch as it was sent, with a bound on its stored size.
    batches: Vec<(BatchHeader, u64)>,
    /// The last batch, until it is acknowledged. It is sent again and again, so its place is known.
    pub unanswered: Option<Batch>,
    /// The records that must never be seen again.
    pub gone: BTreeSet<Offset>,
    /// The log start is at least the first, and may be the second without any record expiring.
    pub start: Offset,
    pub asked_start: Offset,
    /// Counts the cleanings that have begun.
    pub cleanings: u64,
}

impl Ledger {
    pub fn end(&self) -> Offset {
        self.batches.last().map_or(Offset(0), |(last, _)| last.end_offset())
    }

    pub fn acknowledged_end(&self) -> Offset {
        self.unanswered.as_ref().map_or(self.end(), |batch| batch.header.base_offset)
    }

    pub fn last_of(&self, producer: ProducerId) -> Option<&BatchHeader> {
        self.batches.iter().map(|(header, _)| header).rfind(|last| last.producer_id == producer)
    }

    pub fn send(&mut self, mut batch: Batch) {
        batch.header.base_offset = self.end();
        let records = batch.records().unwrap();
        let bytes = records.iter().map(|r| 200 + r.value.as_ref().map_or(0, |v| v.len() as u64));
        self.batches.push((batch.header, bytes.sum()));
        self.records.extend(records.into_iter().map(|record| (record.offset, record)));
        self.unanswered = Some(batch);
    }

    fn is_replaced(&self, record: &Record, below: Offset) -> bool {
        let mut later = self.records.range(record.offset + 1..).take_while(|(at, _)| **at < below);
        record.key.is_some() && later.any(|(_, later)| later.key == record.key)
    }

    fn may_be_compacted(&self, record: &Record, high_watermark: Offset) -> bool {
        let is_tombstone = record.key.is_some() && record.value.is_none();
        self.compaction.is_some_and(|rules| {
            self.is_replaced(record, high_watermark) || (is_tombstone && rules.tombstone_ms == 0)
        })
    }

    pub fn saw_start(&mut self, start: Offset, high_watermark: Offset) {
        assert!(start >= self.start, "the log start went back from {} to {start}", self.start);
        for (_, record) in self.records.range(self.start.max(self.asked_start).min(start)..start) {
            let later = self.batches.iter().filter(|(sent, _)| sent.base_offset > record.offset);
            let later_bytes: u64 = later.map(|(_, bytes)| bytes).sum();
            let is_large = self.retention.max_bytes.is_some_and(|max| later_bytes >= max);
            let is_old = self.retention.max_age_ms.is_some() && record.timestamp < FUTURE_MS;
            let may_go = is_large || is_old || self.may_be_compacted(record, high_watermark);
            assert!(may_go, "retention took {record:?}");
        }
        self.start = start;
    }

    /// A read went over `offsets` and returned `batches`.
    pub fn saw(&mut self, offsets: Range<Offset>, batches: &[Batch], high_watermark: Offset) {
        let seen: Vec<_> = batches.iter().flat_map(|batch| batch.records().unwrap()).collect();
        assert!(seen.is_sorted_by(|a, b| a.offset < b.offset), "records are doubled or reordered");
        seen.iter().for_each(|record| assert_eq!(Some(record), self.records.get(&record.offset)));
        for (offset, record) in self.records.range(offsets.clone()) {
            if seen.binary_search_by_key(offset, |seen| seen.offset).is_err() {
                assert!(self.may_be_compacted(record, high_watermark), "lost: {record:?}");
                // Above all for a tombstone, no earlier record of the key may outlive this one.
                let earlier = self.records.range(..=offset).filter(|(_, r)| r.key == record.key);
                self.gone.extend(earlier.map(|(&offset, _)| offset));
            }
        }
        for (sent, _) in &self.batches {
            let is_last = self.last_of(sent.producer_id) == Some(sent);
            if offsets.contains(&sent.base_offset) && is_last {
                let kept = batches.iter().find(|kept| kept.header.base_offset == sent.base_offset);
                let sequence = kept.map(|kept| kept.header.last_sequence());
                assert_eq!(sequence, Some(sent.last_sequence()), "a last sequence is gone");
            }
        }
    }

    /// A compaction says that no key has two records below `end`.
    pub fn compacted(&mut self, end: Offset) {
        let replaced = self.records.range(..end).filter(|(_, r)| self.is_replaced(r, end));
        let replaced: Vec<_> = replaced.map(|(&offset, _)| offset).collect();
        self.gone.extend(replaced);
    }
}
