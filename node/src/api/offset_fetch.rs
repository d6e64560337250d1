//! OffsetFetch, v1 to v9. Coordinators know only the shape of v8, which names several groups.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use corelog_coordination::groups::{Reply, Request};
use corelog_shard::runtime;
use corelog_wire::acl::Operation::Describe;
use kafka_protocol::ResponseError::TopicAuthorizationFailed;
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{GroupId, OffsetFetchRequest, OffsetFetchResponse, TopicName};

use crate::groups;
use crate::security::{Client, Resource};
use crate::server::Shard;

/// The first version whose answer has an error for the whole group.
const GROUP_ERROR_SINCE: i16 = 2;
/// The first version that names several groups.
const GROUPS_SINCE: i16 = 8;

pub async fn handle(
    (shard, client): (&Rc<Shard>, &Client),
    version: i16,
    request: OffsetFetchRequest,
) -> OffsetFetchResponse {
    let kind =
        if request.require_stable { Request::StableOffsetFetch } else { Request::OffsetFetch };
    if version >= GROUPS_SINCE {
        let rows = fetch(shard, client, version, kind, request.groups).await;
        return OffsetFetchResponse::default().with_groups(rows);
    }
    let newer = |topic: &OffsetFetchRequestTopic| {
        OffsetFetchRequestTopics::default()
            .with_name(topic.name.clone())
            .with_partition_indexes(topic.partition_indexes.clone())
    };
    let group = OffsetFetchRequestGroup::default()
        .with_group_id(request.group_id)
        .with_topics(request.topics.as_ref().map(|topics| topics.iter().map(newer).collect()));
    let row = fetch(shard, client, version, kind, vec![group]).await.remove(0);
    let response = OffsetFetchResponse::default();
    if version < GROUP_ERROR_SINCE && row.error_code != 0 {
        let refuse = |topic| refuse_each(topic, row.error_code);
        return response.with_topics(request.topics.into_iter().flatten().map(refuse).collect());
    }
    response
        .with_error_code(row.error_code)
        .with_topics(row.topics.into_iter().map(older).collect())
}

async fn fetch(
    shard: &Rc<Shard>,
    client: &Client,
    version: i16,
    kind: fn(OffsetFetchRequestGroup) -> Request,
    asked: Vec<OffsetFetchRequestGroup>,
) -> Vec<OffsetFetchResponseGroup> {
    let mut asked = without_repeats(asked).await;
    let ids = Vec::from_iter(asked.iter_mut().map(|group| {
        let denied =
            group.topics.as_mut().map(|all| client.take_denied(Describe, all, |it| &it.name));
        (group.group_id.clone(), denied)
    }));
    let requests = asked.into_iter().map(kind);
    let outcomes = groups::ask_each((shard, client), (version, Describe), requests);
    let rows = ids.into_iter().zip(outcomes.await).map(|((id, denied), outcome)| match outcome {
        Ok(Reply::OffsetFetch(mut row)) => {
            match denied.filter(|_| row.error_code == 0) {
                Some(denied) => row.topics.extend(denied.into_iter().map(deny)),
                None => {
                    row.topics.retain(|topic| client.may(Describe, Resource::Topic(&topic.name)))
                }
            }
            row
        }
        Ok(other) => groups::mismatched(other),
        Err(error) => {
            OffsetFetchResponseGroup::default().with_group_id(id).with_error_code(error.code())
        }
    });
    rows.collect()
}

/// Four bytes ask for a commit's metadata, and fewer for all of a group's, so repeats could make an
/// answer of any size.
async fn without_repeats(asked: Vec<OffsetFetchRequestGroup>) -> Vec<OffsetFetchRequestGroup> {
    let mut seen = BTreeMap::<GroupId, BTreeMap<TopicName, BTreeSet<i32>>>::new();
    let (mut seen_whole, mut distinct) = (BTreeSet::new(), Vec::new());
    for mut group in asked {
        runtime::yield_if_needed().await;
        let seen = seen.entry(group.group_id.clone()).or_default();
        for topic in group.topics.iter_mut().flatten() {
            let seen = seen.entry(topic.name.clone()).or_default();
            for index in std::mem::take(&mut topic.partition_indexes) {
                topic.partition_indexes.extend(seen.insert(index).then_some(index));
                runtime::yield_if_needed().await;
            }
        }
        if group.topics.is_some() || seen_whole.insert(group.group_id.clone()) {
            distinct.push(group);
        }
    }
    distinct
}

fn deny(topic: OffsetFetchRequestTopics) -> OffsetFetchResponseTopics {
    let row = OffsetFetchResponsePartitions::default()
        .with_committed_offset(-1)
        .with_error_code(TopicAuthorizationFailed.code());
    let rows = topic.partition_indexes.iter().map(|&index| row.clone().with_partition_index(index));
    OffsetFetchResponseTopics::default().with_partitions(rows.collect()).with_name(topic.name)
}

fn older(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partition = |partition: OffsetFetchResponsePartitions| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(partition.partition_index)
            .with_committed_offset(partition.committed_offset)
            .with_committed_leader_epoch(partition.committed_leader_epoch)
            .with_metadata(partition.metadata)
            .with_error_code(partition.error_code)
    };
    OffsetFetchResponseTopic::default()
        .with_name(topic.name)
        .with_partitions(topic.partitions.into_iter().map(partition).collect())
}

fn refuse_each(topic: OffsetFetchRequestTopic, error_code: i16) -> OffsetFetchResponseTopic {
    let partition = |index| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(index)
            .with_committed_offset(-1)
            .with_error_code(error_code)
    };
    OffsetFetchResponseTopic::default()
        .with_name(topic.name)
        .with_partitions(topic.partition_indexes.into_iter().map(partition).collect())
}
