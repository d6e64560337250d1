//! What the cluster's simulation does not reach, or not for sure.

use std::collections::BTreeMap;
use std::sync::Arc;

use corelog_wire::batch::{Batch, BatchBuilder, Marker};
use corelog_wire::compression::Compression;
use corelog_wire::{LeaderEpoch, NodeId, Offset, PartitionId, ProducerId, TopicId};
use kafka_protocol::ResponseError::{
    ConcurrentTransactions, InvalidProducerIdMapping, InvalidTxnState, ProducerFenced,
};
use uuid::Uuid;

use super::{
    Answer, Config, Coordinator, Effects, Enlisted, Ledger, LedgerError, Producer, Reply, Request,
    Step, Transaction, record,
};
use crate::coordinator::Ticket;
use crate::limits::MARKERS_PATIENCE_MS;
use crate::metadata::tests::Cluster;
use crate::metadata::{Image, Partition, Record, Topic};

const ID: &str = "id";
const TIMEOUT_MS: i32 = 5_000;
const PARTITION: PartitionId = PartitionId { topic: TopicId(Uuid::from_u128(1)), index: 0 };

const EXHAUSTED: Producer = at(i16::MAX - 1);
const RENEWED: Producer = Producer { id: ProducerId(2), epoch: 0 };

/// The spare that a retry brings. It must go unused.
const UNUSED: ProducerId = ProducerId(3);

const fn at(epoch: i16) -> Producer {
    Producer { id: ProducerId(1), epoch }
}

fn init(known: Producer, spare: ProducerId) -> Step {
    Step::Init { timeout_ms: TIMEOUT_MS, known: Some(known), spare }
}

fn enlist(producer: Producer) -> Step {
    Step::Enlist { producer, partitions: vec![PARTITION], adds: true }
}

fn end(producer: Producer, is_commit: bool, spare: ProducerId) -> Step {
    Step::End { producer, is_commit, bumps: true, spare: Some(spare) }
}

fn becomes(producer: Producer) -> Option<Reply> {
    Some(Ok(Answer::Producer(producer)))
}

fn joins(number: u64) -> Option<Reply> {
    Some(Ok(Answer::Enlisted(Enlisted { number, strangers: Vec::new() })))
}

fn load(log: &Effects) -> Coordinator {
    let config = Config { max_timeout_ms: TIMEOUT_MS, expiration_ms: 1_000_000 };
    let mut coordinator = Coordinator::new(config, LeaderEpoch(0));
    for (key, value) in &log.records {
        coordinator.replay(key, value.as_deref()).unwrap();
    }
    coordinator
}

fn describe(coordinator: &mut Coordinator) -> Reply {
    let (request, mut effects) = (Request::Describe(ID.into()), Effects::default());
    coordinator.handle(Ticket(0), request, &Image::default(), 0, &mut effects);
    effects.replies.remove(0).1
}

/// A coordinator of one id. After every call its records must replay to its state.
struct Rig {
    coordinator: Coordinator,
    effects: Effects,
    image: Image,
    now_ms: i64,
}

impl Rig {
    fn new(producer: Producer) -> Rig {
        let mut controller = Cluster::of(1).controller;
        let partitions = vec![Arc::new(Partition::new(vec![NodeId(1)], 1))];
        let (id, name) = (PARTITION.topic, "t".to_owned());
        let topic = Topic { id, name, partitions, settings: BTreeMap::new() };
        controller.apply(Record::TopicCreated(Arc::new(topic)));
        let idle = Transaction { producer, ..Transaction::new(producer.id, TIMEOUT_MS) };
        let effects =
            Effects { records: vec![record::encode(ID, Some(&idle))], ..Effects::default() };
        Rig { coordinator: load(&effects), effects, image: controller.image().clone(), now_ms: 0 }
    }

    fn in_transaction(producer: Producer) -> Rig {
        let mut rig = Rig::new(producer);
        assert_eq!(rig.step(enlist(producer)), joins(1));
        rig
    }

    fn step(&mut self, step: Step) -> Option<Reply> {
        let request = Request::Step(ID.into(), step);
        self.coordinator.handle(Ticket(1), request, &self.image, self.now_ms, &mut self.effects);
        self.reply()
    }

    /// Completes the errand, which must have this epoch and outcome.
    fn mark(&mut self, epoch: i16, is_commit: bool) -> Option<Reply> {
        let marker = self.effects.errands.pop().expect("markers are due").marker;
        assert_eq!((marker.producer_epoch, marker.is_commit), (epoch, is_commit));
        let request = Request::Marked(ID.into(), marker);
        self.coordinator.handle(Ticket(0), request, &self.image, self.now_ms, &mut self.effects);
        self.reply()
    }

    fn pass(&mut self, milliseconds: i64) -> Option<Reply> {
        self.now_ms += milliseconds;
        self.coordinator.on_timer(self.now_ms, &mut self.effects);
        self.reply()
    }

    /// To the last step.
    fn reply(&mut self) -> Option<Reply> {
        assert_eq!(describe(&mut load(&self.effects)), describe(&mut self.coordinator));
        let mut replies = std::mem::take(&mut self.effects.replies).into_iter();
        replies.find(|(ticket, _)| *ticket == Ticket(1)).map(|(_, reply)| reply)
    }
}

#[test]
fn ending_in_the_last_epoch_gives_one_new_id() {
    let mut rig = Rig::in_transaction(EXHAUSTED);
    assert_eq!(rig.step(end(EXHAUSTED, true, RENEWED.id)), becomes(RENEWED));
    assert_eq!(rig.step(end(EXHAUSTED, true, UNUSED)), becomes(RENEWED));
    assert_eq!(rig.mark(i16::MAX, true), None);
    assert_eq!(rig.step(end(EXHAUSTED, true, UNUSED)), becomes(RENEWED));
    assert_eq!(rig.step(enlist(EXHAUSTED)), Some(Err(InvalidProducerIdMapping)));
    assert_eq!(rig.step(enlist(RENEWED)), joins(2));
}

#[test]
fn starting_again_in_the_last_epoch_gives_one_new_id() {
    let mut rig = Rig::new(EXHAUSTED);
    assert_eq!(rig.step(init(EXHAUSTED, RENEWED.id)), becomes(RENEWED));
    assert_eq!(rig.step(init(EXHAUSTED, UNUSED)), becomes(RENEWED));
    assert_eq!(rig.step(enlist(RENEWED)), joins(1));
}

#[test]
fn a_timeout_in_the_last_epoch_leaves_the_new_id_to_the_next_start_or_abort() {
    let recoveries: [fn(ProducerId) -> Step; 2] =
        [|spare| init(EXHAUSTED, spare), |spare| end(EXHAUSTED, false, spare)];
    for recover in recoveries {
        let mut rig = Rig::in_transaction(EXHAUSTED);
        assert_eq!(rig.pass(TIMEOUT_MS.into()), None);
        assert_eq!(rig.step(enlist(EXHAUSTED)), Some(Err(ProducerFenced)));
        assert_eq!(rig.step(end(EXHAUSTED, true, UNUSED)), Some(Err(InvalidTxnState)));
        assert_eq!(rig.step(recover(RENEWED.id)), None);
        assert_eq!(rig.mark(i16::MAX, false), becomes(RENEWED));
        assert_eq!(rig.step(recover(UNUSED)), becomes(RENEWED));
        assert_eq!(rig.step(enlist(RENEWED)), joins(2));
    }
}

#[test]
fn a_loaded_coordinator_keeps_the_timeout_and_sends_the_markers_again() {
    let mut rig = Rig::in_transaction(at(0));
    assert_eq!(load(&rig.effects).next_deadline_ms(), Some(i64::from(TIMEOUT_MS)));
    assert_eq!(rig.step(end(at(0), true, UNUSED)), becomes(at(1)));
    let sent = rig.effects.errands.remove(0);
    load(&rig.effects).on_loaded(&mut rig.effects);
    let again = rig.effects.errands.remove(0);
    assert_eq!((again.marker, again.partitions), (sent.marker, vec![PARTITION]));
}

#[test]
fn a_fenced_producer_gets_no_new_epoch_while_its_successor_waits() {
    let mut rig = Rig::in_transaction(at(0));
    assert_eq!(rig.step(Step::Init { timeout_ms: TIMEOUT_MS, known: None, spare: UNUSED }), None);
    assert_eq!(rig.step(end(at(0), false, UNUSED)), Some(Err(ProducerFenced)));
    assert_eq!(rig.step(init(at(0), UNUSED)), Some(Err(ProducerFenced)));
}

#[test]
fn a_later_coordinator_uses_no_number_that_a_lost_record_may_have_had() {
    let mut rig = Rig::new(at(0));
    let config = Config { max_timeout_ms: TIMEOUT_MS, expiration_ms: 1_000_000 };
    rig.coordinator = Coordinator::new(config, LeaderEpoch(1));
    let (key, value) = &rig.effects.records[0];
    rig.coordinator.replay(key, value.as_deref()).unwrap();
    assert_eq!(rig.step(enlist(at(0))), joins((1 << 32) + 1));
}

#[test]
fn a_step_waits_for_the_markers_until_its_deadline() {
    let mut rig = Rig::in_transaction(at(0));
    assert_eq!(rig.step(end(at(0), true, UNUSED)), becomes(at(1)));
    assert_eq!(rig.step(enlist(at(1))), None);
    assert_eq!(rig.pass(MARKERS_PATIENCE_MS - 1), None);
    assert_eq!(rig.pass(1), Some(Err(ConcurrentTransactions)));
    assert_eq!(rig.step(enlist(at(1))), None);
    assert_eq!(rig.mark(1, true), joins(2));
}

fn records(producer: i64) -> Batch {
    let mut builder =
        BatchBuilder::new(Compression::None).producer(ProducerId(producer), 0, 0).transactional();
    builder.push(0, None, None, &[]);
    Batch::parse(builder.finish()).unwrap()
}

fn marker(producer: i64, number: u64, is_commit: bool) -> Marker {
    let (producer_id, number) = (ProducerId(producer), Some(number));
    Marker { producer_id, producer_epoch: 0, is_commit, coordinator_epoch: 0, number }
}

fn apply(ledger: &mut Ledger, offset: i64, mut batch: Batch) {
    batch.header.base_offset = Offset(offset);
    ledger.apply(&batch.header, &batch.body, 0);
}

#[test]
fn a_marker_that_is_cut_opens_its_transaction_again() {
    for is_commit in [true, false] {
        let (mut ledger, marker) = (Ledger::default(), marker(1, 1, is_commit));
        apply(&mut ledger, 0, records(1));
        apply(&mut ledger, 1, marker.to_batch(0));
        ledger.settle(Offset(1));
        ledger.truncate(Offset(1), Offset(0));
        assert_eq!(ledger.last_stable(Offset(1)), Offset(0));
        assert!(ledger.aborted_in(Offset(0)..Offset(1)).is_empty());
        assert_eq!(ledger.check(&records(1).header, None), Err(LedgerError::Unverified));
        assert_eq!(ledger.wants(&marker), Ok(true));
        apply(&mut ledger, 1, marker.to_batch(0));
        assert_eq!(ledger.last_stable(Offset(2)), Offset(2));
        assert_eq!(ledger.aborted_in(Offset(0)..Offset(1)).is_empty(), is_commit);
    }
}

#[test]
fn a_late_marker_does_not_end_the_next_transaction() {
    let mut ledger = Ledger::default();
    apply(&mut ledger, 0, records(1));
    apply(&mut ledger, 1, marker(1, 1, true).to_batch(0));
    apply(&mut ledger, 2, records(1));
    assert_eq!(ledger.wants(&marker(1, 1, true)), Ok(false));
    assert_eq!(ledger.wants(&marker(1, 2, false)), Ok(true));
}

#[test]
fn a_verification_that_its_marker_overtook_opens_nothing() {
    let mut ledger = Ledger::default();
    apply(&mut ledger, 0, marker(1, 1, false).to_batch(0));
    assert_eq!(ledger.check(&records(1).header, Some(1)), Err(LedgerError::Unverified));
    assert_eq!(ledger.check(&records(1).header, Some(2)), Ok(()));
}

/// At each offset a producer, and the outcome if it is a marker.
type Log = Vec<(i64, Option<bool>)>;

/// Each transaction's first offset, in order, with its marker's offset and its outcome.
fn transactions_in(log: &Log) -> BTreeMap<i64, Option<(i64, bool)>> {
    let (mut open, mut all) = (BTreeMap::new(), BTreeMap::new());
    for (offset, &(producer, outcome)) in (0_i64..).zip(log) {
        let first = match outcome {
            None => Some(*open.entry(producer).or_insert(offset)),
            Some(_) => open.remove(&producer),
        };
        all.extend(first.map(|first| (first, outcome.map(|is_commit| (offset, is_commit)))));
    }
    all
}

#[test]
fn aborted_transactions_and_the_last_stable_offset_follow_from_the_log() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut ledger, mut log) = (Ledger::default(), Log::new());
        for number in 1..100 {
            let producer = random.i64(0..4);
            let outcome = [None, None, Some(true), Some(false)][random.usize(..4)];
            let batch = outcome.map(|is_commit| marker(producer, number, is_commit).to_batch(0));
            apply(&mut ledger, log.len() as i64, batch.unwrap_or_else(|| records(producer)));
            log.push((producer, outcome));
            if random.u8(..16) == 0 {
                log.truncate(log.len().saturating_sub(random.usize(..10)));
                ledger.truncate(Offset(log.len() as i64), Offset(0));
            }

            let from = random.i64(0..=log.len() as i64);
            let to = random.i64(from..=log.len() as i64);
            let (mut aborted, mut stable) = (Vec::new(), to);
            for (first, ending) in transactions_in(&log) {
                if ending.is_none_or(|(marker, _)| marker >= to) {
                    stable = stable.min(first);
                }
                if let Some((marker, false)) = ending
                    && from < to
                    && first < to
                    && marker >= from
                {
                    aborted.push((first, marker));
                }
            }
            let found = ledger.aborted_in(Offset(from)..Offset(to));
            let found = Vec::from_iter(found.iter().map(|it| (it.first.0, it.marker.0)));
            assert_eq!(found, aborted, "seed {seed}");
            assert_eq!(ledger.last_stable(Offset(to)), Offset(stable), "seed {seed}");
        }
    }
}
