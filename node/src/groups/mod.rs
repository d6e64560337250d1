//! Drives the group coordinators: one for each partition of `__consumer_offsets` that this node
//! leads, as a task of the shard that owns it. This file takes a request to its coordinator.
//!
//! Requests from one connection reach a coordinator in the order they were submitted.

mod commits;
mod load;
mod partition;
mod serve;
mod term;
pub mod topic;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use corelog_coordination::groups::{Caller, Reply, Request, partition_for};
use corelog_coordination::metadata::OFFSETS_TOPIC;
use corelog_shard::runtime;
use corelog_wire::PartitionId;
use corelog_wire::acl::Operation;
use futures_util::{StreamExt, stream};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::GroupId;
use tokio::sync::{Semaphore, oneshot};

use self::partition::Queue;
use self::term::{Over, Term};
use crate::limits::{CONCURRENT_GROUP_LOADS, MAX_GROUPS_IN_FLIGHT};
use crate::security::{Client, Resource};
use crate::server::Shard;
use crate::server::routes::Target;

/// The coordinator's reply, or why there is none. Clients retry each error but a denial.
pub type Outcome = Result<Reply, ResponseError>;

/// Called exactly once, on any shard.
type Answer = Box<dyn FnOnce(Outcome) + Send>;

/// A request on its way to a coordinator.
pub struct Question {
    pub caller: Caller,
    pub version: i16,
    pub request: Request,
}

impl Question {
    /// For a request that adds no member, and so does not record who sent it.
    pub fn new(version: i16, request: Request) -> Question {
        Question { caller: Caller::default(), version, request }
    }
}

/// The coordinators of one shard.
pub struct Groups {
    queues: RefCell<BTreeMap<i32, Rc<Queue>>>,
    loads: Semaphore,
}

impl Default for Groups {
    fn default() -> Groups {
        Groups { queues: RefCell::default(), loads: Semaphore::new(CONCURRENT_GROUP_LOADS) }
    }
}

/// Starts and ends the coordinators of `shard` as its replicas lead, and tells those that run to
/// look at the metadata.
pub fn follow_metadata(shard: &Rc<Shard>) {
    let running = shard.groups.queues.borrow();
    let mut partitions = BTreeSet::from_iter(running.values().map(|queue| queue.term.partition));
    drop(running);
    let routes = shard.routes();
    partitions
        .extend(routes.by_name(OFFSETS_TOPIC).iter().flat_map(|route| route.owned_by(shard.id)));
    partitions.into_iter().filter_map(|id| queue_of(shard, id)).for_each(|queue| queue.wake());
}

/// Puts `question` in line at its group's coordinator.
pub fn submit(
    shard: &Rc<Shard>,
    question: Question,
    answer: impl FnOnce(Outcome) + Send + 'static,
) {
    let group = question.request.group_id().expect("a list is asked of every coordinator");
    let target = shard
        .routes()
        .by_name(OFFSETS_TOPIC)
        .and_then(|route| route.target(partition_for(group, route.topic.partitions.len())));
    match target {
        Ok(target) => send(shard, target, question, Box::new(answer)),
        // This sends the client to FindCoordinator, which makes the topic if need be.
        Err(_) => answer(Err(ResponseError::NotCoordinator)),
    }
}

/// Returns once all that the reply shows is synced. Meanwhile the caller holds none of the request.
pub async fn ask(shard: &Rc<Shard>, question: Question) -> Outcome {
    let (answer, outcome) = channel();
    submit(shard, question, answer);
    outcome.await
}

/// Asks about many groups, a few at a time, and keeps their order. Each needs the right `needed`.
pub async fn ask_each(
    (shard, client): (&Rc<Shard>, &Client),
    (version, needed): (i16, Operation),
    requests: impl Iterator<Item = Request>,
) -> Vec<Outcome> {
    let ask = async |request: Request| {
        client.check(needed, Resource::Group(request.group_id().expect("it names a group")))?;
        ask(shard, Question::new(version, request)).await
    };
    in_order(requests.map(&ask)).await
}

/// Asks every coordinator of this node. There are none before the first group.
pub async fn ask_all(shard: &Rc<Shard>, version: i16, request: Request) -> Vec<Outcome> {
    let ask = |target| {
        let (answer, outcome) = channel();
        send(shard, target, Question::new(version, request.clone()), answer);
        outcome
    };
    in_order(led_here(shard).into_iter().map(ask)).await
}

/// Without repeats, so that naming a large group many times does not multiply the answer.
pub async fn each_once(ids: Vec<GroupId>) -> Vec<GroupId> {
    let (mut seen, mut distinct) = (BTreeSet::new(), Vec::new());
    for id in &ids {
        if seen.insert(id) {
            distinct.push(id.clone());
        }
        runtime::yield_if_needed().await;
    }
    distinct
}

/// For a reply of another kind than its request.
#[track_caller]
pub fn mismatched(reply: Reply) -> ! {
    unreachable!("a coordinator answered another request: {reply:?}")
}

async fn in_order(asked: impl Iterator<Item = impl Future<Output = Outcome>>) -> Vec<Outcome> {
    let (mut asked, mut outcomes) = (stream::iter(asked).buffered(MAX_GROUPS_IN_FLIGHT), vec![]);
    while let Some(outcome) = asked.next().await {
        outcomes.push(outcome);
        runtime::yield_if_needed().await;
    }
    outcomes
}

fn channel() -> (Answer, impl Future<Output = Outcome>) {
    let (sender, outcome) = oneshot::channel();
    // The client may have gone.
    let answer = Box::new(move |outcome| drop(sender.send(outcome)));
    (answer, async { outcome.await.expect("every question is answered") })
}

fn led_here(shard: &Shard) -> Vec<Target> {
    let (routes, node) = (shard.routes(), shard.context.settings.node_id);
    let Ok(route) = routes.by_name(OFFSETS_TOPIC) else { return Vec::new() };
    let led = route.topic.identified().filter(|(_, partition)| partition.leader == Some(node));
    led.filter_map(|(id, _)| route.target(id.index).ok()).collect()
}

fn send(shard: &Rc<Shard>, target: Target, question: Question, answer: Answer) {
    let push = move |owner: &Rc<Shard>| match queue_of(owner, target.id) {
        Some(queue) => queue.push(question, answer),
        None => answer(Err(ResponseError::NotCoordinator)),
    };
    if target.owner == shard.id {
        push(shard);
    } else {
        shard.mailboxes.send(target.owner, push);
    }
}

/// That of the present term, if there is one. It ends an earlier coordinator and starts the next
/// as need be: a request can reach its owner ahead of the new routes.
fn queue_of(owner: &Rc<Shard>, partition: PartitionId) -> Option<Rc<Queue>> {
    let queues = &owner.groups.queues;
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
