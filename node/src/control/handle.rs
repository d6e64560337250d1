//! How other threads reach the control thread. Its futures need no particular runtime.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use corelog_coordination::control::{QuorumStatus, VoterChange};
use corelog_coordination::metadata::{
    Command, CreatePartitions, CreateTopics, Decommission, DeleteTopics, ElectLeaders, Purge,
    Reassign, Recommission, Refusal, RemoveNode, TopicRef,
};
use corelog_shard::replication::Report;
use corelog_wire::peer::Identity;
use corelog_wire::{NodeId, ProducerId, TopicId};
use futures_lite::future::block_on;
use kafka_protocol::ResponseError;
use tokio::sync::{mpsc, oneshot};

use super::thread::{Intent, Message, TopicResults};
use crate::settings::TopicEdits;

/// A command that any node can have the controller decide.
pub trait Forwarded: Command<Answer: Send + 'static> + Send + 'static {}

impl Forwarded for ElectLeaders {}
impl Forwarded for Reassign {}
impl Forwarded for Decommission {}
impl Forwarded for Recommission {}
impl Forwarded for RemoveNode {}

/// Each method returns once its change is synced and published. Dropping its future does not take
/// the change back.
#[derive(Clone, Debug)]
pub struct Control {
    messages: mpsc::Sender<Message>,
    identity: Identity,
    incarnation: u64,
}

impl Control {
    pub(super) fn new(
        messages: mpsc::Sender<Message>,
        identity: Identity,
        incarnation: u64,
    ) -> Control {
        Control { messages, identity, incarnation }
    }

    /// The microseconds of `uptime()` until which the node may lead.
    pub fn lease(&self) -> Arc<AtomicU64> {
        Arc::new(AtomicU64::new(u64::MAX))
    }

    pub fn incarnation(&self) -> u64 {
        self.incarnation
    }

    pub fn identity(&self) -> Identity {
        self.identity.clone()
    }

    pub fn controller(&self) -> Option<NodeId> {
        Some(self.identity.node)
    }

    /// A lone node has only removals to report. One that is dropped is made again by its next start.
    pub fn report(&self, report: Report) {
        if let Report::Removed(removals) = report {
            let purge = Purge { node: self.identity.node, removals };
            let _ = self.messages.try_send(Message::Run(Box::new(|it| drop(it.execute(purge)))));
        }
    }

    pub async fn run<C: Forwarded>(&self, command: C) -> Result<C::Answer, Refusal> {
        self.call(|reply| {
            Message::Run(Box::new(|writer| drop(reply.send(writer.execute(command)))))
        })
        .await?
    }

    pub async fn change_voters(&self, _change: VoterChange) -> Result<(), Refusal> {
        Err(Refusal::new(ResponseError::InvalidRequest, "A lone node is its own only voter."))
    }

    pub async fn describe_quorum(&self) -> Result<QuorumStatus, Refusal> {
        self.call(|reply| Message::Run(Box::new(|writer| drop(reply.send(writer.log.status())))))
            .await
    }

    pub async fn create_topics(&self, command: CreateTopics) -> TopicResults {
        let count = command.topics.len();
        let answer = self.call(|reply| Message::Create(command, reply)).await;
        answer.unwrap_or_else(|refusal| vec![Err(refusal); count])
    }

    pub async fn delete_topics(&self, topics: Vec<TopicRef>) -> TopicResults {
        let count = topics.len();
        let answer = self.call(|reply| Message::Delete(DeleteTopics(topics), reply)).await;
        answer.unwrap_or_else(|refusal| vec![Err(refusal); count])
    }

    pub async fn create_partitions(
        &self,
        command: CreatePartitions,
        intent: Intent,
    ) -> TopicResults {
        let count = command.0.len();
        let answer = self.call(|reply| Message::Grow(command, intent, reply)).await;
        answer.unwrap_or_else(|refusal| vec![Err(refusal); count])
    }

    pub async fn alter_settings(&self, command: Vec<TopicEdits>, intent: Intent) -> TopicResults {
        let count = command.len();
        let answer = self.call(|reply| Message::Alter(command, intent, reply)).await;
        answer.unwrap_or_else(|refusal| vec![Err(refusal); count])
    }

    /// Records that the data of these deleted topics is durably gone.
    pub async fn purge(&self, topics: Vec<TopicId>) -> Result<(), Refusal> {
        self.call(|reply| Message::Purge(topics, reply)).await?
    }

    /// An id that no producer has had, in this life of the node or an earlier one.
    pub async fn next_producer_id(&self) -> Result<ProducerId, Refusal> {
        self.call(Message::NextProducerId).await?
    }

    /// Blocks until the commands queued so far are done and the log is closed. Later commands are
    /// refused.
    pub fn stop(&self) {
        block_on(async {
            if self.messages.send(Message::Stop).await.is_ok() {
                self.messages.closed().await;
            }
        });
    }

    async fn call<A>(&self, ask: impl FnOnce(oneshot::Sender<A>) -> Message) -> Result<A, Refusal> {
        // Clients retry this error, and by then the node may be back.
        let stopping = || Refusal::new(ResponseError::NotController, "The node is stopping.");
        let (reply, answer) = oneshot::channel();
        self.messages.send(ask(reply)).await.map_err(|_| stopping())?;
        answer.await.map_err(|_| stopping())
    }
}
