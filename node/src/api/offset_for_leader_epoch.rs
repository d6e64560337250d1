//! OffsetForLeaderEpoch, v2 to v4: where an epoch ends, so that a client can detect a truncation.

use std::rc::Rc;

use corelog_wire::acl::Operation::{ClusterAction, Describe};
use corelog_wire::{LeaderEpoch, Offset, PartitionId};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::{believed_epoch, read_error_code};
use crate::security::{Client, Resource};
use crate::server::Shard;
use crate::server::shards::ByOwner;

pub async fn handle(
    (shard, client): (&Rc<Shard>, &Client),
    _version: i16,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let (routes, mut queries, mut answers) = (shard.routes(), ByOwner::default(), Vec::new());
    let is_replica = client.may(ClusterAction, Resource::Cluster);
    for topic in &request.topics {
        let route = match is_replica {
            true => routes.by_name(&topic.topic),
            false => client.route(Describe, &routes, &topic.topic),
        };
        for asked in &topic.partitions {
            let mut answer = EpochEndOffset::default().with_partition(asked.partition);
            let believed = believed_epoch(asked.current_leader_epoch);
            match route.and_then(|route| route.target(asked.partition)) {
                Ok(target) => queries.push(
                    target.owner,
                    answers.len(),
                    (target.id, believed, LeaderEpoch(asked.leader_epoch)),
                ),
                Err(error) => answer.error_code = error.code(),
            }
            answers.push(answer);
        }
    }
    let look_up = async |owner: Rc<Shard>, queries: Vec<_>| {
        queries
            .into_iter()
            .map(|(id, believed, epoch)| end_of_epoch(&owner, id, believed, epoch))
            .collect()
    };
    for (place, result) in queries.call(shard, look_up).await {
        let answer = &mut answers[place];
        match result {
            Ok(Some((epoch, end))) => (answer.leader_epoch, answer.end_offset) = (epoch.0, end.0),
            Ok(None) => {}
            Err(error) => answer.error_code = error.code(),
        }
    }
    let mut answers = answers.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = answers.by_ref().take(topic.partitions.len()).collect();
        OffsetForLeaderTopicResult::default().with_topic(topic.topic).with_partitions(partitions)
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}

/// Only the leader answers. `None` for an epoch that the partition has not reached.
pub(super) fn end_of_epoch(
    owner: &Shard,
    id: PartitionId,
    believed: Option<LeaderEpoch>,
    epoch: LeaderEpoch,
) -> Result<Option<(LeaderEpoch, Offset)>, ResponseError> {
    owner.replicas.check_leader(id, believed)?;
    let current = owner.replicas.leads(id).ok_or(ResponseError::NotLeaderOrFollower)?;
    let (written_in, end) = owner.store.end_of_epoch(id, epoch).map_err(read_error_code)?;
    // The current epoch counts although it may not have written yet.
    let named = if epoch == current { epoch } else { written_in };
    Ok((0..=current.0).contains(&epoch.0).then_some((named, end)))
}
