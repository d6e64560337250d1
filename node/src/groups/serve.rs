//! Feeds a loaded coordinator its requests, the metadata and the time. It sleeps until one of them
//! has something new, or a write ends.
//!
//! A reply leaves only if the term is leased after the reply was made. Until then no other
//! coordinator can have changed what it shows.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use corelog_coordination::groups::{Coordinator, Effects, Ticket};
use corelog_coordination::metadata::Image;
use corelog_shard::runtime::{self, now_ms};
use corelog_shard::{AppendError, AppendResults};
use futures_lite::FutureExt;
use kafka_protocol::ResponseError;
use tokio::sync::oneshot;

use super::commits::{Commits, WriteError};
use super::partition::Queue;
use super::term::Term;
use super::{Answer, Question};
use crate::limits::{GROUP_LEASE_PATIENCE, MAX_IDLE};
use crate::server::Shard;

/// Why a coordinator was dropped.
pub enum Stop {
    /// The term is over, or its lease ran out. With the write that was under way.
    Unleased(Option<oneshot::Receiver<AppendResults>>),
    Write(WriteError),
}

struct Serving<'a> {
    shard: &'a Shard,
    term: &'a Term,
    coordinator: Coordinator,
    /// The latest that the coordinator has been told of.
    image: Arc<Image>,
    effects: Effects,
    /// The requests that the coordinator has not replied to: at most a few for each member.
    unanswered: BTreeMap<Ticket, Answer>,
    next_ticket: Ticket,
    commits: Commits,
}

/// Returns with every request that it took answered.
pub async fn serve(shard: &Shard, queue: &Queue, coordinator: Coordinator) -> Stop {
    let mut serving = Serving {
        shard,
        term: &queue.term,
        coordinator,
        image: shard.context.image(),
        effects: Effects::default(),
        unanswered: BTreeMap::new(),
        next_ticket: Ticket(0),
        commits: Commits::default(),
    };
    serving.call(Coordinator::on_loaded);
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

impl Serving<'_> {
    async fn turn(&mut self, queue: &Queue) -> Result<(), Stop> {
        self.release().await?;
        self.catch_up(queue).await;
        self.release().await?;
        self.commits.write(self.shard, self.term);
        runtime::yield_if_needed().await;
        self.wait(queue).await.map_err(Stop::Write)
    }

    async fn release(&mut self) -> Result<(), Stop> {
        let leased = async { self.term.until(self.shard, Term::is_leased).await.is_ok() };
        let given_up = async {
            runtime::sleep(GROUP_LEASE_PATIENCE).await;
            false
        };
        if !leased.or(given_up).await {
            return Err(Stop::Unleased(self.commits.abandon_write()));
        }
        self.commits.release();
        Ok(())
    }

    /// Requests come before deadlines, so that a heartbeat which waited here still counts.
    async fn catch_up(&mut self, queue: &Queue) {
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
        if self.coordinator.next_deadline_ms().is_some_and(|deadline_ms| deadline_ms <= now_ms()) {
            self.call(Coordinator::on_timer);
        }
    }

    async fn wait(&mut self, queue: &Queue) -> Result<(), WriteError> {
        let takes_more = !self.commits.is_full();
        let timer = self.coordinator.next_deadline_ms().filter(|_| takes_more).map(|deadline_ms| {
            Duration::from_millis(deadline_ms.saturating_sub(now_ms()).max(0) as u64)
        });
        // A node that is cut off never hears that the term is over, and must not keep anyone waiting.
        let write = self.commits.time_left();
        let is_awaited = write.is_some() || !self.unanswered.is_empty();
        let lease = is_awaited.then(|| self.shard.context.lease_left());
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

    fn follow_metadata(&mut self) {
        let image = self.shard.context.image();
        if !Arc::ptr_eq(&image, &self.image) {
            self.image = image;
            self.call(Coordinator::on_metadata);
        }
    }

    fn handle(&mut self, Question { caller, version, request }: Question, answer: Answer) {
        let ticket = self.next_ticket;
        self.next_ticket.0 += 1;
        self.unanswered.insert(ticket, answer);
        self.call(|coordinator, image, now_ms, effects| {
            coordinator.handle(ticket, &caller, version, request, image, now_ms, effects);
        });
    }

    fn call(&mut self, event: impl FnOnce(&mut Coordinator, &Image, i64, &mut Effects)) {
        let now_ms = now_ms();
        event(&mut self.coordinator, &self.image, now_ms, &mut self.effects);
        for (key, value) in self.effects.records.drain(..) {
            self.commits.push(key, value, now_ms);
        }
        for (ticket, reply) in self.effects.replies.drain(..) {
            let answer = self.unanswered.remove(&ticket).expect("a ticket gets one reply");
            self.commits.hold(answer, reply);
        }
    }
}
