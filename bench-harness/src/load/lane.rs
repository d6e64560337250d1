//! One producer's way to one broker: a connection, what waits to be sent, and what awaits an answer.
//!
//! The connection is opened when there is something to send, and no other lane waits for that.

use std::collections::VecDeque;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use corelog_client::internals::{Connection, Reply};
use corelog_wire::NodeId;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use kafka_protocol::messages::ProduceResponse;

use super::batches::Sealed;
use crate::clock::{Due, Nanos, nanos};
use crate::failure::Failure;
use crate::topic::RunTopic;
use crate::workload::Workload;

pub struct Unanswered {
    pub partition: usize,
    pub serial: u64,
    pub due: Due,
    pub made_at: Nanos,
    pub sealed: Sealed,
}

/// Batches in the order of their serials.
#[derive(Default)]
pub struct Queue {
    batches: VecDeque<Unanswered>,
    pub bytes: usize,
}

impl Queue {
    /// It must be the newest.
    pub fn push(&mut self, batch: Unanswered) {
        self.bytes += batch.sealed.bytes.len();
        self.batches.push_back(batch);
    }

    pub fn merge(&mut self, batches: Vec<Unanswered>) {
        batches.into_iter().for_each(|batch| self.push(batch));
        self.batches.make_contiguous().sort_by_key(|batch| batch.serial);
    }

    pub fn extract(&mut self, is_wanted: impl Fn(&Unanswered) -> bool) -> Vec<Unanswered> {
        let (wanted, rest): (Vec<_>, _) = self.batches.drain(..).partition(is_wanted);
        self.bytes -= size_bytes(&wanted);
        self.batches = rest.into();
        wanted
    }

    pub fn oldest(&self) -> Option<Nanos> {
        self.batches.front().map(|batch| batch.made_at)
    }
}

fn size_bytes(batches: &[Unanswered]) -> usize {
    batches.iter().map(|batch| batch.sealed.bytes.len()).sum()
}

enum Link {
    Closed,
    Opening(LocalBoxFuture<'static, Result<Connection, Failure>>),
    Open(Connection),
}

pub enum Event {
    Connected,
    Answered(Vec<Unanswered>, ProduceResponse),
    /// The lane must be closed. These batches were in the request that failed.
    Broke(Vec<Unanswered>, Failure),
}

pub struct Lane {
    pub node: NodeId,
    pub queue: Queue,
    link: Link,
    /// Each request's batches are in the order of their serials.
    in_flight: VecDeque<(Reply<ProduceResponse>, Vec<Unanswered>)>,
    /// When the broker was first awaited since it last answered.
    awaited_since: Option<Nanos>,
}

impl Lane {
    pub fn new(node: NodeId, connection: Option<Connection>) -> Lane {
        let link = connection.map_or(Link::Closed, Link::Open);
        let (queue, in_flight) = (Queue::default(), VecDeque::new());
        Lane { node, queue, link, in_flight, awaited_since: None }
    }

    pub fn has_room(&self, workload: &Workload) -> bool {
        matches!(self.link, Link::Open(_)) && self.in_flight.len() < workload.in_flight
    }

    pub fn is_silent_for(&self, time: Duration, now: Nanos) -> bool {
        self.awaited_since.is_some_and(|since| now >= since + nanos(time))
    }

    /// When the oldest batch that it has was made.
    pub fn oldest(&self) -> Option<Nanos> {
        let sent = self.in_flight.iter().map(|(_, batches)| batches[0].made_at);
        sent.chain(self.queue.oldest()).min()
    }

    pub fn partitions_in_flight(&self) -> impl Iterator<Item = usize> {
        self.in_flight.iter().flat_map(|(_, batches)| batches).map(|batch| batch.partition)
    }

    /// Sends what there is room for. `requests` counts them, and `last_requests` has the number of
    /// the last one with a batch for each partition.
    pub fn send(
        &mut self,
        topic: &RunTopic,
        workload: &Workload,
        (requests, last_requests): (&mut u64, &mut [u64]),
        now: Nanos,
    ) -> Result<(), Failure> {
        if self.queue.batches.is_empty() && self.in_flight.is_empty() {
            self.awaited_since = None;
            return Ok(());
        }
        self.awaited_since.get_or_insert(now);
        if let Link::Closed = self.link {
            let (topic, node) = (topic.clone(), self.node);
            self.link = Link::Opening(async move { topic.connect(node).await }.boxed_local());
        }
        let Link::Open(connection) = &self.link else { return Ok(()) };
        while !self.queue.batches.is_empty() && self.in_flight.len() < workload.in_flight {
            *requests += 1;
            let mut bytes = 0;
            let fits = |batch: &&Unanswered| {
                let is_first = bytes == 0;
                bytes += batch.sealed.bytes.len();
                (is_first || bytes <= workload.request_bytes)
                    && std::mem::replace(&mut last_requests[batch.partition], *requests)
                        != *requests
            };
            let count = self.queue.batches.iter().take_while(fits).count();
            let batches: Vec<_> = self.queue.batches.drain(..count).collect();
            self.queue.bytes -= size_bytes(&batches);
            let records = batches.iter().map(|batch| (batch.partition, batch.sealed.bytes.clone()));
            let reply = topic.produce(connection, workload.acks, records)?;
            self.in_flight.push_back((reply, batches));
        }
        Ok(())
    }

    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<Event> {
        if let Link::Opening(opening) = &mut self.link {
            return Poll::Ready(match ready!(opening.poll_unpin(context)) {
                Ok(connection) => {
                    self.link = Link::Open(connection);
                    Event::Connected
                }
                Err(failure) => Event::Broke(Vec::new(), failure),
            });
        }
        let Some((reply, _)) = self.in_flight.front_mut() else { return Poll::Pending };
        let response = ready!(reply.poll_unpin(context));
        let (_, batches) = self.in_flight.pop_front().expect("it has just been polled");
        self.awaited_since = None;
        Poll::Ready(match response {
            Ok(response) => Event::Answered(batches, response),
            Err(error) => Event::Broke(batches, error.into()),
        })
    }

    /// Gives up the connection, and returns the batches that were in flight on it.
    pub fn close(&mut self) -> Vec<Unanswered> {
        (self.link, self.awaited_since) = (Link::Closed, None);
        self.in_flight.drain(..).flat_map(|(_, batches)| batches).collect()
    }
}
