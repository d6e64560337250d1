//! What was acknowledged, matched with what each reader has read. No I/O.
//!
//! A partition's acknowledgements must tile its offsets without a gap or an overlap, and each reader
//! must find the same CRCs there. Either side may be first to learn of a batch. An entry is
//! forgotten once every reader has matched it.

use std::collections::{BTreeMap, VecDeque};

use crate::clock::{Due, Nanos};
use crate::failure::Failure;
use crate::limits::{EXACT_LEDGER_ENTRIES, MAX_LEDGER_ENTRIES};
use crate::outcome::Check;

const UNACKNOWLEDGED: &str = "the log holds records that were not acknowledged there: a batch was \
    doubled (a retry may do that unless idempotent = true), or another client wrote to the topic";

pub struct Ack {
    pub producer: usize,
    /// Rises in the order in which the producer sent its batches.
    pub serial: u64,
    pub crc: u32,
    pub due: Due,
    pub at: Nanos,
}

#[derive(Clone, Copy)]
pub struct Seen {
    pub offset: i64,
    pub records: u32,
    pub crc: u32,
    pub at: Nanos,
}

/// One batch, or several in a row.
struct Entry {
    offset: i64,
    end: i64,
    /// The sum of the batches' [`digest`]s.
    digest: u64,
    /// Of the first batch.
    due: Due,
}

#[derive(Clone, Default)]
struct Cursor {
    /// The offset after the last that was read.
    position: i64,
    /// The number of the first entry that is not matched yet, and the digest of what is read of it.
    entry: usize,
    digest: u64,
    /// Read before it was acknowledged.
    ahead: VecDeque<Seen>,
}

struct Partition {
    /// Everything below is acknowledged.
    end: i64,
    /// The log's end, if the broker has been asked for it.
    listed_end: i64,
    /// Acknowledged beyond a gap, which another producer's answer should fill.
    early: BTreeMap<i64, Ack>,
    entries: VecDeque<Entry>,
    forgotten: usize,
    /// By producer.
    next_serials: Vec<u64>,
    /// By reader.
    cursors: Vec<Cursor>,
}

pub struct Ledger {
    partitions: Vec<Partition>,
    entries: usize,
    exact_entries: usize,
    acknowledged_records: u64,
    /// By reader.
    verified_records: Vec<u64>,
}

/// Depends on the offset, so that a sum of digests changes if batches change places.
fn digest(offset: i64, crc: u32) -> u64 {
    fastrand::Rng::with_seed((offset as u64).rotate_left(32) ^ u64::from(crc)).u64(..)
}

impl Ledger {
    /// `starts` has each partition's first offset that counts.
    pub fn new(starts: &[i64], producers: usize, readers: usize) -> Ledger {
        let partition = |&start: &i64| Partition {
            end: start,
            listed_end: start,
            early: BTreeMap::new(),
            entries: VecDeque::new(),
            forgotten: 0,
            next_serials: vec![0; producers],
            cursors: vec![Cursor { position: start, ..Cursor::default() }; readers],
        };
        Ledger {
            partitions: starts.iter().map(partition).collect(),
            entries: 0,
            exact_entries: EXACT_LEDGER_ENTRIES,
            acknowledged_records: 0,
            verified_records: vec![0; readers],
        }
    }

    /// `matched` is told when records were due and when a reader had them.
    pub fn acknowledge(
        &mut self,
        index: usize,
        offset: i64,
        ack: Ack,
        mut matched: impl FnMut(Due, Nanos),
    ) -> Result<(), Failure> {
        let overlap = |offset| {
            let finding = "the broker acknowledged two batches there, so one of them is lost";
            Err(Failure::check(index, offset, finding))
        };
        self.acknowledged_records += ack.due.records;
        let partition = &mut self.partitions[index];
        if offset > partition.end {
            return partition.early.insert(offset, ack).map_or(Ok(()), |_| overlap(offset));
        }
        let mut next = Some((offset, ack));
        while let Some((offset, ack)) = next {
            let partition = &mut self.partitions[index];
            if offset < partition.end {
                return overlap(offset);
            }
            if ack.serial
                < std::mem::replace(&mut partition.next_serials[ack.producer], ack.serial + 1)
            {
                let finding = "reordered: this batch lies after one that its producer sent later";
                return Err(Failure::check(index, offset, finding));
            }
            self.append(index, ack.due.records, digest(offset, ack.crc), ack.due)?;
            let partition = &mut self.partitions[index];
            let first = partition.early.first_entry();
            next = first.filter(|first| *first.key() <= partition.end).map(|it| it.remove_entry());
        }
        (0..self.verified_records.len())
            .try_for_each(|reader| self.compare(reader, index, &mut matched))
    }

    fn append(&mut self, index: usize, records: u64, digest: u64, due: Due) -> Result<(), Failure> {
        let partition = &mut self.partitions[index];
        let offset = partition.end;
        partition.end += records as i64;
        let is_untouched =
            |last: &Entry| partition.cursors.iter().all(|at| at.position <= last.offset);
        match partition.entries.back_mut() {
            Some(last) if self.entries >= self.exact_entries && is_untouched(last) => {
                last.end = partition.end;
                last.digest = last.digest.wrapping_add(digest);
            }
            _ if self.entries >= MAX_LEDGER_ENTRIES => {
                let cause =
                    format_args!("it is {MAX_LEDGER_ENTRIES} batches behind; lower the rate");
                return Err(Failure::fatal("a consumer cannot keep up", cause));
            }
            _ => {
                partition.entries.push_back(Entry { offset, end: partition.end, digest, due });
                self.entries += 1;
            }
        }
        Ok(())
    }

    /// The batch has passed its own CRC.
    pub fn read(
        &mut self,
        reader: usize,
        index: usize,
        seen: Seen,
        mut matched: impl FnMut(Due, Nanos),
    ) -> Result<(), Failure> {
        let cursor = &mut self.partitions[index].cursors[reader];
        if seen.offset != cursor.position {
            let what = if seen.offset > cursor.position { "lost" } else { "doubled or altered" };
            let finding = format_args!("{what}: the log goes on at offset {}", seen.offset);
            return Err(Failure::check(index, cursor.position, finding));
        }
        cursor.position += i64::from(seen.records);
        cursor.ahead.push_back(seen);
        self.compare(reader, index, &mut matched)
    }

    fn compare(
        &mut self,
        reader: usize,
        index: usize,
        matched: &mut impl FnMut(Due, Nanos),
    ) -> Result<(), Failure> {
        let Partition { entries, forgotten, cursors, .. } = &mut self.partitions[index];
        let cursor = &mut cursors[reader];
        while let Some(entry) = entries.get(cursor.entry - *forgotten)
            && let Some(seen) = cursor.ahead.pop_front()
        {
            cursor.digest = cursor.digest.wrapping_add(digest(seen.offset, seen.crc));
            let end = seen.offset + i64::from(seen.records);
            if end < entry.end {
                continue;
            }
            if (end, cursor.digest) != (entry.end, entry.digest) {
                let finding = format_args!(
                    "the records from there to offset {} are not those that were acknowledged: \
                     they were lost, altered or reordered",
                    entry.end - 1
                );
                return Err(Failure::check(index, entry.offset, finding));
            }
            matched(entry.due, seen.at);
            self.verified_records[reader] += (entry.end - entry.offset) as u64;
            (cursor.entry, cursor.digest) = (cursor.entry + 1, 0);
        }
        while cursors.iter().all(|cursor| cursor.entry > *forgotten) {
            entries.pop_front();
            *forgotten += 1;
            self.entries -= 1;
        }
        Ok(())
    }

    /// Reads past records that are known not to be the load's.
    pub fn skip(&mut self, reader: usize, index: usize, records: u32) {
        self.partitions[index].cursors[reader].position += i64::from(records);
    }

    /// Fails on a gap that nothing can fill any more, since every batch that was sent before
    /// `answered_until` has its answer.
    pub fn refuse_gaps(&self, answered_until: Nanos) -> Result<(), Failure> {
        let has_gap = |partition: &Partition| {
            partition.early.first_key_value().is_some_and(|(_, ack)| ack.at < answered_until)
        };
        let index = self.partitions.iter().position(has_gap);
        index.map_or(Ok(()), |index| Err(Failure::check(index, self.end(index), UNACKNOWLEDGED)))
    }

    /// Call once the producers have stopped and the readers are at the end of the log.
    pub fn close(&self) -> Result<Check, Failure> {
        self.refuse_gaps(Nanos::MAX)?;
        for (index, partition) in self.partitions.iter().enumerate() {
            if let Some(entry) = partition.entries.front() {
                return Err(Failure::check(index, entry.offset, "lost: it was never read"));
            }
            if let Some(seen) = partition.cursors.iter().find_map(|cursor| cursor.ahead.front()) {
                return Err(Failure::check(index, seen.offset, UNACKNOWLEDGED));
            }
        }
        Ok(Check {
            acknowledged_records: self.acknowledged_records,
            verified_records: self.verified_records.iter().sum(),
            readers: self.verified_records.len() as u32,
        })
    }

    /// The offset below which everything is acknowledged.
    pub fn end(&self, index: usize) -> i64 {
        self.partitions[index].end
    }

    pub fn ends(&self) -> Vec<i64> {
        self.partitions.iter().map(|partition| partition.end).collect()
    }

    pub fn position(&self, reader: usize, index: usize) -> i64 {
        self.partitions[index].cursors[reader].position
    }

    /// Notes where the broker says that the log ends.
    pub fn expect_log_to(&mut self, ends: &[i64]) {
        self.partitions
            .iter_mut()
            .zip(ends)
            .for_each(|(partition, &end)| partition.listed_end = end);
    }

    /// Whether the partition should have more for this reader.
    pub fn is_owed(&self, reader: usize, index: usize) -> bool {
        self.position(reader, index) < self.end(index).max(self.partitions[index].listed_end)
    }

    /// Whether every reader has reached these offsets.
    pub fn is_read_to(&self, ends: &[i64]) -> bool {
        let mut pairs = self.partitions.iter().zip(ends);
        pairs.all(|(partition, &end)| partition.cursors.iter().all(|at| at.position >= end))
    }

    pub fn acknowledged_records(&self) -> u64 {
        self.acknowledged_records
    }

    /// The acknowledged records that the slowest reader has not matched yet.
    pub fn lag_records(&self) -> u64 {
        self.acknowledged_records - self.verified_records.iter().min().expect("there is a reader")
    }

    /// For each partition, the first offset that is not forgotten, then each entry's records and digest.
    pub(super) fn listing(&self) -> impl Iterator<Item = (i64, Vec<(u64, u64)>)> {
        self.partitions.iter().map(|partition| {
            let start = partition.entries.front().map_or(partition.end, |entry| entry.offset);
            let listed = |entry: &Entry| ((entry.end - entry.offset) as u64, entry.digest);
            (start, partition.entries.iter().map(listed).collect())
        })
    }

    pub(super) fn restore(
        &mut self,
        index: usize,
        records: u64,
        digest: u64,
    ) -> Result<(), Failure> {
        self.acknowledged_records += records;
        self.append(index, records, digest, Due::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each batch has two records, and its serial as its CRC. `acks` are offsets and serials.
    fn verdict(
        exact_entries: usize,
        acks: &[(i64, u32)],
        log: &[u32],
        seed: u64,
    ) -> Result<Check, Failure> {
        let mut ledger = Ledger { exact_entries, ..Ledger::new(&[0], 2, 2) };
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut acks, mut read) = (acks.iter().peekable(), [0, 0]);
        while acks.peek().is_some() || read != [log.len(); 2] {
            let actor = random.usize(..3);
            if actor < 2 && read[actor] < log.len() {
                let seen = Seen {
                    offset: 2 * read[actor] as i64,
                    records: 2,
                    crc: log[read[actor]],
                    at: 0,
                };
                read[actor] += 1;
                ledger.read(actor, 0, seen, |_, _| {})?;
            } else if let Some(&(offset, crc)) = acks.next() {
                let due = Due { records: 2, ..Due::default() };
                let ack = Ack { producer: crc as usize / 10, serial: crc.into(), crc, due, at: 0 };
                ledger.acknowledge(0, offset, ack, |_, _| {})?;
            }
        }
        let check = ledger.close()?;
        assert_eq!(ledger.entries, 0);
        Ok(check)
    }

    /// fastrand does not promise its numbers across versions.
    #[test]
    fn digests_stay_those_of_ledgers_that_are_already_saved() {
        assert_eq!(digest(5, 0xdead_beef), 0xccb0_5a58_6995_eeb2);
    }

    #[test]
    fn only_the_log_that_was_acknowledged_passes_however_reads_and_answers_interleave() {
        let honest = [(0, 1), (4, 2), (6, 3), (2, 11)];
        for (seed, exact) in (0..200).zip([0, 100].into_iter().cycle()) {
            assert_eq!(verdict(exact, &honest, &[1, 11, 2, 3], seed).unwrap().verified_records, 16);
            let fails = |acks: &[_], log: &[_], word: &str| {
                let failure = verdict(exact, acks, log, seed).unwrap_err();
                assert!(
                    failure.exit_code() == 3 && failure.to_string().contains(word),
                    "{failure}"
                );
            };
            fails(&honest, &[1, 11, 2], "lost");
            fails(&honest, &[1, 11, 3, 2], "reordered");
            fails(&honest, &[1, 11, 9, 3], "altered");
            fails(&honest, &[1, 11, 2, 3, 3], "offset 8: the log holds");
            fails(&[(0, 1), (4, 2)], &[1, 1, 2], "offset 2: the log holds");
            fails(&[(2, 1), (0, 2)], &[2, 1], "offset 2: reordered");
            fails(&[(0, 1), (0, 2)], &[], "offset 0: the broker acknowledged two");
        }
    }
}
