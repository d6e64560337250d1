//! Each partition's open batch, which senders write their records straight into. No I/O.
//!
//! A partition's batches reach `closed` in the order in which they were opened. All open batches
//! linger together, so that they share a request and a timer.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use corelog_wire::batch::{BatchBuilder, HEADER_BYTES};
use corelog_wire::compression::Compression;
use foldhash::HashMap;
use tokio::time::Instant;

use super::batch::{Batch, Origin};
use super::delivery::{Delivery, Losses, Receipt};
use super::limits::{MIN_BATCHES_IN_MEMORY, RECORDS_BETWEEN_YIELDS};
use super::memory::Memory;
use super::partitioning::Choice;
use super::settings::Settings;
use super::transaction::Transaction;
use crate::cluster::Topic;
use crate::{Header, TopicPartition};

/// A serialized record.
pub(super) struct Parts<'a> {
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header],
    /// The most that it takes in a batch.
    pub max_bytes: usize,
}

/// Why a record cannot be appended now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Obstacle {
    UnknownTopic,
    UnknownPartition { partition: i32 },
    Memory,
}

pub(super) struct Accumulator {
    pub topics: HashMap<Arc<str>, Destination>,
    pub batches: Batches,
    /// The senders in line for memory. While there are any, nobody else appends.
    pub waiting: usize,
    pub is_closed: bool,
}

/// A topic that records go to.
pub(super) struct Destination {
    pub topic: Topic,
    pub last_used: Instant,
    /// Lowered when the topic refuses a batch as too large.
    pub batch_bytes: usize,
    /// One for each partition of `topic`.
    slots: Vec<Slot>,
    /// Where records without a key go, and in which round of lingering they began to.
    cursor: usize,
    cursor_round: u64,
}

#[derive(Default)]
struct Slot {
    open: Option<(Origin, BatchBuilder)>,
    /// The size of its last batch, which the next is likely to reach.
    last_bytes: usize,
}

/// What all partitions share.
pub(super) struct Batches {
    codec: Compression,
    linger: Duration,
    delivery_timeout: Duration,
    batch_bytes: usize,
    memory: Memory,
    /// The number of the next batch.
    pub opened: u64,
    pub unsettled: BTreeSet<u64>,
    pub losses: Losses,
    /// What all unsettled batches belong to. A transactional producer always has one.
    pub transaction: Option<Transaction>,
    pub closed: Vec<Batch>,
    /// The batches opened in this round, which ends at `linger_until`.
    lingering: Vec<(TopicPartition, u64)>,
    pub linger_until: Option<Instant>,
    round: u64,
    appended: u32,
    /// Whether the driver should be woken and given a turn.
    pub has_news: bool,
}

impl Accumulator {
    pub fn new(settings: &Settings) -> Accumulator {
        let batches = Batches {
            codec: settings.codec,
            linger: settings.linger,
            delivery_timeout: settings.delivery_timeout,
            batch_bytes: settings.batch_bytes.min(settings.memory_bytes / MIN_BATCHES_IN_MEMORY),
            memory: Memory::new(settings.memory_bytes),
            opened: 0,
            unsettled: BTreeSet::new(),
            losses: Losses::default(),
            transaction: None,
            closed: Vec::new(),
            lingering: Vec::new(),
            linger_until: None,
            round: 0,
            appended: 0,
            has_news: false,
        };
        Accumulator { topics: HashMap::default(), batches, waiting: 0, is_closed: false }
    }

    /// `choice` becomes the partition's number if it is the next in turn, so that waiting skips none.
    #[inline]
    pub fn append(
        &mut self,
        topic: &str,
        choice: &mut Choice,
        record: &Parts<'_>,
    ) -> Result<Delivery, Obstacle> {
        let Accumulator { topics, batches, .. } = self;
        let destination = topics.get_mut(topic).ok_or(Obstacle::UnknownTopic)?;
        let index = destination.choose(choice, record.max_bytes, batches)?;
        let has_room = |(origin, builder): &(Origin, BatchBuilder)| {
            builder.plain_bytes() + record.max_bytes <= origin.buffer_bytes
        };
        if !destination.slots[index].open.as_ref().is_some_and(has_room) {
            batches.make_room(destination, index, record.max_bytes)?;
        }
        let (origin, builder) = destination.slots[index].open.as_mut().expect("there is room");
        let place = builder.record_count();
        let headers = record.headers.iter().map(|header| (header.name(), header.value()));
        builder.push_with(record.timestamp, record.key, record.value, headers);
        batches.appended = batches.appended.wrapping_add(1);
        batches.has_news |= batches.appended.is_multiple_of(RECORDS_BETWEEN_YIELDS);
        Ok(Delivery::new(origin.receipt.clone(), place, record.timestamp))
    }

    /// Takes in a topic's metadata.
    pub fn learn(&mut self, topic: Topic) {
        if topic.leaders.is_empty() {
            return;
        }
        let Accumulator { topics, batches, .. } = self;
        let destination = topics.entry(topic.name.clone()).or_insert_with(|| Destination {
            topic: topic.clone(),
            last_used: Instant::now(),
            batch_bytes: batches.batch_bytes,
            slots: Vec::new(),
            cursor: fastrand::usize(..),
            cursor_round: batches.round,
        });
        if destination.topic.id != topic.id {
            destination.batch_bytes = batches.batch_bytes;
        }
        destination.topic.update(topic);
        let partitions = destination.topic.leaders.len();
        destination.slots.iter_mut().skip(partitions).for_each(|slot| batches.close(slot));
        destination.slots.resize_with(partitions, Slot::default);
        destination.cursor %= partitions;
    }

    /// Closes the topic's open batches, and forgets it.
    pub fn forget(&mut self, topic: &str) {
        if let Some(mut destination) = self.topics.remove(topic) {
            destination.slots.iter_mut().for_each(|slot| self.batches.close(slot));
        }
    }

    /// Closes the batch with this number, if it is still open.
    pub fn close(&mut self, partition: &TopicPartition, number: u64) {
        let slot = (self.topics.get_mut(partition.topic()))
            .and_then(|destination| destination.slots.get_mut(partition.partition as usize))
            .filter(|slot| slot.open.as_ref().is_some_and(|(origin, _)| origin.number == number));
        if let Some(slot) = slot {
            self.batches.close(slot);
        }
    }
}

impl Destination {
    pub fn has_open_batch(&self) -> bool {
        self.slots.iter().any(|slot| slot.open.is_some())
    }

    #[inline]
    fn choose(
        &mut self,
        choice: &mut Choice,
        record_bytes: usize,
        batches: &mut Batches,
    ) -> Result<usize, Obstacle> {
        let partitions = self.slots.len();
        match *choice {
            Choice::Numbered(partition) if partition as usize >= partitions => {
                Err(Obstacle::UnknownPartition { partition })
            }
            Choice::Numbered(partition) => Ok(partition as usize),
            Choice::Hashed(hash) => Ok((hash % partitions as u32) as usize),
            Choice::Next => {
                self.advance();
                *choice = Choice::Numbered(self.cursor as i32);
                Ok(self.cursor)
            }
            Choice::Sticky => {
                let slot = &mut self.slots[self.cursor];
                let is_full = slot.would_exceed(record_bytes, self.batch_bytes);
                if is_full {
                    batches.close(slot);
                }
                // Moving on by rounds, and not when a batch is sent, gives a slow broker no more than its share.
                if is_full || self.cursor_round != batches.round {
                    self.cursor_round = batches.round;
                    self.advance();
                }
                Ok(self.cursor)
            }
        }
    }

    fn advance(&mut self) {
        let leaders = &self.topic.leaders;
        let mut after = (self.cursor + 1..leaders.len()).chain(0..=self.cursor);
        let led = after.find(|&index| leaders[index].node.is_some());
        self.cursor = led.unwrap_or_else(|| (self.cursor + 1) % leaders.len());
    }
}

impl Slot {
    #[inline]
    fn would_exceed(&self, record_bytes: usize, batch_bytes: usize) -> bool {
        (self.open.as_ref())
            .is_some_and(|(_, builder)| builder.plain_bytes() + record_bytes > batch_bytes)
    }
}

impl Batches {
    /// Gives the partition an open batch with room for a record: a larger buffer, or a new batch.
    fn make_room(
        &mut self,
        destination: &mut Destination,
        index: usize,
        record_bytes: usize,
    ) -> Result<(), Obstacle> {
        let (slot, batch_bytes) = (&mut destination.slots[index], destination.batch_bytes);
        if slot.would_exceed(record_bytes, batch_bytes) {
            self.close(slot);
        }
        let written = slot.open.as_ref().map_or(HEADER_BYTES, |(_, open)| open.plain_bytes());
        let needed = written + record_bytes;
        let capacity = needed.max(slot.last_bytes).next_power_of_two().min(batch_bytes).max(needed);
        let buffer = self.memory.take(capacity).ok_or(Obstacle::Memory)?;
        if let Some((origin, builder)) = &mut slot.open {
            let outgrown = mem::replace(&mut origin.buffer_bytes, capacity);
            self.memory.give_back(outgrown, Some(builder.replace_buffer(buffer)));
            return Ok(());
        }

        let (now, number) = (Instant::now(), self.opened);
        let partition = TopicPartition::new(destination.topic.name.clone(), index as i32);
        let receipt = Receipt::new(partition.clone());
        let origin = Origin { receipt, number, buffer_bytes: capacity };
        let builder = BatchBuilder::with_buffer(self.codec, buffer);
        let builder = if self.transaction.is_some() { builder.transactional() } else { builder };
        slot.open = Some((origin, builder));
        destination.last_used = now;
        self.opened += 1;
        self.unsettled.insert(number);
        self.lingering.push((partition, number));
        if self.linger_until.is_none() {
            self.linger_until = Some(now + self.linger);
            self.has_news = true;
        }
        // A batch that nothing more fits into should not wait for the next record to say so.
        if needed >= batch_bytes {
            self.stop_lingering();
        }
        Ok(())
    }

    fn close(&mut self, slot: &mut Slot) {
        if let Some((origin, builder)) = slot.open.take() {
            slot.last_bytes = builder.plain_bytes();
            self.closed.push(Batch::new(origin, builder, Instant::now() + self.delivery_timeout));
            self.has_news = true;
        }
    }

    /// Ends this round of lingering now.
    pub fn stop_lingering(&mut self) {
        if let Some(until) = &mut self.linger_until {
            *until = Instant::now().min(*until);
            self.has_news = true;
        }
    }

    /// The batches that have lingered enough. They go on taking records until they can be sent.
    pub fn take_ripe(&mut self, now: Instant) -> Vec<(TopicPartition, u64)> {
        if self.linger_until.take_if(|until| *until <= now).is_none() {
            return Vec::new();
        }
        self.round += 1;
        mem::take(&mut self.lingering)
    }

    /// Frees what a batch held, once all its records are settled.
    pub fn release(&mut self, origin: &Origin, buffer: Option<Vec<u8>>) {
        self.memory.give_back(origin.buffer_bytes, buffer);
        self.unsettled.remove(&origin.number);
    }
}
