//! DescribeConfigs, v1 to v4.

use corelog_coordination::metadata::{Image, Refusal, check_topic_name};
use corelog_wire::acl::Operation::DescribeConfigs;
use futures_lite::future::yield_now;
use kafka_protocol::ResponseError::PolicyViolation;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult as Entry, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::Resource;
use super::changes::invalid;
use super::nodes::{CORDON, describe_cordon};
use crate::api::code_and_message;
use crate::api::context::Context;
use crate::limits::MAX_DESCRIBED_SETTINGS_BYTES;
use crate::security::Client;
use crate::settings::{Description, Settings, Synonym, ValueType};

pub async fn handle(
    (context, client): (&Context, &Client),
    _version: i16,
    request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    let image = context.image();
    let (mut response, mut held_bytes) = (DescribeConfigsResponse::default(), 0);
    for asked in &request.resources {
        let result = if held_bytes < MAX_DESCRIBED_SETTINGS_BYTES {
            super::require(client, DescribeConfigs, asked.resource_type, &asked.resource_name)
                .and_then(|()| describe(&context.settings, &image, &request, asked))
        } else {
            Err(Refusal::new(PolicyViolation, "The answer is full. Ask for fewer resources."))
        };
        let (error_code, message) = code_and_message(result.as_ref().err().cloned());
        let entries = result.unwrap_or_default();
        held_bytes += entries.iter().map(memory_bytes).sum::<usize>();
        response.results.push(
            DescribeConfigsResult::default()
                .with_resource_type(asked.resource_type)
                .with_resource_name(asked.resource_name.clone())
                .with_error_code(error_code)
                .with_error_message(message)
                .with_configs(entries),
        );
        yield_now().await;
    }
    response
}

fn describe(
    settings: &Settings,
    image: &Image,
    request: &DescribeConfigsRequest,
    asked: &DescribeConfigsResource,
) -> Result<Vec<Entry>, Refusal> {
    let name = asked.resource_name.as_str();
    let resource = Resource::new(image, asked.resource_type, name)?;
    let mut descriptions: Vec<_> = match resource {
        Resource::Topic => {
            check_topic_name(name)?;
            settings.topic_descriptions(&image.existing_topic(name)?.settings).collect()
        }
        Resource::Node(node) if node == settings.node_id => {
            settings.node_descriptions().chain([describe_cordon(image, node)]).collect()
        }
        Resource::Node(node) if asked.configuration_keys == Some(vec![CORDON.into()]) => {
            vec![describe_cordon(image, node)]
        }
        Resource::Node(node) => {
            return Err(invalid(&format!("Ask node {node} itself for its settings.")));
        }
        Resource::EveryNode => Vec::new(),
        Resource::Group => settings.group_descriptions().collect(),
    };
    if let Some(keys) = asked.configuration_keys.as_ref().filter(|keys| !keys.is_empty()) {
        descriptions.retain(|description| keys.iter().any(|key| key.as_str() == description.name));
    }
    let read_only = |one: &Description| resource != Resource::Topic && one.name != CORDON;
    let topic = image.topic(name).filter(|_| resource == Resource::Topic).map(AsRef::as_ref);
    let in_force = |one: &Description| {
        let decided = settings.cluster_value(image, topic, one.name);
        decided.or(one.value.map(str::to_owned)).map(Into::into)
    };
    let entry = |one| entry(one, request).with_value(in_force(one)).with_read_only(read_only(one));
    Ok(descriptions.iter().map(entry).collect())
}

fn entry(description: &Description, request: &DescribeConfigsRequest) -> Entry {
    let synonym = |synonym: &Synonym| {
        DescribeConfigsSynonym::default()
            .with_name(synonym.name.into())
            .with_value(Some(synonym.value.to_owned().into()))
            .with_source(synonym.source as i8)
    };
    let synonyms = if request.include_synonyms { &description.synonyms[..] } else { &[] };
    Entry::default()
        .with_name(description.name.into())
        .with_config_source(description.source as i8)
        .with_is_sensitive(description.value_type == ValueType::Password)
        .with_config_type(description.value_type as i8)
        .with_synonyms(synonyms.iter().map(synonym).collect())
        .with_documentation(request.include_documentation.then(|| description.help.into()))
}

fn memory_bytes(entry: &Entry) -> usize {
    let values = entry.synonyms.iter().map(|synonym| &synonym.value).chain([&entry.value]);
    let text_bytes: usize = values.chain([&entry.documentation]).flatten().map(|t| t.len()).sum();
    size_of::<Entry>() + size_of_val(&entry.synonyms[..]) + text_bytes
}
