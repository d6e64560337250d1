//! FindCoordinator, v0 to v6: the leader of a group's or a transactional id's partition. The first
//! that asks for either kind makes its topic.

use std::sync::Arc;

use corelog_coordination::coordinator::partition_for;
use corelog_coordination::metadata::{Image, OFFSETS_TOPIC, Refusal, TRANSACTIONS_TOPIC, Topic};
use corelog_shard::runtime;
use corelog_wire::acl::Operation::Describe;
use kafka_protocol::ResponseError::{CoordinatorNotAvailable, InvalidRequest, UnsupportedVersion};
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

use super::brokers::{self, Broker};
use super::context::Context;
use crate::coordinators;
use crate::security::{Client, Resource};

/// The first version that asks for several keys.
const KEYS_SINCE: i16 = 4;
const SHARE_GROUPS_SINCE: i16 = 6;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE_GROUP: i8 = 2;

pub async fn handle(
    (context, client): (&Context, &Client),
    version: i16,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let (key_type, mut topic) = (request.key_type, None);
    let mut locate = async |key: &str| {
        match key_type {
            GROUP => client.require(Describe, Resource::Group(key))?,
            TRANSACTION => client.require(Describe, Resource::TransactionalId(key))?,
            _ => {}
        }
        if topic.is_none() {
            topic = Some(prepare(context, version, key_type).await);
        }
        let topic = topic.clone().expect("just made")?;
        leader(&context.image(), &client.gate.name, &topic, key)
    };
    let mut find = async |key: &str| match locate(key).await {
        Ok(broker) => Coordinator::default()
            .with_node_id(broker.id)
            .with_host(broker.host)
            .with_port(broker.port),
        Err(refusal) => Coordinator::default()
            .with_node_id(brokers::id_or_none(None))
            .with_port(-1)
            .with_error_code(refusal.error.code())
            .with_error_message(Some(refusal.message.into())),
    };
    let mut response = FindCoordinatorResponse::default();
    if version >= KEYS_SINCE {
        for key in request.coordinator_keys {
            response.coordinators.push(find(&key).await.with_key(key));
            runtime::yield_if_needed().await;
        }
        return response;
    }
    let found = find(&request.key).await;
    response
        .with_error_code(found.error_code)
        .with_error_message(found.error_message)
        .with_node_id(found.node_id)
        .with_host(found.host)
        .with_port(found.port)
}

fn leader(image: &Image, listener: &str, topic: &Topic, key: &str) -> Result<Broker, Refusal> {
    let partition = topic.partition(partition_for(key, topic.partitions.len()));
    let leader = partition.and_then(|partition| brokers::live(image, listener, partition.leader?));
    leader.ok_or_else(|| {
        Refusal::new(CoordinatorNotAvailable, "The coordinator's partition has no leader.")
    })
}

async fn prepare(context: &Context, version: i16, key_type: i8) -> Result<Arc<Topic>, Refusal> {
    let find = async |name| {
        let topic = coordinators::topic::find_or_create(context, name).await;
        topic.map_err(|refusal| Refusal { error: CoordinatorNotAvailable, ..refusal })
    };
    match key_type {
        GROUP => find(OFFSETS_TOPIC).await,
        TRANSACTION => find(TRANSACTIONS_TOPIC).await,
        // Not an error that clients retry: no coordinator is going to appear.
        SHARE_GROUP if version >= SHARE_GROUPS_SINCE => {
            Err(Refusal::new(UnsupportedVersion, "corelog has no share groups."))
        }
        _ => Err(Refusal::new(InvalidRequest, "This version has no such type of key.")),
    }
}
