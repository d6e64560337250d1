//! AddPartitionsToTxn, v0 to v3. It adds all or none. Later versions are for Kafka's own brokers.

use std::rc::Rc;

use corelog_shard::runtime;
use corelog_wire::PartitionId;
use corelog_wire::acl::Operation::Write;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};

use super::{FIRST_WITH_FENCED, producer};
use crate::security::{Client, Resource};
use crate::server::Shard;
use crate::server::routes::Route;
use crate::transactions::{Enlist, code_for};

pub const NEWEST_VERSION: i16 = 3;

pub async fn handle(
    (shard, client): (&Rc<Shard>, &Client),
    version: i16,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let (id, topics) = (request.v3_and_below_transactional_id, request.v3_and_below_topics);
    let (routes, mut found) = (shard.routes(), Vec::new());
    let right = client.check(Write, Resource::TransactionalId(&id));
    for topic in &topics {
        let route = right.and_then(|()| client.route(Write, &routes, &topic.name));
        found.extend(topic.partitions.iter().map(|&index| find(route?, index)));
        runtime::yield_if_needed().await;
    }
    let added = match found.iter().copied().collect() {
        Ok(partitions) => {
            let producer =
                producer(request.v3_and_below_producer_id, request.v3_and_below_producer_epoch);
            let enlist = Enlist { id: id.to_string(), producer, partitions, adds: true };
            if right.is_ok() { enlist.here(shard).await.map(drop) } else { right }
        }
        Err(_) => Err(OperationNotAttempted),
    };
    let mut errors = found.into_iter().map(|found| found.and(added).err());
    let topics = topics.into_iter().map(|topic| {
        let rows = topic.partitions.into_iter().zip(&mut errors).map(|(index, error)| {
            AddPartitionsToTxnPartitionResult::default()
                .with_partition_index(index)
                .with_partition_error_code(
                    error.map_or(0, |it| code_for(it, version >= FIRST_WITH_FENCED)),
                )
        });
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name)
            .with_results_by_partition(rows.collect())
    });
    AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(topics.collect())
}

fn find(route: &Route, index: i32) -> Result<PartitionId, ResponseError> {
    if route.is_internal {
        return Err(TopicAuthorizationFailed);
    }
    route.topic.partition(index).ok_or(UnknownTopicOrPartition)?;
    Ok(PartitionId { topic: route.topic.id, index })
}
