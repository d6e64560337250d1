//! InitProducerId, v0 to v5. Without a transactional id, each call gets a new id, at epoch 0.

use std::rc::Rc;

use corelog_coordination::transactions::{Producer, Step};
use corelog_wire::ProducerId;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::context::Context;
use crate::server::Shard;
use crate::transactions;

const FIRST_WITH_FENCED: i16 = 4;

pub async fn handle(
    shard: &Rc<Shard>,
    version: i16,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let response = InitProducerIdResponse::default();
    match init(shard, request).await {
        Ok(Producer { id, epoch }) => {
            response.with_producer_id(id.0.into()).with_producer_epoch(epoch)
        }
        Err(error) => response
            .with_error_code(transactions::code_for(error, version >= FIRST_WITH_FENCED))
            .with_producer_epoch(-1),
    }
}

async fn init(
    shard: &Rc<Shard>,
    request: InitProducerIdRequest,
) -> Result<Producer, ResponseError> {
    let known = match (request.producer_id.0, request.producer_epoch) {
        (-1, -1) => None,
        (-1, _) | (_, -1) => return Err(ResponseError::InvalidRequest),
        (id, epoch) => Some(Producer { id: ProducerId(id), epoch }),
    };
    let spare = new_id(&shard.context).await?;
    let Some(id) = request.transactional_id else { return Ok(Producer { id: spare, epoch: 0 }) };
    let step = Step::Init { timeout_ms: request.transaction_timeout_ms, known, spare };
    transactions::advance(shard, &id, step).await
}

pub(super) async fn new_id(context: &Context) -> Result<ProducerId, ResponseError> {
    // Clients retry this error, which Kafka gives while it has no block of ids.
    context.control.next_producer_id().await.map_err(|_| ResponseError::CoordinatorLoadInProgress)
}
