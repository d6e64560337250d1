//! One producer: when it makes batches, their sequences, and what the answers mean.
//!
//! A batch is kept unchanged until it is acknowledged.

use std::future::pending;
use std::rc::Rc;

use corelog_wire::ProducerId;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ProduceResponse;
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use tokio::time::{MissedTickBehavior, interval};

use super::batches::Identity;
use super::lane::Unanswered;
use super::producers::{Crew, Pacing};
use super::routes::Routes;
use super::schedule::Schedule;
use crate::check::Ack;
use crate::clock::{Nanos, Timer, nanos};
use crate::failure::Failure;
use crate::limits::{CATCH_UP, SILENCE_CHECK};
use crate::topic::{accepted, answers};

#[derive(Clone, Default)]
struct Partition {
    next_sequence: i32,
    acknowledged_at: Nanos,
}

pub struct Producer {
    crew: Rc<Crew>,
    index: usize,
    /// The id and the epoch.
    id: Option<(ProducerId, i16)>,
    routes: Routes,
    partitions: Vec<Partition>,
}

impl Producer {
    pub(super) async fn connect(crew: Rc<Crew>, index: usize) -> Result<Producer, Failure> {
        let topic = &crew.load.topic;
        let id = match crew.workload.idempotent {
            true => Some(topic.new_producer_id().await?),
            false => None,
        };
        let partitions = vec![Partition::default(); topic.partitions];
        let routes = topic.patience.retry(async || Routes::find(crew.clone()).await).await?;
        Ok(Producer { crew, index, id, routes, partitions })
    }

    pub(super) async fn run(mut self, pacing: Pacing, start: Nanos) -> Result<(), Failure> {
        let crew = self.crew.clone();
        let (load, workload) = (&crew.load, &crew.workload);
        let mut schedule =
            Schedule::flat_out(workload, self.index, crew.batches.borrow().capacity());
        if let Pacing::RecordsPerSecond(rate) = pacing {
            schedule.pace(rate, self.index, workload.producers, start);
        }
        let mut timer =
            Timer::new().map_err(|cause| Failure::fatal("cannot make a timer", cause))?;
        let has_other_brokers = self.routes.brokers() > 1 || workload.replicas > 1;
        let mut silence_check = interval(SILENCE_CHECK);
        silence_check.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let now = load.clock.now();
            if let Some(end) = crew.end.get() {
                schedule.cut(end);
                if let Some(unsent) = schedule.rest().filter(|_| now > end + nanos(CATCH_UP)) {
                    load.meter.borrow_mut().given_up(unsent, now);
                    schedule.cut(0);
                }
            }
            self.routes.send(now)?;
            while self.wants_more(&schedule, now) && self.make(&mut schedule, now) {
                self.routes.send(now)?;
            }
            let oldest = self.routes.oldest();
            crew.waiting_since[self.index].set(oldest);
            let is_over = match schedule.is_paced() {
                true => schedule.rest().is_none(),
                false => crew.end.get().is_some() || crew.quota.get() == 0,
            };
            if oldest.is_none() && is_over {
                return Ok(());
            }
            let wants_more = !is_over && self.wants_more(&schedule, now);
            let more = async {
                match (wants_more, schedule.ready_at()) {
                    (false, _) => pending().await,
                    (true, None) => load.caught_up.notified().await,
                    (true, Some(time)) => tokio::select! {
                        biased;
                        () = timer.sleep_until(&load.clock, time) => {}
                        () = crew.ended.notified() => {}
                    },
                }
            };
            tokio::select! {
                biased;
                answer = self.routes.next() => if let Some((batches, response)) = answer? {
                    self.settle(batches, response)?;
                },
                () = more => {}
                _ = silence_check.tick(), if has_other_brokers => {}
            }
        }
    }

    /// Batches are made as late as they can be, so that they take in all that has fallen due.
    fn wants_more(&self, schedule: &Schedule, now: Nanos) -> bool {
        // At a fixed rate, small batches would pile up for a slow broker, where a client's would grow.
        let spare_requests = if schedule.is_paced() { 0 } else { self.routes.brokers() };
        self.routes.has_room(spare_requests * self.crew.workload.request_bytes, now)
    }

    /// Makes up to one request's worth of batches for each broker. Returns whether it made any.
    fn make(&mut self, schedule: &mut Schedule, now: Nanos) -> bool {
        let crew = &*self.crew;
        let mut batches = crew.batches.borrow_mut();
        let per_request =
            (crew.workload.request_bytes / batches.size_bytes(batches.capacity())).max(1);
        let mut most = (per_request * self.routes.brokers()) as u64 * batches.capacity();
        if !schedule.is_paced() {
            if crew.end.get().is_some() || crew.is_ahead_of_consumers() {
                return false;
            }
            most = most.min(crew.quota.get());
        }
        let mut made = Vec::new();
        let is_blocked = |index| self.routes.is_blocked(index, now);
        let records = schedule.take(now, most, is_blocked, |index, due| {
            let partition = &mut self.partitions[index];
            let sequence = partition.next_sequence;
            partition.next_sequence = sequence.wrapping_add(due.records as i32) & i32::MAX;
            let serial = crew.load.next_serial.replace(crew.load.next_serial.get() + 1);
            let producer = self.id.map(|(id, epoch)| (id, epoch, sequence));
            let identity =
                Identity { serial, unix_ms: crew.load.clock.unix_ms(due.first), producer };
            let sealed = batches.seal(due.records, identity);
            made.push(Unanswered { partition: index, serial, due, made_at: now, sealed });
        });
        made.into_iter().for_each(|batch| self.routes.push(batch));
        crew.quota.set(crew.quota.get() - records);
        records > 0
    }

    fn settle(
        &mut self,
        mut batches: Vec<Unanswered>,
        response: ProduceResponse,
    ) -> Result<(), Failure> {
        let mut answers = answers(response);
        answers.sort_unstable_by_key(|answer| answer.index);
        batches.sort_unstable_by_key(|batch| batch.partition);
        let asked = batches.iter().map(|batch| batch.partition as i32);
        if !asked.eq(answers.iter().map(|answer| answer.index)) {
            return Err(Failure::fatal("a produce", "the answer is about other partitions"));
        }
        let crew = self.crew.clone();
        let at = crew.load.clock.now();
        let (mut ledger, mut meter) = (crew.load.ledger.borrow_mut(), crew.load.meter.borrow_mut());
        let (mut refused, mut setback) = (Vec::new(), None);
        for (batch, answer) in batches.into_iter().zip(&answers) {
            let offset = match accepted(answer) {
                Ok(offset) => offset,
                Err(refusal) => {
                    match self.explain(refusal, answer, &batch, ledger.end(batch.partition)) {
                        passing @ Failure::Passing(_) => setback = Some(passing),
                        lasting => return Err(lasting),
                    }
                    refused.push(batch);
                    continue;
                }
            };
            let Unanswered { partition, serial, due, made_at, sealed } = batch;
            let previous = std::mem::replace(&mut self.partitions[partition].acknowledged_at, at);
            meter.acknowledged(due, at);
            meter.waited(partition, previous.max(made_at), at);
            let ack = Ack { producer: self.index, serial, crc: sealed.crc, due, at };
            ledger.acknowledge(partition, offset, ack, |due, at| meter.delivered(due, at))?;
            crew.batches.borrow_mut().reuse(sealed);
        }
        // The answer may have closed a gap, behind which the consumers had read on.
        crew.load.caught_up.notify_waiters();
        drop(meter);
        setback.map_or(Ok(()), |failure| self.routes.set_back(refused, failure))
    }

    fn explain(
        &self,
        refusal: Failure,
        answer: &PartitionProduceResponse,
        batch: &Unanswered,
        acknowledged_end: i64,
    ) -> Failure {
        use ResponseError::*;
        let follows_a_failure = self.routes.is_held(batch.partition);
        match ResponseError::try_from_code(answer.error_code) {
            Some(OutOfOrderSequenceNumber | UnknownProducerId) if follows_a_failure => {
                Failure::Passing(refusal.to_string())
            }
            Some(OutOfOrderSequenceNumber) => {
                let finding = "lost: the broker no longer knows a sequence that it acknowledged";
                Failure::check(batch.partition, acknowledged_end - 1, finding)
            }
            Some(MessageTooLarge | RecordListTooLarge) => Failure::Fatal(format!(
                "the broker refuses a batch of {} bytes as too large: lower record_size or \
                 batch_size, or raise topic.max.message.bytes",
                batch.sealed.bytes.len()
            )),
            _ => refusal,
        }
    }
}
