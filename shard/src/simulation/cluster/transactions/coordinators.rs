//! Runs a coordinator on each leader of its topic. It loads once the whole log is replicated, holds
//! replies and errands until their records are, and is dropped with a failed write or its lease.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::{iter, mem};

use bytes::Bytes;
use corelog_coordination::coordinator::{Effects, Ticket};
use corelog_wire::PartitionId;
use corelog_wire::batch::{Batch, BatchBuilder};
use corelog_wire::compression::Compression;
use futures_lite::FutureExt;
use tokio::sync::{mpsc, oneshot};
use tracing::info;

use super::machines::{Event, Machine};
use super::seat::{Seat, batches_of};
use crate::simulation::cluster::plan::ms;
use crate::simulation::cluster::world::World;
use crate::{Headroom, Scheduler};

/// How often a leadership, a high watermark or a deadline is looked at.
const POLL_MS: usize = 40;

pub type Asked<M> = (<M as Machine>::Question, oneshot::Sender<<M as Machine>::Reply>);

/// By a process's incarnation. A queue closes when its coordinator is dropped.
pub type Queues<M> = RefCell<BTreeMap<(u64, PartitionId), mpsc::UnboundedSender<Asked<M>>>>;

pub async fn ask<M: Machine>(seat: &Seat, question: M::Question) -> Option<M::Reply> {
    let (key, (answer, reply)) = ((seat.process.incarnation, seat.id), oneshot::channel());
    let queue = M::queues(&seat.world).borrow().get(&key).cloned()?;
    queue.send((question, answer)).ok()?;
    reply.await.ok()
}

pub async fn coordinate_for_ever<M: Machine>(world: Rc<World>) {
    loop {
        world.executor.sleep(ms(POLL_MS)).await;
        for id in world.partitions_of(M::TOPIC) {
            let seats = world.nodes.iter().filter_map(|node| Seat::find(&world, node.id, id));
            seats.filter(Seat::leads).for_each(start::<M>);
        }
    }
}

/// Does nothing if there is one.
fn start<M: Machine>(seat: Seat) {
    let key = (seat.process.incarnation, seat.id);
    if M::queues(&seat.world).borrow().get(&key).is_some_and(|queue| !queue.is_closed()) {
        return;
    }
    let (thread, (queue, questions)) = (seat.shard.thread.clone(), mpsc::unbounded_channel());
    M::queues(&seat.world).borrow_mut().insert(key, queue);
    thread.start(async move {
        serve::<M>(&seat, questions).await;
        info!("the coordinator of {} is dropped", seat.id);
    });
}

async fn load<M: Machine>(seat: &Seat) -> Option<M> {
    let (store, replicas, id) = (&seat.shard.store, &seat.shard.replicas, seat.id);
    let bounds = loop {
        let bounds = store.bounds(id).ok().filter(|_| seat.leads())?;
        let is_settled = bounds.high_watermark >= bounds.log_end;
        if is_settled && replicas.check_offsets(id, Some(seat.epoch)).is_ok() {
            break bounds;
        }
        seat.world.executor.sleep(ms(POLL_MS)).await;
    };
    let (mut machine, mut offset) = (M::blank(seat), bounds.log_start);
    while offset < bounds.log_end {
        let found = store.read(seat.read_at(offset, 1 << 20)).await.ok();
        let found = found.filter(|found| found.next > offset)?;
        let records = batches_of(&found).into_iter().flat_map(|batch| batch.records().unwrap());
        for record in records.filter(|record| record.offset >= offset) {
            machine.load_record(&record.key.expect("each has a key"), record.value.as_deref());
        }
        offset = found.next;
    }
    info!("the coordinator of {id} is loaded up to {offset}");
    Some(machine)
}

async fn serve<M: Machine>(
    seat: &Seat,
    mut questions: mpsc::UnboundedReceiver<Asked<M>>,
) -> Option<()> {
    let mut machine = load::<M>(seat).await?;
    let (executor, life, mut ticket) = (&seat.world.executor, Rc::new(()), Ticket(0));
    let mut effects = Effects::<M::Reply, M::Errand>::default();
    let mut unanswered = BTreeMap::<Ticket, oneshot::Sender<M::Reply>>::new();
    machine.on(Event::Loaded, &seat.image(), executor.now_ms(), &mut effects);
    loop {
        if !effects.records.is_empty() {
            let batch = batch_of(mem::take(&mut effects.records), executor.now_ms());
            seat.append(batch, Headroom::Use, None).await.ok()?;
        }
        seat.shard.replicas.check_leader(seat.id, Some(seat.epoch)).ok()?;
        for (ticket, reply) in effects.replies.drain(..) {
            // The caller may have crashed.
            let _ = unanswered.remove(&ticket).expect("a ticket gets one reply").send(reply);
        }
        effects.errands.drain(..).for_each(|errand| M::run(errand, seat, Rc::downgrade(&life)));

        let idle = async {
            executor.sleep(ms(POLL_MS)).await;
            None
        };
        let first = questions.recv().or(idle).await;
        let (image, now_ms) = (seat.image(), executor.now_ms());
        let others = iter::from_fn(|| questions.try_recv().ok());
        for (question, answer) in first.into_iter().chain(others) {
            ticket.0 += 1;
            unanswered.insert(ticket, answer);
            machine.on(Event::Question(ticket, question), &image, now_ms, &mut effects);
        }
        if machine.deadline_ms().is_some_and(|deadline_ms| deadline_ms <= now_ms) {
            machine.on(Event::Timer, &image, now_ms, &mut effects);
        }
    }
}

fn batch_of(records: Vec<(Bytes, Option<Bytes>)>, now_ms: i64) -> Batch {
    let mut builder = BatchBuilder::new(Compression::None);
    for (key, value) in records {
        builder.push(now_ms, Some(&key[..]), value.as_deref(), &[]);
    }
    Batch::parse(builder.finish()).unwrap()
}
