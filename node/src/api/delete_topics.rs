//! DeleteTopics, v1 to v6. When it answers, no shard serves the topics; their data goes later.

use std::collections::BTreeSet;

use corelog_coordination::metadata::{Image, Refusal, TopicRef};
use corelog_wire::TopicId;
use corelog_wire::acl::Operation::{Delete, Describe};
use kafka_protocol::ResponseError::{InvalidRequest, TopicDeletionDisabled, UnknownTopicId};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};

use super::context::Context;
use crate::security::{Client, Resource};

/// The first version whose clients know TOPIC_DELETION_DISABLED.
const DISABLED_ERROR_SINCE: i16 = 3;

pub async fn handle(
    (context, client): (&Context, &Client),
    version: i16,
    request: DeleteTopicsRequest,
) -> DeleteTopicsResponse {
    let named = |name| DeleteTopicState::default().with_name(Some(name));
    let mut rows = Vec::new();
    let (mut accepted, mut references) = (Vec::new(), Vec::new());
    let image = context.image();
    for mut asked in request.topic_names.into_iter().map(named).chain(request.topics) {
        let reference = check_enabled(context, version).and_then(|()| reference(&asked));
        match reference.and_then(|it| check_right(client, &image, &it, &mut asked).map(|()| it)) {
            Ok(reference) => {
                accepted.push(asked);
                references.push(reference);
            }
            Err(refusal) => rows.push(failure(asked, refusal)),
        }
    }

    let results = context.control.delete_topics(references).await;
    let mut answered = BTreeSet::new();
    for (asked, result) in accepted.into_iter().zip(results) {
        if answered.insert((asked.name.clone(), asked.topic_id)) {
            rows.push(match result {
                Ok(topic) => DeletableTopicResult::default()
                    .with_name(Some(TopicName(topic.name.clone().into())))
                    .with_topic_id(topic.id.0),
                Err(refusal) => failure(asked, refusal),
            });
        }
    }
    DeleteTopicsResponse::default().with_responses(rows)
}

fn check_enabled(context: &Context, version: i16) -> Result<(), Refusal> {
    if context.settings.delete_topic_enable {
        return Ok(());
    }
    let error =
        if version >= DISABLED_ERROR_SINCE { TopicDeletionDisabled } else { InvalidRequest };
    Err(Refusal::new(error, "This node has delete.topic.enable set to false."))
}

/// Only a client that may describe the topic learns whether it exists, or its name.
fn check_right(
    client: &Client,
    image: &Image,
    reference: &TopicRef,
    asked: &mut DeleteTopicState,
) -> Result<(), Refusal> {
    if client.may(Delete, Resource::Cluster) {
        return Ok(());
    }
    let name = match reference {
        TopicRef::Name(name) => client.require(Describe, Resource::Topic(name)).map(|()| name)?,
        TopicRef::Id(id) => {
            let unknown = || Refusal::new(UnknownTopicId, "No topic has this id.");
            &image.topic_by_id(*id).ok_or_else(unknown)?.name
        }
    };
    client.require(Delete, Resource::Topic(name)).or_else(|denial| {
        if client.may(Describe, Resource::Topic(name)) {
            image.existing_topic(name)?;
            asked.name = Some(TopicName(name.clone().into()));
        }
        Err(denial)
    })
}

fn reference(asked: &DeleteTopicState) -> Result<TopicRef, Refusal> {
    match (&asked.name, asked.topic_id.is_nil()) {
        (Some(name), true) => Ok(TopicRef::Name(name.to_string())),
        (None, false) => Ok(TopicRef::Id(TopicId(asked.topic_id))),
        _ => Err(Refusal::new(InvalidRequest, "Give exactly one of a topic's name and its id.")),
    }
}

fn failure(asked: DeleteTopicState, refusal: Refusal) -> DeletableTopicResult {
    DeletableTopicResult::default()
        .with_name(asked.name)
        .with_topic_id(asked.topic_id)
        .with_error_code(refusal.error.code())
        .with_error_message(Some(refusal.message.into()))
}
