//! Feeds a loaded coordinator its requests, the metadata and the time. It sleeps until one of them
//! has something new, or a write ends.
//!
//! A reply leaves only if the term is leased after the reply was made. Until then no other
//! coordinator can have changed what it shows.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::pending;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use corelog_coordination::coordinator::{Effects, Ticket};
use corelog_coordination::metadata::Image;
use corelog_shard::runtime::{self, now_ms};
use corelog_shard::{AppendError, AppendResults};
use futures_lite::FutureExt;
use kafka_protocol::ResponseError;
use tokio::sync::oneshot;

use super::commits::{Commits, Held, WriteError};
use super::partition::Queue;
use super::term::Term;
use super::{Answer, Event, Machine};
use crate::limits::{COORDINATOR_LEASE_PATIENCE, MAX_IDLE};
use crate::server::Shard;

/// Why a coordinator was dropped.
pub enum Stop {
    /// The term is over, or its lease ran out. With the write that was under way.
    Unleased(Option<oneshot::Receiver<AppendResults>>),
    Write(WriteError),
}

struct Serving<'a, M: Machine> {
    shard: &'a Rc<Shard>,
    term: &'a Term,
    coordinator: Rc<RefCell<M>>,
    /// The latest that the coordinator has been told of.
    image: Arc<Image>,
    effects: Effects<M::Reply, M::Errand>,
    /// The requests that the coordinator has not replied to: at most a few for each member.
    unanswered: BTreeMap<Ticket, Answer<M>>,
    next_ticket: Ticket,
    commits: Commits<M>,
}

/// Returns with every request that it took answered.
pub async fn serve<M: Machine>(shard: &Rc<Shard>, queue: &Rc<Queue<M>>, coordinator: M) -> Stop {
    let coordinator = Rc::new(RefCell::new(coordinator));
    queue.serving.replace(Rc::downgrade(&coordinator));
    let mut serving = Serving {
        shard,
        term: &queue.term,
        coordinator,
        image: shard.context.image(),
        effects: Effects::default(),
        unanswered: BTreeMap::new(),
        next_ticket: Ticket(0),
        commits: Commits::new(),
    };
    serving.call(Event::Loaded);
    let stop = loop {
        if let Err(stop) = serving.turn(queue).await {
            break stop;
        }
    };
    let error = match stop {
        Stop::Write(
            WriteError::TimedOut(_)
            | WriteError::Refused(
                AppendError::NotEnoughReplicas | AppendError::NotEnoughReplicasAfterAppend,
            ),
        ) => ResponseError::CoordinatorNotAvailable,
        _ => ResponseError::NotCoordinator,
    };
    serving.commits.refuse_held(error);
    serving.unanswered.into_values().for_each(|answer| answer(Err(error)));
    stop
}

impl<M: Machine> Serving<'_, M> {
    async fn turn(&mut self, queue: &Rc<Queue<M>>) -> Result<(), Stop> {
        self.release(queue).await?;
        self.catch_up(queue).await;
        self.release(queue).await?;
        self.commits.write(self.shard, self.term);
        runtime::yield_if_needed().await;
        self.wait(queue).await.map_err(Stop::Write)
    }

    async fn release(&mut self, queue: &Rc<Queue<M>>) -> Result<(), Stop> {
        let leased = async { self.term.until(self.shard, Term::is_leased).await.is_ok() };
        let given_up = async {
            runtime::sleep(COORDINATOR_LEASE_PATIENCE).await;
            false
        };
        if !leased.or(given_up).await {
            return Err(Stop::Unleased(self.commits.abandon_write()));
        }
        for held in self.commits.release() {
            match held {
                Held::Reply(answer, reply) => answer(Ok(reply)),
                Held::Errand(errand) => M::run(errand, self.shard, queue),
            }
        }
        Ok(())
    }

    /// Requests come before deadlines, so that a heartbeat which waited here still counts.
    async fn catch_up(&mut self, queue: &Rc<Queue<M>>) {
        for _ in 0..queue.len() {
            if self.commits.is_full() {
                break;
            }
            let Some((question, answer)) = queue.pop() else { break };
            self.follow_metadata();
            self.handle(question, answer);
            runtime::yield_if_needed().await;
        }
        self.follow_metadata();
        if self.deadline_ms().is_some_and(|deadline_ms| deadline_ms <= now_ms()) {
            self.call(Event::Timer);
        }
    }

    async fn wait(&mut self, queue: &Rc<Queue<M>>) -> Result<(), WriteError> {
        let takes_more = !self.commits.is_full();
        let timer = self.deadline_ms().filter(|_| takes_more).map(|deadline_ms| {
            Duration::from_millis(deadline_ms.saturating_sub(now_ms()).max(0) as u64)
        });
        // A node that is cut off never hears that the term is over, and must not keep anyone waiting.
        let write = self.commits.time_left();
        let is_awaited = write.is_some() || !self.unanswered.is_empty();
        let lease = is_awaited.then(|| self.shard.context.lease.left());
        let left = [timer, lease, write].into_iter().flatten().min();
        let has_work = async {
            let news = async { if takes_more { queue.news().await } else { pending().await } };
            match left {
                Some(left) => news.or(runtime::sleep(left.min(MAX_IDLE))).await,
                None => news.await,
            }
            Ok(())
        };
        self.commits.replicated().or(has_work).await?;
        self.commits.check_time()
    }

    fn deadline_ms(&self) -> Option<i64> {
        self.coordinator.borrow().deadline_ms()
    }

    fn follow_metadata(&mut self) {
        let image = self.shard.context.image();
        if !Arc::ptr_eq(&image, &self.image) {
            self.image = image;
            self.call(Event::Metadata);
        }
    }

    fn handle(&mut self, question: M::Question, answer: Answer<M>) {
        let ticket = self.next_ticket;
        self.next_ticket.0 += 1;
        self.unanswered.insert(ticket, answer);
        self.call(Event::Question(ticket, question));
    }

    fn call(&mut self, event: Event<M::Question>) {
        let now_ms = now_ms();
        self.coordinator.borrow_mut().on(event, &self.image, now_ms, &mut self.effects);
        for (key, value) in self.effects.records.drain(..) {
            self.commits.push(key, value, now_ms);
        }
        for (ticket, reply) in self.effects.replies.drain(..) {
            let answer = self.unanswered.remove(&ticket).expect("a ticket gets one reply");
            self.commits.hold(Held::Reply(answer, reply));
        }
        self.effects.errands.drain(..).for_each(|errand| self.commits.hold(Held::Errand(errand)));
    }
}
