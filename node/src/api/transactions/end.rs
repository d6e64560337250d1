//! EndTxn, v0 to v5. It answers once the outcome is replicated. The markers follow.

use std::rc::Rc;

use corelog_coordination::transactions::{Producer, Step};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::{FIRST_WITH_FENCED, producer};
use crate::api::init_producer_id::new_id;
use crate::server::Shard;
use crate::transactions::{self, code_for};

const FIRST_THAT_BUMPS: i16 = 5;

pub async fn handle(shard: &Rc<Shard>, version: i16, request: EndTxnRequest) -> EndTxnResponse {
    let (response, bumps) = (EndTxnResponse::default(), version >= FIRST_THAT_BUMPS);
    match end(shard, bumps, request).await {
        Ok(next) if bumps => {
            response.with_producer_id(next.id.0.into()).with_producer_epoch(next.epoch)
        }
        Ok(_) => response,
        Err(error) => response.with_error_code(code_for(error, version >= FIRST_WITH_FENCED)),
    }
}

async fn end(
    shard: &Rc<Shard>,
    bumps: bool,
    request: EndTxnRequest,
) -> Result<Producer, ResponseError> {
    let producer = producer(request.producer_id, request.producer_epoch);
    let spare = match bumps && producer.is_exhausted() {
        true => Some(new_id(&shard.context).await?),
        false => None,
    };
    let step = Step::End { producer, is_commit: request.committed, bumps, spare };
    transactions::advance(shard, &request.transactional_id, step).await
}
