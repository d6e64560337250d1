//! Producers that retry, and readers of leaders and followers. Each answer is held to the ledger
//! on the shard that gives it, so it counts even if its client has given up.

use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;
use corelog_coordination::replica::ReadFrom;
use corelog_wire::batch::{Batch, BatchBuilder, Record};
use corelog_wire::compression::Compression;
use corelog_wire::{LeaderEpoch, NodeId, Offset, PartitionId, ProducerId};
use futures_lite::FutureExt;
use tokio::sync::oneshot;
use tracing::{debug, info};

use super::ledger::{BatchId, Ledger, id_of};
use super::plan::{Cleaning, ms};
use super::process::Process;
use super::shard::Shard;
use super::world::World;
use crate::log::segment::batches;
use crate::{Ack, Append, AppendError, Oversize, Placement, Read, ReadError, Scheduler, Transfer};

/// One producer for each.
const ACKS: [Ack; 3] = [Ack::Replicated, Ack::Replicated, Ack::Synced];

#[derive(Clone)]
pub struct Client {
    pub world: Rc<World>,
    pub id: PartitionId,
    pub ledger: Rc<RefCell<Ledger>>,
}

/// Where a node has routed a request.
struct Target {
    process: Rc<Process>,
    shard: Rc<Shard>,
    leader_epoch: LeaderEpoch,
}

impl World {
    pub fn start_clients(self: &Rc<Self>, id: PartitionId) {
        let quota = if self.is_calm.get() { 0 } else { usize::MAX };
        let ledger = Ledger::new(id, self.topic(id.topic), vec![quota; ACKS.len()]);
        self.ledgers.borrow_mut().insert(id, Rc::new(ledger.into()));
        let client = self.client(id);
        (0..ACKS.len()).for_each(|it| self.executor.start(client.clone().produce_for_ever(it)));
        self.executor.start(client.read_for_ever());
    }

    pub fn client(self: &Rc<Self>, id: PartitionId) -> Client {
        Client { world: self.clone(), id, ledger: self.ledgers.borrow()[&id].clone() }
    }
}

impl Client {
    fn is_deleted(&self) -> bool {
        self.world.image().partition(self.id).is_none()
    }

    /// By the metadata of any node.
    fn find_leader(&self) -> NodeId {
        let asked = self.world.any_node();
        let process = self.world.node(asked).process();
        process.and_then(|it| it.routes.borrow().image.partition(self.id)?.leader).unwrap_or(asked)
    }

    /// `None` if the node has no replica, or does not answer in time.
    async fn ask<T: 'static, F: Future<Output = T> + 'static>(
        &self,
        node: NodeId,
        request: impl FnOnce(Client, Target) -> F + 'static,
    ) -> Option<T> {
        self.world.executor.pause_up_to(500).await;
        let process = self.world.node(node).process()?;
        let (client, shard) = (self.clone(), process.owner_of(self.id)?);
        let leader_epoch = process.routes.borrow().image.partition(self.id)?.leader_epoch;
        let thread = shard.thread.clone();
        let answer = thread.call(move || request(client, Target { process, shard, leader_epoch }));
        let silence = async {
            self.world.executor.sleep(ms(500)).await;
            None
        };
        async { answer.await.ok() }.or(silence).await
    }

    async fn produce_for_ever(self, number: usize) {
        let (world, ack) = (&self.world, ACKS[number]);
        let (mut next, mut leader) = ((ProducerId(number as i64), 0, 0), world.any_node());
        while !self.is_deleted() {
            let pause_ms = world.plan.produce_pause_ms;
            if self.ledger.borrow().quotas[number] == 0 {
                world.pause_up_to_ms(300).await;
                continue;
            }
            world.pause_up_to_ms(world.executor.pick(&[1, pause_ms, pause_ms])).await;
            if self.ledger.borrow().quotas[number] == 0 {
                continue;
            }
            let batch = self.new_batch(next, ack);
            self.ledger.borrow_mut().send(&batch);
            self.ledger.borrow_mut().unanswered += 1;
            while !self.is_deleted() {
                let copy = batch.clone();
                match self.ask(leader, move |client, at| client.produce(at, copy, ack)).await {
                    Some(Ok(())) => {
                        next.2 += batch.header.record_count;
                        let quota = &mut self.ledger.borrow_mut().quotas[number];
                        *quota = quota.saturating_sub(1);
                        break;
                    }
                    Some(Err(AppendError::Sequence(error))) => {
                        let may_be =
                            ack == Ack::Synced || self.ledger.borrow().may_forget_producers();
                        assert!(may_be, "{} has refused {next:?}: {error}", self.id);
                        next = (next.0, next.1 + 1, 0);
                        break;
                    }
                    _ => leader = self.find_leader(),
                }
                world.pause_up_to_ms(100).await;
            }
            self.ledger.borrow_mut().unanswered -= 1;
        }
    }

    /// Records with no key outlast compaction, and only `acks=all` sets or deletes a key.
    fn new_batch(&self, (producer, epoch, sequence): BatchId, ack: Ack) -> Batch {
        let executor = &self.world.executor;
        let mut builder = BatchBuilder::new(Compression::None).producer(producer, epoch, sequence);
        for _ in 0..1 + executor.below(4) {
            let key = [executor.below(executor.pick(&[4, 60])) as u8];
            let mut value = vec![0; executor.below(executor.pick(&[20, 400, 2500]))];
            executor.fill(&mut value);
            let key = (ack == Ack::Replicated && !executor.one_in(20)).then_some(&key[..]);
            builder.push(executor.now_ms(), key, (!executor.one_in(5)).then_some(&value), &[]);
        }
        Batch::parse(builder.finish()).unwrap()
    }

    /// The batch takes its place in line before this returns.
    fn produce(
        self,
        Target { process, shard, leader_epoch }: Target,
        batch: Batch,
        ack: Ack,
    ) -> impl Future<Output = Result<(), AppendError>> {
        let (partition, id, (reply, results)) = (self.id, id_of(&batch.header), oneshot::channel());
        let (placement, rules) =
            (Placement::Next(leader_epoch), self.world.topic(partition.topic).rules);
        let append = Append { partition, batch, placement, ack, rules, transaction: None };
        shard.replicas.append(vec![append], reply);
        process.waiting_produces.update(|count| count + 1);
        async move {
            let result = results.await.expect("every append is answered").remove(0);
            process.waiting_produces.update(|count| count - 1);
            debug!("{partition} answers {id:?} in epoch {leader_epoch}: {result:?}");
            let base = result?.base_offset;
            if ack == Ack::Replicated {
                self.ledger.borrow_mut().commit(id, base);
                self.world.count("acknowledged batches");
                self.check_copies();
            } else {
                self.ledger.borrow_mut().take(id, base, leader_epoch);
            }
            Ok(())
        }
    }

    async fn read_for_ever(self) {
        let (world, executor) = (&self.world, &self.world.executor);
        while !self.is_deleted() {
            world.pause_up_to_ms(if world.is_calm.get() { 400 } else { 80 }).await;
            let node = if executor.one_in(2) { self.find_leader() } else { world.any_node() };
            self.check_copies();
            // An answer that does not come delays no other request.
            let client = self.clone();
            executor.start(async move {
                client.ask(node, Client::look).await;
            });
        }
    }

    /// Asks for the offsets, reads somewhere, and perhaps deletes records.
    async fn look(self, Target { process, shard, leader_epoch }: Target) -> Option<()> {
        let (world, executor, id) = (&self.world, &self.world.executor, self.id);
        let (replicas, believed) = (&shard.replicas, Some(leader_epoch));
        let bounds = shard.store.bounds(id).ok()?;
        if replicas.check_offsets(id, believed).is_ok() {
            // A leader that has been relieved may not know it yet.
            let is_latest = world.image().partition(id)?.leader_epoch == leader_epoch;
            let (given, promised) = (bounds.high_watermark, self.ledger.borrow().end());
            assert!(given >= promised || !is_latest, "{id} went back from {promised} to {given}");
        }
        let length = (bounds.high_watermark - bounds.log_start) as usize;
        let back = executor.below(1 + length.min(executor.pick(&[5, usize::MAX - 1])));
        let offset = bounds.high_watermark + -(back as i64);
        replicas.check_fetch(id, believed, ReadFrom::AnyInSync, offset).ok()?;
        let is_leader = replicas.check_leader(id, believed).is_ok();
        world.count(if is_leader { "reads from leaders" } else { "reads from followers" });
        let may_delete = world.topic(id.topic).cleaning == Cleaning::DeleteRecords;
        if is_leader && may_delete && !world.is_calm.get() && executor.one_in(8) {
            let asked_start = self.ledger.borrow().asked_start.max(offset);
            self.ledger.borrow_mut().asked_start = asked_start;
            info!("deleting the records of {id} below {offset}");
            shard.store.delete_records(id, Some(offset)).await.ok()?;
            world.count("deletions of records");
        }
        let faults = process.directory.disk.eio_count.get();
        if self.read(&shard, offset, executor.pick(&[1, 5000])).await == Err(ReadError::Unreadable)
        {
            let is_faulty = process.directory.disk.eio_count.get() > faults
                || world.bad_node.get() == Some(process.node);
            assert!(is_faulty, "node {} cannot read {id} at {offset}", process.node);
        }
        Some(())
    }

    /// Returns the records from `offset` on that one read gives, and the offset after them.
    pub async fn read(
        &self,
        shard: &Shard,
        offset: Offset,
        max_bytes: usize,
    ) -> Result<(Vec<Record>, Offset), ReadError> {
        let (partition, oversize, transfer) = (self.id, Oversize::Allow, Transfer::Checked);
        let got =
            shard.store.read(Read { partition, offset, max_bytes, oversize, transfer }).await?;
        let (bytes, start) =
            (Bytes::from(got.memory.concat()), shard.store.bounds(partition)?.log_start);
        let parse = |(place, _)| Batch::parse(bytes.slice(place)).expect("a reader got damage");
        let batches: Vec<_> = batches(&bytes).map(parse).collect();
        debug!("{partition} is read from {offset} to {}", got.next);
        self.ledger.borrow().saw_start(start);
        let records = self.ledger.borrow_mut().saw(offset..got.next, &batches);
        self.check_copies();
        Ok((records, got.next))
    }
}
