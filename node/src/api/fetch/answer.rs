//! Turns a fetch's outcomes into a response whose records are not copied.

use bytes::Bytes;
use corelog_coordination::metadata::Image;
use corelog_coordination::metadata::security::Direction;
use corelog_shard::Bounds;
use corelog_shard::runtime::Pipe;
use corelog_wire::TopicId;
use corelog_wire::frame::{self, FrameError};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint,
    PartitionData,
};
use kafka_protocol::messages::{BrokerId, FetchResponse};
use kafka_protocol::protocol::StrBytes;

use super::Outcomes;
use super::round::Outcome;
use super::session::{Session, TopicKey};
use crate::api::brokers::Referrals;
use crate::api::context::Context;
use crate::connection::{Part, Response};
use crate::security::Client;

const FIRST_WITH_STORAGE_ERROR: i16 = 6;
const FIRST_WITH_LEADERS: i16 = 16;

/// Leaves out the partitions of which the client knows everything already.
pub fn encode(
    (context, client): (&Context, &Client),
    session: &mut Session,
    outcomes: Outcomes,
    pipe: Option<Pipe>,
    version: i16,
    correlation_id: i32,
) -> Result<Response, FrameError> {
    let mut response = FetchResponse::default().with_session_id(session.id());
    let (mut last_topic, mut lengths, mut with_records) = (None, Vec::new(), Vec::new());
    let reads_committed = session.reads_committed;
    for (turn, outcome) in outcomes {
        let (slot, bytes) = (session.slot_mut(turn), outcome.bytes());
        let known = match &outcome {
            Outcome::Records { bounds, .. } => {
                Some((bounds.log_start, bounds.last_stable, bounds.high_watermark))
            }
            _ => None,
        };
        if bytes > 0 || known.is_none() || known != slot.reported {
            if last_topic.as_ref() != Some(&slot.topic) {
                response.responses.push(topic_response(last_topic.insert(slot.topic.clone())));
            }
            let topic = response.responses.last_mut().expect("just pushed");
            let aborted = lists_aborted(&outcome, reads_committed).then(|| aborted(&outcome));
            let partition = describe(&outcome, version).with_aborted_transactions(aborted);
            topic.partitions.push(partition.with_partition_index(slot.index));
            lengths.push(bytes);
        }
        slot.reported = known;
        if bytes > 0 {
            session.send_to_back(turn);
            with_records.push(outcome);
        } else if !outcome.is_caught_up() {
            session.keep_due(turn);
        }
    }
    if version >= FIRST_WITH_LEADERS
        && response.responses.iter().flat_map(|topic| &topic.partitions).any(is_for_the_leader)
    {
        name_leaders(&mut response, &context.newest_image(), &client.gate.name);
    }
    response.throttle_time_ms = client.throttle.charge(Direction::Fetch, lengths.iter().sum());
    let mut pieces =
        frame::encode_fetch_response(correlation_id, version, &response, &lengths)?.into_iter();
    let mut response = Response { pipe, ..Response::default() };
    for outcome in with_records {
        response.parts.extend(pieces.next().map(Part::Memory));
        if let Outcome::Records { partition, memory, source, file, .. } = outcome {
            let memory_bytes = memory.iter().map(Bytes::len).sum();
            let spliced_bytes = file.as_ref().map_or(0, |file| file.len);
            context.tally.borrow_mut().count_fetched(source, memory_bytes, spliced_bytes);
            let memory = memory.into_iter().map(|batches| Part::records(partition, batches));
            response.parts.extend(memory.chain(file.map(Part::File)));
        }
    }
    response.parts.extend(pieces.map(Part::Memory));
    Ok(response)
}

fn is_for_the_leader(answer: &PartitionData) -> bool {
    use ResponseError::{FencedLeaderEpoch, NotLeaderOrFollower};
    [NotLeaderOrFollower.code(), FencedLeaderEpoch.code()].contains(&answer.error_code)
}

fn name_leaders(response: &mut FetchResponse, image: &Image, listener: &str) {
    let mut referrals = Referrals::default();
    for row in &mut response.responses {
        let Some(topic) = image.topic_by_id(TopicId(row.topic_id)) else { continue };
        for answer in row.partitions.iter_mut().filter(|answer| is_for_the_leader(answer)) {
            if let Some(partition) = topic.partition(answer.partition_index) {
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

fn topic_response(topic: &TopicKey) -> FetchableTopicResponse {
    let response = FetchableTopicResponse::default();
    match topic {
        TopicKey::Name(name) => response.with_topic(StrBytes::from_string(name.to_string()).into()),
        TopicKey::Id(id) => response.with_topic_id(*id),
    }
}

/// Whether Kafka gives a list of aborted transactions, and not null.
fn lists_aborted(outcome: &Outcome, reads_committed: bool) -> bool {
    use ResponseError::{TopicAuthorizationFailed, UnknownTopicId, UnknownTopicOrPartition};
    match outcome {
        Outcome::Records { .. } => reads_committed,
        Outcome::Diverged { .. } | Outcome::Elsewhere { .. } => false,
        Outcome::Failed(error) => {
            matches!(error, TopicAuthorizationFailed | UnknownTopicId | UnknownTopicOrPartition)
        }
    }
}

fn aborted(outcome: &Outcome) -> Vec<AbortedTransaction> {
    let Outcome::Records { aborted, next, .. } = outcome else { return Vec::new() };
    let has_records = outcome.bytes() > 0;
    let sent = aborted.iter().filter(|it| has_records && it.first < *next);
    Vec::from_iter(sent.map(|it| {
        AbortedTransaction::default()
            .with_producer_id(it.producer.0.into())
            .with_first_offset(it.first.0)
    }))
}

fn describe(outcome: &Outcome, version: i16) -> PartitionData {
    let partition = PartitionData::default().with_records(None);
    let within = |partition: PartitionData, bounds: &Bounds| {
        partition
            .with_high_watermark(bounds.high_watermark.0)
            .with_last_stable_offset(bounds.last_stable.0)
            .with_log_start_offset(bounds.log_start.0)
    };
    match outcome {
        Outcome::Records { bounds, .. } => within(partition, bounds),
        Outcome::Diverged { bounds, epoch, end } => within(partition, bounds).with_diverging_epoch(
            EpochEndOffset::default().with_epoch(epoch.0).with_end_offset(end.0),
        ),
        Outcome::Elsewhere { bounds, follower } => {
            within(partition, bounds).with_preferred_read_replica(BrokerId(follower.0))
        }
        Outcome::Failed(ResponseError::KafkaStorageError) if version < FIRST_WITH_STORAGE_ERROR => {
            describe(&Outcome::Failed(ResponseError::NotLeaderOrFollower), version)
        }
        Outcome::Failed(error) => partition.with_error_code(error.code()).with_high_watermark(-1),
    }
}
