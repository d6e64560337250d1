//! Uses one partition as a producer, a follower and consumers would, and holds it to its model.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytes::Bytes;
use corelog_wire::batch::{Batch, BatchBuilder};
use corelog_wire::compression::Compression;
use corelog_wire::{LeaderEpoch, Offset, PartitionId, ProducerId};
use tokio::sync::oneshot;

use super::ledger::Ledger;
use super::model::{Cut, Model, SERIALS};
use super::run::World;
use crate::{
    Ack, Append, AppendError, AppendRules, Appended, Bounds, Oversize, Placement, Read, ReadError,
    Store, Transfer,
};

/// What outlives a crash.
pub struct Subject {
    pub id: PartitionId,
    pub rules: AppendRules,
    pub model: RefCell<Model>,
    pub epoch: Cell<i32>,
    pub serial: Cell<i64>,
    /// The storage remembers no retry of a batch that was sent before a cut.
    pub first_retryable: Cell<i64>,
    pub is_deleted: Cell<bool>,
    /// A partition that is cleaned is held to this, in place of `model`.
    pub ledger: Option<RefCell<Ledger>>,
    /// Each cleaning that is under way holds a clone.
    pub cleaners: Rc<()>,
}

#[derive(Clone)]
pub struct Client {
    pub world: Rc<World>,
    pub subject: Rc<Subject>,
    pub store: Rc<Store>,
}

/// The partition reported damage that a flipped bit explains, or was deleted.
pub struct Gone;

impl Client {
    pub async fn write_for_ever(self) -> Result<(), Gone> {
        let executor = &self.world.executor;
        loop {
            self.verify().await?;
            let is_follower = executor.one_in(4);
            let mut burst = Burst::after(&self.subject.model.borrow());
            for _ in 0..1 + executor.below(40) {
                self.send(&mut burst, is_follower);
                if !executor.one_in(3) {
                    executor.pause_up_to(executor.pick(&[100, 1000, 5000])).await;
                }
            }
            if executor.one_in(6) {
                self.cut(&burst).await;
            }
            burst.wait(&self.world).await;
            if executor.one_in(10) {
                executor.pause_up_to(executor.pick(&[500_000, 60_000_000])).await;
            }
        }
    }

    fn send(&self, burst: &mut Burst, is_follower: bool) {
        let (executor, subject) = (&self.world.executor, &self.subject);
        subject.epoch.set(subject.epoch.get() + i32::from(executor.one_in(20)));
        let serial = subject.serial.replace(subject.serial.get() + 1);
        let timestamp = (serial + executor.below(20) as i64) * SERIALS + serial;
        let mut builder =
            BatchBuilder::new(Compression::None).producer(ProducerId(1), 0, burst.sequence);
        let longest = executor.pick(&[20, 20, 300, 300, 3000, 20_000]);
        for _ in 0..1 + executor.below(3) {
            let mut value = vec![0; 8 + executor.below(longest)];
            executor.fill(&mut value);
            builder.push(timestamp, None, Some(&value), &[]);
        }
        let mut batch = Batch::parse(builder.finish()).unwrap();
        let epoch = LeaderEpoch(subject.epoch.get());
        batch.header.leader_epoch = epoch;
        batch.header.base_offset =
            burst.offset + if is_follower { executor.pick(&[0, 0, 7]) } else { 0 };
        (burst.offset, burst.sequence) =
            (batch.header.end_offset(), batch.header.last_sequence() + 1);
        subject.model.borrow_mut().sent(&batch);

        let placement = if is_follower { Placement::AsGiven } else { Placement::Next(epoch) };
        let answer = self.append(batch.clone(), placement);
        let (client, unanswered) = (self.clone(), burst.unanswered.clone());
        let faults_before = burst.faults.get_or_insert(self.world.faults()).to_owned();
        unanswered.set(unanswered.get() + 1);
        executor.start(async move {
            match answer.await {
                Ok(appended) => {
                    batch.header.base_offset = appended.base_offset;
                    client.subject.model.borrow_mut().promise(batch);
                    client.world.count("acknowledged batches");
                }
                Err(error) => {
                    let has_cause =
                        client.world.is_faulty() || client.world.faults() != faults_before;
                    assert!(has_cause || client.subject.is_deleted.get(), "refused: {error}");
                    client.world.count("refused batches");
                }
            }
            unanswered.set(unanswered.get() - 1);
        });
    }

    pub fn append(
        &self,
        batch: Batch,
        placement: Placement,
    ) -> impl Future<Output = Result<Appended, AppendError>> + use<> {
        let (partition, rules, (reply, answer)) =
            (self.subject.id, self.subject.rules, oneshot::channel());
        self.store.append(
            vec![Append {
                partition,
                batch,
                placement,
                ack: Ack::Synced,
                rules,
                transaction: None,
            }],
            reply,
        );
        async { answer.await.unwrap()[0] }
    }

    /// Truncates or restarts the log, behind the appends that are still in flight.
    async fn cut(&self, burst: &Burst) {
        let (executor, subject) = (&self.world.executor, &self.subject);
        let start = subject.model.borrow().start;
        let anywhere = start + executor.below((burst.offset - start) as usize + 1) as i64;
        let near_end = (burst.offset + -(executor.below(12) as i64)).max(Offset(0));
        let cut = executor.pick(&[
            Cut::Truncate(anywhere),
            Cut::Truncate(near_end),
            Cut::Truncate(near_end),
            Cut::Restart(burst.offset + 1000),
        ]);
        subject.first_retryable.set(subject.serial.get());
        {
            let mut model = subject.model.borrow_mut();
            (model.cutting, model.version) = (Some(cut), model.version + 1);
        }
        let result = match cut {
            Cut::Truncate(offset) => self.store.truncate(subject.id, offset).await,
            Cut::Restart(offset) => self.store.restart_at(subject.id, offset).await,
        };
        burst.wait(&self.world).await;
        if let Ok(bounds) = result {
            let mut model = subject.model.borrow_mut();
            model.apply(cut, bounds.log_start, bounds.log_end);
            model.cutting = None;
            self.world.count("truncations and restarts");
        }
    }

    /// Waits for the partition to be at rest, and compares all of it with the model.
    pub async fn verify(&self) -> Result<(), Gone> {
        let mut waits = 0;
        loop {
            let faults = self.world.faults();
            match self.try_verify().await {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(_) if self.subject.is_deleted.get() => return Err(Gone),
                Err(ReadError::Unreadable | ReadError::Offline) if self.may_be_damaged() => {
                    waits += 1;
                    if waits > 20 {
                        self.world.count("damage reported");
                        return Err(Gone);
                    }
                }
                Err(ReadError::Offline) => assert!(
                    self.world.disk.eio_count.get() > 0 || self.world.disk.enospc_count.get() > 0
                ),
                Err(error) => assert_ne!(self.world.faults(), faults, "{error}"),
            }
            self.world.executor.pause_up_to(200_000).await;
        }
    }

    async fn try_verify(&self) -> Result<bool, ReadError> {
        let (id, model) = (self.subject.id, &self.subject.model);
        let bounds = self.store.bounds(id)?;
        if bounds.high_watermark < bounds.log_end || !self.resolve_cut().await? {
            return Ok(false);
        }
        if self.store.bounds(id)? != bounds {
            return Ok(false);
        }
        assert_eq!(bounds.log_start, model.borrow().start, "the log start moved");
        assert!(bounds.log_end >= model.borrow().end(), "promised records are gone");
        // The old part of a long log is read only now and then.
        let reads_all = self.world.is_ending.get() || self.world.executor.one_in(4);
        let mut offset = if reads_all { bounds.log_start } else { self.last_certain_offset() };
        while offset < bounds.log_end {
            let next = self.read(offset, 1 << 20, Oversize::Allow).await?;
            assert!(next > offset, "a read below the high watermark returned nothing");
            offset = next;
        }
        assert_eq!(bounds.log_end, model.borrow().end());
        model.borrow_mut().settle();
        self.verify_searches().await?;
        self.verify_retries(bounds).await;
        Ok(true)
    }

    /// An offset below which the model knows every batch.
    fn last_certain_offset(&self) -> Offset {
        let model = self.subject.model.borrow();
        model.headers().rev().nth(40).map_or(model.start, |header| header.base_offset)
    }

    /// After a cut with no answer, the log must be as before it or as after it.
    async fn resolve_cut(&self) -> Result<bool, ReadError> {
        let Some(cut) = self.subject.model.borrow().cutting else { return Ok(true) };
        // Cutting nothing waits for a cut that is still under way.
        let Ok(bounds) = self.store.truncate(self.subject.id, Offset(i64::MAX)).await else {
            return self.store.bounds(self.subject.id).map(|_| false);
        };
        let mut model = self.subject.model.borrow_mut();
        if bounds.log_start != model.start || bounds.log_end < model.end() {
            model.apply(cut, bounds.log_start, bounds.log_end);
        }
        model.cutting = None;
        Ok(true)
    }

    async fn verify_searches(&self) -> Result<(), ReadError> {
        let (executor, subject) = (&self.world.executor, &self.subject);
        let timestamp = executor.below(subject.serial.get() as usize + 30) as i64 * SERIALS;
        let found = self.store.find_time(subject.id, timestamp).await?;
        let largest = self.store.max_timestamp(subject.id).await?;
        let model = subject.model.borrow();
        let expected = model.headers().find(|header| header.max_timestamp >= timestamp);
        let expected = expected.map(|header| (header.base_offset, header.max_timestamp));
        assert_eq!(found.and_then(|found| found.record()), expected);
        let latest = model.headers().map(|header| header.max_timestamp).max();
        assert_eq!(largest, latest);
        let epoch = LeaderEpoch(executor.below(subject.epoch.get() as usize + 1) as i32);
        assert_eq!(self.store.end_of_epoch(subject.id, epoch)?.1, model.end_of_epoch(epoch));
        Ok(())
    }

    async fn verify_retries(&self, bounds: Bounds) {
        let retry = {
            let model = self.subject.model.borrow();
            let last = model.promised.values().rev().nth(self.world.executor.below(5));
            last.filter(|batch| {
                batch.header.base_timestamp % SERIALS >= self.subject.first_retryable.get()
            })
            .cloned()
        };
        let Some(batch) = retry else { return };
        let (original, epoch) = (batch.header.base_offset, LeaderEpoch(self.subject.epoch.get()));
        match self.append(batch, Placement::Next(epoch)).await {
            Ok(appended) => assert_eq!(appended.base_offset, original, "a retry was appended"),
            Err(error) => {
                assert!(!matches!(error, AppendError::Sequence(_)), "{error} in {bounds:?}")
            }
        }
        self.world.count("retries");
    }

    pub async fn read_for_ever(self) {
        let (executor, model) = (&self.world.executor, &self.subject.model);
        let mut offset = Offset(0);
        for _ in 0..300 {
            executor.pause_up_to(3000).await;
            let Ok(bounds) = self.store.bounds(self.subject.id) else { continue };
            if executor.one_in(10) || !(bounds.log_start..=bounds.log_end).contains(&offset) {
                offset = bounds.log_start
                    + executor.below((bounds.log_end - bounds.log_start) as usize + 1) as i64;
            }
            let (faults, version) = (self.world.faults(), model.borrow().version);
            let oversize = executor.pick(&[Oversize::Allow, Oversize::Refuse]);
            match self.read(offset, executor.pick(&[0, 500, 5000, 50_000]), oversize).await {
                Ok(next) => offset = next,
                Err(ReadError::Unreadable) if model.borrow().version == version => {
                    assert!(self.may_be_damaged() || self.world.faults() != faults, "unreadable");
                }
                Err(_) => {}
            }
        }
    }

    /// Reads once and checks the result. Returns the offset after it.
    async fn read(
        &self,
        offset: Offset,
        max_bytes: usize,
        oversize: Oversize,
    ) -> Result<Offset, ReadError> {
        let (world, model) = (&self.world, &self.subject.model);
        let version = Some(model.borrow().version).filter(|_| model.borrow().cutting.is_none());
        let transfer = world.executor.pick(&[Transfer::Checked, Transfer::Splice]);
        let read = Read { partition: self.subject.id, offset, max_bytes, oversize, transfer };
        let records = self.store.read(read).await?;
        let mut bytes = records.memory.concat();
        if let Some(range) = &records.file {
            // Nobody checks spliced bytes, so only there may a flipped bit reach a reader.
            if self.may_be_damaged() {
                return Box::pin(self.read(offset, max_bytes, oversize)).await;
            }
            let file = world.disk.file(&range.path).expect("a range names a file that exists");
            bytes.extend(&file.borrow().bytes[range.position as usize..][..range.len]);
            world.count("spliced reads");
        }
        if version != Some(model.borrow().version) {
            return Ok(offset);
        }
        let bytes = Bytes::from(bytes);
        let is_one_batch = crate::log::segment::batches(&bytes).count() == 1;
        assert!(bytes.len() <= max_bytes || (is_one_batch && oversize == Oversize::Allow));
        let next = model.borrow_mut().saw(offset, &bytes);
        assert_eq!(next, records.next);
        assert!(bytes.is_empty() || next <= records.bounds.high_watermark);
        Ok(next)
    }

    pub fn may_be_damaged(&self) -> bool {
        self.world.may_be_damaged(self.subject.id)
    }
}

/// Appends that are sent without waiting for each other.
struct Burst {
    offset: Offset,
    sequence: i32,
    unanswered: Rc<Cell<usize>>,
    /// The count of faults when the first was sent.
    faults: Option<u64>,
}

impl Burst {
    fn after(model: &Model) -> Burst {
        let sequence = model.headers().next_back().map_or(0, |last| last.last_sequence() + 1);
        Burst { offset: model.end(), sequence, unanswered: Rc::default(), faults: None }
    }

    async fn wait(&self, world: &World) {
        let mut pauses = 0;
        while self.unanswered.get() > 0 {
            pauses += 1;
            assert!(pauses < 500 || world.is_faulty(), "appends have stalled on a sound disk");
            world.executor.pause_up_to(10_000).await;
        }
    }
}
