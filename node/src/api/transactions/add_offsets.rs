//! AddOffsetsToTxn, v0 to v4.

use std::rc::Rc;

use corelog_coordination::metadata::OFFSETS_TOPIC;
use kafka_protocol::ResponseError::{self, CoordinatorLoadInProgress};
use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::{FIRST_WITH_FENCED, offsets_partition, producer};
use crate::coordinators;
use crate::server::Shard;
use crate::transactions::{Enlist, code_for};

pub async fn handle(
    shard: &Rc<Shard>,
    version: i16,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    let error = add(shard, request).await.err();
    let code = error.map_or(0, |error| code_for(error, version >= FIRST_WITH_FENCED));
    AddOffsetsToTxnResponse::default().with_error_code(code)
}

async fn add(shard: &Rc<Shard>, request: AddOffsetsToTxnRequest) -> Result<(), ResponseError> {
    // The producer looks for the group's coordinator only after this.
    let topic = coordinators::topic::find_or_create(&shard.context, OFFSETS_TOPIC).await;
    let partition =
        topic.ok().and_then(|_| offsets_partition(&shard.context.image(), &request.group_id));
    let enlist = Enlist {
        id: request.transactional_id.to_string(),
        producer: producer(request.producer_id, request.producer_epoch),
        partitions: vec![partition.ok_or(CoordinatorLoadInProgress)?],
        adds: true,
    };
    enlist.here(shard).await.map(drop)
}
