//! DescribeProducers, v0: the producers that a partition remembers.

use std::rc::Rc;

use corelog_coordination::metadata::{Refusal, check_topic_name};
use corelog_shard::{ActiveProducer, runtime};
use corelog_wire::PartitionId;
use corelog_wire::acl::Operation::Read;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};

use super::read_error_code;
use crate::limits::MAX_DESCRIBED_PRODUCERS;
use crate::security::Client;
use crate::server::Shard;
use crate::server::shards::ByOwner;

pub async fn handle(
    (shard, client): (&Rc<Shard>, &Client),
    _version: i16,
    request: DescribeProducersRequest,
) -> DescribeProducersResponse {
    let (routes, mut queries, mut answers) = (shard.routes(), ByOwner::default(), Vec::new());
    for topic in &request.topics {
        let is_legal = check_topic_name(&topic.name).map_err(|refusal| refusal.error);
        let route = is_legal.and_then(|()| client.route(Read, &routes, &topic.name));
        for &index in &topic.partition_indexes {
            let mut answer =
                PartitionResponse::default().with_partition_index(index).with_error_message(None);
            match route.and_then(|route| route.target(index)) {
                Ok(target) => queries.push(target.owner, answers.len(), target.id),
                Err(error) => answer.error_code = error.code(),
            }
            answers.push(answer);
        }
    }
    for (place, result) in queries.call(shard, describe_all).await {
        let answer = &mut answers[place];
        match result {
            Ok(producers) => answer.active_producers = producers.iter().map(state_of).collect(),
            Err(Refusal { error, message }) => {
                (answer.error_code, answer.error_message) = (error.code(), Some(message.into()));
            }
        }
    }
    let mut answers = answers.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = answers.by_ref().take(topic.partition_indexes.len()).collect();
        TopicResponse::default().with_name(topic.name).with_partitions(partitions)
    });
    DescribeProducersResponse::default().with_topics(topics.collect())
}

async fn describe_all(
    owner: Rc<Shard>,
    ids: Vec<PartitionId>,
) -> Vec<Result<Vec<ActiveProducer>, Refusal>> {
    let (mut results, mut described) = (Vec::with_capacity(ids.len()), 0);
    for id in ids {
        let result = if described < MAX_DESCRIBED_PRODUCERS {
            let producers = owner.store.producers(id);
            producers.map_err(|error| Refusal::new(read_error_code(error), error.to_string()))
        } else {
            Err(Refusal::new(ResponseError::InvalidRequest, "Ask for fewer partitions."))
        };
        described += result.as_ref().map_or(0, Vec::len);
        results.push(result);
        runtime::yield_if_needed().await;
    }
    results
}

fn state_of(producer: &ActiveProducer) -> ProducerState {
    ProducerState::default()
        .with_producer_id(producer.id.0.into())
        .with_producer_epoch(producer.epoch.into())
        .with_last_sequence(producer.last_sequence)
        .with_last_timestamp(producer.last_timestamp)
        .with_coordinator_epoch(producer.coordinator_epoch)
        .with_current_txn_start_offset(producer.open_since.map_or(-1, |first| first.0))
}
