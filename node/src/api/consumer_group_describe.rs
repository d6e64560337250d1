//! ConsumerGroupDescribe, v0 and v1: the state and members of groups of the consumer protocol.

use std::rc::Rc;

use corelog_coordination::groups::{Reply, Request};
use kafka_protocol::messages::consumer_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};

use super::operations;
use crate::groups;
use crate::server::Shard;

pub async fn handle(
    shard: &Rc<Shard>,
    version: i16,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let ids = groups::each_once(request.group_ids).await;
    let requests = ids.iter().cloned().map(Request::ConsumerGroupDescribe);
    let outcomes = groups::ask_each(shard, version, requests).await;
    let rows = ids.into_iter().zip(outcomes).map(|(id, outcome)| match outcome {
        Ok(Reply::ConsumerGroupDescribe(row))
            if row.error_code == 0 && request.include_authorized_operations =>
        {
            row.with_authorized_operations(operations::ON_GROUP)
        }
        Ok(Reply::ConsumerGroupDescribe(row)) => row,
        Ok(other) => groups::mismatched(other),
        Err(error) => DescribedGroup::default().with_group_id(id).with_error_code(error.code()),
    });
    ConsumerGroupDescribeResponse::default().with_groups(rows.collect())
}
