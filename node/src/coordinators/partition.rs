//! The life of one partition's coordinator in one term: load, serve, and after any failure load
//! again.
//!
//! A coordinator serves only with the whole log replayed, and is dropped with its first failed
//! write. In between, its requests get errors that clients retry.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use corelog_shard::{AppendError, runtime};
use futures_lite::FutureExt;
use kafka_protocol::ResponseError::{
    self, CoordinatorLoadInProgress, CoordinatorNotAvailable, NotCoordinator,
};
use tokio::sync::Notify;
use tracing::{error, warn};

use super::commits::WriteError;
use super::load::load;
use super::serve::{Stop, serve};
use super::term::{Over, Term};
use super::{Answer, Machine};
use crate::limits::{COORDINATOR_LOAD_PATIENCE, COORDINATOR_RELOAD_BACKOFF, REPEAT_WARNING_AFTER};
use crate::server::Shard;

/// What waits for one coordinator. Each question holds its frame's grant of memory, and
/// connections bound their requests in flight, so this needs no bound of its own.
pub struct Queue<M: Machine> {
    pub(super) term: Term,
    questions: RefCell<VecDeque<(M::Question, Answer<M>)>>,
    news: Notify,
    life: Cell<u64>,
    /// The coordinator, for as long as it serves. Others only look at it.
    pub(super) serving: RefCell<Weak<RefCell<M>>>,
}

impl<M: Machine> Queue<M> {
    pub(super) fn new(term: Term) -> Self {
        let (questions, serving) = Default::default();
        Queue { term, questions, news: Notify::new(), life: Cell::new(0), serving }
    }

    /// It changes when a coordinator is dropped, whose errands are then the next one's.
    pub fn life(&self) -> u64 {
        self.life.get()
    }

    pub fn push(&self, question: M::Question, answer: Answer<M>) {
        self.questions.borrow_mut().push_back((question, answer));
        self.wake();
    }

    pub fn pop(&self) -> Option<(M::Question, Answer<M>)> {
        self.questions.borrow_mut().pop_front()
    }

    pub(super) fn len(&self) -> usize {
        self.questions.borrow().len()
    }

    pub fn wake(&self) {
        self.news.notify_one();
    }

    /// Waits for a question or a call of [`Self::wake`]. It may return early.
    pub async fn news(&self) {
        if self.len() == 0 {
            self.news.notified().await;
        }
    }

    /// For the end of its term, after which nothing more is pushed.
    pub fn close(&self) {
        self.questions.take().into_iter().for_each(|(_, answer)| answer(Err(NotCoordinator)));
        self.wake();
    }
}

struct Life<'a, M: Machine> {
    shard: &'a Rc<Shard>,
    term: &'a Term,
    queue: &'a Rc<Queue<M>>,
}

/// Returns when the term is over.
pub async fn run<M: Machine>(shard: Rc<Shard>, queue: Rc<Queue<M>>) {
    let _: Result<(), Over> = Life { shard: &shard, term: &queue.term, queue: &queue }.run().await;
    queue.close();
}

impl<M: Machine> Life<'_, M> {
    async fn run(&self) -> Result<(), Over> {
        let Life { shard, term, queue } = *self;
        let (first_pause, longest_pause) = COORDINATOR_RELOAD_BACKOFF;
        let (mut pause, mut reported) = (first_pause, None::<(String, Instant)>);
        loop {
            let loading = async {
                term.until(shard, Term::has_caught_up).await?;
                Ok(load::<M>(shard, term).await)
            };
            let refusing = self.refuse_after(COORDINATOR_LOAD_PATIENCE, CoordinatorLoadInProgress);
            let failure = match loading.or(refusing).await? {
                Ok(coordinator) => {
                    let loaded_at = Instant::now();
                    let stop = serve(shard, queue, coordinator).await;
                    queue.life.set(queue.life() + 1);
                    if loaded_at.elapsed() > pause {
                        pause = first_pause;
                    }
                    let Some(error) = self.outlast(stop).or(self.refuse()).await? else { continue };
                    format!("a write failed: {error}")
                }
                Err(error) => error.to_string(),
            };
            term.goes_on(shard)?;
            if reported
                .as_ref()
                .is_none_or(|(last, at)| *last != failure || at.elapsed() > REPEAT_WARNING_AFTER)
            {
                error!(
                    "the {} in partition {} of {} ({}) are unavailable until it \
                     loads, which is tried again and again: {failure}",
                    M::SUBJECTS,
                    term.partition.index,
                    M::TOPIC,
                    term.partition
                );
                reported = Some((failure, Instant::now()));
            }
            runtime::sleep(pause).or(self.refuse()).await;
            pause = longest_pause.min(2 * pause);
        }
    }

    /// Waits until the cluster would let a coordinator work again. Returns the error if the trouble
    /// is this node's own.
    async fn outlast(&self, stop: Stop) -> Result<Option<AppendError>, Over> {
        use AppendError::{NotEnoughReplicas, NotEnoughReplicasAfterAppend, NotLeader};
        let Life { shard, term, .. } = *self;
        term.goes_on(shard)?;
        match stop {
            Stop::Unleased(None) | Stop::Write(WriteError::Refused(NotLeader)) => {}
            // The batch may not be in the log yet, and a load would miss it.
            Stop::Unleased(Some(results)) => drop(results.await),
            Stop::Write(WriteError::Refused(NotEnoughReplicas | NotEnoughReplicasAfterAppend)) => {
                self.warn("too few of its replicas are in sync");
                term.until(shard, Term::has_enough_in_sync).await?;
            }
            Stop::Write(WriteError::TimedOut(results)) => {
                self.warn("a write takes too long to reach its replicas");
                drop(results.await);
            }
            Stop::Write(WriteError::Refused(error)) => return Ok(Some(error)),
        }
        term.until(shard, Term::is_leased).await.map(|()| None)
    }

    fn warn(&self, reason: &str) {
        let (subjects, index, topic) = (M::SUBJECTS, self.term.partition.index, M::TOPIC);
        warn!("the {subjects} in partition {index} of {topic} are unavailable while {reason}");
    }

    async fn refuse<T>(&self) -> T {
        self.refuse_after(Duration::ZERO, CoordinatorNotAvailable).await
    }

    /// Lets questions gather for `patience`, and from then on refuses them all. It never returns.
    async fn refuse_after<T>(&self, patience: Duration, error: ResponseError) -> T {
        runtime::sleep(patience).await;
        loop {
            while let Some((_, answer)) = self.queue.pop() {
                let is_cut_off = !self.shard.context.lease.is_held();
                answer(Err(if is_cut_off { NotCoordinator } else { error }));
                runtime::yield_if_needed().await;
            }
            self.queue.news().await;
        }
    }
}
