//! What any node may ask of the controller, and how the controller decides it.
//!
//! Requests and answers travel in postcard's encoding, also within one node, so a lone node and a
//! cluster share one path. Variants are sent by position: new ones go at the end.

use std::sync::Arc;

use corelog_coordination::control::VoterChange;
use corelog_coordination::metadata::security::{AlterQuotas, AlterUsers, ChangeAcls};
use corelog_coordination::metadata::{
    AllocateProducerIds, Command, CreatePartitions, CreateTopics, Decision, Decommission,
    DeleteTopics, ElectLeaders, Image, Reassign, Recommission, Refusal, RemoveNode, Topic,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::log::Room;
use crate::settings::{Settings, TopicEdits};

/// One result for each topic of a command, in its order.
pub type TopicResults = Vec<Result<Arc<Topic>, Refusal>>;

/// Whether a client wants a change made, or only the answer that it would get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intent {
    Commit,
    ValidateOnly,
}

impl Intent {
    pub fn of(validate_only: bool) -> Intent {
        if validate_only { Intent::ValidateOnly } else { Intent::Commit }
    }
}

/// The payload of a `Forward`.
#[derive(Serialize, Deserialize)]
pub struct Letter {
    /// The asker's peer address.
    pub reply_to: String,
    pub request: Request,
}

/// The payload of a `Forwarded`.
#[derive(Serialize, Deserialize)]
pub struct Response {
    /// The image holds the change once the log is applied up to here.
    pub index: u64,
    pub answer: Result<Vec<u8>, Refusal>,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Decide(Order, Intent),
    ChangeVoters(VoterChange),
    DescribeQuorum,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    Create(CreateTopics),
    Delete(DeleteTopics),
    Grow(CreatePartitions),
    Alter(Vec<TopicEdits>),
    ProducerIds,
    Elect(ElectLeaders),
    Reassign(Reassign),
    Decommission(Decommission),
    Recommission(Recommission),
    RemoveNode(RemoveNode),
    Acls(ChangeAcls),
    Users(AlterUsers),
    Quotas(AlterQuotas),
}

impl Request {
    /// Whether its answer is [`TopicResults`].
    pub fn is_about_topics(&self) -> bool {
        use Order::{Alter, Create, Delete, Grow};
        matches!(self, Request::Decide(Create(_) | Delete(_) | Grow(_) | Alter(_), _))
    }
}

/// A command that any node can have the controller decide.
pub trait Forwarded: Command<Answer: DeserializeOwned> {
    fn into_order(self) -> Order;
}

macro_rules! forwarded {
    ($($command:ty => $variant:ident),*) => {$(
        impl Forwarded for $command {
            fn into_order(self) -> Order {
                Order::$variant(self)
            }
        }
    )*};
}

forwarded! {
    ElectLeaders => Elect,
    Reassign => Reassign,
    Decommission => Decommission,
    Recommission => Recommission,
    RemoveNode => RemoveNode,
    ChangeAcls => Acls,
    AlterUsers => Users,
    AlterQuotas => Quotas
}

/// An order in the controller's queue.
pub struct Job {
    pub order: Order,
    pub intent: Intent,
    pub settings: Arc<Settings>,
    pub room: Arc<Room>,
}

pub struct Verdict {
    pub answer: Vec<u8>,
    /// If given, nothing was changed: the log must first have room for metadata of this size.
    pub lacking_bytes: Option<u64>,
}

impl Command for Job {
    type Answer = Verdict;

    fn decide(self, image: &Image) -> Decision<Verdict> {
        let Decision { mut records, answer } = match self.order {
            Order::Create(command) => encoded(create(command, image)),
            Order::Delete(command) => encoded(command.decide(image)),
            Order::Grow(command) => encoded(command.decide(image)),
            Order::Alter(topics) => encoded(self.settings.alteration(topics).decide(image)),
            Order::ProducerIds => encoded(AllocateProducerIds.decide(image)),
            Order::Elect(command) => encoded(command.decide(image)),
            Order::Reassign(command) => encoded(command.decide(image)),
            Order::Decommission(command) => encoded(command.decide(image)),
            Order::Recommission(command) => encoded(command.decide(image)),
            Order::RemoveNode(command) => encoded(command.decide(image)),
            Order::Acls(command) => encoded(command.decide(image)),
            Order::Users(command) => encoded(command.decide(image)),
            Order::Quotas(command) => encoded(command.decide(image)),
        };
        if self.intent == Intent::ValidateOnly {
            records.clear();
        }
        let lacking_bytes = self.room.lacking(image, &records);
        if lacking_bytes.is_some() {
            records.clear();
        }
        Decision { records, answer: Verdict { answer, lacking_bytes } }
    }
}

/// A create that is asked again after a change of controller knows its topics by their ids.
fn create(mut command: CreateTopics, image: &Image) -> Decision<TopicResults> {
    let made = Vec::from_iter(command.topics.iter().map(|it| image.topic_by_id(it.id).cloned()));
    for topic in command.topics.iter_mut().filter(|topic| image.is_deleted(topic.id)) {
        topic.settings = Err("The topic was created, and has since been deleted.".into());
    }
    let mut decision = command.decide(image);
    for (result, made) in decision.answer.iter_mut().zip(made) {
        if let Some(topic) = made {
            *result = Ok(topic);
        }
    }
    decision
}

fn encoded(decision: Decision<impl Serialize>) -> Decision<Vec<u8>> {
    Decision { answer: encode(&decision.answer), records: decision.records }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("requests and answers have known lengths")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Refusal> {
    postcard::from_bytes(bytes).map_err(|_| {
        let message = "This node and the controller run different versions of corelog.";
        Refusal::new(kafka_protocol::ResponseError::UnsupportedVersion, message)
    })
}
