//! FindCoordinator, v0 to v6. No group or transaction has a coordinator here, and each is told so.
//!
//! It is served because librdkafka compresses with LZ4 only for a broker that lists it.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

use super::context::Context;

const FIRST_WITH_MANY_KEYS: i16 = 4;

pub async fn handle(
    _: &Context,
    version: i16,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let code = ResponseError::CoordinatorNotAvailable.code();
    let message = Some("This node serves no consumer groups and no transactions.".into());
    let response = FindCoordinatorResponse::default();
    if version < FIRST_WITH_MANY_KEYS {
        return response
            .with_error_code(code)
            .with_error_message(message)
            .with_node_id((-1).into())
            .with_port(-1);
    }
    let none = Coordinator::default().with_error_code(code).with_error_message(message);
    let none = none.with_node_id((-1).into()).with_port(-1);
    let coordinators = request.coordinator_keys.into_iter().map(|key| none.clone().with_key(key));
    response.with_coordinators(coordinators.collect())
}
