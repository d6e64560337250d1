//! ListGroups, v0 to v5. The list is whole, or there is an error.

use std::rc::Rc;

use corelog_coordination::groups::{Reply, Request};
use corelog_wire::acl::Operation::Describe;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ListGroupsRequest, ListGroupsResponse};

use crate::groups;
use crate::limits::MAX_GROUP_FILTERS;
use crate::security::{Client, Resource};
use crate::server::Shard;

pub async fn handle(
    (shard, client): (&Rc<Shard>, &Client),
    version: i16,
    request: ListGroupsRequest,
) -> ListGroupsResponse {
    let refusal = |code| ListGroupsResponse::default().with_error_code(code);
    if request.states_filter.len() + request.types_filter.len() > MAX_GROUP_FILTERS {
        return refusal(ResponseError::InvalidRequest.code());
    }
    let mut listed = Vec::new();
    for outcome in groups::ask_all(shard, version, Request::ListGroups(request)).await {
        match outcome {
            Ok(Reply::ListGroups(part)) if part.error_code == 0 => listed.extend(part.groups),
            Ok(Reply::ListGroups(part)) => return refusal(part.error_code),
            Ok(other) => groups::mismatched(other),
            // Clients retry a list only after the other two errors.
            Err(ResponseError::NotCoordinator) => {
                return refusal(ResponseError::CoordinatorNotAvailable.code());
            }
            Err(error) => return refusal(error.code()),
        }
    }
    if !client.may(Describe, Resource::Cluster) {
        listed.retain(|group| client.may(Describe, Resource::Group(&group.group_id)));
    }
    ListGroupsResponse::default().with_groups(listed)
}
