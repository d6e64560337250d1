//! Heartbeat, v0 to v4: a member of a classic group is alive, and learns of a rebalance.

use std::rc::Rc;

use corelog_coordination::groups::{Reply, Request};
use kafka_protocol::ResponseError::CoordinatorLoadInProgress;
use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use crate::groups::{self, Question};
use crate::server::Shard;

pub async fn handle(
    shard: &Rc<Shard>,
    version: i16,
    request: HeartbeatRequest,
) -> HeartbeatResponse {
    match groups::ask(shard, Question::new(version, Request::Heartbeat(request))).await {
        Ok(Reply::Heartbeat(response)) => response,
        Ok(other) => groups::mismatched(other),
        // Clients do not expect that error here, and no session ends during a load.
        Err(CoordinatorLoadInProgress) => HeartbeatResponse::default(),
        Err(error) => HeartbeatResponse::default().with_error_code(error.code()),
    }
}
