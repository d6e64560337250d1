//! Turns a fetch's outcomes into a response whose records are not copied.

use corelog_shard::Bounds;
use corelog_shard::runtime::Pipe;
use corelog_wire::frame::{self, FrameError};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchResponse;
use kafka_protocol::messages::fetch_response::{
    EpochEndOffset, FetchableTopicResponse, PartitionData,
};
use kafka_protocol::protocol::StrBytes;

use super::Outcomes;
use super::round::Outcome;
use super::session::{Session, TopicKey};
use crate::connection::{Part, Response};

const FIRST_WITH_STORAGE_ERROR: i16 = 6;

/// Leaves out the partitions of which the client knows everything already.
pub fn encode(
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
        let (slot, bytes) = (session.slot(turn), outcome.bytes());
        let known = match &outcome {
            Outcome::Records { bounds, .. } => Some((bounds.log_start, bounds.high_watermark)),
            _ => None,
        };
        if bytes > 0 || known.is_none() || known != slot.reported {
            if last_topic.as_ref() != Some(&slot.topic) {
                response.responses.push(topic_response(last_topic.insert(slot.topic.clone())));
            }
            let topic = response.responses.last_mut().expect("just pushed");
            let aborted = lists_aborted(&outcome, reads_committed).then(Vec::new);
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
    let mut pieces =
        frame::encode_fetch_response(correlation_id, version, &response, &lengths)?.into_iter();
    let mut response = Response { pipe, ..Response::default() };
    for outcome in with_records {
        response.parts.extend(pieces.next().map(Part::Memory));
        if let Outcome::Records { memory, file, .. } = outcome {
            response.parts.extend(memory.into_iter().map(Part::Memory).chain(file.map(Part::File)));
        }
    }
    response.parts.extend(pieces.map(Part::Memory));
    Ok(response)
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
    use ResponseError::{UnknownTopicId, UnknownTopicOrPartition};
    match outcome {
        Outcome::Records { .. } => reads_committed,
        Outcome::Diverged { .. } => false,
        Outcome::Failed(error) => matches!(error, UnknownTopicId | UnknownTopicOrPartition),
    }
}

fn describe(outcome: &Outcome, version: i16) -> PartitionData {
    let partition = PartitionData::default().with_records(None);
    // Without transactions everything below the high watermark is stable.
    let within = |partition: PartitionData, bounds: &Bounds| {
        partition
            .with_high_watermark(bounds.high_watermark.0)
            .with_last_stable_offset(bounds.high_watermark.0)
            .with_log_start_offset(bounds.log_start.0)
    };
    match outcome {
        Outcome::Records { bounds, .. } => within(partition, bounds),
        Outcome::Diverged { bounds, epoch, end } => within(partition, bounds).with_diverging_epoch(
            EpochEndOffset::default().with_epoch(epoch.0).with_end_offset(end.0),
        ),
        Outcome::Failed(ResponseError::KafkaStorageError) if version < FIRST_WITH_STORAGE_ERROR => {
            describe(&Outcome::Failed(ResponseError::NotLeaderOrFollower), version)
        }
        Outcome::Failed(error) => partition.with_error_code(error.code()).with_high_watermark(-1),
    }
}
