//! SyncGroup, v0 to v5. The answer waits for the leader's assignment.

use std::rc::Rc;

use corelog_coordination::groups::{Reply, Request};
use kafka_protocol::ResponseError::{
    CoordinatorLoadInProgress, InconsistentGroupProtocol, RebalanceInProgress,
};
use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use crate::groups::{self, Question};
use crate::server::Shard;

/// The first version that must name the protocol.
const PROTOCOL_SINCE: i16 = 5;

pub async fn handle(
    shard: &Rc<Shard>,
    version: i16,
    request: SyncGroupRequest,
) -> SyncGroupResponse {
    let names_protocol = request.protocol_type.is_some() && request.protocol_name.is_some();
    if version >= PROTOCOL_SINCE && !names_protocol {
        return SyncGroupResponse::default().with_error_code(InconsistentGroupProtocol.code());
    }
    match groups::ask(shard, Question::new(version, Request::SyncGroup(request))).await {
        Ok(Reply::SyncGroup(response)) => response,
        Ok(other) => groups::mismatched(other),
        // Clients do not expect that error here. This one makes them join again.
        Err(CoordinatorLoadInProgress) => {
            SyncGroupResponse::default().with_error_code(RebalanceInProgress.code())
        }
        Err(error) => SyncGroupResponse::default().with_error_code(error.code()),
    }
}
