//! Waits for the owners of a produce's batches, and turns their results into its answer.

use std::time::{Duration, Instant};

use bytes::Bytes;
use corelog_coordination::metadata::Image;
use corelog_coordination::transactions::LedgerError;
use corelog_shard::{AppendError, AppendResults, Appended, SequenceError};
use corelog_wire::batch::TimestampType;
use corelog_wire::{TopicId, frame};
use futures_lite::FutureExt;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ProduceResponse;
use kafka_protocol::messages::produce_response::{
    LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use tokio::sync::oneshot;

use super::FIRST_WITH_TOPIC_IDS;
use crate::api::brokers::Referrals;
use crate::api::context::Context;
use crate::connection::{Alarm, Closing};

const FIRST_WITH_STORAGE_ERROR: i16 = 4;
const FIRST_WITH_LEADERS: i16 = 10;

/// A request whose batches are with their owners. It holds none of the request's memory.
pub struct Produce {
    pub(super) version: i16,
    pub(super) correlation_id: i32,
    pub(super) acks: i16,
    pub(super) throttle_time_ms: i32,
    /// As in Kafka, only a request that waits for followers has one.
    pub(super) time_limit: Option<Duration>,
    /// Without their partitions, but with how many each has.
    pub(super) topics: Vec<(TopicProduceResponse, usize)>,
    pub(super) partitions: Vec<(PartitionProduceResponse, Offered)>,
    /// For each owner, its partitions' places in `partitions`.
    pub(super) owners: Vec<(Vec<usize>, oneshot::Receiver<AppendResults>)>,
}

/// What is remembered of a partition's batch. Its size is zero unless it went to its owner.
pub(super) struct Offered {
    pub timestamps: TimestampType,
    pub records: u32,
    pub bytes: u32,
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
    pub async fn finish(
        mut self,
        (context, listener): (&Context, &str),
        received: Instant,
        alarm: &mut Alarm,
    ) -> Result<Option<Bytes>, Closing> {
        let mut is_misdirected = false;
        for (places, results) in self.owners {
            let decided = async { Some(results.await.expect("the store answers every append")) };
            let timed_out = async {
                let Some(limit) = self.time_limit else { return std::future::pending().await };
                alarm.wait_until(received + limit).await;
                None
            };
            let Some(results) = decided.or(timed_out).await else {
                for place in places {
                    self.partitions[place].0.error_code = ResponseError::RequestTimedOut.code();
                }
                continue;
            };
            for (place, result) in places.into_iter().zip(results) {
                let (answer, offered) = &mut self.partitions[place];
                match result {
                    Ok(appended) => acknowledge(answer, appended, offered.timestamps),
                    Err(error) => {
                        if error == AppendError::DiskFull {
                            context.tally.borrow_mut().disk_full_refusals += 1;
                        }
                        answer.error_code = match append_error_code(error) {
                            ResponseError::KafkaStorageError
                                if self.version < FIRST_WITH_STORAGE_ERROR =>
                            {
                                ResponseError::NotLeaderOrFollower.code()
                            }
                            other => other.code(),
                        };
                        answer.error_message = Some(error.to_string().into());
                    }
                }
            }
        }
        for (answer, Offered { records, bytes, .. }) in &self.partitions {
            context.tally.borrow_mut().count_batch(answer.error_code, *records, *bytes);
        }
        let answers = self.partitions.into_iter().map(|(answer, _)| answer);
        let mut answers = answers.inspect(|answer| is_misdirected |= is_for_the_leader(answer));
        if self.acks == 0 {
            let error = answers.find_map(|answer| ResponseError::try_from_code(answer.error_code));
            return error.map_or(Ok(None), |error| Err(Closing::Unacknowledged(error)));
        }
        let topics = self.topics.into_iter().map(|(topic, partitions)| {
            topic.with_partition_responses(answers.by_ref().take(partitions).collect())
        });
        let mut response = ProduceResponse::default()
            .with_throttle_time_ms(self.throttle_time_ms)
            .with_responses(topics.collect());
        if is_misdirected && self.version >= FIRST_WITH_LEADERS {
            name_leaders(&mut response, &context.newest_image(), listener, self.version);
        }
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

fn is_for_the_leader(answer: &PartitionProduceResponse) -> bool {
    answer.error_code == ResponseError::NotLeaderOrFollower.code()
}

fn name_leaders(response: &mut ProduceResponse, image: &Image, listener: &str, version: i16) {
    let mut referrals = Referrals::default();
    for row in &mut response.responses {
        let topic = match version {
            FIRST_WITH_TOPIC_IDS.. => image.topic_by_id(TopicId(row.topic_id)),
            _ => image.topic(&row.name),
        };
        for answer in row.partition_responses.iter_mut().filter(|row| is_for_the_leader(row)) {
            if let Some(partition) = topic.and_then(|topic| topic.partition(answer.index)) {
                let (leader, epoch) = referrals.refer(partition);
                answer.current_leader =
                    LeaderIdAndEpoch::default().with_leader_id(leader).with_leader_epoch(epoch.0);
            }
        }
    }
    response.node_endpoints.extend(referrals.brokers(image, listener).map(|broker| {
        NodeEndpoint::default()
            .with_node_id(broker.id)
            .with_host(broker.host)
            .with_port(broker.port)
            .with_rack(broker.rack)
    }));
}

pub fn append_error_code(error: AppendError) -> ResponseError {
    match error {
        AppendError::UnknownPartition => ResponseError::UnknownTopicOrPartition,
        AppendError::Offline | AppendError::DiskFull => ResponseError::KafkaStorageError,
        AppendError::BehindLog | AppendError::Truncated | AppendError::NotLeader => {
            ResponseError::NotLeaderOrFollower
        }
        AppendError::NotEnoughReplicas => ResponseError::NotEnoughReplicas,
        AppendError::NotEnoughReplicasAfterAppend => ResponseError::NotEnoughReplicasAfterAppend,
        AppendError::LargerThanSegment => ResponseError::RecordListTooLarge,
        AppendError::Sequence(SequenceError::StaleEpoch { .. }) => {
            ResponseError::InvalidProducerEpoch
        }
        AppendError::Sequence(SequenceError::OutOfOrder { .. }) => {
            ResponseError::OutOfOrderSequenceNumber
        }
        AppendError::Transaction(error) => match error {
            LedgerError::Fenced => ResponseError::InvalidProducerEpoch,
            LedgerError::CoordinatorFenced => ResponseError::TransactionCoordinatorFenced,
            // Kafka's choice, since every producer retries it.
            LedgerError::Unverified => ResponseError::NotEnoughReplicas,
            LedgerError::OutsideTransaction => ResponseError::InvalidTxnState,
            LedgerError::TooManyOpen | LedgerError::TooManyAborted => {
                ResponseError::PolicyViolation
            }
        },
    }
}
