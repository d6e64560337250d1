//! Transactional producers. They commit, abort, stall, give up, and start again under the same id.

use std::collections::BTreeMap;
use std::rc::Rc;

use corelog_coordination::transactions::{Answer, Producer, Step};
use corelog_wire::batch::{Batch, BatchBuilder};
use corelog_wire::compression::Compression;
use corelog_wire::{PartitionId, ProducerId};
use tracing::info;

use super::history::Attempt;
use super::requests::{self, Verdict};
use super::{GROUPS_TOPIC, OUTPUT_TOPIC, name_of};
use crate::Scheduler;
use crate::simulation::cluster::world::World;

const TRIES: usize = 10;

struct Writer {
    world: Rc<World>,
    number: usize,
    /// Whether it follows KIP-890.
    bumps: bool,
    timeout_ms: usize,
    /// It commits nothing before, so every run has both outcomes.
    has_aborted: bool,
    sequences: BTreeMap<PartitionId, i32>,
}

pub async fn write_for_ever(world: Rc<World>, number: usize) {
    let (has_aborted, sequences) = (false, BTreeMap::new());
    let mut writer = Writer { world, number, bumps: false, timeout_ms: 0, has_aborted, sequences };
    let mut known = None;
    loop {
        writer.rest().await;
        let Some(mut producer) = writer.init(known.take()).await else { continue };
        while let Some(next) = writer.transact(producer).await {
            if next != producer {
                writer.sequences.clear();
            }
            producer = next;
            writer.rest().await;
        }
        writer.world.count("writers that started again");
        known = writer.world.executor.one_in(2).then_some(producer);
    }
}

impl Writer {
    fn quota(&self) -> usize {
        self.world.transactions.quotas.borrow()[self.number]
    }

    fn lower_quota(&self) {
        let quota = self.quota().saturating_sub(1);
        self.world.transactions.quotas.borrow_mut()[self.number] = quota;
    }

    async fn rest(&self) {
        let (world, pause_ms) = (&self.world, self.world.plan.produce_pause_ms);
        world.pause_up_to_ms(world.executor.pick(&[1, pause_ms])).await;
        while self.quota() == 0 {
            world.pause_up_to_ms(300).await;
        }
    }

    async fn retry<T, F: Future<Output = Verdict<T>>>(&self, ask: impl Fn() -> F) -> Option<T> {
        for _ in 0..TRIES {
            if let Some(verdict) = ask().await {
                return verdict.ok();
            }
            self.world.pause_up_to_ms(100).await;
        }
        None
    }

    async fn init(&mut self, known: Option<Producer>) -> Option<Producer> {
        let (world, number) = (self.world.clone(), self.number);
        self.bumps = world.executor.one_in(2);
        self.timeout_ms = world.executor.pick(&[300, 1000, 2000]);
        self.sequences.clear();
        let (ids, timeout_ms) = (&world.transactions.next_producer_id, self.timeout_ms as i32);
        let spare = ProducerId(ids.replace(ids.get() + 1));
        let init = Step::Init { timeout_ms, known, spare };
        let answer = self.retry(|| requests::step(&world, number, init.clone(), || false)).await?;
        Some(producer_in(answer))
    }

    /// Returns who the writer is from now on, or `None` if it must start again.
    async fn transact(&mut self, producer: Producer) -> Option<Producer> {
        let world = self.world.clone();
        let (executor, outputs) = (&world.executor, world.partitions_of(OUTPUT_TOPIC));
        let attempt = world.transactions.history.begin(self.number, producer, self.bumps);
        info!("WRITER: begins {attempt:?}");
        for _ in 0..1 + executor.below(4) {
            let id = executor.pick(&outputs);
            self.add(&attempt, id).await?;
            let batch = self.new_batch(&attempt, id);
            self.retry(|| requests::produce(&world, attempt.clone(), id, batch.clone())).await?;
            self.maybe_fail().await?;
        }
        self.add(&attempt, world.home_of(GROUPS_TOPIC, &name_of(self.number))).await?;
        self.retry(|| requests::commit_offset(&world, attempt.clone())).await?;
        self.maybe_fail().await?;
        // Nothing but its timeout ends this one before the cluster is checked.
        if self.quota() == 1 && executor.one_in(2) {
            world.count("transactions left to time out");
            self.lower_quota();
            return None;
        }
        self.end(&attempt, self.has_aborted && !executor.one_in(3)).await
    }

    async fn maybe_fail(&self) -> Option<()> {
        let world = &self.world;
        if world.is_calm.get() {
            return Some(());
        }
        if world.executor.one_in(30) {
            world.pause_up_to_ms(2 * self.timeout_ms).await;
        }
        (!world.executor.one_in(30)).then_some(())
    }

    /// AddPartitionsToTxn, which only the older protocol has.
    async fn add(&self, attempt: &Rc<Attempt>, id: PartitionId) -> Option<()> {
        if self.bumps {
            return Some(());
        }
        let add = Step::Enlist { producer: attempt.producer, partitions: vec![id], adds: true };
        let own = attempt.clone();
        // After EndTxn it would begin the next transaction.
        let is_lost = move || own.asked_to_commit.get().is_some();
        let ask = || requests::step(&self.world, self.number, add.clone(), is_lost.clone());
        self.retry(ask).await.map(drop)
    }

    async fn end(&mut self, attempt: &Rc<Attempt>, is_commit: bool) -> Option<Producer> {
        attempt.asked_to_commit.set(Some(is_commit));
        let (producer, bumps, own) = (attempt.producer, self.bumps, attempt.clone());
        let end = Step::End { producer, is_commit, bumps, spare: None };
        let is_lost = move || own.is_stale();
        let (world, number) = (self.world.clone(), self.number);
        let ask = || requests::step(&world, number, end.clone(), is_lost.clone());
        let answer = self.retry(ask).await?;
        attempt.has_ended.set(true);
        attempt.settle(is_commit, format_args!("the answer to EndTxn"));
        info!("WRITER: has ended {attempt:?}");
        if is_commit {
            world.count(if bumps { "commits with a new epoch" } else { "commits in one epoch" });
            self.lower_quota();
        } else {
            world.count("aborts");
            self.has_aborted = true;
        }
        Some(if bumps { producer_in(answer) } else { producer })
    }

    /// A record with no key, which outlasts compaction, and then one with the writer's key.
    fn new_batch(&mut self, attempt: &Attempt, id: PartitionId) -> Batch {
        let (executor, producer) = (&self.world.executor, attempt.producer);
        let sequence = self.sequences.entry(id).or_default();
        let mut builder = BatchBuilder::new(Compression::None)
            .producer(producer.id, producer.epoch, *sequence)
            .transactional();
        *sequence += 2;
        let (key, mut value) = ([self.number as u8], attempt.tag.to_be_bytes().to_vec());
        builder.push(executor.now_ms(), None, Some(&value[..]), &[]);
        value.resize(value.len() + executor.below(executor.pick(&[20, 400, 2500])), 1);
        builder.push(executor.now_ms(), Some(&key[..]), Some(&value[..]), &[]);
        Batch::parse(builder.finish()).unwrap()
    }
}

fn producer_in(answer: Answer) -> Producer {
    match answer {
        Answer::Producer(producer) => producer,
        other => panic!("the answer is {other:?}"),
    }
}
