//! What one partition knows of transactions: which are open, which were aborted, and each producer's
//! last marker. It follows from the log's batches alone, so every replica has it.
//!
//! Checkpoints store a [`Ledger`], so it and the types of its fields are a disk format.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use corelog_wire::batch::{BatchHeader, Marker};
use corelog_wire::{Offset, ProducerId};
use serde::{Deserialize, Serialize};

use super::Producer;
use crate::limits::{MAX_ABORTED_TRANSACTIONS, MAX_ENDED_PRODUCERS, MAX_OPEN_TRANSACTIONS};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LedgerError {
    #[error("the producer's epoch is older than that of its last transaction here")]
    Fenced,
    #[error("a later coordinator has written for this producer")]
    CoordinatorFenced,
    #[error("the coordinator has not confirmed that the partition is in the transaction")]
    Unverified,
    #[error("the producer has an open transaction, and the batch is no part of it")]
    OutsideTransaction,
    #[error("the partition has {MAX_OPEN_TRANSACTIONS} open transactions")]
    TooManyOpen,
    #[error(
        "the partition has {MAX_ABORTED_TRANSACTIONS} aborted transactions: delete old records"
    )]
    TooManyAborted,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    open: BTreeMap<ProducerId, Open>,
    /// Where those begin.
    firsts: BTreeSet<Offset>,
    /// Those whose markers may not be replicated yet, in the order of the markers.
    unsettled: VecDeque<Span>,
    /// In the order of the markers.
    aborted: Arc<Vec<Aborted>>,
    /// No transaction with a marker below this is in `aborted`.
    forgotten_end: Offset,
    last_markers: BTreeMap<ProducerId, LastMarker>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Open {
    first: Offset,
    epoch: i16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Span {
    producer: ProducerId,
    first: Offset,
    marker: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Aborted {
    pub producer: ProducerId,
    pub first: Offset,
    pub marker: Offset,
    /// No transaction with a later marker begins below this.
    stable: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct LastMarker {
    /// The producer's transactions up to this one are over.
    number: u64,
    epoch: i16,
    coordinator_epoch: i32,
    offset: Offset,
    timestamp: i64,
    appended_ms: i64,
}

/// What there is to tell of one producer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    pub epoch: i16,
    pub open_since: Option<Offset>,
    /// The coordinator's epoch and the timestamp of its last marker.
    pub last_marker: Option<(i32, i64)>,
}

impl Ledger {
    pub fn is_open(&self, producer: Producer) -> bool {
        self.open.get(&producer.id).is_some_and(|open| open.epoch == producer.epoch)
    }

    #[inline]
    pub fn check_epoch(&self, batch: &BatchHeader) -> Result<(), LedgerError> {
        match self.last_markers.get(&batch.producer_id) {
            Some(last) if batch.producer_epoch < last.epoch => Err(LedgerError::Fenced),
            _ => Ok(()),
        }
    }

    /// For a leader's new records. `number` is that of the transaction, if its coordinator has said
    /// that the partition is in it.
    #[inline]
    pub fn check(&self, batch: &BatchHeader, number: Option<u64>) -> Result<(), LedgerError> {
        if !batch.is_transactional() {
            let is_open = self.open.contains_key(&batch.producer_id);
            return if is_open { Err(LedgerError::OutsideTransaction) } else { Ok(()) };
        }
        if self.is_open(Producer::of(batch)) {
            Ok(())
        } else if number.is_none_or(|number| number <= self.ended(batch.producer_id)) {
            Err(LedgerError::Unverified)
        } else if self.open.len() >= MAX_OPEN_TRANSACTIONS {
            Err(LedgerError::TooManyOpen)
        } else if self.aborted.len() >= MAX_ABORTED_TRANSACTIONS {
            Err(LedgerError::TooManyAborted)
        } else {
            Ok(())
        }
    }

    /// For a leader: whether the log lacks the marker. A coordinator's is right whoever sends it,
    /// since the decision was durable first, if it is meant for this leader epoch.
    /// An operator's must show that it is current.
    pub fn wants(&self, marker: &Marker) -> Result<bool, LedgerError> {
        if let Some(number) = marker.number {
            return Ok(number > self.ended(marker.producer_id));
        }
        match self.standing(marker.producer_id) {
            Some(it) if marker.producer_epoch < it.epoch => Err(LedgerError::Fenced),
            Some(Standing { last_marker: Some((epoch, _)), .. })
                if marker.coordinator_epoch < epoch =>
            {
                Err(LedgerError::CoordinatorFenced)
            }
            _ => Ok(true),
        }
    }

    #[inline]
    pub fn apply(&mut self, batch: &BatchHeader, body: &[u8], now_ms: i64) {
        if let Some(marker) = Marker::parse(batch, body) {
            self.end(batch, marker, now_ms);
        } else if batch.is_transactional() && !batch.is_control() {
            self.begin(Producer::of(batch), batch.base_offset);
        }
    }

    /// Every transaction that has a record below this has its marker below the high watermark.
    #[inline]
    pub fn last_stable(&self, high_watermark: Offset) -> Offset {
        let unsettled = self.unsettled.iter().rev().take_while(|it| it.marker >= high_watermark);
        let firsts = unsettled.map(|it| it.first).chain(self.firsts.first().copied());
        firsts.fold(high_watermark, Offset::min)
    }

    /// Lets go of what only a truncation above the high watermark would need.
    #[inline]
    pub fn settle(&mut self, high_watermark: Offset) {
        while self.unsettled.front().is_some_and(|it| it.marker < high_watermark) {
            self.unsettled.pop_front();
        }
    }

    /// Those that reach into `offsets`, in the order in which they begin.
    pub fn aborted_in(&self, offsets: Range<Offset>) -> Vec<Aborted> {
        let mut found = Vec::new();
        if offsets.is_empty() {
            return found;
        }
        for it in &self.aborted[self.aborted.partition_point(|it| it.marker < offsets.start)..] {
            found.extend(Some(*it).filter(|it| it.first < offsets.end));
            if it.stable >= offsets.end {
                break;
            }
        }
        found.sort_unstable_by_key(|it| it.first);
        found
    }

    pub fn standing(&self, producer: ProducerId) -> Option<Standing> {
        let (open, last) = (self.open.get(&producer), self.last_markers.get(&producer));
        Some(Standing {
            epoch: open.map(|it| it.epoch).max(last.map(|it| it.epoch))?,
            open_since: open.map(|it| it.first),
            last_marker: last.map(|it| (it.coordinator_epoch, it.timestamp)),
        })
    }

    /// Those that have a [`Self::standing`]. One may come twice.
    pub fn producers(&self) -> impl Iterator<Item = ProducerId> {
        self.open.keys().chain(self.last_markers.keys()).copied()
    }

    /// Undoes the batches from `end` on. The records below `clean_end` need no marker, and the log
    /// that is copied next may have none for them.
    pub fn truncate(&mut self, end: Offset, clean_end: Offset) {
        let kept = self.aborted.partition_point(|it| it.marker < end);
        let aborts = Arc::make_mut(&mut self.aborted).split_off(kept).into_iter();
        let cut = self.unsettled.split_off(self.unsettled.partition_point(|it| it.marker < end));
        self.open.retain(|_, open| open.first < end);
        self.firsts.retain(|&first| first < end);
        let cut = cut.into_iter().map(|it| (it.producer, it.first));
        for (id, first) in cut.chain(aborts.map(|it| (it.producer, it.first))) {
            if first.max(clean_end) < end {
                // It has been decided, so no batch may join it unverified.
                self.begin(Producer { id, epoch: -1 }, first);
            }
        }
        // A transaction begins only once the markers of the one before are replicated.
        for last in self.last_markers.values_mut().filter(|last| last.offset >= end) {
            (last.number, last.offset) = (last.number.saturating_sub(1), end + -1);
        }
        self.forgotten_end = self.forgotten_end.min(end);
    }

    /// For when the aborted records below `end`, and their markers, are gone or about to go.
    pub fn forget_below(&mut self, end: Offset) {
        self.forgotten_end = self.forgotten_end.max(end);
        let gone = self.aborted.partition_point(|it| it.marker < end);
        if gone > 0 {
            self.aborted = Arc::new(self.aborted[gone..].to_vec());
        }
    }

    /// Forgets what `later` has since this was cloned from it.
    pub fn forget_as(&mut self, later: &Ledger) {
        self.forget_below(later.forgotten_end);
    }

    pub fn forget_idle_since(&mut self, cutoff_ms: i64) {
        let open = &self.open;
        self.last_markers.retain(|id, last| last.appended_ms >= cutoff_ms || open.contains_key(id));
    }

    fn ended(&self, producer: ProducerId) -> u64 {
        self.last_markers.get(&producer).map_or(0, |last| last.number)
    }

    fn begin(&mut self, Producer { id, epoch }: Producer, first: Offset) {
        let open = self.open.entry(id).or_insert_with(|| {
            self.firsts.insert(first);
            Open { first, epoch }
        });
        open.epoch = epoch;
    }

    fn end(&mut self, batch: &BatchHeader, marker: Marker, now_ms: i64) {
        let (producer, offset) = (marker.producer_id, batch.base_offset);
        if let Some(Open { first, .. }) = self.open.remove(&producer) {
            self.firsts.remove(&first);
            self.unsettled.push_back(Span { producer, first, marker: offset });
            if !marker.is_commit {
                let stable = self.firsts.first().copied().unwrap_or(batch.end_offset());
                let aborted = Aborted { producer, first, marker: offset, stable };
                Arc::make_mut(&mut self.aborted).push(aborted);
            }
        }
        let last = LastMarker {
            number: marker.number.unwrap_or(self.ended(producer)),
            epoch: marker.producer_epoch,
            coordinator_epoch: marker.coordinator_epoch,
            offset,
            timestamp: batch.max_timestamp,
            appended_ms: now_ms,
        };
        self.last_markers.insert(producer, last);
        // An eighth goes at once, which keeps the cost of a new producer constant.
        if self.last_markers.len() > MAX_ENDED_PRODUCERS {
            let mut offsets = Vec::from_iter(self.last_markers.values().map(|it| it.offset));
            let cutoff = *offsets.select_nth_unstable(MAX_ENDED_PRODUCERS / 8).1;
            self.last_markers.retain(|id, it| it.offset > cutoff || self.open.contains_key(id));
        }
    }
}
