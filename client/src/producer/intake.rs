//! What senders and the driver share, and a record's way in: serialize, place, wait if need be, append.
//!
//! Appending is the last step and does not wait, so a cancelled sender has enqueued nothing. No
//! code of the user's runs while the accumulator is locked.

use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{mem, slice};

use corelog_wire::batch::{BatchBuilder, HEADER_BYTES};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use super::accumulator::{Accumulator, Obstacle, Parts};
use super::batch::Batch;
use super::delivery::{Delivery, Placed, closed};
use super::limits::*;
use super::lines::{Courtesy, Line, Lookups};
use super::partitioning::{Choice, Partitioning, Placement};
use super::record::Record;
use super::settings::Settings;
use crate::cluster::{Backoff, Cluster, IfMissing, no_partition};
use crate::{Encode, Error, ErrorKind};

thread_local! {
    /// For a key and a value.
    static SCRATCH: Cell<[Vec<u8>; 2]> = const { Cell::new([Vec::new(), Vec::new()]) };
}

pub(super) struct Intake {
    pub cluster: Cluster,
    pub settings: Settings,
    accumulator: Mutex<Accumulator>,
    pub wake_driver: Notify,
    /// Rung when batches have been settled.
    pub progress: Notify,
    courtesy: Courtesy,
    memory_line: Line,
    lookups: Lookups,
}

/// Why a record was not enqueued.
pub(super) enum Refusal {
    Record(Error),
    /// The next record with this topic and partition would wait as long, to the same end.
    Destination(Error),
}

impl From<Refusal> for Error {
    fn from((Refusal::Record(error) | Refusal::Destination(error)): Refusal) -> Error {
        error
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    Newcomer,
    FirstInLine,
}

/// Counts a sender as waiting for memory, until it is served or cancelled.
struct Waiting<'a>(&'a Intake);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.lock().waiting -= 1;
    }
}

impl Intake {
    pub fn new(cluster: Cluster, settings: Settings) -> Intake {
        Intake {
            cluster,
            accumulator: Mutex::new(Accumulator::new(&settings)),
            settings,
            wake_driver: Notify::new(),
            progress: Notify::new(),
            courtesy: Courtesy::default(),
            memory_line: Line::default(),
            lookups: Lookups::default(),
        }
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, Accumulator> {
        self.accumulator.lock().expect("nothing panics while it holds the accumulator")
    }

    /// Changes the accumulator, and wakes the driver if that gave it work.
    #[inline]
    pub fn change<T>(&self, change: impl FnOnce(&mut Accumulator) -> T) -> T {
        let mut accumulator = self.lock();
        let result = change(&mut accumulator);
        let has_news = mem::take(&mut accumulator.batches.has_news);
        drop(accumulator);
        if has_news {
            self.courtesy.owe();
            self.wake_driver.notify_one();
        }
        result
    }

    /// Refuses further records. The driver ends once it has settled the earlier ones.
    pub fn close(&self) {
        self.change(|accumulator| {
            accumulator.is_closed = true;
            accumulator.batches.stop_lingering();
        });
        self.wake_driver.notify_one();
        self.progress.notify_waiters();
    }

    /// Tells a batch's senders what became of it, and frees its memory.
    pub fn settle(&self, mut batch: Batch, fate: Result<Placed, Error>) {
        let (bytes, records) = (batch.take_bytes(), batch.records.len());
        let (fate, buffer) = match fate {
            Ok(placed) => (Ok(placed), bytes.is_unique().then(|| Vec::from(bytes))),
            Err(failure) => {
                tracing::warn!("{records} records were not acknowledged: {failure}");
                let batches = &mut self.lock().batches;
                if let Some(transaction) = &mut batches.transaction {
                    transaction.fail(&failure);
                }
                (Err(batches.losses.add(failure, records, bytes)), None)
            }
        };
        if batch.origin.receipt.settle(batch.records, batch.total, fate) {
            self.lock().batches.release(&batch.origin, buffer);
            self.progress.notify_waiters();
        }
    }

    /// `record` is not changed. It is lent mutably so that the future is `Send` without it being `Sync`.
    #[inline]
    pub async fn enqueue<K: Encode, V: Encode>(
        &self,
        record: &mut Record<'_, K, V>,
    ) -> Result<Delivery, Refusal> {
        if self.courtesy.is_due() {
            self.courtesy.pay().await;
        }
        let mut choice = record.partition.map(Choice::Numbered);
        match self.attempt(record, &mut choice, Turn::Newcomer).map_err(Refusal::Record)? {
            Ok(delivery) => Ok(delivery),
            // Boxed, so that the usual case has a small future.
            Err(obstacle) => Box::pin(self.overcome(obstacle, record, choice)).await,
        }
    }

    async fn overcome<K: Encode, V: Encode>(
        &self,
        mut obstacle: Obstacle,
        record: &mut Record<'_, K, V>,
        mut choice: Option<Choice>,
    ) -> Result<Delivery, Refusal> {
        let deadline = Instant::now() + self.settings.delivery_timeout;
        loop {
            let attempt = if obstacle == Obstacle::Memory {
                let in_turn = timeout_at(deadline, self.attempt_in_turn(record, &mut choice));
                in_turn.await.map_err(|_| Refusal::Destination(self.out_of_memory()))?
            } else {
                self.look_up(&record.topic, obstacle, deadline)
                    .await
                    .map_err(Refusal::Destination)?;
                self.attempt(record, &mut choice, Turn::Newcomer)
            };
            match attempt.map_err(Refusal::Record)? {
                Ok(delivery) => return Ok(delivery),
                Err(next) => obstacle = next,
            }
        }
    }

    fn out_of_memory(&self) -> Error {
        let Settings { memory_bytes, delivery_timeout, .. } = self.settings;
        let text =
            format!("the producer's {memory_bytes} bytes stayed full for {delivery_timeout:?}");
        Error::new(ErrorKind::Timeout, text)
    }

    /// Waits in line, and then until memory is not what stands in the way.
    async fn attempt_in_turn<K: Encode, V: Encode>(
        &self,
        record: &mut Record<'_, K, V>,
        choice: &mut Option<Choice>,
    ) -> Result<Result<Delivery, Obstacle>, Error> {
        self.lock().waiting += 1;
        let _waiting = Waiting(self);
        let _first = self.memory_line.first().await;
        loop {
            let progress = self.progress.notified();
            match self.attempt(record, choice, Turn::FirstInLine) {
                Ok(Err(Obstacle::Memory)) => {}
                other => return other,
            }
            // Open batches may be what holds the memory.
            self.change(|accumulator| accumulator.batches.stop_lingering());
            progress.await;
        }
    }

    #[inline]
    fn attempt<K: Encode, V: Encode>(
        &self,
        record: &Record<'_, K, V>,
        choice: &mut Option<Choice>,
        turn: Turn,
    ) -> Result<Result<Delivery, Obstacle>, Error> {
        let mut scratch = SCRATCH.take();
        let result = (self.encode(record, &mut scratch))
            .and_then(|parts| self.append(&record.topic, &parts, choice, turn));
        if scratch.iter().all(|buffer| buffer.capacity() <= MAX_SCRATCH_BYTES) {
            scratch.iter_mut().for_each(Vec::clear);
            SCRATCH.set(scratch);
        }
        result
    }

    #[inline]
    fn encode<'a, K: Encode, V: Encode>(
        &self,
        record: &'a Record<'_, K, V>,
        [for_key, for_value]: &'a mut [Vec<u8>; 2],
    ) -> Result<Parts<'a>, Error> {
        let failed = |part, cause| {
            Error::new(
                ErrorKind::Serialization,
                format_args!("cannot serialize the {part}: {cause}"),
            )
        };
        let key = record.key.encode(for_key).map_err(|cause| failed("key", cause))?;
        let value = record.value.encode(for_value).map_err(|cause| failed("value", cause))?;
        let headers = &record.headers[..];
        let length = |field: Option<&[u8]>| field.map_or(0, <[u8]>::len);
        let header_bytes = headers.iter().map(|header| header.name.len() + length(header.value()));
        let bytes = length(key) + length(value) + header_bytes.sum::<usize>();
        let max_bytes = bytes
            + BatchBuilder::RECORD_OVERHEAD_BYTES
            + BatchBuilder::HEADER_OVERHEAD_BYTES * headers.len();
        let Settings { max_record_bytes, memory_bytes, .. } = self.settings;
        let too_large = |limit: std::fmt::Arguments<'_>| {
            let text = format!("a record of {bytes} bytes for topic {:?} {limit}", record.topic);
            Err(Error::new(ErrorKind::TooLarge, text))
        };
        if bytes > max_record_bytes {
            return too_large(format_args!("is over the producer's limit of {max_record_bytes}"));
        }
        if max_bytes + HEADER_BYTES + BATCH_OVERHEAD_BYTES > memory_bytes {
            return too_large(format_args!("does not fit the producer's memory of {memory_bytes}"));
        }
        if max_bytes > MAX_BATCH_BYTES + FULL_REQUEST_BYTES {
            return too_large(format_args!("has too many headers for one request"));
        }
        let timestamp = match record.timestamp {
            Some(negative @ ..0) => {
                let text = format!("the timestamp {negative} is negative");
                return Err(Error::new(ErrorKind::InvalidInput, text));
            }
            Some(timestamp) => timestamp,
            None => {
                SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |t| t.as_millis() as i64)
            }
        };
        Ok(Parts { timestamp, key, value, headers, max_bytes })
    }

    fn append(
        &self,
        topic: &str,
        record: &Parts<'_>,
        choice: &mut Option<Choice>,
        turn: Turn,
    ) -> Result<Result<Delivery, Obstacle>, Error> {
        let choice = match choice {
            Some(chosen) => chosen,
            None => choice.insert(match &self.settings.partitioning {
                Partitioning::Sticky => record.key.map_or(Choice::Sticky, Choice::by_key),
                Partitioning::RoundRobin => Choice::Next,
                Partitioning::Custom(rule) => {
                    let Some(count) = self.partitions(topic) else {
                        return Ok(Err(Obstacle::UnknownTopic));
                    };
                    let (key, value, partitions) = (record.key, record.value, count as i32);
                    Choice::Numbered(rule.partition(&Placement { topic, key, value, partitions }))
                }
            }),
        };
        self.change(|accumulator| {
            if accumulator.is_closed {
                return Err(closed());
            }
            if turn == Turn::Newcomer && accumulator.waiting > 0 {
                return Ok(Err(Obstacle::Memory));
            }
            Ok(accumulator.append(topic, choice, record))
        })
    }

    fn partitions(&self, topic: &str) -> Option<usize> {
        self.lock().topics.get(topic).map(|known| known.topic.leaders.len())
    }

    /// Asks for the topic until it is known, with the partition that was missed if one was.
    async fn look_up(&self, topic: &str, missed: Obstacle, until: Instant) -> Result<(), Error> {
        let (wanted, if_missing) = match missed {
            Obstacle::UnknownPartition { partition } => (partition, IfMissing::Report),
            _ => (0, self.settings.if_missing),
        };
        let give_up = until.min(Instant::now() + grace(if_missing));
        let (name, deadline) = (Arc::from(topic), until.min(self.cluster.deadline()));
        let is_known = || self.partitions(topic).is_some_and(|count| (wanted as usize) < count);
        // One at a time, so that a crowd of senders is served by the first answer, and in order.
        let line = self.lookups.line(&name);
        let Ok(_first) = timeout_at(deadline, line.first()).await else {
            let text = format!("topic {topic:?}: no broker told of it in time");
            return Err(Error::new(ErrorKind::Timeout, text));
        };
        let ask = || async {
            if !is_known() {
                let found =
                    self.cluster.topics(slice::from_ref(&name), if_missing, deadline).await?;
                for topic in found {
                    let topic = topic?;
                    self.change(|accumulator| accumulator.learn(topic));
                }
            }
            Ok(())
        };
        let mut backoff = Backoff::default();
        loop {
            let missing = match self.cluster.retry(deadline, ask).await {
                Ok(()) if is_known() => return Ok(()),
                Ok(()) => no_partition(topic, wanted, self.partitions(topic).unwrap_or(0)),
                Err(error) if error.kind() == ErrorKind::NotFound => error,
                Err(error) => return Err(error),
            };
            let pause = backoff.next_pause();
            if wanted < 0 || Instant::now() + pause >= give_up {
                return Err(missing);
            }
            sleep(pause).await;
        }
    }
}

fn grace(if_missing: IfMissing) -> std::time::Duration {
    match if_missing {
        IfMissing::Report => NEW_TOPIC_GRACE,
        IfMissing::Create => EXPECTED_TOPIC_GRACE,
    }
}
