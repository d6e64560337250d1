//! Asks every shard one kind of question. A shard never has two of them open, so nothing piles up
//! behind one that is stuck, and it is waited for only once.

use std::rc::Rc;
use std::time::Duration;

use corelog_shard::runtime;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use crate::server::Shard;
use crate::server::shards::Mailboxes;

pub struct Probes<T> {
    mailboxes: Mailboxes,
    /// By shard.
    open: Vec<Option<Question<T>>>,
}

struct Question<T> {
    deadline: Instant,
    answer: oneshot::Receiver<T>,
}

impl<T: Send + 'static> Probes<T> {
    pub fn new(mailboxes: &Mailboxes) -> Probes<T> {
        Probes { mailboxes: mailboxes.clone(), open: mailboxes.ids().map(|_| None).collect() }
    }

    /// Starts `work` on each shard that owes no answer. An answer that came too late is dropped.
    pub fn ask<F: Future<Output = T> + 'static>(
        &mut self,
        work: impl FnOnce(Rc<Shard>) -> F + Copy + Send + 'static,
        patience: Duration,
    ) {
        let deadline = Instant::now() + patience;
        for (id, open) in self.mailboxes.ids().zip(&mut self.open) {
            if open.as_ref().is_some_and(|question| question.answer.is_empty()) {
                continue;
            }
            let (reply, answer) = oneshot::channel();
            self.mailboxes.send(id, move |shard| {
                let work = work(shard.clone());
                runtime::spawn(async move { _ = reply.send(work.await) });
            });
            *open = Some(Question { deadline, answer });
        }
    }

    /// By shard: `None` for one that has not answered in time. It is safe to cancel.
    pub async fn answers(&mut self) -> Vec<Option<T>> {
        let mut answers = Vec::with_capacity(self.open.len());
        for open in &mut self.open {
            let question = open.as_mut().expect("every shard has been asked");
            let answer = timeout_at(question.deadline, &mut question.answer).await.ok();
            if answer.is_some() {
                *open = None;
            }
            answers.push(answer.and_then(Result::ok));
        }
        answers
    }
}
