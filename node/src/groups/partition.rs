//! The life of one partition's coordinator: load, serve, and after any failure load again.
//!
//! A coordinator serves only with the whole log replayed, and is dropped with its first failed
//! write. In between, its requests get errors that clients retry.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use corelog_coordination::metadata::OFFSETS_TOPIC;
use corelog_shard::runtime;
use futures_lite::FutureExt;
use kafka_protocol::ResponseError::{self, CoordinatorLoadInProgress, CoordinatorNotAvailable};
use tokio::sync::Notify;
use tracing::error;

use super::load::load;
use super::serve::serve;
use super::{Answer, Question};
use crate::limits::{GROUP_LOAD_PATIENCE, GROUP_RELOAD_BACKOFF, REPEAT_WARNING_AFTER};
use crate::server::Shard;
use crate::server::routes::Target;

/// What waits for one coordinator. Each question holds its frame's grant of memory, and
/// connections bound their requests in flight, so this needs no bound of its own.
#[derive(Default)]
pub struct Queue {
    questions: RefCell<VecDeque<(Question, Answer)>>,
    news: Notify,
}

impl Queue {
    pub fn push(&self, question: Question, answer: Answer) {
        self.questions.borrow_mut().push_back((question, answer));
        self.wake();
    }

    pub fn pop(&self) -> Option<(Question, Answer)> {
        self.questions.borrow_mut().pop_front()
    }

    pub fn len(&self) -> usize {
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

    /// Lets questions gather for `patience`, and from then on refuses them all. It never returns.
    async fn refuse_after<T>(&self, patience: Duration, error: ResponseError) -> T {
        runtime::sleep(patience).await;
        loop {
            while let Some((_, answer)) = self.pop() {
                answer(Err(error));
                runtime::yield_if_needed().await;
            }
            self.news().await;
        }
    }
}

pub async fn run(shard: Rc<Shard>, target: Target, queue: Rc<Queue>) {
    let (first_pause, longest_pause) = GROUP_RELOAD_BACKOFF;
    let (mut pause, mut reported) = (first_pause, None::<(String, Instant)>);
    loop {
        let refusing = queue.refuse_after(GROUP_LOAD_PATIENCE, CoordinatorLoadInProgress);
        let failure = match load(&shard, target.id).or(refusing).await {
            Ok(coordinator) => {
                let loaded_at = Instant::now();
                let error = serve(&shard, target, &queue, coordinator).await;
                if loaded_at.elapsed() > pause {
                    pause = first_pause;
                }
                format!("a write failed: {error}")
            }
            Err(error) => error.to_string(),
        };
        if reported
            .as_ref()
            .is_none_or(|(last, at)| *last != failure || at.elapsed() > REPEAT_WARNING_AFTER)
        {
            error!(
                "the groups in partition {} of {OFFSETS_TOPIC} ({}) are unavailable until it \
                 loads, which is tried again and again: {failure}",
                target.id.index, target.id
            );
            reported = Some((failure, Instant::now()));
        }
        runtime::sleep(pause).or(queue.refuse_after(Duration::ZERO, CoordinatorNotAvailable)).await;
        pause = longest_pause.min(2 * pause);
    }
}
