//! The requests that change and describe topics and settings.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_topic_partitions_request::{Cursor, TopicRequest};
use kafka_protocol::messages::*;

use super::{Connection, ResponseError, TIMEOUT_MS, Topic, error, text, wait_until};

pub const TOPIC_RESOURCE: i8 = 2;
pub const NODE_RESOURCE: i8 = 4;
pub const GROUP_RESOURCE: i8 = 32;

pub const SET: i8 = 0;
pub const DELETE: i8 = 1;
pub const APPEND: i8 = 2;
pub const SUBTRACT: i8 = 3;

/// A resource's type and name.
pub type Resource<'a> = (i8, &'a str);

/// With no keys, it asks for all.
pub fn describe_configs_request((kind, name): Resource, keys: &[&str]) -> DescribeConfigsRequest {
    let keys = (!keys.is_empty()).then(|| keys.iter().map(|key| text(key)).collect());
    let resource = DescribeConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configuration_keys(keys);
    DescribeConfigsRequest::default().with_resources(vec![resource])
}

pub fn replace_configs_request(
    (kind, name): Resource,
    settings: &[(&str, &str)],
) -> AlterConfigsRequest {
    use alter_configs_request::{AlterConfigsResource, AlterableConfig};
    let config = |&(name, value): &(&str, &str)| {
        AlterableConfig::default().with_name(text(name)).with_value(Some(text(value)))
    };
    let resource = AlterConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configs(settings.iter().map(config).collect());
    AlterConfigsRequest::default().with_resources(vec![resource])
}

/// Each edit is an operation, a setting and a value.
pub fn edit_configs_request(
    (kind, name): Resource,
    edits: &[(i8, &str, &str)],
) -> IncrementalAlterConfigsRequest {
    use incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
    let config = |&(operation, name, value): &(i8, &str, &str)| {
        AlterableConfig::default()
            .with_config_operation(operation)
            .with_name(text(name))
            .with_value((operation != DELETE).then(|| text(value)))
    };
    let resource = AlterConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configs(edits.iter().map(config).collect());
    IncrementalAlterConfigsRequest::default().with_resources(vec![resource])
}

pub fn page_request(
    topics: &[&TopicName],
    limit: i32,
    cursor: Option<(&TopicName, i32)>,
) -> DescribeTopicPartitionsRequest {
    let topic = |name: &&TopicName| TopicRequest::default().with_name((*name).clone());
    let cursor = cursor.map(|(name, index)| {
        Cursor::default().with_topic_name(name.clone()).with_partition_index(index)
    });
    DescribeTopicPartitionsRequest::default()
        .with_topics(topics.iter().map(topic).collect())
        .with_response_partition_limit(limit)
        .with_cursor(cursor)
}

impl Topic {
    pub fn resource(&self) -> Resource<'_> {
        (TOPIC_RESOURCE, &self.name)
    }

    pub fn grow_to(&self, count: i32) -> CreatePartitionsRequest {
        let topic = CreatePartitionsTopic::default()
            .with_name(self.name.clone())
            .with_count(count)
            .with_assignments(None);
        CreatePartitionsRequest::default().with_timeout_ms(TIMEOUT_MS).with_topics(vec![topic])
    }
}

impl Connection {
    /// Returns once earlier changes to the metadata are in force. Kafka answers before they are.
    #[track_caller]
    pub fn settle(&mut self) {
        let marker = self.create_topic(1, &[]);
        self.delete_topic(&marker);
    }

    #[track_caller]
    pub fn edit_topic(
        &mut self,
        topic: &Topic,
        edits: &[(i8, &str, &str)],
    ) -> Option<ResponseError> {
        let response = self.call(&edit_configs_request(topic.resource(), edits));
        self.settle();
        error(response.responses[0].error_code)
    }

    #[track_caller]
    pub fn grow_topic(&mut self, topic: &Topic, count: i32) {
        assert_eq!(error(self.call(&topic.grow_to(count)).results[0].error_code), None);
        wait_until("the last partition has a leader", || {
            self.fetch(topic, count - 1, 0).error_code == 0
        });
    }

    /// `NAME=VALUE` for each setting that the topic itself has, in order.
    #[track_caller]
    pub fn own_settings(&mut self, topic: &Topic) -> Vec<String> {
        let result = self.call(&describe_configs_request(topic.resource(), &[])).results.remove(0);
        let own = result.configs.into_iter().filter(|config| config.config_source == 1);
        let mut own = Vec::from_iter(own.map(|one| format!("{}={}", one.name, one.value.unwrap())));
        own.sort();
        own
    }
}
