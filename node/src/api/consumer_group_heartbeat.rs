//! ConsumerGroupHeartbeat, v0 and v1: all that a member says under `group.protocol=consumer`.

use std::rc::Rc;

use corelog_coordination::groups::{Caller, Reply, Request};
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use crate::groups::{self, Question};
use crate::server::Shard;

pub async fn handle(
    (shard, caller): (&Rc<Shard>, Caller),
    version: i16,
    request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    let request = Request::ConsumerGroupHeartbeat(request);
    match groups::ask(shard, Question { caller, version, request }).await {
        Ok(Reply::ConsumerGroupHeartbeat(response)) => response,
        Ok(other) => groups::mismatched(other),
        Err(error) => ConsumerGroupHeartbeatResponse::default().with_error_code(error.code()),
    }
}
