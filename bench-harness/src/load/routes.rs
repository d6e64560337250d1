//! Where one producer's batches go, and how they get there again after a failure.
//!
//! A partition that has failed or moved is held: its batches wait here until none of them is in flight
//! and its leader has been looked up, and then go out in their first order. The other partitions go on.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use corelog_client::internals::Topic;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use kafka_protocol::messages::ProduceResponse;

use super::lane::{Event, Lane, Queue, Unanswered};
use super::producers::Crew;
use crate::clock::Nanos;
use crate::failure::Failure;
use crate::limits::{MAX_HELD_BYTES, STALLED_AFTER, SUSPECT_AFTER};

pub struct Routes {
    crew: Rc<Crew>,
    known: Topic,
    /// One for each broker that has led a partition.
    lanes: Vec<Lane>,
    /// By partition. `None` while it is held.
    lane_of: Vec<Option<usize>>,
    held: Queue,
    requests: u64,
    last_requests: Vec<u64>,
    /// The reason for the next lookup.
    setback: Option<Failure>,
    lookup: Option<LocalBoxFuture<'static, Result<Topic, Failure>>>,
}

impl Routes {
    /// One attempt, which connects to every leader.
    pub async fn find(crew: Rc<Crew>) -> Result<Routes, Failure> {
        let topic = &crew.load.topic;
        let known = topic.describe().await?;
        let (mut lanes, mut lane_of) = (Vec::new(), vec![None; topic.partitions]);
        for (node, share) in topic.shares(&known)? {
            share.iter().for_each(|&index| lane_of[index] = Some(lanes.len()));
            lanes.push(Lane::new(node, Some(topic.connect(node).await?)));
        }
        Ok(Routes {
            last_requests: vec![0; lane_of.len()],
            crew,
            known,
            lanes,
            lane_of,
            held: Queue::default(),
            requests: 0,
            setback: None,
            lookup: None,
        })
    }

    pub fn brokers(&self) -> usize {
        self.lanes.len()
    }

    pub fn is_held(&self, partition: usize) -> bool {
        self.lane_of[partition].is_none()
    }

    /// Whether a batch for it would wait for a broker that is failing.
    pub fn is_blocked(&self, partition: usize, now: Nanos) -> bool {
        self.lane_of[partition].is_none_or(|lane| self.is_stalled(&self.lanes[lane], now))
    }

    fn is_stalled(&self, lane: &Lane, now: Nanos) -> bool {
        !lane.has_room(&self.crew.workload) && lane.is_silent_for(STALLED_AFTER, now)
    }

    /// Whether some broker could take a request, and at most `spare_bytes` wait for those that answer.
    pub fn has_room(&self, spare_bytes: usize, now: Nanos) -> bool {
        let workload = &self.crew.workload;
        let (mut moving_bytes, mut blocked_bytes) = (0, self.held.bytes);
        for lane in &self.lanes {
            match self.is_stalled(lane, now) {
                true => blocked_bytes += lane.queue.bytes,
                false => moving_bytes += lane.queue.bytes,
            }
        }
        self.lanes.iter().any(|lane| lane.has_room(workload))
            && moving_bytes <= spare_bytes
            && blocked_bytes <= MAX_HELD_BYTES / workload.producers
    }

    /// When the oldest batch that has no acknowledgement was made.
    pub fn oldest(&self) -> Option<Nanos> {
        self.lanes.iter().filter_map(Lane::oldest).chain(self.held.oldest()).min()
    }

    pub fn push(&mut self, batch: Unanswered) {
        match self.lane_of[batch.partition] {
            Some(lane) => self.lanes[lane].queue.push(batch),
            None => self.held.push(batch),
        }
    }

    /// Sends what there is room for, and begins a lookup if one is needed.
    pub fn send(&mut self, now: Nanos) -> Result<(), Failure> {
        let (load, workload) = (&self.crew.load, &self.crew.workload);
        for lane in &mut self.lanes {
            lane.send(&load.topic, workload, (&mut self.requests, &mut self.last_requests), now)?;
        }
        if self.lookup.is_some() {
            return Ok(());
        }
        // A frozen leader sends no error, so nothing else would ask for its successor.
        let is_suspect =
            |lane: &&Lane| workload.replicas > 1 && lane.is_silent_for(SUSPECT_AFTER, now);
        let reason = self.setback.take().or_else(|| {
            if let Some(lane) = self.lanes.iter().find(is_suspect) {
                return Some(Failure::Passing(format!("broker {} does not answer", lane.node)));
            }
            self.held.oldest().map(|_| Failure::Passing("a partition has no leader".into()))
        });
        if let Some(reason) = reason {
            let (topic, since) = (load.topic.clone(), self.oldest().unwrap_or(now));
            let since = load.clock.instant(since);
            self.lookup = Some(Box::pin(async move {
                topic.patience.bear(reason, since).await?;
                topic.describe().await
            }));
        }
        Ok(())
    }

    /// The next answer, or `None` after anything else has happened. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<(Vec<Unanswered>, ProduceResponse)>, Failure> {
        poll_fn(|context| {
            if let Some(Poll::Ready(told)) = self.lookup.as_mut().map(|it| it.poll_unpin(context)) {
                self.lookup = None;
                let result = match told {
                    Ok(told) => self.learn(told),
                    Err(failure) => self.set_back(Vec::new(), failure),
                };
                return Poll::Ready(result.map(|()| None));
            }
            for index in 0..self.lanes.len() {
                let Poll::Ready(event) = self.lanes[index].poll(context) else { continue };
                return Poll::Ready(match event {
                    Event::Connected => Ok(None),
                    Event::Answered(batches, response) => Ok(Some((batches, response))),
                    Event::Broke(batches, failure) => {
                        self.close(index, batches, failure).map(|()| None)
                    }
                });
            }
            Poll::Pending
        })
        .await
    }

    /// Holds the partitions of batches that were sent and must go again, unless the failure will last.
    pub fn set_back(&mut self, batches: Vec<Unanswered>, failure: Failure) -> Result<(), Failure> {
        let Failure::Passing(_) = failure else { return Err(failure) };
        self.setback.get_or_insert(failure);
        self.crew.load.meter.borrow_mut().retried(batches.len());
        batches.iter().for_each(|batch| self.lane_of[batch.partition] = None);
        self.held.merge(batches);
        self.recall_held();
        Ok(())
    }

    fn close(
        &mut self,
        lane: usize,
        mut failed: Vec<Unanswered>,
        failure: Failure,
    ) -> Result<(), Failure> {
        failed.extend(self.lanes[lane].close());
        self.lane_of.iter_mut().for_each(|route| _ = route.take_if(|its| *its == lane));
        self.set_back(failed, failure)
    }

    fn recall_held(&mut self) {
        for lane in &mut self.lanes {
            self.held.merge(lane.queue.extract(|batch| self.lane_of[batch.partition].is_none()));
        }
    }

    fn learn(&mut self, told: Topic) -> Result<(), Failure> {
        self.known.update(told);
        let leader = |partition: usize| self.known.leaders.get(partition)?.node;
        let leaders: Vec<_> = (0..self.lane_of.len()).map(leader).collect();
        let now = self.crew.load.clock.now();
        for index in 0..self.lanes.len() {
            let (lane, node) = (&self.lanes[index], self.lanes[index].node);
            let has_moved = |partition: usize| leaders[partition].is_some_and(|new| new != node);
            if lane.is_silent_for(SUSPECT_AFTER, now) && lane.partitions_in_flight().any(has_moved)
            {
                let cause = format!("broker {node} is silent, and another has taken over");
                self.close(index, Vec::new(), Failure::Passing(cause))?;
            }
        }
        for (route, leader) in self.lane_of.iter_mut().zip(&leaders) {
            route.take_if(|lane| leader.is_some_and(|new| new != self.lanes[*lane].node));
        }
        self.recall_held();

        let mut is_in_flight = vec![false; leaders.len()];
        let sent = self.lanes.iter().flat_map(Lane::partitions_in_flight);
        sent.for_each(|partition| is_in_flight[partition] = true);
        for (partition, leader) in leaders.into_iter().enumerate() {
            if let Some(node) = leader.filter(|_| !is_in_flight[partition]) {
                let lane = self.lanes.iter().position(|lane| lane.node == node);
                self.lane_of[partition] = Some(lane.unwrap_or_else(|| {
                    self.lanes.push(Lane::new(node, None));
                    self.lanes.len() - 1
                }));
            }
        }
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            let is_its = |batch: &Unanswered| self.lane_of[batch.partition] == Some(index);
            lane.queue.merge(self.held.extract(is_its));
        }
        // Flat out, no batch is made for a held partition, so none would ask for its release.
        if let Some(partition) = self.lane_of.iter().position(Option::is_none) {
            let cause = || Failure::Passing(format!("partition {partition} has no new leader"));
            self.setback.get_or_insert_with(cause);
        }
        Ok(())
    }
}
