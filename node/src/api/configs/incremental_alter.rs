//! IncrementalAlterConfigs, v0 and v1. It changes only the settings that it names.

use kafka_protocol::messages::incremental_alter_configs_request::AlterConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::changes::{self, Alteration, Change};
use crate::api::code_and_message;
use crate::api::context::Context;
use crate::control::Intent;
use crate::security::Client;
use crate::settings::{Operation, Others};

pub async fn handle(
    (context, client): (&Context, &Client),
    _version: i16,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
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
    IncrementalAlterConfigsResponse::default().with_responses(rows.collect())
}

fn alteration(asked: &AlterConfigsResource) -> Alteration<'_> {
    let changes = asked.configs.iter().map(|config| Change {
        name: &config.name,
        operation: operation(config.config_operation),
        value: config.value.as_deref(),
    });
    Alteration {
        resource_type: asked.resource_type,
        name: &asked.resource_name,
        others: Others::Kept,
        changes: changes.collect(),
    }
}

fn operation(code: i8) -> Option<Operation> {
    match code {
        0 => Some(Operation::Set),
        1 => Some(Operation::Delete),
        2 => Some(Operation::Append),
        3 => Some(Operation::Subtract),
        _ => None,
    }
}
