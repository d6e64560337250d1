//! The two things that a pass does with batches: note their keys, then copy what is still live.
//!
//! Every transaction here is over. Its records go if it was aborted, and otherwise become plain ones.
//! So no replica that has been through them needs the marker, which then ages like a tombstone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use corelog_coordination::transactions::Aborted;
use corelog_wire::batch::{self, BatchError, BatchHeader};
use corelog_wire::{Offset, ProducerId};

use super::key_map::{KeyHash, KeyMap};

/// It is moved to another thread for a large batch.
pub(crate) trait BatchWork: Send + 'static {
    /// Changes nothing if the batch decompresses to more than `max_bytes`.
    fn take(
        &mut self,
        header: &BatchHeader,
        bytes: &[u8],
        max_bytes: usize,
    ) -> Result<(), BatchError>;
}

/// Where each aborted transaction ends, by its producer and its first offset.
pub(crate) struct Aborts(BTreeMap<(ProducerId, Offset), Offset>);

impl Aborts {
    pub fn new(all: Vec<Aborted>) -> Aborts {
        Aborts(all.into_iter().map(|it| ((it.producer, it.first), it.marker)).collect())
    }

    fn have(&self, batch: &BatchHeader) -> bool {
        let (producer, offset) = (batch.producer_id, batch.base_offset);
        let latest = || self.0.range((producer, Offset(i64::MIN))..=(producer, offset)).next_back();
        batch.is_transactional() && latest().is_some_and(|(_, &marker)| offset < marker)
    }
}

pub(crate) struct Mapper {
    pub map: KeyMap,
    pub aborts: Aborts,
    from: Offset,
    /// The first record that found no room. None from there on is in the map.
    pub full_at: Option<Offset>,
    hashes: Vec<Option<KeyHash>>,
}

impl Mapper {
    pub fn new(map: KeyMap, from: Offset, aborts: Aborts) -> Mapper {
        Mapper { map, aborts, from, full_at: None, hashes: Vec::new() }
    }
}

impl BatchWork for Mapper {
    fn take(
        &mut self,
        header: &BatchHeader,
        bytes: &[u8],
        max_bytes: usize,
    ) -> Result<(), BatchError> {
        let has_no_keys = header.is_control() || self.aborts.have(header);
        if self.full_at.is_some() || header.end_offset() <= self.from || has_no_keys {
            return Ok(());
        }
        batch::visit_keys(bytes, max_bytes, |records| {
            self.map.hash_all(records, &mut self.hashes);
            for (record, &hash) in records.iter().zip(&self.hashes) {
                if let Some(hash) = hash
                    && record.offset >= self.from
                    && self.full_at.is_none()
                    && !self.map.put(hash, record.offset)
                {
                    self.full_at = Some(record.offset);
                }
            }
        })
    }
}

pub(crate) struct Sieve {
    pub map: KeyMap,
    pub aborts: Aborts,
    /// The offsets whose keys are in the map.
    pub mapped: Range<Offset>,
    pub log_start: Offset,
    /// The tombstones and markers below this go.
    pub expired_end: Offset,
    /// The base offsets of the batches that stay even when empty: each producer's last, for the
    /// sake of its sequence, and each leader epoch's first, from which followers learn its start.
    pub landmarks: BTreeSet<Offset>,
    pub left_new_tombstones: bool,
    pub scratch: Scratch,
}

#[derive(Default)]
pub(crate) struct Scratch {
    /// Whole batches, for the caller to take.
    pub kept: Vec<u8>,
    /// The header of the last batch, if that was dropped. A segment ends with it, so that it still
    /// reaches its last offset, and so does a consumer.
    pub dropped_last: Vec<u8>,
    hashes: Vec<Option<KeyHash>>,
}

impl BatchWork for Sieve {
    fn take(
        &mut self,
        header: &BatchHeader,
        bytes: &[u8],
        max_bytes: usize,
    ) -> Result<(), BatchError> {
        let Scratch { kept, dropped_last, hashes } = &mut self.scratch;
        dropped_last.clear();
        let (before, is_aborted) = (kept.len(), self.aborts.have(header));
        let count = batch::retain(bytes, max_bytes, kept, |records| {
            self.map.hash_all(records, hashes);
            let mut hashes = hashes.iter();
            records.retain(|record| {
                let hash =
                    hashes.next().expect("one for each record").filter(|_| !header.is_control());
                let is_replaced = hash.and_then(|hash| self.map.latest(hash)) > Some(record.offset);
                let is_tombstone = header.is_control() || (hash.is_some() && !record.has_value);
                let is_expired = is_tombstone && record.offset < self.expired_end;
                let stays =
                    record.offset >= self.log_start && !(is_replaced || is_expired || is_aborted);
                self.left_new_tombstones |=
                    stays && is_tombstone && self.mapped.contains(&record.offset);
                stays
            });
        })?;
        if header.is_transactional() && !header.is_control() {
            batch::make_plain(&mut kept[before..])?;
        }
        if count == 0 && !self.landmarks.contains(&header.base_offset) {
            dropped_last.extend(kept.drain(before..));
        }
        Ok(())
    }
}
