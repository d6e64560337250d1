//! AlterConfigs, v0 to v2. It replaces all of a topic's settings.

use kafka_protocol::messages::alter_configs_request::AlterConfigsResource;
use kafka_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::changes::{self, Alteration, Change};
use crate::api::code_and_message;
use crate::api::context::Context;
use crate::control::Intent;
use crate::security::Client;
use crate::settings::{Operation, Others};

pub async fn handle(
    (context, client): (&Context, &Client),
    _version: i16,
    request: AlterConfigsRequest,
) -> AlterConfigsResponse {
    let alterations = request.resources.iter().map(alteration).collect();
    let refusals =
        changes::apply(context, client, alterations, Intent::of(request.validate_only)).await;
    let rows = request.resources.into_iter().zip(refusals).map(|(asked, refusal)| {
        let (error_code, message) = code_and_message(refusal);
        AlterConfigsResourceResponse::default()
            .with_resource_type(asked.resource_type)
            .with_resource_name(asked.resource_name)
            .with_error_code(error_code)
            .with_error_message(message)
    });
    AlterConfigsResponse::default().with_responses(rows.collect())
}

fn alteration(asked: &AlterConfigsResource) -> Alteration<'_> {
    let changes = asked.configs.iter().map(|config| Change {
        name: &config.name,
        operation: Some(Operation::Set),
        value: config.value.as_deref(),
    });
    Alteration {
        resource_type: asked.resource_type,
        name: &asked.resource_name,
        others: Others::Deleted,
        changes: changes.collect(),
    }
}
