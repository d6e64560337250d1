//! The coordinators of consumer groups, on the partitions of `__consumer_offsets`.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::rc::Rc;

use corelog_coordination::groups::{Caller, Coordinator, Effects, ReplayError, Reply, Request};
use corelog_coordination::metadata::{Image, OFFSETS_TOPIC};
use corelog_shard::runtime;
use corelog_wire::LeaderEpoch;
use corelog_wire::acl::Operation;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::GroupId;

use crate::coordinators::{self, Coordinators, Event, Machine, Queue};
use crate::security::{Client, Resource};
use crate::server::Shard;
use crate::server::routes::Target;

pub type Outcome = coordinators::Outcome<Coordinator>;

/// A request on its way to a coordinator.
pub struct Question {
    pub caller: Caller,
    pub version: i16,
    pub request: Request,
}

impl Question {
    /// For a request that adds no member, and so does not record who sent it.
    pub fn new(version: i16, request: Request) -> Question {
        Question { caller: Caller::default(), version, request }
    }

    fn target(&self, shard: &Shard) -> Result<Target, ResponseError> {
        let group = self.request.group_id().expect("it names a group");
        coordinators::target_of::<Coordinator>(shard, group)
    }
}

impl Machine for Coordinator {
    const TOPIC: &'static str = OFFSETS_TOPIC;
    const SUBJECTS: &'static str = "groups";

    type Question = Question;
    type Reply = Reply;
    type Errand = Infallible;

    fn all(shard: &Shard) -> &Coordinators<Self> {
        &shard.groups
    }

    fn blank(shard: &Shard, _: LeaderEpoch) -> Self {
        Coordinator::new(shard.context.settings.groups.coordinator.clone(), fastrand::u64(..))
    }

    fn load_record(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), ReplayError> {
        self.replay(key, value)
    }

    fn on(&mut self, event: Event<Question>, image: &Image, now_ms: i64, effects: &mut Effects) {
        match event {
            Event::Loaded => self.on_loaded(image, now_ms, effects),
            Event::Question(ticket, Question { caller, version, request }) => {
                self.handle(ticket, &caller, version, request, image, now_ms, effects);
            }
            Event::Metadata => self.on_metadata(image, now_ms, effects),
            Event::Timer => self.on_timer(image, now_ms, effects),
        }
    }

    fn deadline_ms(&self) -> Option<i64> {
        self.next_deadline_ms()
    }

    fn run(errand: Infallible, _: &Rc<Shard>, _: &Rc<Queue<Self>>) {
        match errand {}
    }
}

/// Puts `question` in line at its group's coordinator.
pub fn submit(
    shard: &Rc<Shard>,
    question: Question,
    answer: impl FnOnce(Outcome) + Send + 'static,
) {
    coordinators::submit::<Coordinator>(shard, question.target(shard), question, answer);
}

pub async fn ask(shard: &Rc<Shard>, question: Question) -> Outcome {
    coordinators::ask::<Coordinator>(shard, question.target(shard), question).await
}

/// Asks about many groups, a few at a time, and keeps their order. Each needs the right `needed`.
pub async fn ask_each(
    (shard, client): (&Rc<Shard>, &Client),
    (version, needed): (i16, Operation),
    requests: impl Iterator<Item = Request>,
) -> Vec<Outcome> {
    let ask = async |request: Request| {
        client.check(needed, Resource::Group(request.group_id().expect("it names a group")))?;
        ask(shard, Question::new(version, request)).await
    };
    coordinators::in_order(requests.map(&ask)).await
}

pub async fn ask_all(shard: &Rc<Shard>, version: i16, request: Request) -> Vec<Outcome> {
    coordinators::ask_all::<Coordinator>(shard, || Question::new(version, request.clone())).await
}

/// Without repeats, so that naming a large group many times does not multiply the answer.
pub async fn each_once(ids: Vec<GroupId>) -> Vec<GroupId> {
    let (mut seen, mut distinct) = (BTreeSet::new(), Vec::new());
    for id in &ids {
        if seen.insert(id) {
            distinct.push(id.clone());
        }
        runtime::yield_if_needed().await;
    }
    distinct
}

/// For a reply of another kind than its request.
#[track_caller]
pub fn mismatched(reply: Reply) -> ! {
    unreachable!("a coordinator answered another request: {reply:?}")
}
