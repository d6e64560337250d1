//! DescribeGroups, v0 to v6: the state and members of classic groups.

use std::rc::Rc;

use corelog_coordination::groups::{Reply, Request};
use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use super::operations;
use crate::groups;
use crate::server::Shard;

pub async fn handle(
    shard: &Rc<Shard>,
    version: i16,
    request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    let ids = groups::each_once(request.groups).await;
    let requests = ids.iter().cloned().map(Request::DescribeGroup);
    let outcomes = groups::ask_each(shard, version, requests).await;
    let rows = ids.into_iter().zip(outcomes).map(|(id, outcome)| match outcome {
        Ok(Reply::DescribeGroup(row))
            if row.error_code == 0 && request.include_authorized_operations =>
        {
            row.with_authorized_operations(operations::ON_GROUP)
        }
        Ok(Reply::DescribeGroup(row)) => row,
        Ok(other) => groups::mismatched(other),
        Err(error) => DescribedGroup::default().with_group_id(id).with_error_code(error.code()),
    });
    DescribeGroupsResponse::default().with_groups(rows.collect())
}
