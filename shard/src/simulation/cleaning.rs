//! Uses a partition as producers, a cleaner and a consumer would, all at once, and holds it to its
//! ledger.

use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;
use corelog_wire::batch::{Batch, BatchBuilder, Record};
use corelog_wire::compression::Compression;
use corelog_wire::{LeaderEpoch, Offset, ProducerId};

use super::client::Client;
use super::executor::Executor;
use super::ledger::{FUTURE_MS, Ledger};
use crate::log::segment::batches;
use crate::{AppendError, Compaction, Oversize, Placement, Read, ReadError, Retention, Transfer};

pub fn new_ledger(executor: &Executor) -> Ledger {
    let compaction = Compaction {
        min_lag_ms: 0,
        max_lag_ms: executor.pick(&[10, i64::MAX]),
        tombstone_ms: executor.pick(&[0, 0, i64::MAX]),
        min_dirty_ratio: executor.pick(&[0.0, 0.5]),
        segment_bytes: executor.pick(&[1, 10 << 10, 1 << 20]),
    };
    let retention = Retention {
        max_age_ms: executor.pick(&[None, None, Some(0)]),
        max_bytes: executor.pick(&[None, None, Some(10 << 10)]),
    };
    let mut ledger = Ledger::default();
    (ledger.retention, ledger.compaction) =
        (retention, (!executor.one_in(4)).then_some(compaction));
    ledger
}

impl Client {
    fn ledger(&self) -> &RefCell<Ledger> {
        self.subject.ledger.as_ref().expect("the partition is cleaned")
    }

    pub async fn produce_keys_for_ever(self) {
        let (executor, ledger) = (&self.world.executor, self.ledger());
        while !self.subject.is_deleted.get() {
            if ledger.borrow().unanswered.is_none() {
                let batch = self.keyed_batch();
                ledger.borrow_mut().send(batch);
            }
            let batch = ledger.borrow().unanswered.clone().unwrap();
            let offset = batch.header.base_offset;
            match self.append(batch, Placement::Next(LeaderEpoch(0))).await {
                Ok(appended) => {
                    assert_eq!(appended.base_offset, offset, "a record was lost or doubled");
                    ledger.borrow_mut().unanswered = None;
                }
                Err(error) => {
                    assert!(!matches!(error, AppendError::Sequence(_)), "{error}");
                    executor.pause_up_to(50_000).await;
                }
            }
        }
    }

    fn keyed_batch(&self) -> Batch {
        let executor = &self.world.executor;
        let producer = ProducerId(executor.pick(&[1, 1, 1, 1, 1, 2, 2, 3]));
        let sequence =
            self.ledger().borrow().last_of(producer).map_or(0, |b| b.last_sequence() + 1);
        let codec = executor.pick(&[Compression::None, Compression::Lz4, Compression::Snappy]);
        let mut builder = BatchBuilder::new(codec).producer(producer, 0, sequence);
        for _ in 0..1 + executor.below(5) {
            let key = [executor.below(executor.pick(&[4, 30])) as u8];
            let mut value = vec![0; executor.below(executor.pick(&[20, 1000]))];
            executor.fill(&mut value);
            let timestamp = executor.below(30) as i64 + i64::from(executor.one_in(40)) * FUTURE_MS;
            let (has_key, has_value) = (!executor.one_in(30), !executor.one_in(5));
            builder.push(timestamp, has_key.then_some(&key), has_value.then_some(&value), &[]);
        }
        Batch::parse(builder.finish()).unwrap()
    }

    /// Two of these run at once, as a node's retention and compaction do.
    pub async fn clean_for_ever(self) {
        let (executor, ledger, id) = (&self.world.executor, self.ledger(), self.subject.id);
        while !self.subject.is_deleted.get() {
            executor.pause_up_to(executor.pick(&[2000, 50_000])).await;
            let (retention, compaction) = (ledger.borrow().retention, ledger.borrow().compaction);
            let _running = self.subject.cleaners.clone();
            ledger.borrow_mut().cleanings += 1;
            match (executor.below(12), compaction) {
                (0, _) => self.delete_some_records().await,
                (4.., Some(rules)) => {
                    let is_wanted = || !executor.one_in(200);
                    if let Some(done) =
                        self.store.compact(id, rules, Offset(i64::MAX), &is_wanted).await
                    {
                        ledger.borrow_mut().compacted(done.clean_end);
                        self.world.count("compactions");
                        if done.passes > 1 {
                            self.world.count("compactions of several passes");
                        }
                    }
                }
                _ => self.store.retain(id, retention).await,
            }
        }
    }

    async fn delete_some_records(&self) {
        let (ledger, id) = (self.ledger(), self.subject.id);
        let Ok(bounds) = self.store.bounds(id) else { return };
        let offset = bounds.log_start + self.world.executor.below(10) as i64;
        let offset = offset.min(bounds.high_watermark);
        let asked_start = ledger.borrow().asked_start.max(offset);
        ledger.borrow_mut().asked_start = asked_start;
        if let Ok(start) = self.store.delete_records(id, Some(offset)).await {
            assert!(start >= offset);
            let start = ledger.borrow().start.max(offset);
            ledger.borrow_mut().start = start;
            self.world.count("deletions of records");
        }
    }

    pub async fn consume_for_ever(self) {
        while !self.subject.is_deleted.get() {
            self.world.executor.pause_up_to(30_000).await;
            self.verify_cleaned().await;
        }
    }

    /// Reads the whole log once, unless a fault or the log start gets in the way.
    pub async fn verify_cleaned(&self) {
        let faults = self.world.faults();
        match self.consume().await {
            Ok(()) => {}
            Err(_) if self.subject.is_deleted.get() || self.may_be_damaged() => {}
            Err(ReadError::OutOfRange) => assert!(!self.world.is_ending.get()),
            Err(ReadError::Offline) => {
                assert!(!self.world.is_ending.get(), "it is offline on a sound disk");
                assert!(self.world.faults() > 0, "it is offline for no reason");
            }
            Err(error) => assert_ne!(self.world.faults(), faults, "{error}"),
        }
    }

    async fn consume(&self) -> Result<(), ReadError> {
        let (ledger, id) = (self.ledger(), self.subject.id);
        let bounds = self.store.bounds(id)?;
        assert!(bounds.high_watermark >= ledger.borrow().acknowledged_end(), "records are gone");
        if bounds.log_start > ledger.borrow().start.max(ledger.borrow().asked_start) {
            self.world.count("removals by retention");
        }
        ledger.borrow_mut().saw_start(bounds.log_start, bounds.high_watermark);
        let is_quiet = Rc::strong_count(&self.subject.cleaners) == 1;
        let cleanings = ledger.borrow().cleanings;
        let (mut offset, mut seen) = (bounds.log_start, Vec::new());
        while offset < bounds.high_watermark {
            offset = self.fetch(offset, &mut seen).await?;
        }
        let timestamp = self.world.executor.below(35) as i64;
        let found = self.store.find_time(id, timestamp).await?.and_then(|found| found.record());
        let largest = self.store.max_timestamp(id).await?;
        // Records may have come since, and those are later than all that were seen.
        if is_quiet && cleanings == ledger.borrow().cleanings {
            let later: Vec<_> =
                ledger.borrow().records.range(offset..).map(|(_, later)| later.clone()).collect();
            let first = |records: &[Record]| {
                let first = records.iter().find(|record| record.timestamp >= timestamp);
                first.map(|record| (record.offset, record.timestamp))
            };
            assert!(found == first(&seen) || found == first(&seen).or(first(&later)));
            let of_seen = seen.iter().map(|record| record.timestamp).max();
            let is_later = later.iter().any(|record| Some(record.timestamp) == largest);
            // A batch that compaction has emptied has the timestamp -1.
            let largest = largest.filter(|&timestamp| timestamp >= 0);
            assert!(largest == of_seen || (largest > of_seen && is_later), "{largest:?}");
            self.world.count("searches of cleaned logs");
        }
        Ok(())
    }

    /// Adds the records of one read to `seen`, and returns the offset after them.
    async fn fetch(&self, offset: Offset, seen: &mut Vec<Record>) -> Result<Offset, ReadError> {
        let (world, ledger, partition) = (&self.world, self.ledger(), self.subject.id);
        let gone = ledger.borrow().gone.clone();
        let (max_bytes, oversize) = (world.executor.pick(&[1000, 20_000]), Oversize::Allow);
        let transfer = world.executor.pick(&[Transfer::Checked, Transfer::Splice]);
        let read = Read { partition, offset, max_bytes, oversize, transfer };
        let records = self.store.read(read).await?;
        let mut bytes = records.memory.concat();
        if let Some(range) = &records.file {
            world.executor.pause_up_to(5000).await;
            if self.may_be_damaged() || self.subject.is_deleted.get() {
                return Err(ReadError::Unreadable);
            }
            // A repair removes what it does not know, whoever is reading it.
            let file = world.disk.file(&range.path).map_err(|_| {
                assert!(world.faults() > 0, "a file was removed under its reader");
                ReadError::Offline
            })?;
            bytes.extend(&file.borrow().bytes[range.position as usize..][..range.len]);
        }
        let (bytes, next, now) = (Bytes::from(bytes), records.next, self.store.bounds(partition)?);
        assert!(next > offset, "a read below the high watermark returned nothing");
        let batches: Vec<_> =
            batches(&bytes).map(|(place, _)| Batch::parse(bytes.slice(place)).unwrap()).collect();
        let offsets = offset.max(now.log_start).min(next)..next;
        ledger.borrow_mut().saw(offsets, &batches, now.high_watermark);
        for record in batches.iter().flat_map(|batch| batch.records().unwrap()) {
            if record.offset >= offset {
                assert!(!gone.contains(&record.offset), "back from the dead: {record:?}");
                seen.push(record);
            }
        }
        Ok(next)
    }
}
