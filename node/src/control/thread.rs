//! The control thread: it runs one command at a time, and sleeps while there is none.

use std::ops::Range;
use std::sync::Arc;
use std::thread;

use corelog_coordination::metadata::{
    AllocateProducerIds, AlterSettings, Command, CreateMode, CreatePartitions, CreateTopics,
    Decision, DeleteTopics, Image, Purge, Refusal, Removal, Topic,
};
use corelog_wire::{ProducerId, TopicId};
use kafka_protocol::ResponseError::{KafkaStorageError, PolicyViolation};
use tokio::sync::{mpsc, oneshot};
use tracing::{error, info};

use super::{Control, MetadataError, MetadataLog};
use crate::limits::MAX_QUEUED_COMMANDS;
use crate::settings::{TopicEdits, warn_about_topics};

/// One result for each topic of a command, in its order.
pub type TopicResults = Vec<Result<Arc<Topic>, Refusal>>;

/// Whether a client wants a change made, or only the answer that it would get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Commit,
    ValidateOnly,
}

impl Intent {
    pub fn of(validate_only: bool) -> Intent {
        if validate_only { Intent::ValidateOnly } else { Intent::Commit }
    }
}

pub enum Message {
    Create(CreateTopics, oneshot::Sender<TopicResults>),
    Delete(DeleteTopics, oneshot::Sender<TopicResults>),
    Grow(CreatePartitions, Intent, oneshot::Sender<TopicResults>),
    Alter(Vec<TopicEdits>, Intent, oneshot::Sender<TopicResults>),
    Purge(Vec<TopicId>, oneshot::Sender<Result<(), Refusal>>),
    NextProducerId(oneshot::Sender<Result<ProducerId, Refusal>>),
    Run(Box<dyn FnOnce(&mut Writer) + Send>),
    Stop,
}

type Publish = Box<dyn FnMut(Arc<Image>) + Send>;

pub struct Writer {
    pub log: MetadataLog,
    publish: Publish,
    /// Committed, and not yet given out.
    producer_ids: Range<i64>,
    /// Clients retry a refused command many times, and the log should say so once.
    last_failure: String,
}

pub fn spawn(log: MetadataLog, publish: Publish) -> Control {
    let (sender, messages) = mpsc::channel(MAX_QUEUED_COMMANDS);
    let (identity, incarnation) = log.identity();
    let writer = Writer { log, publish, producer_ids: 0..0, last_failure: String::new() };
    thread::Builder::new()
        .name("control".into())
        .spawn(move || writer.run(messages))
        .expect("the node cannot run without its control thread");
    Control::new(sender, identity, incarnation)
}

impl Writer {
    fn run(mut self, mut messages: mpsc::Receiver<Message>) {
        // A reply is dropped if its client has gone.
        while let Some(message) = messages.blocking_recv() {
            match message {
                Message::Create(command, reply) => drop(reply.send(self.create(command))),
                Message::Delete(command, reply) => drop(reply.send(self.delete(command))),
                Message::Grow(command, Intent::ValidateOnly, reply) => {
                    drop(reply.send(self.log.controller().decide(command).answer));
                }
                Message::Alter(command, Intent::ValidateOnly, reply) => {
                    let command = self.log.settings.alteration(command);
                    drop(reply.send(self.log.controller().decide(command).answer));
                }
                Message::Grow(command, _, reply) => drop(reply.send(self.grow(command))),
                Message::Alter(command, _, reply) => {
                    drop(reply.send(self.alter(self.log.settings.alteration(command))))
                }
                Message::Purge(topics, reply) => drop(reply.send(self.purge(topics))),
                Message::NextProducerId(reply) => drop(reply.send(self.next_producer_id())),
                Message::Run(work) => work(&mut self),
                Message::Stop => break,
            }
        }
        // Closing the queue tells `Control::stop` that the files are closed, so it comes last.
        drop(self);
    }

    fn create(&mut self, command: CreateTopics) -> TopicResults {
        let mode = command.mode;
        let results = self.execute_for_topics(command);
        if mode != CreateMode::ValidateOnly {
            for topic in results.iter().flatten() {
                let partitions = topic.partitions.len();
                info!(id = %topic.id, partitions, "created topic {}", topic.name);
            }
            warn_about_topics(results.iter().flatten().map(Arc::as_ref));
        }
        results
    }

    fn delete(&mut self, command: DeleteTopics) -> TopicResults {
        let results = self.execute_for_topics(command);
        for topic in results.iter().flatten() {
            info!(id = %topic.id, "deleted topic {}", topic.name);
        }
        results
    }

    fn grow(&mut self, command: CreatePartitions) -> TopicResults {
        let results = self.execute_for_topics(command);
        for topic in results.iter().flatten() {
            info!("topic {} now has {} partitions", topic.name, topic.partitions.len());
        }
        results
    }

    fn alter(&mut self, command: AlterSettings) -> TopicResults {
        let results = self.execute_for_topics(command);
        for topic in results.iter().flatten() {
            info!("topic {} now has the settings {:?}", topic.name, topic.settings);
        }
        warn_about_topics(results.iter().flatten().map(Arc::as_ref));
        results
    }

    fn purge(&mut self, topics: Vec<TopicId>) -> Result<(), Refusal> {
        let removals = topics.into_iter().map(Removal::Topic).collect();
        self.execute(Purge { node: self.log.node_id(), removals })
    }

    fn next_producer_id(&mut self) -> Result<ProducerId, Refusal> {
        if self.producer_ids.is_empty() {
            self.producer_ids = self.execute(AllocateProducerIds)?;
        }
        Ok(ProducerId(self.producer_ids.next().expect("a block is not empty")))
    }

    pub fn execute<C: Command>(&mut self, command: C) -> Result<C::Answer, Refusal> {
        let decision = self.log.controller().decide(command);
        self.commit(&decision).map(|()| decision.answer)
    }

    /// If the commit fails, a topic that was refused anyway keeps its own reason.
    fn execute_for_topics(&mut self, command: impl Command<Answer = TopicResults>) -> TopicResults {
        let decision = self.log.controller().decide(command);
        let outcome = self.commit(&decision);
        let settle =
            |result: Result<_, _>| result.and_then(|topic| outcome.clone().map(|()| topic));
        decision.answer.into_iter().map(settle).collect()
    }

    fn commit<A>(&mut self, decision: &Decision<A>) -> Result<(), Refusal> {
        if !decision.records.is_empty() {
            self.log.commit(&decision.records).map_err(|error| self.refuse(error))?;
            self.last_failure.clear();
            (self.publish)(self.log.image());
        }
        Ok(())
    }

    fn refuse(&mut self, error: MetadataError) -> Refusal {
        let message = error.to_string();
        if message != self.last_failure {
            error!("a change to the metadata was refused: {message}");
            self.last_failure.clone_from(&message);
        }
        match error {
            MetadataError::TooLarge => Refusal::new(PolicyViolation, message),
            _ => Refusal::new(KafkaStorageError, message),
        }
    }
}
