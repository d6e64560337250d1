//! Produce, v3 to v13. Batches are validated on the connection's shard, and each owner gets its
//! share of a request as one message, before the connection reads the next request. Only a
//! recompressed batch is handed over sooner.

use std::mem;
use std::rc::Rc;

use bytes::Bytes;
use corelog_coordination::metadata::OFFSETS_TOPIC;
use corelog_shard::{
    Ack, Append, AppendError, AppendResults, AppendRules, Appended, Placement, SequenceError,
    runtime,
};
use corelog_wire::batch::{self, Batch, Encoding, Refusal, Rules, TimestampType};
use corelog_wire::frame;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::PartitionProduceData;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use kafka_protocol::protocol::StrBytes;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::Request;
use crate::connection::Closing;
use crate::limits::{MAX_INLINE_DECOMPRESSED_BYTES, MAX_INLINE_RECOMPRESSED_BYTES};
use crate::server::Shard;
use crate::server::routes::Route;
use crate::server::shards::{ByOwner, ShardId, Share};

const FIRST_WITH_STORAGE_ERROR: i16 = 4;
const FIRST_WITH_ZSTD: i16 = 7;
const FIRST_WITH_TOPIC_IDS: i16 = 13;

/// A request whose batches are with their owners. It holds none of the request's memory.
pub struct Produce {
    version: i16,
    correlation_id: i32,
    acks: i16,
    /// Without their partitions, but with how many each has.
    topics: Vec<(TopicProduceResponse, usize)>,
    partitions: Vec<(PartitionProduceResponse, TimestampType)>,
    /// For each owner, its partitions' places in `partitions`.
    owners: Vec<(Vec<usize>, oneshot::Receiver<AppendResults>)>,
}

enum Refused {
    Code(ResponseError),
    Batch(Refusal),
}

impl From<ResponseError> for Refused {
    fn from(code: ResponseError) -> Refused {
        Refused::Code(code)
    }
}

/// A recompressed batch's body, with its share of the shard's memory for those.
struct Recompressed {
    body: Bytes,
    _grant: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Recompressed {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

struct Accepted {
    owner: ShardId,
    append: Append,
    is_recompressed: bool,
}

/// What is the same for every batch of a request.
struct Intake<'a> {
    shard: &'a Shard,
    version: i16,
    acks: i16,
    has_transactional_id: bool,
    now_ms: i64,
}

pub async fn start(shard: &Rc<Shard>, request: Request) -> Result<Produce, Closing> {
    let Request { version, correlation_id, body, .. } = request;
    let request: ProduceRequest = frame::decode_body(body, version)?;
    let (acks, has_transactional_id) = (request.acks, request.transactional_id.is_some());
    let intake = Intake { shard, version, acks, has_transactional_id, now_ms: runtime::now_ms() };
    let (routes, mut appends, mut topics) = (shard.routes(), ByOwner::default(), Vec::new());
    let mut partitions =
        Vec::with_capacity(request.topic_data.iter().map(|t| t.partition_data.len()).sum());
    let mut owners = Vec::new();
    for topic in request.topic_data {
        let route = match version {
            FIRST_WITH_TOPIC_IDS.. => routes.by_id(topic.topic_id),
            _ => routes.by_name(&topic.name),
        };
        let name = StrBytes::from_string(topic.name.to_string()).into();
        let answer = TopicProduceResponse::default().with_name(name).with_topic_id(topic.topic_id);
        topics.push((answer, topic.partition_data.len()));
        for data in topic.partition_data {
            let mut answer =
                PartitionProduceResponse::default().with_index(data.index).with_base_offset(-1);
            match intake.accept(route, data).await {
                Ok(Accepted { owner, append, is_recompressed }) => {
                    appends.push(owner, partitions.len(), append);
                    // The next batch may have to wait for the memory that this one holds.
                    if is_recompressed {
                        owners.extend(hand_over(shard, mem::take(&mut appends)));
                    }
                }
                Err(refused) => refuse(&mut answer, refused),
            }
            partitions.push((answer, route.map_or(TimestampType::CreateTime, timestamp_type)));
            runtime::yield_if_needed().await;
        }
    }
    owners.extend(hand_over(shard, appends));
    Ok(Produce { version, correlation_id, acks, topics, partitions, owners })
}

fn hand_over(
    shard: &Shard,
    appends: ByOwner<Append>,
) -> impl Iterator<Item = (Vec<usize>, oneshot::Receiver<AppendResults>)> {
    appends.into_shares().into_iter().map(|Share { owner, places, parts }| {
        let (reply, results) = oneshot::channel();
        if owner == shard.id {
            shard.replicas.append(parts, reply);
        } else {
            shard.mailboxes.send(owner, |owner| owner.replicas.append(parts, reply));
        }
        (places, results)
    })
}

impl Intake<'_> {
    async fn accept(
        &self,
        route: Result<&Route, ResponseError>,
        data: PartitionProduceData,
    ) -> Result<Accepted, Refused> {
        let route = route?;
        let (target, settings) = (route.target(data.index)?, &route.settings);
        let ack = match self.acks {
            0 | 1 => Ack::Synced,
            -1 => Ack::Replicated,
            _ => return Err(ResponseError::InvalidRequiredAcks.into()),
        };
        if route.topic.name == OFFSETS_TOPIC {
            return Err(ResponseError::InvalidTopicException.into());
        }
        let in_sync = route.topic.partitions[data.index as usize].in_sync.len();
        if ack == Ack::Replicated && in_sync < settings.min_insync_replicas {
            return Err(ResponseError::NotEnoughReplicas.into());
        }
        let rules = Rules {
            max_batch_bytes: settings.max_message_bytes,
            timestamp_type: timestamp_type(route),
            timestamp_before_max_ms: settings.timestamp_before_max_ms,
            timestamp_after_max_ms: settings.timestamp_after_max_ms,
            require_keys: settings.compacted,
            allow_zstd: self.version >= FIRST_WITH_ZSTD,
        };
        let mut batch =
            self.validate(data.records.unwrap_or_default(), rules).await.map_err(Refused::Batch)?;
        // No transaction can be open, since none is served.
        match (batch.header.is_transactional(), self.has_transactional_id) {
            (false, _) => {}
            (true, false) => return Err(ResponseError::TransactionalIdAuthorizationFailed.into()),
            (true, true) => return Err(ResponseError::InvalidTxnState.into()),
        }
        let encoding = settings.encoding.filter(|to| to.codec != batch.header.compression());
        if let Some(to) = encoding {
            let recompressing = Box::pin(self.recompress(batch, to, settings.max_message_bytes));
            batch = recompressing.await.map_err(Refused::Batch)?;
        }
        let rules = AppendRules {
            segment_bytes: settings.segment_bytes,
            segment_ms: settings.segment_ms,
            flush_messages: settings.flush_messages,
            headroom: corelog_shard::Headroom::Keep,
        };
        let placement = Placement::Next(target.leader_epoch);
        let append = Append { partition: target.id, batch, placement, ack, rules };
        Ok(Accepted { owner: target.owner, append, is_recompressed: encoding.is_some() })
    }

    async fn recompress(
        &self,
        sent: Batch,
        to: Encoding,
        max_bytes: usize,
    ) -> Result<Batch, Refusal> {
        let budget = &self.shard.recompressed;
        let (Batch { header, body }, mut grant) =
            match batch::recompress_within(&sent, to, max_bytes, MAX_INLINE_RECOMPRESSED_BYTES) {
                Some(result) => {
                    let batch = result?;
                    let grant = budget.take(batch.body.len()).await;
                    (batch, grant)
                }
                // The size is not known yet, so the most that it can be is set aside.
                None => {
                    let grant = budget.take(max_bytes).await;
                    let work = move || batch::recompress(&sent, to, max_bytes);
                    (self.shard.decompress(work).await?, grant)
                }
            };
        drop(grant.split(grant.num_permits().saturating_sub(body.len())));
        Ok(Batch { header, body: Bytes::from_owner(Recompressed { body, _grant: grant }) })
    }

    async fn validate(&self, records: Bytes, rules: Rules) -> Result<Batch, Refusal> {
        let now_ms = self.now_ms;
        match batch::validate_within(records.clone(), &rules, now_ms, MAX_INLINE_DECOMPRESSED_BYTES)
        {
            Some(verdict) => verdict,
            None => {
                Box::pin(self.shard.decompress(move || batch::validate(records, &rules, now_ms)))
                    .await
            }
        }
    }
}

fn timestamp_type(route: &Route) -> TimestampType {
    if route.settings.log_append_time {
        TimestampType::LogAppendTime
    } else {
        TimestampType::CreateTime
    }
}

fn refuse(answer: &mut PartitionProduceResponse, refused: Refused) {
    match refused {
        Refused::Code(code) => answer.error_code = code.code(),
        Refused::Batch(refusal) => {
            answer.error_code = refusal.code().code();
            answer.error_message = Some(refusal.to_string().into());
            answer.record_errors.extend(refusal.record_index().map(|index| {
                BatchIndexAndErrorMessage::default()
                    .with_batch_index(index)
                    .with_batch_index_error_message(answer.error_message.clone())
            }));
        }
    }
}

impl Produce {
    pub fn partitions(&self) -> usize {
        self.partitions.len()
    }

    /// Whether [`Self::finish`] would return at once.
    pub fn is_decided(&self) -> bool {
        self.owners.iter().all(|(_, results)| !results.is_empty())
    }

    /// Waits for the owners, and returns the frame to send: none for `acks=0`.
    pub async fn finish(mut self) -> Result<Option<Bytes>, Closing> {
        for (places, results) in self.owners {
            let results = results.await.expect("the store answers every append");
            for (place, result) in places.into_iter().zip(results) {
                let (answer, timestamp_type) = &mut self.partitions[place];
                match result {
                    Ok(appended) => acknowledge(answer, appended, *timestamp_type),
                    Err(error) => {
                        answer.error_code = error_code(error, self.version).code();
                        answer.error_message = Some(error.to_string().into());
                    }
                }
            }
        }
        let mut answers = self.partitions.into_iter().map(|(answer, _)| answer);
        if self.acks == 0 {
            let error = answers.find_map(|answer| ResponseError::try_from_code(answer.error_code));
            return error.map_or(Ok(None), |error| Err(Closing::Unacknowledged(error)));
        }
        let topics = self.topics.into_iter().map(|(topic, partitions)| {
            topic.with_partition_responses(answers.by_ref().take(partitions).collect())
        });
        let response = ProduceResponse::default().with_responses(topics.collect());
        Ok(Some(frame::encode_response(self.correlation_id, self.version, &response)?))
    }
}

fn acknowledge(
    answer: &mut PartitionProduceResponse,
    appended: Appended,
    timestamps: TimestampType,
) {
    answer.base_offset = appended.base_offset.0;
    answer.log_start_offset = appended.log_start.0;
    if timestamps == TimestampType::LogAppendTime {
        answer.log_append_time_ms = appended.max_timestamp;
    }
}

fn error_code(error: AppendError, version: i16) -> ResponseError {
    match error {
        AppendError::UnknownPartition => ResponseError::UnknownTopicOrPartition,
        AppendError::Offline | AppendError::DiskFull if version >= FIRST_WITH_STORAGE_ERROR => {
            ResponseError::KafkaStorageError
        }
        AppendError::Offline
        | AppendError::DiskFull
        | AppendError::BehindLog
        | AppendError::NotLeader
        | AppendError::Truncated => ResponseError::NotLeaderOrFollower,
        AppendError::NotEnoughReplicas => ResponseError::NotEnoughReplicas,
        AppendError::NotEnoughReplicasAfterAppend => ResponseError::NotEnoughReplicasAfterAppend,
        AppendError::LargerThanSegment => ResponseError::RecordListTooLarge,
        AppendError::Sequence(SequenceError::StaleEpoch { .. }) => {
            ResponseError::InvalidProducerEpoch
        }
        AppendError::Sequence(SequenceError::OutOfOrder { .. }) => {
            ResponseError::OutOfOrderSequenceNumber
        }
    }
}
