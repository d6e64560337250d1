//! How work reaches another shard. Messages from one sender run in the order they were sent.
//!
//! A mailbox needs no bound of its own: each message belongs to a request, and connections bound
//! their requests in flight.

use std::rc::Rc;
use std::sync::Arc;

use corelog_shard::runtime;
use futures_util::future::join_all;
use tokio::sync::{mpsc, oneshot};

use super::Shard;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShardId(pub usize);

type Message = Box<dyn FnOnce(&Rc<Shard>) + Send>;

#[derive(Clone)]
pub struct Mailboxes(Arc<[mpsc::UnboundedSender<Message>]>);

pub struct Inbox(mpsc::UnboundedReceiver<Message>);

impl Mailboxes {
    pub fn new(shards: usize) -> (Mailboxes, Vec<Inbox>) {
        let channels = (0..shards).map(|_| mpsc::unbounded_channel());
        let (senders, inboxes): (Vec<_>, _) = channels.map(|(to, from)| (to, Inbox(from))).unzip();
        (Mailboxes(senders.into()), inboxes)
    }

    pub fn ids(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.0.len()).map(ShardId)
    }

    pub fn send(&self, to: ShardId, message: impl FnOnce(&Rc<Shard>) + Send + 'static) {
        self.0[to.0].send(Box::new(message)).expect("shards run until the process ends");
    }

    /// Starts `work` as a task of that shard, and returns a future of its result.
    pub fn call<T, F, W>(&self, to: ShardId, work: W) -> impl Future<Output = T> + use<T, F, W>
    where
        T: Send + 'static,
        F: Future<Output = T> + 'static,
        W: FnOnce(Rc<Shard>) -> F + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        self.send(to, |shard| {
            let work = work(shard.clone());
            // The caller may have gone.
            runtime::spawn(async { drop(reply.send(work.await)) });
        });
        async { answer.await.expect("shards run until the process ends") }
    }
}

impl Inbox {
    pub async fn serve(mut self, shard: Rc<Shard>) {
        while let Some(message) = self.0.recv().await {
            message(&shard);
            runtime::yield_if_needed().await;
        }
    }
}

/// The parts of one request, gathered into one list for each owner. Each remembers its place.
pub struct ByOwner<T>(Vec<Share<T>>);

pub struct Share<T> {
    pub owner: ShardId,
    pub places: Vec<usize>,
    pub parts: Vec<T>,
}

impl<T> Default for ByOwner<T> {
    fn default() -> Self {
        ByOwner(Vec::new())
    }
}

impl<T> ByOwner<T> {
    pub fn push(&mut self, owner: ShardId, place: usize, part: T) {
        let at = self.0.binary_search_by_key(&owner, |share| share.owner).unwrap_or_else(|at| {
            self.0.insert(at, Share { owner, places: Vec::new(), parts: Vec::new() });
            at
        });
        self.0[at].places.push(place);
        self.0[at].parts.push(part);
    }

    pub fn owners(&self) -> usize {
        self.0.len()
    }

    pub fn into_shares(self) -> Vec<Share<T>> {
        self.0
    }
}

impl<T: Send + 'static> ByOwner<T> {
    /// Runs `work` on each owner, with one message for each, and returns every part's place and
    /// result.
    pub async fn call<R, F>(
        self,
        here: &Rc<Shard>,
        work: impl FnOnce(Rc<Shard>, Vec<T>) -> F + Copy + Send + 'static,
    ) -> impl Iterator<Item = (usize, R)>
    where
        R: Send + 'static,
        F: Future<Output = Vec<R>> + 'static,
    {
        let calls = self.0.into_iter().map(|Share { owner, places, parts }| async move {
            let results = if owner == here.id {
                work(here.clone(), parts).await
            } else {
                here.mailboxes.call(owner, move |shard| work(shard, parts)).await
            };
            places.into_iter().zip(results)
        });
        join_all(calls).await.into_iter().flatten()
    }
}
