//! Drives the coordinators of groups and of transactions: one for each partition of their topics
//! that this node leads, as a task of the shard that owns it. This file takes a question to its
//! coordinator.
//!
//! Questions from one connection reach a coordinator in the order they were submitted.

mod commits;
mod load;
mod partition;
mod serve;
mod term;
pub mod topic;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use corelog_coordination::coordinator::{Effects, ReplayError, Ticket, partition_for};
use corelog_coordination::metadata::Image;
use corelog_shard::runtime;
use corelog_wire::{LeaderEpoch, PartitionId};
use futures_util::{StreamExt, stream};
use kafka_protocol::ResponseError;
use tokio::sync::{Semaphore, oneshot};

pub use self::partition::Queue;
use self::term::{Over, Term};
use crate::limits::{CONCURRENT_COORDINATOR_LOADS, MAX_QUESTIONS_IN_FLIGHT};
use crate::server::Shard;
use crate::server::routes::Target;

/// A kind of coordinator.
pub trait Machine: Sized + 'static {
    const TOPIC: &'static str;
    /// What it coordinates, for the log.
    const SUBJECTS: &'static str;

    type Question: Send;
    type Reply: Send;
    type Errand;

    fn all(shard: &Shard) -> &Coordinators<Self>;

    fn blank(shard: &Shard, epoch: LeaderEpoch) -> Self;

    fn load_record(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), ReplayError>;

    fn on(
        &mut self,
        event: Event<Self::Question>,
        image: &Image,
        now_ms: i64,
        effects: &mut Effects<Self::Reply, Self::Errand>,
    );

    fn deadline_ms(&self) -> Option<i64>;

    fn run(errand: Self::Errand, shard: &Rc<Shard>, queue: &Rc<Queue<Self>>);
}

pub enum Event<Question> {
    Loaded,
    Question(Ticket, Question),
    Metadata,
    Timer,
}

/// The coordinator's reply, or why there is none. Clients retry each error but a denial.
pub type Outcome<M> = Result<<M as Machine>::Reply, ResponseError>;

/// Called exactly once, on any shard.
type Answer<M> = Box<dyn FnOnce(Outcome<M>) + Send>;

/// Those of one kind on one shard.
pub struct Coordinators<M: Machine> {
    queues: RefCell<BTreeMap<i32, Rc<Queue<M>>>>,
    loads: Semaphore,
}

impl<M: Machine> Default for Coordinators<M> {
    fn default() -> Self {
        Coordinators {
            queues: RefCell::default(),
            loads: Semaphore::new(CONCURRENT_COORDINATOR_LOADS),
        }
    }
}

/// Starts and ends the coordinators of `shard` as its replicas lead, and tells those that run to
/// look at the metadata.
pub fn follow_metadata(shard: &Rc<Shard>) {
    shard.groups.follow_metadata(shard);
    shard.transactions.follow_metadata(shard);
}

impl<M: Machine> Coordinators<M> {
    /// Those that may answer now, by their partitions. They are only to be looked at, and may hold
    /// what is not durable yet.
    pub fn serving(&self, shard: &Shard) -> BTreeMap<i32, Rc<RefCell<M>>> {
        let queues = self.queues.borrow();
        let leased = queues.iter().filter(|(_, queue)| queue.term.is_leased(shard));
        let loaded = leased.map(|(&index, queue)| (index, queue.serving.borrow().upgrade()));
        loaded.filter_map(|(index, coordinator)| Some((index, coordinator?))).collect()
    }

    /// How many are loading, or waiting to load again.
    pub fn unloaded(&self) -> usize {
        let queues = self.queues.borrow();
        queues.values().filter(|queue| queue.serving.borrow().strong_count() == 0).count()
    }

    fn follow_metadata(&self, shard: &Rc<Shard>) {
        let mut partitions =
            BTreeSet::from_iter(self.queues.borrow().values().map(|it| it.term.partition));
        let routes = shard.routes();
        partitions
            .extend(routes.by_name(M::TOPIC).iter().flat_map(|route| route.owned_by(shard.id)));
        partitions
            .into_iter()
            .filter_map(|id| queue_of::<M>(shard, id))
            .for_each(|queue| queue.wake());
    }
}

/// This node's replica of the partition that holds `id`.
pub fn target_of<M: Machine>(shard: &Shard, id: &str) -> Result<Target, ResponseError> {
    (shard.routes().by_name(M::TOPIC))
        .and_then(|route| route.target(partition_for(id, route.topic.partitions.len())))
        // This sends the client to FindCoordinator, which makes the topic if need be.
        .map_err(|_| ResponseError::NotCoordinator)
}

/// Puts `question` in line at a coordinator.
pub fn submit<M: Machine>(
    shard: &Rc<Shard>,
    target: Result<Target, ResponseError>,
    question: M::Question,
    answer: impl FnOnce(Outcome<M>) + Send + 'static,
) {
    let target = match target {
        Ok(target) => target,
        Err(error) => return answer(Err(error)),
    };
    let push = move |owner: &Rc<Shard>| match queue_of::<M>(owner, target.id) {
        Some(queue) => queue.push(question, Box::new(answer)),
        None => answer(Err(ResponseError::NotCoordinator)),
    };
    if target.owner == shard.id {
        push(shard);
    } else {
        shard.mailboxes.send(target.owner, push);
    }
}

/// Ends once all that the reply shows is synced. Meanwhile the caller holds none of the question.
pub fn ask<M: Machine>(
    shard: &Rc<Shard>,
    target: Result<Target, ResponseError>,
    question: M::Question,
) -> impl Future<Output = Outcome<M>> + use<M> {
    let (sender, outcome) = oneshot::channel();
    // The client may have gone.
    submit::<M>(shard, target, question, move |outcome| drop(sender.send(outcome)));
    async { outcome.await.expect("every question is answered") }
}

/// Asks every coordinator of this node. There are none before their topic's first use.
pub async fn ask_all<M: Machine>(
    shard: &Rc<Shard>,
    question: impl Fn() -> M::Question,
) -> Vec<Outcome<M>> {
    let (routes, node) = (shard.routes(), shard.context.settings.node_id);
    let Ok(route) = routes.by_name(M::TOPIC) else { return Vec::new() };
    let led = route.topic.identified().filter(|(_, partition)| partition.leader == Some(node));
    let targets = led.filter_map(|(id, _)| route.target(id.index).ok());
    in_order(targets.map(|target| ask::<M>(shard, Ok(target), question()))).await
}

/// Runs them a few at a time, and keeps their order.
pub async fn in_order<T>(asked: impl Iterator<Item = impl Future<Output = T>>) -> Vec<T> {
    let (mut asked, mut outcomes) = (stream::iter(asked).buffered(MAX_QUESTIONS_IN_FLIGHT), vec![]);
    while let Some(outcome) = asked.next().await {
        outcomes.push(outcome);
        runtime::yield_if_needed().await;
    }
    outcomes
}

/// That of the present term, if there is one. It ends an earlier coordinator and starts the next
/// as need be: a request can reach its owner ahead of the new routes.
fn queue_of<M: Machine>(owner: &Rc<Shard>, partition: PartitionId) -> Option<Rc<Queue<M>>> {
    let queues = &M::all(owner).queues;
    if let Some(queue) = queues.borrow().get(&partition.index) {
        match queue.term.goes_on(owner) {
            Ok(()) => return Some(queue.clone()),
            Err(Over) => queue.close(),
        }
    }
    queues.borrow_mut().remove(&partition.index);
    let queue = Rc::new(Queue::new(Term::begin(owner, partition)?));
    queues.borrow_mut().insert(partition.index, queue.clone());
    runtime::spawn(partition::run(owner.clone(), queue.clone()));
    Some(queue)
}
