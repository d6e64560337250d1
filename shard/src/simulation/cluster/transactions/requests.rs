//! One try of each of a client's requests, and what the node that gets it does.

use std::rc::Rc;

use corelog_coordination::groups;
use corelog_coordination::transactions::{
    Answer, Coordinator, LedgerError, Request, Step, TransactionId,
};
use corelog_wire::PartitionId;
use corelog_wire::batch::Batch;
use kafka_protocol::ResponseError::{ConcurrentTransactions, CoordinatorLoadInProgress};
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::{GroupId, OffsetCommitRequest, TopicName};
use kafka_protocol::protocol::StrBytes;

use super::calls::call;
use super::coordinators::ask;
use super::history::Attempt;
use super::seat::Seat;
use super::{GROUPS_TOPIC, IDS_TOPIC, OUTPUT_TOPIC, name_of};
use crate::simulation::cluster::world::World;
use crate::{AppendError, Headroom};

pub struct Refused;

/// `None` if another try may get further.
pub type Verdict<T> = Option<Result<T, Refused>>;

/// `is_lost` is asked when a copy of the request arrives.
pub async fn step(
    world: &Rc<World>,
    writer: usize,
    step: Step,
    is_lost: impl FnOnce() -> bool + Clone + 'static,
) -> Verdict<Answer> {
    let home = world.home_of(IDS_TOPIC, &name_of(writer));
    let request = Request::Step(name_of(writer), step);
    call(world, home, move |seat| step_at(seat, request, is_lost)).await
}

async fn step_at(seat: Seat, request: Request, is_lost: impl FnOnce() -> bool) -> Verdict<Answer> {
    if is_lost() {
        return None;
    }
    match ask::<Coordinator>(&seat, request).await? {
        Err(ConcurrentTransactions | CoordinatorLoadInProgress) => None,
        reply => Some(reply.map_err(|_| Refused)),
    }
}

/// A leader asks for the number of the transaction that its partition is in.
async fn verify(seat: &Seat, attempt: &Attempt) -> Verdict<u64> {
    let (producer, adds) = (attempt.producer, attempt.bumps);
    let enlist = Step::Enlist { producer, partitions: vec![seat.id], adds };
    let answer = step(&seat.world, attempt.writer, enlist, || false).await?;
    match answer {
        _ if attempt.is_stale() => None,
        Ok(Answer::Enlisted(it)) if it.strangers.is_empty() => Some(Ok(it.number)),
        _ => Some(Err(Refused)),
    }
}

pub async fn produce(
    world: &Rc<World>,
    attempt: Rc<Attempt>,
    id: PartitionId,
    batch: Batch,
) -> Verdict<()> {
    call(world, id, move |seat| produce_at(seat, attempt, batch)).await
}

async fn produce_at(seat: Seat, attempt: Rc<Attempt>, batch: Batch) -> Verdict<()> {
    if attempt.is_stale() || !seat.leads() {
        return None;
    }
    let mut number = None;
    if !seat.shard.store.is_in_transaction(seat.id, attempt.producer) {
        let Ok(verified) = verify(&seat, &attempt).await? else { return Some(Err(Refused)) };
        number = Some(verified);
    }
    match seat.append(batch, Headroom::Keep, number).await {
        Ok(offset) => {
            seat.world.transactions.history.place(seat.id, offset, attempt.tag);
            Some(Ok(()))
        }
        Err(AppendError::Transaction(error)) => {
            seat.world.count("batches that came after their marker");
            (error != LedgerError::Unverified).then_some(Err(Refused))
        }
        Err(AppendError::Sequence(_)) => Some(Err(Refused)),
        Err(_) => None,
    }
}

pub async fn commit_offset(world: &Rc<World>, attempt: Rc<Attempt>) -> Verdict<()> {
    let home = world.home_of(GROUPS_TOPIC, &name_of(attempt.writer));
    call(world, home, move |seat| commit_offset_at(seat, attempt)).await
}

async fn commit_offset_at(seat: Seat, attempt: Rc<Attempt>) -> Verdict<()> {
    if !seat.leads() {
        return None;
    }
    let Ok(number) = verify(&seat, &attempt).await? else { return Some(Err(Refused)) };
    let row = OffsetCommitRequestPartition::default().with_committed_offset(attempt.tag as i64);
    let topic = OffsetCommitRequestTopic::default().with_name(output()).with_partitions(vec![row]);
    let request = OffsetCommitRequest::default()
        .with_group_id(group_of(attempt.writer))
        .with_generation_id_or_member_epoch(-1)
        .with_topics(vec![topic]);
    let transaction = TransactionId { producer: attempt.producer.id, number };
    let request = groups::Request::TxnOffsetCommit(request, transaction);
    let reply = ask::<groups::Coordinator>(&seat, request).await?;
    let groups::Reply::OffsetCommit(response) = reply else { panic!("the reply is {reply:?}") };
    Some(if response.topics[0].partitions[0].error_code == 0 { Ok(()) } else { Err(Refused) })
}

/// The stable offset of a writer's group, or -1.
pub async fn fetch_offset(world: &Rc<World>, writer: usize) -> Option<i64> {
    let home = world.home_of(GROUPS_TOPIC, &name_of(writer));
    call(world, home, move |seat| fetch_offset_at(seat, writer)).await
}

async fn fetch_offset_at(seat: Seat, writer: usize) -> Option<i64> {
    let topic =
        OffsetFetchRequestTopics::default().with_name(output()).with_partition_indexes(vec![0]);
    let request = OffsetFetchRequestGroup::default()
        .with_group_id(group_of(writer))
        .with_topics(Some(vec![topic]));
    let reply = ask::<groups::Coordinator>(&seat, groups::Request::StableOffsetFetch(request));
    let reply = reply.await?;
    let groups::Reply::OffsetFetch(response) = reply else { panic!("the reply is {reply:?}") };
    let row = &response.topics[0].partitions[0];
    if let Ok(tag) = usize::try_from(row.committed_offset) {
        seat.world.transactions.history.get(tag).settle(true, format_args!("its group's offset"));
    }
    (row.error_code == 0).then_some(row.committed_offset)
}

fn group_of(writer: usize) -> GroupId {
    GroupId(StrBytes::from_string(name_of(writer).to_string()))
}

fn output() -> TopicName {
    TopicName(StrBytes::from_static_str(OUTPUT_TOPIC))
}
