//! FindCoordinator, v0 to v6. The first that asks for a group makes `__consumer_offsets`.

use corelog_coordination::metadata::Refusal;
use kafka_protocol::ResponseError::{CoordinatorNotAvailable, InvalidRequest, UnsupportedVersion};
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};

use super::context::Context;
use crate::groups;

/// The first version that asks for several keys.
const KEYS_SINCE: i16 = 4;
const SHARE_GROUPS_SINCE: i16 = 6;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE_GROUP: i8 = 2;

pub async fn handle(
    context: &Context,
    version: i16,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let found = match prepare(context, version, request.key_type).await {
        Ok(()) => Coordinator::default()
            .with_node_id(BrokerId(context.settings.node_id.0))
            .with_host(context.advertised.host.clone().into())
            .with_port(context.advertised.port.into()),
        Err(refusal) => Coordinator::default()
            .with_node_id(BrokerId(-1))
            .with_port(-1)
            .with_error_code(refusal.error.code())
            .with_error_message(Some(refusal.message.into())),
    };
    let response = FindCoordinatorResponse::default();
    if version >= KEYS_SINCE {
        let rows = request.coordinator_keys.into_iter().map(|key| found.clone().with_key(key));
        return response.with_coordinators(rows.collect());
    }
    response
        .with_error_code(found.error_code)
        .with_error_message(found.error_message)
        .with_node_id(found.node_id)
        .with_host(found.host)
        .with_port(found.port)
}

async fn prepare(context: &Context, version: i16, key_type: i8) -> Result<(), Refusal> {
    match key_type {
        GROUP => match groups::topic::find_or_create(context).await {
            Ok(_) => Ok(()),
            Err(refusal) => Err(Refusal { error: CoordinatorNotAvailable, ..refusal }),
        },
        // Not an error that clients retry: no coordinator is going to appear.
        TRANSACTION => Err(Refusal::new(UnsupportedVersion, "corelog has no transactions.")),
        SHARE_GROUP if version >= SHARE_GROUPS_SINCE => {
            Err(Refusal::new(UnsupportedVersion, "corelog has no share groups."))
        }
        _ => Err(Refusal::new(InvalidRequest, "This version has no such type of key.")),
    }
}
