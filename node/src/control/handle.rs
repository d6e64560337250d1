//! How other threads reach the control thread. Its futures need no particular runtime.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use corelog_coordination::control::{QuorumStatus, VoterChange};
use corelog_coordination::metadata::{
    CreateMode, CreatePartitions, CreateTopics, DeleteTopics, Refusal, Topic, TopicRef,
};
use corelog_shard::replication::Report;
use corelog_shard::runtime::uptime;
use corelog_wire::peer::Identity;
use corelog_wire::{NodeId, ProducerId};
use futures_lite::future::block_on;
use kafka_protocol::ResponseError;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, mpsc, oneshot, watch};
use tracing::info;

use super::driver::Input;
use super::forwarder::Call;
use super::lease::Lease;
use super::request::{Forwarded, Intent, Letter, Order, Request, TopicResults, decode, encode};
use crate::settings::{TopicEdits, warn_about_topics};

/// Each request goes to the controller, and returns once this node's shards serve by an image that
/// holds its change. Dropping its future does not take the change back.
#[derive(Clone, Debug)]
pub struct Control(pub(super) Arc<Shared>);

#[derive(Debug)]
pub(super) struct Shared {
    pub calls: mpsc::Sender<Call>,
    pub inputs: mpsc::UnboundedSender<Input>,
    pub lease: Lease,
    pub incarnation: u64,
    pub peer_address: String,
    pub identity: watch::Receiver<Identity>,
    pub controller: watch::Receiver<Option<NodeId>>,
    /// Committed, and not yet given out.
    pub producer_ids: Mutex<Range<i64>>,
}

impl Control {
    pub fn lease(&self) -> Lease {
        self.0.lease.clone()
    }

    pub fn incarnation(&self) -> u64 {
        self.0.incarnation
    }

    pub fn identity(&self) -> Identity {
        self.0.identity.borrow().clone()
    }

    pub fn controller(&self) -> Option<NodeId> {
        *self.0.controller.borrow()
    }

    /// Never blocks. The report is repeated until the controller has decided it.
    pub fn report(&self, report: Report) {
        self.send(Input::Report(report));
    }

    pub async fn create_topics(&self, command: CreateTopics) -> TopicResults {
        let (count, intent) =
            (command.topics.len(), Intent::of(command.mode == CreateMode::ValidateOnly));
        let created = |topic: &Topic| {
            let partitions = topic.partitions.len();
            info!(id = %topic.id, partitions, "created topic {}", topic.name);
        };
        let results = self.for_topics(Order::Create(command), intent, count, created).await;
        warn_if_relaxed(&results, intent);
        results
    }

    /// The names are looked up first, and the topics deleted by id. A request that is repeated
    /// after an election would otherwise delete a topic that has taken the name since.
    pub async fn delete_topics(&self, topics: Vec<TopicRef>) -> TopicResults {
        let ask = async |topics: Vec<TopicRef>, intent| {
            let deleted = |topic: &Topic| info!(id = %topic.id, "deleted topic {}", topic.name);
            let count = topics.len();
            self.for_topics(Order::Delete(DeleteTopics(topics)), intent, count, deleted).await
        };
        let mut results = ask(topics, Intent::ValidateOnly).await;
        let ids = results.iter().flatten().map(|topic| TopicRef::Id(topic.id)).collect();
        let outcomes = ask(ids, Intent::Commit).await;
        for (found, outcome) in results.iter_mut().filter(|it| it.is_ok()).zip(outcomes) {
            if !matches!(outcome, Err(Refusal { error: ResponseError::UnknownTopicId, .. })) {
                *found = outcome;
            }
        }
        results
    }

    pub async fn create_partitions(
        &self,
        command: CreatePartitions,
        intent: Intent,
    ) -> TopicResults {
        let count = command.0.len();
        let grown =
            |it: &Topic| info!("topic {} now has {} partitions", it.name, it.partitions.len());
        self.for_topics(Order::Grow(command), intent, count, grown).await
    }

    pub async fn alter_settings(&self, topics: Vec<TopicEdits>, intent: Intent) -> TopicResults {
        let count = topics.len();
        let altered =
            |it: &Topic| info!("topic {} now has the settings {:?}", it.name, it.settings);
        let results = self.for_topics(Order::Alter(topics), intent, count, altered).await;
        warn_if_relaxed(&results, intent);
        results
    }

    /// An id that no producer has had, on any node.
    pub async fn next_producer_id(&self) -> Result<ProducerId, Refusal> {
        // Those who wait in turn for an absent controller should not each wait anew.
        let asked_at = uptime();
        let mut block = self.0.producer_ids.lock().await;
        if block.is_empty() {
            *block =
                self.call(Request::Decide(Order::ProducerIds, Intent::Commit), asked_at).await?;
        }
        Ok(ProducerId(block.next().expect("a block is not empty")))
    }

    pub async fn run<C: Forwarded>(&self, command: C) -> Result<C::Answer, Refusal> {
        self.decide(command, Intent::Commit).await
    }

    pub async fn decide<C: Forwarded>(
        &self,
        command: C,
        intent: Intent,
    ) -> Result<C::Answer, Refusal> {
        self.call(Request::Decide(command.into_order(), intent), uptime()).await
    }

    pub async fn change_voters(&self, change: VoterChange) -> Result<(), Refusal> {
        self.call(Request::ChangeVoters(change), uptime()).await
    }

    /// Its times are by this node's `uptime()`.
    pub async fn describe_quorum(&self) -> Result<QuorumStatus, Refusal> {
        let (theirs, mut status): (Duration, QuorumStatus) =
            self.call(Request::DescribeQuorum, uptime()).await?;
        let ours = uptime();
        let times =
            status.members.iter_mut().flat_map(|it| [&mut it.heard_at, &mut it.caught_up_at]);
        times.flatten().for_each(|time| *time = ours.saturating_sub(theirs.saturating_sub(*time)));
        Ok(status)
    }

    /// Begins to hand over the node's partitions and roles. `Event::MayStop` follows.
    pub fn hand_over(&self) {
        self.send(Input::HandOver);
    }

    /// Blocks until the log is closed. Requests that are open, and later ones, are refused.
    pub fn close(&self) {
        self.send(Input::Close);
        block_on(self.0.inputs.closed());
    }

    pub(super) fn send(&self, input: Input) {
        // Once the thread has ended, so does the process.
        let _ = self.0.inputs.send(input);
    }

    async fn for_topics(
        &self,
        order: Order,
        intent: Intent,
        count: usize,
        log: impl Fn(&Topic),
    ) -> TopicResults {
        if count == 0 {
            return Vec::new();
        }
        let answer = self.call(Request::Decide(order, intent), uptime()).await;
        let results: TopicResults = answer.unwrap_or_else(|refusal| vec![Err(refusal); count]);
        if intent == Intent::Commit {
            results.iter().flatten().for_each(|topic| log(topic));
        }
        results
    }

    async fn call<A: DeserializeOwned>(
        &self,
        request: Request,
        asked_at: Duration,
    ) -> Result<A, Refusal> {
        // Clients retry this error, and by then the node may be back.
        let stopping = || Refusal::new(ResponseError::NotController, "The node is stopping.");
        let letter = encode(&Letter { reply_to: self.0.peer_address.clone(), request }).into();
        let (reply, answer) = oneshot::channel();
        self.0.calls.send(Call { letter, asked_at, reply }).await.map_err(|_| stopping())?;
        decode(&answer.await.map_err(|_| stopping())??)
    }
}

fn warn_if_relaxed(results: &TopicResults, intent: Intent) {
    if intent == Intent::Commit {
        warn_about_topics(results.iter().flatten().map(Arc::as_ref));
    }
}
