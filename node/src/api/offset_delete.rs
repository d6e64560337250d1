//! OffsetDelete, v0. It answers once the deletion is synced.

use std::rc::Rc;

use corelog_coordination::groups::{Reply, Request};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use crate::groups::{self, Question};
use crate::server::Shard;

pub async fn handle(
    shard: &Rc<Shard>,
    version: i16,
    request: OffsetDeleteRequest,
) -> OffsetDeleteResponse {
    match groups::ask(shard, Question::new(version, Request::OffsetDelete(request))).await {
        Ok(Reply::OffsetDelete(response)) => response,
        Ok(other) => groups::mismatched(other),
        Err(error) => OffsetDeleteResponse::default().with_error_code(error.code()),
    }
}
