//! What a partition has promised, kept outside the storage: every batch that was acknowledged or
//! shown to a reader. Each stays where it is, byte for byte, until a truncation cuts it for good.

use std::collections::BTreeMap;

use bytes::Bytes;
use corelog_wire::batch::{Batch, BatchHeader};
use corelog_wire::{LeaderEpoch, Offset};

use crate::log::segment::batches;

#[derive(Clone, Copy, Debug)]
pub enum Cut {
    Truncate(Offset),
    Restart(Offset),
}

#[derive(Default)]
pub struct Model {
    pub start: Offset,
    /// By the offset after each batch.
    pub promised: BTreeMap<Offset, Batch>,
    /// Sent and not yet seen in the log, by CRC.
    in_doubt: BTreeMap<u32, Batch>,
    /// A cut that was asked for, and whose outcome is not known.
    pub cutting: Option<Cut>,
    /// Counts the changes after which a read that began earlier proves nothing.
    pub version: u64,
}

impl Model {
    pub fn end(&self) -> Offset {
        self.promised.last_key_value().map_or(self.start, |(&end, _)| end)
    }

    pub fn sent(&mut self, batch: &Batch) {
        self.in_doubt.insert(batch.header.crc, batch.clone());
    }

    /// The storage says that `batch`, as it stands, is in the log.
    pub fn promise(&mut self, batch: Batch) {
        let header = batch.header;
        let first_after = self.promised.range(header.base_offset + 1..).next();
        match first_after.filter(|(_, known)| known.header.base_offset < header.end_offset()) {
            Some((_, known)) => {
                assert_eq!(known.header, header, "two batches have been at one offset");
                assert!(known.body == batch.body, "the batch at {} changed", header.base_offset);
            }
            None => {
                let sent = self.in_doubt.remove(&header.crc);
                let sent =
                    sent.unwrap_or_else(|| panic!("doubled, or back from the dead: {header:?}"));
                assert_eq!(sent.header.leader_epoch, header.leader_epoch);
                assert!(sent.body == batch.body);
                self.promised.insert(header.end_offset(), batch);
            }
        }
    }

    /// Takes in what a read from `offset` returned, and returns the offset after it.
    pub fn saw(&mut self, mut offset: Offset, bytes: &Bytes) -> Offset {
        for (place, header) in batches(bytes) {
            assert!(header.end_offset() > offset, "a read began before its offset");
            self.promise(Batch::parse(bytes.slice(place)).expect("a reader got a damaged batch"));
            let next = self.promised.range(offset + 1..).next().map(|(&end, _)| end);
            assert_eq!(next, Some(header.end_offset()), "a read from {offset} skipped a batch");
            offset = header.end_offset();
        }
        offset
    }

    /// The whole log has been read: what was not in it can never appear.
    pub fn settle(&mut self) {
        self.in_doubt.clear();
        let sent_at: Vec<i64> = self.headers().map(serial).collect();
        assert!(sent_at.is_sorted(), "batches changed places");
    }

    /// The log was cut, and has these bounds now.
    pub fn apply(&mut self, cut: Cut, start: Offset, end: Offset) {
        match cut {
            Cut::Truncate(offset) if offset >= self.start => {
                self.promised.retain(|&batch_end, _| batch_end <= offset);
                assert!(self.end() <= end && end <= offset, "truncating at {offset} gave {end}");
            }
            Cut::Truncate(offset) | Cut::Restart(offset) => {
                self.promised.clear();
                self.start = offset;
                assert_eq!(end, offset);
            }
        }
        assert_eq!(start, self.start);
    }

    pub fn headers(&self) -> impl DoubleEndedIterator<Item = &BatchHeader> {
        self.promised.values().map(|batch| &batch.header)
    }

    pub fn end_of_epoch(&self, epoch: LeaderEpoch) -> Offset {
        let later = self.headers().find(|header| header.leader_epoch > epoch);
        later.map_or(self.end(), |header| header.base_offset)
    }
}

/// Timestamps are out of order in their high part, and count the batches sent in their low part.
pub const SERIALS: i64 = 1 << 20;

fn serial(header: &BatchHeader) -> i64 {
    header.base_timestamp % SERIALS
}
