//! What a broker's answer means for each batch: written, to be retried, to be cut up, or failed.

use std::collections::BTreeMap;

use foldhash::HashMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ProduceResponse;
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use tokio::time::Instant;
use uuid::Uuid;

use super::Driver;
use super::lane::failure;
use super::leaders::Attempt;
use crate::cluster::Leader;
use crate::producer::Acks;
use crate::producer::batch::Batch;
use crate::producer::delivery::Placed;
use crate::producer::intake::Intake;
use crate::producer::sequencer::{Answer, Counted, Fate, Refused};
use crate::{Error, ErrorKind};

impl Driver {
    pub(super) fn take_response(
        &mut self,
        attempts: Vec<Attempt>,
        response: Result<ProduceResponse, Error>,
    ) {
        let now = Instant::now();
        let mut answers = HashMap::default();
        if let Ok(response) = &response {
            for broker in &response.node_endpoints {
                self.intake.cluster.learn_broker(broker.node_id, &broker.host, broker.port);
            }
            // A topic comes with its name or with its id, by the version.
            for topic in &response.responses {
                let key = |index| (topic.name.as_str(), topic.topic_id, index);
                answers.extend(topic.partition_responses.iter().map(|one| (key(one.index), one)));
            }
        }
        for attempt in &attempts {
            let (name, index) = (attempt.partition.topic(), attempt.partition.partition);
            let answer = (answers.get(&("", attempt.topic_id, index)))
                .or_else(|| answers.get(&(name, Uuid::nil(), index)));
            match (answer, &response) {
                (Some(answer), _) => self.take_answer(attempt, answer, now),
                (None, Ok(_)) if self.intake.settings.acks == Acks::None => {
                    self.conclude(attempt, Answer::Written(Placed::default()), now);
                }
                (None, response) => {
                    let lacking = || Error::new(ErrorKind::Corrupt, "the response leaves it out");
                    let cause = response.as_ref().err().map_or_else(lacking, Error::clone);
                    self.pause(attempt.partition.clone(), cause, now);
                    self.conclude(attempt, Answer::Unknown, now);
                }
            }
            self.touched.push(attempt.partition.clone());
        }
    }

    fn conclude(&mut self, attempt: &Attempt, answer: Answer, now: Instant) {
        let lane = self.lanes.get_mut(&attempt.partition).expect("it had an attempt in flight");
        if let Answer::Written(_) = answer {
            lane.backoff.reset();
            lane.cause = None;
        }
        lane.sequencer.answer(attempt.ticket, answer, now);
        lane.settle(&self.intake);
    }

    fn take_answer(&mut self, attempt: &Attempt, told: &PartitionProduceResponse, now: Instant) {
        use ResponseError::*;
        let Some(code) = ResponseError::try_from_code(told.error_code) else {
            let known = |number: i64| (number >= 0).then_some(number);
            let (base_offset, append_time) =
                (known(told.base_offset), known(told.log_append_time_ms));
            return self.conclude(
                attempt,
                Answer::Written(Placed { base_offset, append_time }),
                now,
            );
        };
        let cause = Error::refusal(code, told.error_message.as_deref(), &attempt.partition);
        let is_transactional = self.intake.settings.is_transactional();
        let answer = match code {
            DuplicateSequenceNumber => {
                return self.conclude(attempt, Answer::Written(Placed::default()), now);
            }
            OutOfOrderSequenceNumber => Answer::OutOfOrder,
            UnknownProducerId | InvalidProducerEpoch if !is_transactional => Answer::Disowned,
            NotEnoughReplicas
            | CorruptMessage
            | UnknownTopicId
            | UnknownTopicOrPartition
            | ConcurrentTransactions => Answer::Declined,
            // Even "not the leader" can come after the append, from a leader that has just been deposed.
            _ if code.is_retriable() => Answer::Unknown,
            _ => {
                let lane =
                    self.lanes.get_mut(&attempt.partition).expect("it had an attempt in flight");
                let refused = match code {
                    // The first is for whatever went wrong in the broker, at whatever point.
                    UnknownServerError | Unknown(_) => Refused::AtAnyPoint,
                    _ => Refused::BeforeWriting,
                };
                lane.sequencer.refuse(attempt.ticket, refused, |batch, fate| {
                    salvage(&self.intake, batch, fate, &cause, told)
                });
                return lane.settle(&self.intake);
            }
        };
        // What is out of order behind a failed batch says nothing new, and must not hide the cause.
        let is_echo = answer == Answer::OutOfOrder
            && !self.lane(&attempt.partition).sequencer.went_first(attempt.ticket);
        if !is_echo && !self.follow_hint(attempt, told) {
            self.pause(attempt.partition.clone(), cause, now);
        }
        self.conclude(attempt, answer, now);
    }

    /// Takes in the new leader that came with an error, if it is news. Then no pause is needed.
    fn follow_hint(&mut self, attempt: &Attempt, told: &PartitionProduceResponse) -> bool {
        let hint = Leader::new(told.current_leader.leader_id, told.current_leader.leader_epoch);
        let mut accumulator = self.intake.lock();
        let known = (accumulator.topics.get_mut(attempt.partition.topic()))
            .filter(|known| known.topic.id == attempt.topic_id && hint.node.is_some())
            .and_then(|known| known.topic.leaders.get_mut(attempt.partition.partition as usize));
        let Some(known) = known.filter(|known| known.epoch <= hint.epoch) else { return false };
        *known = hint;
        drop(accumulator);
        self.lane(&attempt.partition).node != hint.node
    }
}

/// Fails the records that a refusal is about, and returns the others in smaller batches.
fn salvage(
    intake: &Intake,
    batch: Batch,
    fate: Fate,
    cause: &Error,
    told: &PartitionProduceResponse,
) -> Vec<Batch> {
    use ResponseError::*;
    let (count, partition) = (batch.record_count(), batch.origin.receipt.partition.clone());
    let is_too_large = cause.kind() == ErrorKind::TooLarge;
    let code = cause.response_error().expect("a refusal has a code");
    let culprits: BTreeMap<_, _> = (told.record_errors.iter())
        .filter(|error| (0..count).contains(&error.batch_index))
        .map(|error| (error.batch_index, error.batch_index_error_message.as_deref()))
        .collect();
    let blame = |index| match culprits.get(&index) {
        Some(&message @ Some(_)) => Error::refusal(code, message, &partition),
        _ => cause.clone(),
    };
    if is_too_large
        && count > 1
        && let Some(known) = intake.lock().topics.get_mut(partition.topic())
    {
        known.batch_bytes = known.batch_bytes.min(batch.plain_bytes / 2);
    }
    let is_about_records = is_too_large || matches!(code, InvalidRecord | InvalidTimestamp);
    // The pieces would need a new epoch, which a transaction cannot have.
    let can_be_cut = count > 1 && !intake.settings.is_transactional();
    if fate != Fate::Unwritten || !can_be_cut || !is_about_records {
        let error = match is_too_large {
            true => cause
                .clone()
                .context("too large for the topic's max.message.bytes or segment.bytes"),
            false => blame(0),
        };
        intake.settle(batch, Err(failure(error, fate)));
        return Vec::new();
    }

    // It is halved as well, since a broker may name no culprit, or only the first of thousands.
    let mut cuts: Vec<_> = culprits.keys().flat_map(|&index| [index, index + 1]).collect();
    cuts.push(count / 2);
    cuts.sort_unstable();
    let first = batch.records.start;
    let mut pieces = batch.cut(cuts, intake.settings.codec);
    for culprit in
        pieces.extract_if(.., |piece| culprits.contains_key(&(piece.records.start - first)))
    {
        let error = blame(culprit.records.start - first);
        intake.settle(culprit, Err(error));
    }
    pieces
}
