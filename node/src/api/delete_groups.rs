//! DeleteGroups, v0 to v2. It answers once the deletions are synced.

use std::rc::Rc;

use corelog_coordination::groups::{Reply, Request};
use corelog_wire::acl::Operation::Delete;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use crate::groups;
use crate::security::Client;
use crate::server::Shard;

pub async fn handle(
    (shard, client): (&Rc<Shard>, &Client),
    version: i16,
    request: DeleteGroupsRequest,
) -> DeleteGroupsResponse {
    let ids = groups::each_once(request.groups_names).await;
    let outcomes = groups::ask_each(
        (shard, client),
        (version, Delete),
        ids.iter().cloned().map(Request::DeleteGroup),
    );
    let outcomes = outcomes.await;
    let rows = ids.into_iter().zip(outcomes).map(|(id, outcome)| match outcome {
        Ok(Reply::DeleteGroup(row)) => row,
        Ok(other) => groups::mismatched(other),
        Err(error) => {
            DeletableGroupResult::default().with_group_id(id).with_error_code(error.code())
        }
    });
    DeleteGroupsResponse::default().with_results(rows.collect())
}
