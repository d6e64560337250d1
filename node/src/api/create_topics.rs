//! CreateTopics, v2 to v7. When it answers, every shard has the new topics.

use std::collections::BTreeSet;

use corelog_coordination::metadata::{Assignment, CreateMode, CreateTopics, NewTopic, Topic};
use corelog_wire::NodeId;
use corelog_wire::acl::Operation::{Create, DescribeConfigs};
use futures_lite::future::yield_now;
use kafka_protocol::ResponseError::TopicAuthorizationFailed;
use kafka_protocol::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use kafka_protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use kafka_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};

use super::context::Context;
use crate::control::new_topic_id;
use crate::security::{Client, Resource};
use crate::settings::check_topic_settings;

/// The first version whose answer lists a topic's settings.
const SETTINGS_SINCE: i16 = 5;

pub async fn handle(
    (context, client): (&Context, &Client),
    version: i16,
    request: CreateTopicsRequest,
) -> CreateTopicsResponse {
    let (mut topics, mut allowed, mut denied) = (Vec::new(), Vec::new(), Vec::new());
    for asked in &request.topics {
        match client.require_here_or_on_cluster(Create, &asked.name) {
            Ok(()) => {
                topics.push(new_topic(asked));
                allowed.push(asked);
            }
            Err(refusal) => denied.push((asked, Err(refusal))),
        }
        // Finding the nearest match for thousands of unknown settings must not stall the shard.
        yield_now().await;
    }
    let command = CreateTopics {
        topics,
        defaults: context.settings.topic_defaults(),
        mode: if request.validate_only { CreateMode::ValidateOnly } else { CreateMode::Create },
    };
    let results = context.control.create_topics(command).await;

    let mut answered = BTreeSet::new();
    let mut response = CreateTopicsResponse::default();
    for (asked, result) in allowed.into_iter().zip(results).chain(denied) {
        if !answered.insert(&asked.name) {
            continue;
        }
        let row = CreatableTopicResult::default().with_name(asked.name.clone());
        response.topics.push(match result {
            Ok(topic)
                if version >= SETTINGS_SINCE
                    && !client.may(DescribeConfigs, Resource::Topic(&topic.name)) =>
            {
                row.with_error_message(None)
                    .with_topic_id(topic.id.0)
                    .with_topic_config_error_code(TopicAuthorizationFailed.code())
            }
            Ok(topic) if version >= SETTINGS_SINCE => describe(row, &topic, context),
            Ok(_) => row.with_error_message(None),
            Err(refusal) => row
                .with_error_code(refusal.error.code())
                .with_error_message(Some(refusal.message.into())),
        });
    }
    response
}

fn new_topic(asked: &CreatableTopic) -> NewTopic {
    let assignment = |asked: &CreatableReplicaAssignment| Assignment {
        partition: asked.partition_index,
        replicas: asked.broker_ids.iter().map(|broker| NodeId(broker.0)).collect(),
    };
    let settings = asked.configs.iter().map(|config| (&*config.name, config.value.as_deref()));
    NewTopic {
        id: new_topic_id(),
        name: asked.name.to_string(),
        partitions: asked.num_partitions,
        replication_factor: asked.replication_factor,
        assignments: asked.assignments.iter().map(assignment).collect(),
        settings: check_topic_settings(settings),
    }
}

fn describe(row: CreatableTopicResult, topic: &Topic, context: &Context) -> CreatableTopicResult {
    let (settings, image) = (&context.settings, context.image());
    let configs = settings.describe_topic(&topic.settings).map(|(name, value, source)| {
        let decided = settings.cluster_value(&image, Some(topic), name);
        CreatableTopicConfigs::default()
            .with_name(name.into())
            .with_value(Some(decided.unwrap_or_else(|| value.to_owned()).into()))
            .with_config_source(source as i8)
    });
    row.with_error_message(None)
        .with_topic_id(topic.id.0)
        .with_num_partitions(topic.partitions.len() as i32)
        .with_replication_factor(topic.partitions[0].replicas.len() as i16)
        .with_configs(Some(configs.collect()))
}
