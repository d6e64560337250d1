//! ConsumerGroupDescribe, v0 and v1: the state and members of groups of the consumer protocol.

use std::rc::Rc;

use corelog_coordination::groups::{Reply, Request};
use corelog_wire::acl::Operation::Describe;
use kafka_protocol::ResponseError::TopicAuthorizationFailed;
use kafka_protocol::messages::consumer_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};

use crate::groups;
use crate::security::{Client, Resource};
use crate::server::Shard;

pub async fn handle(
    (shard, client): (&Rc<Shard>, &Client),
    version: i16,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let ids = groups::each_once(request.group_ids).await;
    let requests = ids.iter().cloned().map(Request::ConsumerGroupDescribe);
    let outcomes = groups::ask_each((shard, client), (version, Describe), requests).await;
    let rows = ids.into_iter().zip(outcomes).map(|(id, outcome)| match outcome {
        Ok(Reply::ConsumerGroupDescribe(row)) if !may_see_topics(client, &row) => {
            DescribedGroup::default()
                .with_group_id(id)
                .with_error_code(TopicAuthorizationFailed.code())
                .with_error_message(Some("The group has topics that you may not describe.".into()))
        }
        Ok(Reply::ConsumerGroupDescribe(row))
            if row.error_code == 0 && request.include_authorized_operations =>
        {
            row.with_authorized_operations(client.operations(Resource::Group(&id)))
        }
        Ok(Reply::ConsumerGroupDescribe(row)) => row,
        Ok(other) => groups::mismatched(other),
        Err(error) => DescribedGroup::default().with_group_id(id).with_error_code(error.code()),
    });
    ConsumerGroupDescribeResponse::default().with_groups(rows.collect())
}

fn may_see_topics(client: &Client, group: &DescribedGroup) -> bool {
    let assignments = group.members.iter().flat_map(|it| [&it.assignment, &it.target_assignment]);
    let assigned = assignments.flat_map(|it| &it.topic_partitions).map(|it| &it.topic_name);
    let mut topics = assigned.chain(group.members.iter().flat_map(|it| &it.subscribed_topic_names));
    topics.all(|topic| client.check(Describe, Resource::Topic(topic)).is_ok())
}
