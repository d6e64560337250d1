//! DescribeGroups, v0 to v6: the state and members of classic groups.

use std::rc::Rc;

use corelog_coordination::groups::{Reply, Request};
use corelog_wire::acl::Operation::Describe;
use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use crate::groups;
use crate::security::{Client, Resource};
use crate::server::Shard;

pub async fn handle(
    (shard, client): (&Rc<Shard>, &Client),
    version: i16,
    request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    let ids = groups::each_once(request.groups).await;
    let requests = ids.iter().cloned().map(Request::DescribeGroup);
    let outcomes = groups::ask_each((shard, client), (version, Describe), requests).await;
    let rows = ids.into_iter().zip(outcomes).map(|(id, outcome)| match outcome {
        Ok(Reply::DescribeGroup(row))
            if row.error_code == 0 && request.include_authorized_operations =>
        {
            row.with_authorized_operations(client.operations(Resource::Group(&id)))
        }
        Ok(Reply::DescribeGroup(row)) => row,
        Ok(other) => groups::mismatched(other),
        Err(error) => DescribedGroup::default().with_group_id(id).with_error_code(error.code()),
    });
    DescribeGroupsResponse::default().with_groups(rows.collect())
}
