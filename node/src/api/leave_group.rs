//! LeaveGroup, v0 to v5. From v3 one request can remove several members.

use std::rc::Rc;

use corelog_coordination::groups::{Reply, Request};
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use crate::groups::{self, Question};
use crate::server::Shard;

pub async fn handle(
    shard: &Rc<Shard>,
    version: i16,
    request: LeaveGroupRequest,
) -> LeaveGroupResponse {
    match groups::ask(shard, Question::new(version, Request::LeaveGroup(request))).await {
        Ok(Reply::LeaveGroup(response)) => response,
        Ok(other) => groups::mismatched(other),
        Err(error) => LeaveGroupResponse::default().with_error_code(error.code()),
    }
}
