//! WriteTxnMarkers, v1, with which an operator aborts a transaction in one partition. Nodes send
//! their own markers by the peer protocol, and only they may commit.

use std::rc::Rc;

use corelog_wire::ProducerId;
use corelog_wire::acl::Operation::{Alter, ClusterAction};
use corelog_wire::batch::Marker;
use kafka_protocol::ResponseError::{self, InvalidRequest};
use kafka_protocol::messages::write_txn_markers_request::WritableTxnMarker;
use kafka_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};

use crate::limits::MAX_MARKERS_PER_REQUEST;
use crate::security::{Client, Resource};
use crate::server::Shard;
use crate::transactions;

pub async fn handle(
    (shard, client): (&Rc<Shard>, &Client),
    _version: i16,
    request: WriteTxnMarkersRequest,
) -> WriteTxnMarkersResponse {
    let right = match client.may(Alter, Resource::Cluster) {
        true => Ok(()),
        false => client.check(ClusterAction, Resource::Cluster),
    };
    let (is_short, mut rows) = (request.markers.len() <= MAX_MARKERS_PER_REQUEST, Vec::new());
    for asked in request.markers {
        let is_valid = is_short && !asked.transaction_result && asked.producer_id.0 >= 0;
        let results =
            abort(shard, &asked, right.and(is_valid.then_some(()).ok_or(InvalidRequest))).await;
        rows.push(row(asked, results.into_iter()));
    }
    WriteTxnMarkersResponse::default().with_markers(rows)
}

async fn abort(
    shard: &Rc<Shard>,
    asked: &WritableTxnMarker,
    admitted: Result<(), ResponseError>,
) -> Vec<Result<(), ResponseError>> {
    let (routes, mut found) = (shard.routes(), Vec::new());
    for topic in &asked.topics {
        let route = admitted.and_then(|()| routes.by_name(&topic.name));
        found.extend(topic.partition_indexes.iter().map(|&index| route?.target(index)));
    }
    let marker = Marker {
        producer_id: ProducerId(asked.producer_id.0),
        producer_epoch: asked.producer_epoch,
        is_commit: false,
        coordinator_epoch: asked.coordinator_epoch,
        number: None,
    };
    let partitions = Vec::from_iter(found.iter().flatten().map(|it| (it.id, it.leader_epoch)));
    let mut written = transactions::write_markers(shard, marker, &partitions).await.into_iter();
    found.into_iter().map(|it| it.and_then(|_| written.next().expect("one for each"))).collect()
}

fn row(
    asked: WritableTxnMarker,
    mut results: impl Iterator<Item = Result<(), ResponseError>>,
) -> WritableTxnMarkerResult {
    let topics = asked.topics.into_iter().map(|topic| {
        let partitions =
            topic.partition_indexes.into_iter().zip(&mut results).map(|(index, result)| {
                WritableTxnMarkerPartitionResult::default()
                    .with_partition_index(index)
                    .with_error_code(result.err().map_or(0, |error| error.code()))
            });
        WritableTxnMarkerTopicResult::default()
            .with_name(topic.name)
            .with_partitions(partitions.collect())
    });
    WritableTxnMarkerResult::default()
        .with_producer_id(asked.producer_id)
        .with_topics(topics.collect())
}
