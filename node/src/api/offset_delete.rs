//! OffsetDelete, v0. It answers once the deletion is synced.

use std::rc::Rc;

use corelog_coordination::groups::{Reply, Request};
use corelog_wire::acl::Operation::Read;
use kafka_protocol::ResponseError::TopicAuthorizationFailed;
use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use crate::groups::{self, Question};
use crate::security::Client;
use crate::server::Shard;

pub async fn handle(
    (shard, client): (&Rc<Shard>, &Client),
    version: i16,
    mut request: OffsetDeleteRequest,
) -> OffsetDeleteResponse {
    let denied = client.take_denied(Read, &mut request.topics, |topic| &topic.name);
    let denied = denied.into_iter().map(|topic| {
        let row = OffsetDeleteResponsePartition::default()
            .with_error_code(TopicAuthorizationFailed.code());
        let rows =
            topic.partitions.iter().map(|it| row.clone().with_partition_index(it.partition_index));
        OffsetDeleteResponseTopic::default().with_partitions(rows.collect()).with_name(topic.name)
    });
    match groups::ask(shard, Question::new(version, Request::OffsetDelete(request))).await {
        Ok(Reply::OffsetDelete(mut response)) => {
            if response.error_code == 0 {
                response.topics.splice(..0, denied);
            }
            response
        }
        Ok(other) => groups::mismatched(other),
        Err(error) => OffsetDeleteResponse::default().with_error_code(error.code()),
    }
}
