//! InitProducerId, v0 to v5, for idempotent producers. Each call gets a new id, at epoch 0.

use corelog_wire::ProducerId;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::context::Context;

pub async fn handle(
    context: &Context,
    _version: i16,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let response = InitProducerIdResponse::default();
    match new_id(context, request).await {
        Ok(id) => response.with_producer_id(id.0.into()).with_producer_epoch(0),
        Err(error) => response.with_error_code(error.code()).with_producer_epoch(-1),
    }
}

async fn new_id(
    context: &Context,
    request: InitProducerIdRequest,
) -> Result<ProducerId, ResponseError> {
    let half_given = (request.producer_id.0 == -1) != (request.producer_epoch == -1);
    match request.transactional_id {
        _ if half_given => Err(ResponseError::InvalidRequest),
        Some(id) if id.is_empty() => Err(ResponseError::InvalidRequest),
        // Transactions are not served, and clients do not retry this error.
        Some(_) => Err(ResponseError::UnsupportedVersion),
        // Clients do retry this one, which Kafka gives while it has no block of ids.
        None => (context.control.next_producer_id().await)
            .map_err(|_| ResponseError::CoordinatorLoadInProgress),
    }
}
