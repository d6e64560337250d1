//! The coordinators of transactions, on the partitions of `__transaction_state`.

mod calls;
mod markers;

use std::rc::Rc;

use corelog_coordination::coordinator::{ReplayError, partition_for};
use corelog_coordination::limits::MAX_GROUP_STRING_BYTES;
use corelog_coordination::metadata::{Image, TRANSACTIONS_TOPIC};
use corelog_coordination::transactions::{
    Answer, Coordinator, Effects, Enlisted, Markers, Producer, Reply, Request, Step,
};
use corelog_shard::runtime;
use corelog_wire::{LeaderEpoch, PartitionId};
use kafka_protocol::ResponseError;

pub use self::calls::{Calls, receive};
pub use self::markers::write_here as write_markers;
use crate::coordinators::{self, Coordinators, Event, Machine, Queue};
use crate::server::Shard;

impl Machine for Coordinator {
    const TOPIC: &'static str = TRANSACTIONS_TOPIC;
    const SUBJECTS: &'static str = "transactional ids";

    type Question = Request;
    type Reply = Reply;
    type Errand = Markers;

    fn all(shard: &Shard) -> &Coordinators<Self> {
        &shard.transactions
    }

    fn blank(shard: &Shard, epoch: LeaderEpoch) -> Self {
        Coordinator::new(shard.context.settings.transactions.coordinator, epoch)
    }

    fn load_record(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), ReplayError> {
        self.replay(key, value)
    }

    fn on(&mut self, event: Event<Request>, image: &Image, now_ms: i64, effects: &mut Effects) {
        match event {
            Event::Loaded => self.on_loaded(effects),
            Event::Question(ticket, request) => {
                self.handle(ticket, request, image, now_ms, effects)
            }
            Event::Metadata => {}
            Event::Timer => self.on_timer(now_ms, effects),
        }
    }

    fn deadline_ms(&self) -> Option<i64> {
        self.next_deadline_ms()
    }

    fn run(errand: Markers, shard: &Rc<Shard>, queue: &Rc<Queue<Self>>) {
        runtime::spawn(markers::deliver(shard.clone(), (queue.clone(), queue.life()), errand));
    }
}

/// For a coordinator on this node.
pub async fn ask(shard: &Rc<Shard>, id: &str, request: Request) -> Reply {
    if id.is_empty() {
        return Err(ResponseError::InvalidRequest);
    }
    let target = coordinators::target_of::<Coordinator>(shard, id);
    coordinators::ask::<Coordinator>(shard, target, request).await?
}

/// For a step that begins or ends something. Returns who the client is from now on.
pub async fn advance(shard: &Rc<Shard>, id: &str, step: Step) -> Result<Producer, ResponseError> {
    match ask(shard, id, Request::Step(id.into(), step)).await? {
        Answer::Producer(producer) => Ok(producer),
        other => mismatched(other),
    }
}

/// [`Step::Enlist`], with its transactional id.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Enlist {
    pub id: String,
    pub producer: Producer,
    pub partitions: Vec<PartitionId>,
    pub adds: bool,
}

impl Enlist {
    /// For a coordinator on this node.
    pub async fn here(self, shard: &Rc<Shard>) -> Result<Enlisted, ResponseError> {
        let Enlist { id, producer, partitions, adds } = self;
        let step = Step::Enlist { producer, partitions, adds };
        match ask(shard, &id, Request::Step(id.as_str().into(), step)).await? {
            Answer::Enlisted(enlisted) => Ok(enlisted),
            other => mismatched(other),
        }
    }

    /// For a partition's leader, before it takes a transaction's first records or offsets.
    pub async fn anywhere(self, shard: &Rc<Shard>) -> Result<Enlisted, ResponseError> {
        if self.id.len() > MAX_GROUP_STRING_BYTES {
            return Err(ResponseError::InvalidProducerIdMapping);
        }
        let image = shard.context.image();
        let topic = image.topic(TRANSACTIONS_TOPIC);
        let leader =
            topic.and_then(|it| it.partition(partition_for(&self.id, it.partitions.len()))?.leader);
        let enlisted = match leader.ok_or(ResponseError::CoordinatorNotAvailable)? {
            node if node == shard.context.settings.node_id => self.here(shard).await,
            node => calls::enlist(shard, node, self).await,
        };
        // As in Kafka: the request's own errors are those of a partition.
        enlisted.map_err(|error| match error {
            ResponseError::ProducerFenced => ResponseError::InvalidProducerEpoch,
            other => other,
        })
    }
}

/// Whether [`Enlist::anywhere`] got no verdict, so that the client should try again.
pub fn may_pass(error: ResponseError) -> bool {
    use ResponseError::*;
    matches!(
        error,
        ConcurrentTransactions
            | CoordinatorLoadInProgress
            | CoordinatorNotAvailable
            | NotCoordinator
    )
}

/// The error of a fenced producer, for a client that knows the newer one or does not.
pub fn code_for(error: ResponseError, knows_fenced: bool) -> i16 {
    match error {
        ResponseError::ProducerFenced if !knows_fenced => {
            ResponseError::InvalidProducerEpoch.code()
        }
        other => other.code(),
    }
}

/// For an answer of another kind than its request.
#[track_caller]
pub fn mismatched(answer: Answer) -> ! {
    unreachable!("a coordinator answered another request: {answer:?}")
}
