//! The producer's task: it takes batches from the accumulator to their leaders, and settles them.
//!
//! A turn touches only the partitions that something has happened to. A partition with batches is
//! always waiting for something that will touch it again: an answer, a pause, an id or its leader.

mod answers;
mod lane;
mod leaders;
mod upkeep;

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use corelog_wire::{NodeId, ProducerId};
use foldhash::{HashMap, HashSet};
use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::{Instant, sleep_until};

use self::lane::{Awaits, Lane, Ripe};
use self::leaders::Link;
use self::upkeep::Refresh;
use super::accumulator::Accumulator;
use super::delivery::closed;
use super::intake::Intake;
use super::limits::{METADATA_INTERVAL, SWEEP_INTERVAL};
use crate::cluster::{Connection, Topic, no_partition};
use crate::{Error, ErrorKind, TopicPartition};

/// The end of an errand.
enum Event {
    Connected(NodeId, Result<Connection, Error>),
    Identified(Result<ProducerId, Error>),
    Refreshed(Vec<Arc<str>>, Result<Vec<Result<Topic, Error>>, Error>),
}

pub(super) struct Driver {
    intake: Arc<Intake>,
    lanes: HashMap<TopicPartition, Lane>,
    /// The lanes to look at in this turn.
    touched: Vec<TopicPartition>,
    /// The lanes that may hold batches.
    busy: HashSet<TopicPartition>,
    paused: BTreeSet<(Instant, TopicPartition)>,
    links: HashMap<NodeId, Link>,
    errands: FuturesUnordered<BoxFuture<'static, Event>>,
    producer_id: Option<ProducerId>,
    /// The lanes that wait for an id, while one is being asked for.
    unidentified: Option<Vec<TopicPartition>>,
    refresh: Refresh,
    next_sweep: Instant,
    next_review: Instant,
}

impl Driver {
    pub fn new(intake: Arc<Intake>) -> Driver {
        let now = Instant::now();
        Driver {
            intake,
            lanes: HashMap::default(),
            touched: Vec::new(),
            busy: HashSet::default(),
            paused: BTreeSet::new(),
            links: HashMap::default(),
            errands: FuturesUnordered::new(),
            producer_id: None,
            unidentified: None,
            refresh: Refresh::default(),
            next_sweep: now + SWEEP_INTERVAL,
            next_review: now + METADATA_INTERVAL,
        }
    }

    pub async fn run(mut self) {
        let intake = self.intake.clone();
        let mut alarm = pin!(sleep_until(self.next_review));
        while let Some(wake_at) = self.turn() {
            if wake_at != alarm.deadline() {
                alarm.as_mut().reset(wake_at);
            }
            tokio::select! {
                biased;
                () = poll_fn(|context| self.poll_events(context)) => {}
                () = intake.wake_driver.notified() => {}
                () = &mut alarm => {}
            }
        }
    }

    /// Does all that can be done now. Returns when to do more, or `None` if the producer has ended.
    fn turn(&mut self) -> Option<Instant> {
        let now = Instant::now();
        self.collect(|_| {});
        let ripe = self.intake.lock().batches.take_ripe(now);
        let deadline = now + self.intake.settings.delivery_timeout;
        for (partition, number) in ripe {
            self.touch(partition, now).ripe = Some(Ripe { number, deadline });
        }
        while self.paused.first().is_some_and(|(until, _)| *until <= now) {
            let (_, partition) = self.paused.pop_first().expect("there is a first");
            self.resume(partition);
        }
        self.keep_up(now);
        loop {
            while !self.touched.is_empty() {
                for partition in mem::take(&mut self.touched) {
                    self.route(partition, now);
                }
            }
            self.send_requests(now);
            if self.touched.is_empty() {
                break;
            }
        }
        self.start_refresh();

        let accumulator = self.intake.lock();
        if accumulator.is_closed && accumulator.batches.unsettled.is_empty() {
            return None;
        }
        let alarms = [
            accumulator.batches.linger_until,
            self.paused.first().map(|(until, _)| *until),
            (!self.busy.is_empty()).then_some(self.next_sweep),
        ];
        Some(alarms.into_iter().flatten().fold(self.next_review, Instant::min))
    }

    fn poll_events(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let mut poll = Poll::Pending;
        while let Some((request, response)) =
            self.links.values_mut().find_map(|link| link.poll_response(context))
        {
            self.take_response(request, response);
            poll = Poll::Ready(());
        }
        while let Poll::Ready(Some(event)) = self.errands.poll_next_unpin(context) {
            match event {
                Event::Connected(node, result) => self.connected(node, result),
                Event::Identified(result) => self.identified(result),
                Event::Refreshed(names, result) => self.refreshed(names, result),
            }
            poll = Poll::Ready(());
        }
        poll
    }

    /// Moves the closed batches to their lanes, with any that `close` adds.
    fn collect(&mut self, close: impl FnOnce(&mut Accumulator)) {
        let batches = {
            let mut accumulator = self.intake.lock();
            close(&mut accumulator);
            accumulator.batches.has_news = false;
            mem::take(&mut accumulator.batches.closed)
        };
        for mut batch in batches {
            let lane = self.touch(batch.origin.receipt.partition.clone(), Instant::now());
            if let Some(ripe) = lane.ripe.take_if(|ripe| ripe.number == batch.origin.number) {
                batch.deadline = ripe.deadline;
            }
            lane.sequencer.push(batch);
        }
    }

    /// Closes the lane's open batch, if that has lingered enough.
    fn collect_ripe(&mut self, partition: &TopicPartition) {
        if let Some(Ripe { number, .. }) = self.lane(partition).ripe {
            self.collect(|accumulator| accumulator.close(partition, number));
            self.lane(partition).ripe = None;
        }
    }

    /// The lane, which is about to be given work.
    fn touch(&mut self, partition: TopicPartition, now: Instant) -> &mut Lane {
        self.touched.push(partition.clone());
        self.busy.insert(partition.clone());
        let lane = self.lanes.entry(partition).or_insert_with(|| Lane::new(&self.intake, now));
        lane.last_used = now;
        lane
    }

    fn lane(&mut self, partition: &TopicPartition) -> &mut Lane {
        self.lanes.get_mut(partition).expect("a lane is kept while anything refers to it")
    }

    fn resume(&mut self, partition: TopicPartition) {
        self.lane(&partition).awaits = Awaits::Nothing;
        self.touched.push(partition);
    }

    /// Holds the lane back for a while after a failure, and has its leader looked up meanwhile.
    fn pause(&mut self, partition: TopicPartition, cause: Error, now: Instant) {
        tracing::debug!("retrying {partition}: {cause}");
        self.refresh.want(&partition.topic);
        let lane = self.lane(&partition);
        lane.cause = Some(cause);
        if lane.awaits == Awaits::Nothing {
            lane.awaits = Awaits::Pause;
            let until = now + lane.backoff.next_pause();
            self.paused.insert((until, partition));
        }
    }

    /// Puts the lane in line at its leader, if it has something to send.
    fn route(&mut self, partition: TopicPartition, now: Instant) {
        if self.lane(&partition).awaits != Awaits::Nothing {
            return;
        }
        if let Some(node) = self.clear_to_send(&partition, now) {
            self.lane(&partition).awaits = Awaits::Leader;
            self.links.entry(node).or_default().line.push_back(partition);
        }
    }

    /// The leader, if the lane can send to it now. If not, it sees to what the lane lacks.
    fn clear_to_send(&mut self, partition: &TopicPartition, now: Instant) -> Option<NodeId> {
        if !self.lane(partition).wants_to_send(now) {
            return None;
        }
        let known = self.intake.lock().topics.get(partition.topic()).map(|known| {
            let Topic { id, leaders, .. } = &known.topic;
            (*id, leaders.get(partition.partition as usize).copied(), leaders.len())
        });
        let Some((topic_id, Some(leader), _)) = known else {
            let partitions = known.map_or(0, |(.., partitions)| partitions);
            self.fail(partition, &no_partition(partition.topic(), partition.partition, partitions));
            return None;
        };
        let lane = self.lanes.get_mut(partition)?;
        lane.aim_at(topic_id, &self.intake);
        if self.intake.settings.is_transactional() {
            if let Err(cause) = lane.enter_transaction(&self.intake) {
                self.fail(partition, &cause);
                return None;
            }
        } else if !lane.sequencer.identify(self.producer_id) {
            self.await_id(partition.clone());
            return None;
        }
        if leader.node.is_none() {
            let cause = Error::new(ErrorKind::Connection, "the partition has no leader");
            self.pause(partition.clone(), cause, now);
            return None;
        }
        // Attempts at the old leader are answered first, or the new one could get later batches sooner.
        leader.node.filter(|&node| !lane.sequencer.has_in_flight() || lane.node == Some(node))
    }

    /// Fails all that the lane has been given.
    fn fail(&mut self, partition: &TopicPartition, cause: &Error) {
        self.collect_ripe(partition);
        let intake = self.intake.clone();
        self.lane(partition).fail(cause, &intake);
    }
}

/// When the runtime drops the task, nobody is left waiting.
impl Drop for Driver {
    fn drop(&mut self) {
        self.intake.close();
        self.collect(|accumulator| {
            let topics: Vec<_> = accumulator.topics.keys().cloned().collect();
            topics.iter().for_each(|topic| accumulator.forget(topic));
        });
        let cause = closed();
        self.lanes.values_mut().for_each(|lane| lane.fail(&cause, &self.intake));
    }
}
