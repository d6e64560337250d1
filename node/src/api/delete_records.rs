//! DeleteRecords, v0 to v2: moves the log start offset, and answers once that is durable.

use std::collections::BTreeMap;
use std::rc::Rc;

use corelog_coordination::metadata::is_reserved_topic_name;
use corelog_shard::{AppendError, DeleteError};
use corelog_wire::{Offset, PartitionId};
use futures_util::{StreamExt, stream};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use crate::limits::CONCURRENT_RETENTIONS;
use crate::server::Shard;
use crate::server::routes::{Routes, Target};
use crate::server::shards::ByOwner;

const HIGH_WATERMARK: i64 = -1;
const NO_LOW_WATERMARK: i64 = -1;

pub async fn handle(
    shard: &Rc<Shard>,
    _version: i16,
    request: DeleteRecordsRequest,
) -> DeleteRecordsResponse {
    // Of a partition that is named twice, the last mention counts.
    let mut asked = BTreeMap::<_, BTreeMap<_, _>>::new();
    for topic in request.topics.into_iter().filter(|topic| !topic.partitions.is_empty()) {
        let offsets = topic.partitions.iter().map(|asked| (asked.partition_index, asked.offset));
        asked.entry(topic.name).or_default().extend(offsets);
    }
    let (routes, mut deletions, mut answers) = (shard.routes(), ByOwner::default(), Vec::new());
    for (name, offsets) in &asked {
        for (&index, &offset) in offsets {
            let mut answer = DeleteRecordsPartitionResult::default()
                .with_partition_index(index)
                .with_low_watermark(NO_LOW_WATERMARK);
            let offset = (offset != HIGH_WATERMARK).then_some(Offset(offset));
            match target(&routes, name, index) {
                Ok(target) => deletions.push(target.owner, answers.len(), (target.id, offset)),
                Err(error) => answer.error_code = error.code(),
            }
            answers.push(answer);
        }
    }
    for (place, result) in deletions.call(shard, delete_all).await {
        match result {
            Ok(log_start) => answers[place].low_watermark = log_start.0,
            Err(error) => answers[place].error_code = error_code(error).code(),
        }
    }
    let mut answers = answers.into_iter();
    let topics = asked.into_iter().map(|(name, offsets)| {
        let partitions = answers.by_ref().take(offsets.len()).collect();
        DeleteRecordsTopicResult::default().with_name(name).with_partitions(partitions)
    });
    DeleteRecordsResponse::default().with_topics(topics.collect())
}

fn target(routes: &Routes, name: &str, index: i32) -> Result<Target, ResponseError> {
    let route = routes.by_name(name)?;
    if is_reserved_topic_name(name) {
        return Err(ResponseError::InvalidTopicException);
    }
    let target = route.target(index)?;
    if route.settings.compacted && !route.settings.deleted {
        return Err(ResponseError::PolicyViolation);
    }
    Ok(target)
}

async fn delete_all(
    owner: Rc<Shard>,
    deletions: Vec<(PartitionId, Option<Offset>)>,
) -> Vec<Result<Offset, DeleteError>> {
    let delete = |(id, offset)| owner.store.delete_records(id, offset);
    stream::iter(deletions).map(delete).buffered(CONCURRENT_RETENTIONS).collect().await
}

fn error_code(error: DeleteError) -> ResponseError {
    match error {
        DeleteError::OutOfRange => ResponseError::OffsetOutOfRange,
        DeleteError::Refused(AppendError::UnknownPartition) => {
            ResponseError::UnknownTopicOrPartition
        }
        DeleteError::Refused(AppendError::Truncated) => ResponseError::NotLeaderOrFollower,
        DeleteError::Refused(_) => ResponseError::KafkaStorageError,
    }
}
