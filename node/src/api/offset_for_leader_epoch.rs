//! OffsetForLeaderEpoch, v2 to v4: where an epoch ends, so that a client can detect a truncation.

use std::rc::Rc;

use corelog_shard::{ReadError, Store};
use corelog_wire::{LeaderEpoch, Offset};
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::read_error_code;
use crate::server::Shard;
use crate::server::routes::Target;
use crate::server::shards::ByOwner;

pub async fn handle(
    shard: &Rc<Shard>,
    _version: i16,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let (routes, mut queries, mut answers) = (shard.routes(), ByOwner::default(), Vec::new());
    for topic in &request.topics {
        let route = routes.by_name(&topic.topic);
        for asked in &topic.partitions {
            let mut answer = EpochEndOffset::default().with_partition(asked.partition);
            match route.and_then(|route| {
                route.target_in_epoch(asked.partition, asked.current_leader_epoch)
            }) {
                Ok(target) => queries.push(
                    target.owner,
                    answers.len(),
                    (target, LeaderEpoch(asked.leader_epoch)),
                ),
                Err(error) => answer.error_code = error.code(),
            }
            answers.push(answer);
        }
    }
    let look_up = async |owner: Rc<Shard>, queries: Vec<_>| {
        queries
            .into_iter()
            .map(|(target, epoch)| end_of_epoch(&owner.store, target, epoch))
            .collect()
    };
    for (place, result) in queries.call(shard, look_up).await {
        let answer = &mut answers[place];
        match result {
            Ok(Some((epoch, end))) => (answer.leader_epoch, answer.end_offset) = (epoch.0, end.0),
            Ok(None) => {}
            Err(error) => answer.error_code = read_error_code(error).code(),
        }
    }
    let mut answers = answers.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = answers.by_ref().take(topic.partitions.len()).collect();
        OffsetForLeaderTopicResult::default().with_topic(topic.topic).with_partitions(partitions)
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}

/// `None` for an epoch that the partition has not reached.
pub(super) fn end_of_epoch(
    store: &Store,
    target: Target,
    epoch: LeaderEpoch,
) -> Result<Option<(LeaderEpoch, Offset)>, ReadError> {
    let (written_in, end) = store.end_of_epoch(target.id, epoch)?;
    // The current epoch counts although it may not have written yet.
    let named = if epoch == target.leader_epoch { epoch } else { written_in };
    Ok((0..=target.leader_epoch.0).contains(&epoch.0).then_some((named, end)))
}
