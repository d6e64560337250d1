//! Reading the settings of topics and brokers, and changing those of topics.

use std::collections::BTreeMap;

use corelog_wire::NodeId;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};

use super::{Admin, check_topic, only};
use crate::Error;
use crate::ErrorKind::{InvalidInput, NotFound};
use crate::cluster::{ANY_VERSION, Target, string};
use crate::limits::MAX_ADMIN_ITEMS;

// The protocol's resource types, and its operations on a setting.
const TOPIC: i8 = 2;
pub(super) const BROKER: i8 = 4;
const SET: i8 = 0;
const DELETE: i8 = 1;

/// A setting and the value that is in force.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// Such as `retention.ms`.
    pub name: String,
    /// `None` if it has no value, or a secret one.
    pub value: Option<String>,
    /// Where the value comes from.
    pub source: Source,
}

/// Where a setting's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// It was set on the topic.
    Topic,
    /// It was set for one broker, in its file or at run time.
    Broker,
    /// It was set for all brokers at run time.
    Cluster,
    /// It is built in.
    Default,
    /// The broker names a source that this client does not know.
    Unknown,
}

/// Changes to a topic's settings. Of two changes to one setting, the later counts.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Changes(BTreeMap<String, Option<String>>);

impl Changes {
    /// No changes yet.
    pub fn new() -> Changes {
        Changes::default()
    }

    /// Gives the topic its own value.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Changes {
        self.0.insert(name.into(), Some(value.into()));
        self
    }

    /// Takes the topic's own value away, so that the broker's is in force.
    pub fn reset(mut self, name: impl Into<String>) -> Changes {
        self.0.insert(name.into(), None);
        self
    }
}

impl Admin {
    /// Every setting of a topic, in the order of their names.
    pub async fn topic_settings(&self, topic: &str) -> Result<Vec<Setting>, Error> {
        let check = |code, message: Option<&str>| check_topic(code, message, topic);
        self.settings(Target::Any, TOPIC, topic, check).await
    }

    /// One setting's value in each of these topics. It leaves out a topic that does not exist.
    pub async fn setting_of_topics(
        &self,
        topics: &[impl AsRef<str>],
        setting: &str,
    ) -> Result<BTreeMap<String, String>, Error> {
        self.one_setting(Target::Any, TOPIC, topics, setting).await
    }

    /// Every setting of the broker with this id, in the order of their names.
    pub async fn broker_settings(&self, id: i32) -> Result<Vec<Setting>, Error> {
        if !self.describe_cluster().await?.brokers.iter().any(|broker| broker.id == id) {
            let text = format!("broker {id} is not in the cluster");
            return Err(Error::new(NotFound, text));
        }
        let check =
            |code, message: Option<&str>| Error::check(code, message, format_args!("broker {id}"));
        self.settings(Target::Node(NodeId(id)), BROKER, &id.to_string(), check).await
    }

    /// Makes all of the changes or none, and leaves the other settings alone. A Kafka broker may
    /// show the old values for a moment longer.
    pub async fn alter_topic(&self, topic: &str, changes: Changes) -> Result<(), Error> {
        let check = |code, message: Option<&str>| check_topic(code, message, topic);
        self.alter(Target::Controller, TOPIC, topic, &changes, check).await
    }

    pub(super) async fn alter(
        &self,
        target: Target<'_>,
        resource_type: i8,
        name: &str,
        changes: &Changes,
        check: impl Fn(i16, Option<&str>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let configs = changes.0.iter().map(|(name, value)| {
            AlterableConfig::default()
                .with_name(string(name))
                .with_config_operation(if value.is_some() { SET } else { DELETE })
                .with_value(value.as_deref().map(string))
        });
        let resource = AlterConfigsResource::default()
            .with_resource_type(resource_type)
            .with_resource_name(string(name))
            .with_configs(configs.collect());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        self.ask(target, ANY_VERSION, self.cluster.deadline(), request, |response| {
            let told = only(response.responses)?;
            check(told.error_code, told.error_message.as_deref())
        })
        .await
    }

    /// By name. It leaves out what the broker does not know, or does not speak for.
    pub(super) async fn one_setting(
        &self,
        target: Target<'_>,
        resource_type: i8,
        names: &[impl AsRef<str>],
        setting: &str,
    ) -> Result<BTreeMap<String, String>, Error> {
        let mut values = BTreeMap::new();
        for names in names.chunks(MAX_ADMIN_ITEMS) {
            let resources = names.iter().map(|name| {
                DescribeConfigsResource::default()
                    .with_resource_type(resource_type)
                    .with_resource_name(string(name.as_ref()))
                    .with_configuration_keys(Some(vec![string(setting)]))
            });
            let request = DescribeConfigsRequest::default().with_resources(resources.collect());
            let deadline = self.cluster.deadline();
            for told in self.ask(target, 1..=i16::MAX, deadline, request, Ok).await?.results {
                let name = told.resource_name.to_string();
                let message = told.error_message.as_deref();
                match Error::check(told.error_code, message, format_args!("{setting} of {name}")) {
                    Err(error) if matches!(error.kind(), NotFound | InvalidInput) => continue,
                    checked => checked?,
                }
                let value = told.configs.first().and_then(|config| config.value.as_deref());
                values.extend(value.map(|value| (name, value.to_owned())));
            }
        }
        Ok(values)
    }

    async fn settings(
        &self,
        target: Target<'_>,
        resource_type: i8,
        name: &str,
        check: impl Fn(i16, Option<&str>) -> Result<(), Error>,
    ) -> Result<Vec<Setting>, Error> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(resource_type)
            .with_resource_name(string(name))
            .with_configuration_keys(None);
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        self.ask(target, 1..=i16::MAX, self.cluster.deadline(), request, |response| {
            let told = only(response.results)?;
            check(told.error_code, told.error_message.as_deref())?;
            let settings = told.configs.iter().map(|config| Setting {
                name: config.name.to_string(),
                value: config.value.as_deref().map(str::to_owned),
                source: match config.config_source {
                    1 => Source::Topic,
                    2 | 4 => Source::Broker,
                    3 => Source::Cluster,
                    5 => Source::Default,
                    _ => Source::Unknown,
                },
            });
            let mut settings: Vec<_> = settings.collect();
            settings.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(settings)
        })
        .await
    }
}
