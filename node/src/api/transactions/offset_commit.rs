//! TxnOffsetCommit, v0 to v5. The group's coordinator takes it as an OffsetCommit, once the
//! transaction's has said that the group is in the transaction.

use std::rc::Rc;

use corelog_coordination::groups::{Reply, Request};
use corelog_coordination::transactions::TransactionId;
use corelog_wire::acl::Operation::{Read, Write};
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::txn_offset_commit_request::TxnOffsetCommitRequestTopic;
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, TopicName, TxnOffsetCommitRequest,
    TxnOffsetCommitResponse,
};

use super::{offsets_partition, producer};
use crate::groups::{self, Question};
use crate::security::{Client, Resource};
use crate::server::Shard;
use crate::transactions::{Enlist, may_pass};

const FIRST_WITH_ABORTABLE: i16 = 4;
/// From here on it adds its group to the transaction (KIP-890).
const FIRST_THAT_ADDS: i16 = 5;

pub async fn handle(
    (shard, client): (&Rc<Shard>, &Client),
    version: i16,
    mut request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse {
    let response = TxnOffsetCommitResponse::default();
    let right = client.check(Write, Resource::TransactionalId(&request.transactional_id));
    if let Err(error) = right.and_then(|()| client.check(Read, Resource::Group(&request.group_id)))
    {
        return response.with_topics(refuse(request.topics, error));
    }
    let denied = client.take_denied(Read, &mut request.topics, |topic| &topic.name);
    let mut rows = refuse(denied, TopicAuthorizationFailed);
    if !request.topics.is_empty() {
        match commit(shard, version, &request).await {
            Ok(done) => rows.extend(done.topics.into_iter().map(|topic| {
                row(
                    topic.name,
                    topic.partitions.iter().map(|it| (it.partition_index, it.error_code)),
                )
            })),
            Err(error) => rows.extend(refuse(request.topics, error)),
        }
    }
    response.with_topics(rows)
}

async fn commit(
    shard: &Rc<Shard>,
    version: i16,
    request: &TxnOffsetCommitRequest,
) -> Result<OffsetCommitResponse, ResponseError> {
    let image = shard.context.image();
    let is_led_here = |&id: &_| {
        image.partition(id).and_then(|it| it.leader) == Some(shard.context.settings.node_id)
    };
    let partition =
        offsets_partition(&image, &request.group_id).filter(is_led_here).ok_or(NotCoordinator)?;
    let producer = producer(request.producer_id, request.producer_epoch);
    let (id, adds) = (request.transactional_id.to_string(), version >= FIRST_THAT_ADDS);
    let enlisted =
        match (Enlist { id, producer, partitions: vec![partition], adds }).anywhere(shard).await {
            // The client would take the others for news of the group's coordinator.
            Err(error) if may_pass(error) => return Err(CoordinatorLoadInProgress),
            verdict => verdict?,
        };
    if !enlisted.strangers.is_empty() {
        return Err(if version >= FIRST_WITH_ABORTABLE {
            TransactionAbortable
        } else {
            InvalidTxnState
        });
    }
    let transaction = TransactionId { producer: producer.id, number: enlisted.number };
    let request = Request::TxnOffsetCommit(as_plain(request), transaction);
    match groups::ask(shard, Question::new(version, request)).await? {
        Reply::OffsetCommit(response) => Ok(response),
        other => groups::mismatched(other),
    }
}

fn as_plain(request: &TxnOffsetCommitRequest) -> OffsetCommitRequest {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|it| {
            OffsetCommitRequestPartition::default()
                .with_partition_index(it.partition_index)
                .with_committed_offset(it.committed_offset)
                .with_committed_leader_epoch(it.committed_leader_epoch)
                .with_committed_metadata(it.committed_metadata.clone())
        });
        OffsetCommitRequestTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    OffsetCommitRequest::default()
        .with_group_id(request.group_id.clone())
        .with_generation_id_or_member_epoch(request.generation_id)
        .with_member_id(request.member_id.clone())
        .with_group_instance_id(request.group_instance_id.clone())
        .with_topics(topics.collect())
}

fn refuse(
    topics: Vec<TxnOffsetCommitRequestTopic>,
    error: ResponseError,
) -> Vec<TxnOffsetCommitResponseTopic> {
    let rows = topics.into_iter().map(|topic| {
        row(topic.name, topic.partitions.iter().map(|it| (it.partition_index, error.code())))
    });
    rows.collect()
}

fn row(name: TopicName, codes: impl Iterator<Item = (i32, i16)>) -> TxnOffsetCommitResponseTopic {
    let partitions = codes.map(|(index, code)| {
        TxnOffsetCommitResponsePartition::default()
            .with_partition_index(index)
            .with_error_code(code)
    });
    TxnOffsetCommitResponseTopic::default().with_name(name).with_partitions(partitions.collect())
}
