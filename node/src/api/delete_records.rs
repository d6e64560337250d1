//! DeleteRecords, v0 to v2: moves the leader's log start offset, and answers once the move is
//! durable on every replica that a clean election could choose.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use corelog_shard::{AppendError, DeleteError, runtime};
use corelog_wire::acl::Operation::Delete;
use corelog_wire::{Offset, PartitionId};
use futures_util::{StreamExt, stream};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use crate::limits::{CONCURRENT_RETENTIONS, REPLICA_POLL_BACKOFF};
use crate::security::Client;
use crate::server::Shard;
use crate::server::routes::{Route, Target};
use crate::server::shards::ByOwner;

const HIGH_WATERMARK: i64 = -1;
const NO_LOW_WATERMARK: i64 = -1;

/// A log start that the leader has, and its followers are to reach.
type Moved = (Target, Offset);

pub async fn handle(
    (shard, client): (&Rc<Shard>, &Client),
    _version: i16,
    request: DeleteRecordsRequest,
) -> DeleteRecordsResponse {
    let deadline = Instant::now() + Duration::from_millis(request.timeout_ms.max(0) as u64);
    // Of a partition that is named twice, the last mention counts.
    let mut asked = BTreeMap::<_, BTreeMap<_, _>>::new();
    for topic in request.topics.into_iter().filter(|topic| !topic.partitions.is_empty()) {
        let offsets = topic.partitions.iter().map(|asked| (asked.partition_index, asked.offset));
        asked.entry(topic.name).or_default().extend(offsets);
    }
    let (routes, mut deletions, mut answers) = (shard.routes(), ByOwner::default(), Vec::new());
    for (name, offsets) in &asked {
        let route = client.route(Delete, &routes, name);
        for (&index, &offset) in offsets {
            let mut answer = DeleteRecordsPartitionResult::default()
                .with_partition_index(index)
                .with_low_watermark(NO_LOW_WATERMARK);
            let offset = (offset != HIGH_WATERMARK).then_some(Offset(offset));
            match route.and_then(|route| target(route, index)) {
                Ok(target) => deletions.push(target.owner, answers.len(), (target, offset)),
                Err(error) => answer.error_code = error.code(),
            }
            answers.push(answer);
        }
    }
    let mut moved = BTreeMap::new();
    for (place, result) in deletions.call(shard, delete_all).await {
        match result {
            Ok(start) => drop(moved.insert(place, start)),
            Err(error) => answers[place].error_code = error.code(),
        }
    }
    await_followers(shard, moved, deadline, &mut answers).await;
    let mut answers = answers.into_iter();
    let topics = asked.into_iter().map(|(name, offsets)| {
        let partitions = answers.by_ref().take(offsets.len()).collect();
        DeleteRecordsTopicResult::default().with_name(name).with_partitions(partitions)
    });
    DeleteRecordsResponse::default().with_topics(topics.collect())
}

fn target(route: &Route, index: i32) -> Result<Target, ResponseError> {
    if route.is_internal {
        return Err(ResponseError::InvalidTopicException);
    }
    let target = route.target(index)?;
    if route.settings.compacted && !route.settings.deleted {
        return Err(ResponseError::PolicyViolation);
    }
    Ok(target)
}

async fn delete_all(
    owner: Rc<Shard>,
    deletions: Vec<(Target, Option<Offset>)>,
) -> Vec<Result<Moved, ResponseError>> {
    let delete = |(target, offset)| delete(&owner, target, offset);
    stream::iter(deletions).map(delete).buffered(CONCURRENT_RETENTIONS).collect().await
}

async fn delete(
    owner: &Shard,
    target: Target,
    offset: Option<Offset>,
) -> Result<Moved, ResponseError> {
    owner.replicas.check_leader(target.id, None)?;
    // A new leader's high watermark may be below offsets that clients have seen.
    let is_committed =
        |offset| owner.store.bounds(target.id).is_ok_and(|bounds| offset <= bounds.high_watermark);
    if owner.replicas.check_offsets(target.id, None).is_err() && !offset.is_some_and(is_committed) {
        return Err(ResponseError::LeaderNotAvailable);
    }
    let start = owner.store.delete_records(target.id, offset).await.map_err(error_code)?;
    Ok((target, start))
}

/// It asks the owners now and then, so that nothing is left with them if the client goes.
async fn await_followers(
    shard: &Rc<Shard>,
    mut waiting: BTreeMap<usize, Moved>,
    deadline: Instant,
    answers: &mut [DeleteRecordsPartitionResult],
) {
    let look = async |owner: Rc<Shard>, moved: Vec<(PartitionId, Offset)>| {
        moved.into_iter().map(|(id, start)| has_spread(&owner, id, start)).collect()
    };
    let (mut pause, longest_pause) = REPLICA_POLL_BACKOFF;
    loop {
        let mut looks = ByOwner::default();
        for (&place, &(target, start)) in &waiting {
            looks.push(target.owner, place, (target.id, start));
        }
        let left = deadline.saturating_duration_since(Instant::now());
        for (place, result) in looks.call(shard, look).await {
            match result {
                Ok(true) => answers[place].low_watermark = waiting[&place].1.0,
                Ok(false) if !left.is_zero() => continue,
                Ok(false) => answers[place].error_code = ResponseError::RequestTimedOut.code(),
                Err(error) => answers[place].error_code = error.code(),
            }
            waiting.remove(&place);
        }
        if waiting.is_empty() {
            return;
        }
        runtime::sleep(pause.min(left)).await;
        pause = longest_pause.min(2 * pause);
    }
}

fn has_spread(owner: &Shard, id: PartitionId, start: Offset) -> Result<bool, ResponseError> {
    owner.replicas.check_leader(id, None)?;
    // A replica that is eligible, but not in sync, would bring the records back if it were elected.
    let has_eligible =
        owner.context.newest_image().partition(id).is_none_or(|known| !known.eligible.is_empty());
    Ok(!has_eligible && owner.replicas.low_watermark(id) >= Some(start))
}

fn error_code(error: DeleteError) -> ResponseError {
    match error {
        DeleteError::OutOfRange => ResponseError::OffsetOutOfRange,
        DeleteError::Refused(AppendError::UnknownPartition) => {
            ResponseError::UnknownTopicOrPartition
        }
        DeleteError::Refused(AppendError::Truncated) => ResponseError::NotLeaderOrFollower,
        DeleteError::Refused(_) => ResponseError::KafkaStorageError,
    }
}
