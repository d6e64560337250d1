//! ListOffsets, v1 to v10: the ends of a log, and the first record at or after a time.
//!
//! A new leader gives no answer that its high watermark could still change, so the latest offset
//! never goes back (KIP-207).

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use corelog_coordination::replica::ReadFrom;
use corelog_shard::{ReadError, runtime};
use corelog_wire::acl::Operation::Describe;
use corelog_wire::{LeaderEpoch, Offset};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};

use super::{READ_COMMITTED, believed_epoch, read_error_code};
use crate::limits::MAX_INLINE_DECOMPRESSED_BYTES;
use crate::security::{Client, Resource};
use crate::server::Shard;
use crate::server::routes::Target;
use crate::server::shards::ByOwner;

const FIRST_WITH_EPOCHS: i16 = 4;
const FIRST_WITH_OFFSET_NOT_AVAILABLE: i16 = 5;
/// The replica id of a tool that wants this replica's own offsets, whoever leads.
const DEBUGGING_REPLICA: i32 = -2;
const NO_TIMESTAMP: i64 = -1;

#[derive(Clone, Copy)]
enum Query {
    Latest,
    Earliest,
    MaxTimestamp,
    /// The last offset in remote storage, of which there is none.
    LatestTiered,
    Time(i64),
}

struct Question {
    target: Target,
    believed: Option<LeaderEpoch>,
    read_from: ReadFrom,
    reads_committed: bool,
    query: Query,
}

struct Answer {
    offset: Offset,
    timestamp: i64,
    leader_epoch: LeaderEpoch,
}

impl Query {
    fn new(timestamp: i64, version: i16) -> Result<Query, ResponseError> {
        Ok(match (timestamp, version) {
            (0.., _) => Query::Time(timestamp),
            (-1, _) => Query::Latest,
            (-2, _) | (-4, 8..) => Query::Earliest,
            (-3, 7..) => Query::MaxTimestamp,
            (-5, 9..) => Query::LatestTiered,
            _ => return Err(ResponseError::UnsupportedVersion),
        })
    }
}

pub async fn handle(
    (shard, client): (&Rc<Shard>, &Client),
    version: i16,
    request: ListOffsetsRequest,
) -> ListOffsetsResponse {
    // A name is hashed and checked once, however many partitions follow it.
    let (routes, mut mentions, mut numbers) =
        (shard.routes(), HashMap::<_, usize>::new(), HashMap::new());
    let mut named = Vec::new();
    for (place, topic) in request.topics.iter().enumerate() {
        let number = *numbers.entry(&topic.name).or_insert(place);
        let right = client.check(Describe, Resource::Topic(&topic.name));
        let route = routes.by_name(&topic.name);
        for partition in &topic.partitions {
            *mentions.entry((number, partition.partition_index)).or_default() += 1;
            named.push((number, right, route, partition));
        }
        runtime::yield_if_needed().await;
    }

    let read_from = match request.replica_id.0 {
        DEBUGGING_REPLICA => ReadFrom::AnyInSync,
        _ => ReadFrom::Leader,
    };
    let reads_committed = request.isolation_level == READ_COMMITTED;
    let (mut queries, mut answers) = (ByOwner::default(), Vec::new());
    for (number, right, route, partition) in named {
        let index = partition.partition_index;
        let query = match mentions[&(number, index)] {
            1 => Query::new(partition.timestamp, version),
            _ => Err(ResponseError::InvalidRequest),
        };
        let believed = believed_epoch(partition.current_leader_epoch);
        let mut answer = ListOffsetsPartitionResponse::default().with_partition_index(index);
        match right.and(query).and_then(|query| Ok((route?.target(index)?, query))) {
            Ok((target, query)) => queries.push(
                target.owner,
                answers.len(),
                Question { target, believed, read_from, reads_committed, query },
            ),
            Err(error) => answer.error_code = error.code(),
        }
        answers.push(answer);
    }
    for (place, result) in queries.call(shard, look_up_all).await {
        let answer = &mut answers[place];
        match result {
            Ok(Some(found)) => {
                (answer.offset, answer.timestamp) = (found.offset.0, found.timestamp);
                if version >= FIRST_WITH_EPOCHS {
                    answer.leader_epoch = found.leader_epoch.0;
                }
            }
            Ok(None) => {}
            Err(ResponseError::OffsetNotAvailable) if version < FIRST_WITH_OFFSET_NOT_AVAILABLE => {
                answer.error_code = ResponseError::LeaderNotAvailable.code();
            }
            Err(error) => answer.error_code = error.code(),
        }
    }
    let mut answers = answers.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let mut seen = HashSet::new();
        let partitions = answers.by_ref().take(topic.partitions.len());
        let partitions = partitions.filter(|row| seen.insert(row.partition_index)).collect();
        ListOffsetsTopicResponse::default().with_name(topic.name).with_partitions(partitions)
    });
    ListOffsetsResponse::default().with_topics(topics.collect())
}

async fn look_up_all(
    owner: Rc<Shard>,
    questions: Vec<Question>,
) -> Vec<Result<Option<Answer>, ResponseError>> {
    let mut answers = Vec::with_capacity(questions.len());
    for question in questions {
        answers.push(answer(&owner, question).await);
        runtime::yield_if_needed().await;
    }
    answers
}

async fn answer(owner: &Shard, question: Question) -> Result<Option<Answer>, ResponseError> {
    let Question { mut target, believed, read_from, reads_committed, query } = question;
    let (replicas, id) = (&owner.replicas, target.id);
    let caught_up = if read_from == ReadFrom::Leader {
        replicas.check_leader(id, believed)?;
        replicas.check_offsets(id, believed)
    } else {
        let log_start = owner.store.bounds(id).map_err(read_error_code)?.log_start;
        Ok(replicas.check_fetch(id, believed, read_from, log_start)?)
    };
    target.leader_epoch = replicas.leads(id).unwrap_or(target.leader_epoch);
    let found = look_up(owner, target, query, reads_committed).await.map_err(read_error_code)?;
    match (query, &found) {
        (Query::Latest | Query::MaxTimestamp, _) | (Query::Time(_), None) => {
            caught_up.map(|()| found)
        }
        _ => Ok(found),
    }
}

async fn look_up(
    owner: &Shard,
    target: Target,
    query: Query,
    reads_committed: bool,
) -> Result<Option<Answer>, ReadError> {
    let (store, id) = (&owner.store, target.id);
    let bounds = store.bounds(id)?;
    let end =
        |offset, leader_epoch| Ok(Some(Answer { offset, timestamp: NO_TIMESTAMP, leader_epoch }));
    let time = match query {
        Query::Latest if reads_committed => return end(bounds.last_stable, target.leader_epoch),
        Query::Latest => return end(bounds.high_watermark, target.leader_epoch),
        Query::Earliest => {
            let written_in = store.epoch_at(id, bounds.log_start)?;
            return end(bounds.log_start, written_in.unwrap_or(target.leader_epoch));
        }
        Query::LatestTiered => None,
        Query::MaxTimestamp => store.max_timestamp(id).await?,
        Query::Time(time) => Some(time),
    };
    let Some(time) = time else { return Ok(None) };
    let Some(found) = store.find_time(id, time).await? else { return Ok(None) };
    let leader_epoch = found.leader_epoch;
    let record = match found.record_within(MAX_INLINE_DECOMPRESSED_BYTES) {
        Some(record) => record,
        None => owner.decompress(move || found.record()).await,
    };
    let record = record.filter(|&(offset, _)| !reads_committed || offset < bounds.last_stable);
    Ok(record.map(|(offset, timestamp)| Answer { offset, timestamp, leader_epoch }))
}
