//! Produce, v3 to v13. Batches are validated on the connection's shard, and each owner gets its
//! share of a request as one message, before the connection reads the next request. Only a
//! recompressed batch is handed over sooner.

mod answer;
mod transactional;

use std::cell::Cell;
use std::mem;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use corelog_coordination::metadata::security::Direction;
use corelog_shard::{Ack, Append, AppendResults, Placement, runtime};
use corelog_wire::acl::Operation::Write;
use corelog_wire::batch::{self, Batch, BatchHeader, Encoding, Refusal, Rules, TimestampType};
use corelog_wire::frame;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::messages::produce_request::PartitionProduceData;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::protocol::StrBytes;
use tokio::sync::oneshot;

use self::answer::Offered;
pub use self::answer::{Produce, append_error_code};
use super::Request;
use crate::connection::Closing;
use crate::limits::{MAX_INLINE_DECOMPRESSED_BYTES, MAX_INLINE_RECOMPRESSED_BYTES};
use crate::security::{Client, Resource};
use crate::server::Shard;
use crate::server::budget::Granted;
use crate::server::routes::Route;
use crate::server::shards::{ByOwner, ShardId, Share};

const FIRST_WITH_ZSTD: i16 = 7;
const FIRST_WITH_TOPIC_IDS: i16 = 13;

enum Refused {
    Code(ResponseError),
    Batch(Refusal),
}

impl From<ResponseError> for Refused {
    fn from(code: ResponseError) -> Refused {
        Refused::Code(code)
    }
}

struct Accepted {
    owner: ShardId,
    append: Append,
    is_recompressed: bool,
    awaits_followers: bool,
}

/// What is the same for every batch of a request.
struct Intake<'a> {
    shard: &'a Rc<Shard>,
    client: &'a Client,
    version: i16,
    acks: i16,
    transactional_id: Option<&'a str>,
    /// The coordinator gave no verdict, and is not waited for again.
    is_unanswered: Cell<bool>,
    now_ms: i64,
}

pub async fn start(
    shard: &Rc<Shard>,
    client: &Client,
    request: Request,
) -> Result<Produce, Closing> {
    let Request { version, correlation_id, body, .. } = request;
    let throttle_time_ms = client.throttle.charge(Direction::Produce, body.len());
    let request: ProduceRequest = frame::decode_body(body, version)?;
    let (acks, transactional_id) =
        (request.acks, request.transactional_id.as_deref().map(|id| &**id));
    let intake = Intake {
        shard,
        client,
        version,
        acks,
        transactional_id,
        is_unanswered: Cell::new(false),
        now_ms: runtime::now_ms(),
    };
    let (routes, mut appends, mut topics) = (shard.routes(), ByOwner::default(), Vec::new());
    let mut partitions =
        Vec::with_capacity(request.topic_data.iter().map(|t| t.partition_data.len()).sum());
    let (mut owners, mut is_timed, mut transactional) = (Vec::new(), false, Vec::new());
    for topic in request.topic_data {
        let route = match version {
            FIRST_WITH_TOPIC_IDS.. => client.route_by_id(Write, &routes, topic.topic_id),
            _ => client.route(Write, &routes, &topic.name),
        };
        let name = StrBytes::from_string(topic.name.to_string()).into();
        let answer = TopicProduceResponse::default().with_name(name).with_topic_id(topic.topic_id);
        topics.push((answer, topic.partition_data.len()));
        for data in topic.partition_data {
            let answer =
                PartitionProduceResponse::default().with_index(data.index).with_base_offset(-1);
            let place = partitions.len();
            let timestamps = route.map_or(TimestampType::CreateTime, timestamp_type);
            partitions.push((answer, Offered { timestamps, records: 0, bytes: 0 }));
            match intake.accept(route, data).await {
                Ok(Accepted { owner, append, is_recompressed, awaits_followers }) => {
                    is_timed |= awaits_followers;
                    let (offered, header) = (&mut partitions[place].1, append.batch.header);
                    offered.records = header.record_count as u32;
                    offered.bytes = header.size_bytes as u32;
                    match header.is_transactional() {
                        true => transactional.push((owner, place, append)),
                        false => appends.push(owner, place, append),
                    }
                    // The next batch may have to wait for the memory that this one holds.
                    if is_recompressed {
                        intake.enlist(&mut transactional, &mut appends, &mut partitions).await;
                        owners.extend(hand_over(shard, mem::take(&mut appends)));
                    }
                }
                Err(refused) => refuse(&mut partitions[place].0, refused),
            }
            runtime::yield_if_needed().await;
        }
    }
    intake.enlist(&mut transactional, &mut appends, &mut partitions).await;
    owners.extend(hand_over(shard, appends));
    let time_limit = is_timed.then(|| Duration::from_millis(request.timeout_ms.max(0) as u64));
    Ok(Produce {
        version,
        correlation_id,
        acks,
        throttle_time_ms,
        time_limit,
        topics,
        partitions,
        owners,
    })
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
        let route = route.or_else(|error| {
            // As in Kafka, the right to a transactional id comes first.
            let header = BatchHeader::parse(data.records.as_deref().unwrap_or_default());
            if header.is_ok_and(|header| header.is_transactional()) {
                self.check_transactional_id()?;
            }
            Err(error)
        })?;
        let (target, settings) = (route.target(data.index)?, &route.settings);
        let mut ack = match self.acks {
            0 | 1 => Ack::Synced,
            -1 => Ack::Replicated,
            _ => return Err(ResponseError::InvalidRequiredAcks.into()),
        };
        if route.is_internal {
            return Err(ResponseError::InvalidTopicException.into());
        }
        let partition = &route.topic.partitions[data.index as usize];
        // The owner knows only a minimum that has been lowered to the number of replicas. Whether
        // this node leads is left to it, since it must see each batch that is turned away for that.
        if ack == Ack::Replicated && partition.replicas.len() < settings.min_insync_replicas {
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
        let mut rules = route.append_rules();
        if batch.header.is_transactional() {
            self.check_transactional_id()?;
            // A commit must not outlast its records.
            (ack, rules.flush_messages) = (Ack::Replicated, 1);
        }
        let encoding = settings.encoding.filter(|to| to.codec != batch.header.compression());
        if let Some(to) = encoding {
            let recompressing = Box::pin(self.recompress(batch, to, settings.max_message_bytes));
            batch = recompressing.await.map_err(Refused::Batch)?;
        }
        let placement = Placement::Next(target.leader_epoch);
        let append =
            Append { partition: target.id, batch, placement, ack, rules, transaction: None };
        Ok(Accepted {
            owner: target.owner,
            append,
            is_recompressed: encoding.is_some(),
            awaits_followers: ack == Ack::Replicated && partition.replicas.len() > 1,
        })
    }

    fn check_transactional_id(&self) -> Result<(), ResponseError> {
        let id = self.transactional_id.ok_or(ResponseError::TransactionalIdAuthorizationFailed)?;
        self.client.check(Write, Resource::TransactionalId(id))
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
        Ok(Batch { header, body: Bytes::from_owner(Granted(body, grant)) })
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
