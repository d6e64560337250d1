//! JoinGroup, v0 to v9. The answer waits until the group's other members have joined too.

use std::rc::Rc;

use corelog_coordination::groups::{Caller, Reply, Request};
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use crate::groups::{self, Question};
use crate::server::Shard;

pub async fn handle(
    (shard, caller): (&Rc<Shard>, Caller),
    version: i16,
    request: JoinGroupRequest,
) -> JoinGroupResponse {
    match groups::ask(shard, Question { caller, version, request: Request::JoinGroup(request) })
        .await
    {
        Ok(Reply::JoinGroup(response)) => response,
        Ok(other) => groups::mismatched(other),
        Err(error) => JoinGroupResponse::default().with_error_code(error.code()),
    }
}
