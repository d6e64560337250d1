//! Metadata, v0 to v13: the nodes, and who leads each partition. It creates topics on first use.

use std::collections::BTreeSet;

use corelog_coordination::limits::MAX_PARTITIONS_PER_REQUEST;
use corelog_coordination::metadata::{
    CreateMode, CreateTopics, Image, NewTopic, OFFSETS_TOPIC, Partition, TRANSACTIONS_TOPIC, Topic,
    check_topic_name, is_reserved_topic_name,
};
use corelog_wire::acl::Operation::{Create, Describe};
use corelog_wire::{PartitionId, TopicId};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{MetadataRequest, MetadataResponse, TopicName};

use super::brokers;
use super::context::Context;
use crate::control::new_topic_id;
use crate::coordinators;
use crate::security::{Client, Resource};

/// The first version in which a topic may be asked for by id.
const IDS_SINCE: i16 = 12;
const LISTENER_ERROR_SINCE: i16 = 6;
const DENIED: ResponseError = ResponseError::TopicAuthorizationFailed;

pub async fn handle(
    (context, client): (&Context, &Client),
    version: i16,
    request: MetadataRequest,
) -> MetadataResponse {
    let by_id = |topic: &MetadataRequestTopic| !topic.topic_id.is_nil();
    let image = context.image();
    // v0 has no null list, so there the empty one stands for every topic.
    let mut topics = match request.topics.filter(|asked| version > 0 || !asked.is_empty()) {
        None => {
            let seen = image.topics().filter(|it| client.may(Describe, Resource::Topic(&it.name)));
            seen.map(|topic| describe(&image, topic)).collect()
        }
        Some(asked) if version >= IDS_SINCE && asked.iter().any(by_id) => {
            find_by_id(client, &image, asked)
        }
        Some(asked) if asked.iter().any(|topic| topic.name.is_none() || by_id(topic)) => {
            return invalid_request(asked);
        }
        Some(asked) => {
            let names = asked.into_iter().filter_map(|topic| topic.name).collect();
            let mut topics = find_by_name(client, &image, names);
            if request.allow_auto_topic_creation && context.settings.auto_create_topics {
                deny_missing(client, &mut topics);
                create_missing(context, &mut topics).await;
            }
            topics
        }
    };
    if request.include_topic_authorized_operations {
        for topic in topics.iter_mut().filter(|topic| topic.error_code != DENIED.code()) {
            if let Some(name) = &topic.name {
                topic.topic_authorized_operations = client.operations(Resource::Topic(name));
            }
        }
    }
    if version == 0 {
        topics.iter_mut().flat_map(|topic| &mut topic.partitions).for_each(hide_offline);
    }

    // Creating a topic may have brought a newer one, with the node that leads it.
    let image = context.image();
    let listed = Vec::from_iter(brokers::all(&image, &client.gate.name));
    if listed.len() < image.nodes().count() {
        let leaders = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        for row in leaders
            .filter(|row| row.leader_id.0 >= 0 && listed.iter().all(|it| it.id != row.leader_id))
        {
            let error = if version >= LISTENER_ERROR_SINCE {
                ResponseError::ListenerNotFound
            } else {
                ResponseError::LeaderNotAvailable
            };
            (row.error_code, row.leader_id) = (error.code(), brokers::id_or_none(None));
        }
    }
    let live = listed.into_iter().filter(|broker| !broker.is_fenced).map(|broker| {
        MetadataResponseBroker::default()
            .with_node_id(broker.id)
            .with_host(broker.host)
            .with_port(broker.port)
            .with_rack(broker.rack)
    });
    let mut response = MetadataResponse::default()
        .with_brokers(live.collect())
        .with_cluster_id(Some(image.cluster_id().to_owned().into()))
        .with_controller_id(brokers::controller(context, &image))
        .with_topics(topics);
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = client.cluster_operations();
    }
    response
}

/// As in Kafka, a request with any id is answered for its ids alone.
fn find_by_id(
    client: &Client,
    image: &Image,
    asked: Vec<MetadataRequestTopic>,
) -> Vec<MetadataResponseTopic> {
    let ids =
        BTreeSet::from_iter(asked.iter().map(|topic| topic.topic_id).filter(|id| !id.is_nil()));
    let find = |id| match image.topic_by_id(TopicId(id)) {
        Some(topic) if client.check(Describe, Resource::Topic(&topic.name)).is_err() => {
            failure(None, DENIED).with_topic_id(id)
        }
        Some(topic) => describe(image, topic),
        None => failure(None, ResponseError::UnknownTopicId).with_topic_id(id),
    };
    ids.into_iter().map(find).collect()
}

/// The names are a set, so repeating that of a large topic does not multiply the answer.
fn find_by_name(
    client: &Client,
    image: &Image,
    names: BTreeSet<TopicName>,
) -> Vec<MetadataResponseTopic> {
    let find = |name: TopicName| match image.topic(&name) {
        _ if client.check(Describe, Resource::Topic(&name)).is_err() => failure(Some(name), DENIED),
        Some(topic) => describe(image, topic),
        None => {
            let error = check_topic_name(&name)
                .map_or_else(|refusal| refusal.error, |()| ResponseError::UnknownTopicOrPartition);
            failure(Some(name), error)
        }
    };
    names.into_iter().map(find).collect()
}

fn deny_missing(client: &Client, topics: &mut [MetadataResponseTopic]) {
    for row in topics.iter_mut().filter(|row| is_missing(row)) {
        if row
            .name
            .as_ref()
            .is_some_and(|name| client.require_here_or_on_cluster(Create, name).is_err())
        {
            row.error_code = DENIED.code();
        }
    }
}

fn is_missing(row: &MetadataResponseTopic) -> bool {
    row.error_code == ResponseError::UnknownTopicOrPartition.code()
}

/// Creates as many unknown topics as one command may. The rest stay unknown, so the client asks
/// again; as in Kafka, so does a topic that the controller refuses.
async fn create_missing(context: &Context, topics: &mut [MetadataResponseTopic]) {
    // The client is better served by asking another node than by waiting for this one.
    if !context.lease.is_held() {
        return;
    }
    for name in [OFFSETS_TOPIC, TRANSACTIONS_TOPIC] {
        let is_it =
            |row: &MetadataResponseTopic| row.name.as_ref().is_some_and(|it| it.as_str() == name);
        if let Some(row) = topics.iter_mut().find(|row| is_missing(row) && is_it(row))
            && let Ok(topic) = coordinators::topic::find_or_create(context, name).await
        {
            *row = describe(&context.image(), &topic);
        }
    }
    let defaults = context.settings.topic_defaults();
    let (rows, new): (Vec<_>, Vec<_>) = topics
        .iter_mut()
        .filter(|row| is_missing(row))
        .filter_map(|row| {
            let new = NewTopic::new(new_topic_id(), row.name.as_ref()?.to_string());
            Some((row, new))
        })
        .take(MAX_PARTITIONS_PER_REQUEST / defaults.partitions as usize)
        .unzip();
    if new.is_empty() {
        return;
    }
    let command = CreateTopics { topics: new, defaults, mode: CreateMode::Create };
    let results = context.control.create_topics(command).await;
    let image = context.image();
    for (row, result) in rows.into_iter().zip(results) {
        // Another request may have created it first.
        if let Some(topic) = result.ok().or_else(|| image.topic(row.name.as_ref()?).cloned()) {
            *row = describe(&image, &topic);
        }
    }
}

fn describe(image: &Image, topic: &Topic) -> MetadataResponseTopic {
    let partition = |(id, partition): (PartitionId, &Partition)| {
        MetadataResponsePartition::default()
            .with_error_code(
                partition.leader.map_or(ResponseError::LeaderNotAvailable.code(), |_| 0),
            )
            .with_partition_index(id.index)
            .with_leader_id(brokers::id_or_none(partition.leader))
            .with_leader_epoch(partition.leader_epoch.0)
            .with_replica_nodes(brokers::ids(&partition.replicas))
            .with_isr_nodes(brokers::ids(&partition.in_sync))
            .with_offline_replicas(brokers::offline(image, partition))
    };
    MetadataResponseTopic::default()
        .with_name(Some(TopicName(topic.name.clone().into())))
        .with_topic_id(topic.id.0)
        .with_is_internal(is_reserved_topic_name(&topic.name))
        .with_partitions(topic.identified().map(partition).collect())
}

/// v0 has no list of offline replicas. It leaves them out, and says so with an error.
fn hide_offline(partition: &mut MetadataResponsePartition) {
    let offline = std::mem::take(&mut partition.offline_replicas);
    partition.replica_nodes.retain(|node| !offline.contains(node));
    if !offline.is_empty() && partition.error_code == 0 {
        partition.error_code = ResponseError::ReplicaNotAvailable.code();
    }
}

fn failure(name: Option<TopicName>, error: ResponseError) -> MetadataResponseTopic {
    MetadataResponseTopic::default().with_name(name).with_error_code(error.code())
}

fn invalid_request(asked: Vec<MetadataRequestTopic>) -> MetadataResponse {
    let error = ResponseError::InvalidRequest;
    let refuse = |topic: MetadataRequestTopic| {
        failure(Some(topic.name.unwrap_or_default()), error).with_topic_id(topic.topic_id)
    };
    MetadataResponse::default()
        .with_error_code(error.code())
        .with_topics(asked.into_iter().map(refuse).collect())
}
