//! DeleteTopics, v1 to v6. When it answers, no shard serves the topics; their data goes later.

use std::collections::BTreeSet;

use corelog_coordination::metadata::{Refusal, TopicRef};
use corelog_wire::TopicId;
use kafka_protocol::ResponseError::{InvalidRequest, TopicDeletionDisabled};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};

use super::context::Context;

/// The first version whose clients know TOPIC_DELETION_DISABLED.
const DISABLED_ERROR_SINCE: i16 = 3;

pub async fn handle(
    context: &Context,
    version: i16,
    request: DeleteTopicsRequest,
) -> DeleteTopicsResponse {
    let named = |name| DeleteTopicState::default().with_name(Some(name));
    let mut rows = Vec::new();
    let (mut accepted, mut references) = (Vec::new(), Vec::new());
    for asked in request.topic_names.into_iter().map(named).chain(request.topics) {
        match check_enabled(context, version).and_then(|()| reference(&asked)) {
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
