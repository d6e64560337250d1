//! A connection to each leader, and the requests on it. A request holds one batch from each of the
//! partitions that are first in line.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use corelog_wire::NodeId;
use foldhash::HashMap;
use futures_util::FutureExt;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::lane::Awaits;
use super::{Driver, Event};
use crate::cluster::{Backoff, Connection, Reply, string, topic_name};
use crate::limits::SUSPECT_AFTER;
use crate::producer::Acks;
use crate::producer::limits::{FULL_REQUEST_BYTES, MAX_IN_FLIGHT, SILENT_REFRESH_INTERVAL};
use crate::producer::sequencer::Ticket;
use crate::producer::transaction::FIRST_PRODUCE_VERSION;
use crate::{Error, ErrorKind, TopicPartition};

const FIRST_WITH_BATCHES: i16 = 3;
const FIRST_WITH_TOPIC_IDS: i16 = 13;

#[derive(Default)]
pub(super) struct Link {
    /// The lanes that have something to send here.
    pub line: VecDeque<TopicPartition>,
    state: State,
    /// Oldest first. All are on one connection: the next is not opened before they are answered.
    in_flight: VecDeque<(Vec<Attempt>, Reply<ProduceResponse>)>,
    backoff: Backoff,
    pause: Duration,
    /// Counts its connections.
    opened: u64,
    /// When to ask whether it still leads, unless it answers first.
    suspect_at: Option<Instant>,
    is_silent: bool,
}

#[derive(Default)]
enum State {
    #[default]
    Closed,
    Opening,
    Open(Connection),
}

pub(super) struct Attempt {
    pub partition: TopicPartition,
    pub topic_id: Uuid,
    pub ticket: Ticket,
}

impl Link {
    pub fn poll_response(
        &mut self,
        context: &mut Context<'_>,
    ) -> Option<(Vec<Attempt>, Result<ProduceResponse, Error>)> {
        let Poll::Ready(response) = self.in_flight.front_mut()?.1.poll_unpin(context) else {
            return None;
        };
        (self.suspect_at, self.is_silent) = (None, false);
        self.in_flight.pop_front().map(|(attempts, _)| (attempts, response))
    }

    fn partitions_in_flight(&self) -> impl Iterator<Item = &TopicPartition> {
        self.in_flight.iter().flat_map(|(attempts, _)| attempts).map(|attempt| &attempt.partition)
    }

    pub fn is_idle(&self) -> bool {
        self.line.is_empty() && self.in_flight.is_empty() && !matches!(self.state, State::Opening)
    }
}

impl Driver {
    fn link(&mut self, node: NodeId) -> &mut Link {
        self.links.entry(node).or_default()
    }

    /// Sends a request to each leader that has lanes in line and room for one.
    pub(super) fn send_requests(&mut self, now: Instant) {
        let is_due = |link: &Link| !link.line.is_empty() && link.in_flight.len() < MAX_IN_FLIGHT;
        let due = self.links.iter().filter(|(_, link)| is_due(link));
        for node in due.map(|(&node, _)| node).collect::<Vec<_>>() {
            let link = self.link(node);
            match &link.state {
                State::Open(connection) if !connection.is_closed() => {
                    let connection = connection.clone();
                    self.send_request(node, &connection, now);
                }
                State::Open(_) | State::Closed if link.in_flight.is_empty() => self.connect(node),
                _ => {}
            }
        }
    }

    /// A leader that is frozen or cut off sends no error, so nothing else would ask for its successor.
    pub(super) fn suspect_silent_leaders(&mut self, now: Instant) {
        for link in self.links.values_mut() {
            if link.line.is_empty() && link.in_flight.is_empty() {
                (link.suspect_at, link.is_silent) = (None, false);
            } else if now >= *link.suspect_at.get_or_insert(now + SUSPECT_AFTER) {
                (link.suspect_at, link.is_silent) = (Some(now + SILENT_REFRESH_INTERVAL), true);
                for partition in link.line.iter().chain(link.partitions_in_flight()) {
                    self.refresh.want(&partition.topic);
                }
            }
        }
    }

    /// Has the lanes in line look for their leaders again, and stops waiting for the answers of a
    /// silent broker that has been replaced.
    pub(super) fn leave_old_leaders(&mut self) {
        for node in self.links.keys().copied().collect::<Vec<_>>() {
            for partition in mem::take(&mut self.link(node).line) {
                self.resume(partition);
            }
            let link = self.links.entry(node).or_default();
            let has_moved = |partition: &TopicPartition| {
                let accumulator = self.intake.lock();
                (accumulator.topics.get(partition.topic()))
                    .and_then(|known| known.topic.leaders.get(partition.partition as usize)?.node)
                    .is_some_and(|leader| leader != node)
            };
            if link.is_silent && link.partitions_in_flight().any(has_moved) {
                link.state = State::Closed;
                let text = format!("broker {node} is silent, and another has taken over");
                let cause = Error::new(ErrorKind::Timeout, text);
                for (attempts, _) in mem::take(&mut link.in_flight) {
                    self.take_response(attempts, Err(cause.clone()));
                }
            }
        }
    }

    fn connect(&mut self, node: NodeId) {
        let link = self.links.entry(node).or_default();
        // Hanging up is how a broker tells a producer that asks for no answers that it is not the leader.
        if let State::Open(_) = mem::replace(&mut link.state, State::Opening) {
            link.line.iter().for_each(|partition| self.refresh.want(&partition.topic));
        }
        let (cluster, pause) = (self.intake.cluster.clone(), link.pause);
        self.errands.push(Box::pin(async move {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            Event::Connected(node, cluster.open(node, cluster.deadline()).await)
        }));
    }

    pub(super) fn connected(&mut self, node: NodeId, result: Result<Connection, Error>) {
        let link = self.link(node);
        match result {
            Ok(connection) => {
                link.backoff.reset();
                link.opened += 1;
                (link.state, link.pause) = (State::Open(connection), Duration::ZERO);
            }
            Err(cause) => {
                (link.state, link.pause) = (State::Closed, link.backoff.next_pause());
                for partition in mem::take(&mut link.line) {
                    self.lane(&partition).awaits = Awaits::Nothing;
                    self.pause(partition, cause.clone(), Instant::now());
                }
            }
        }
    }

    fn send_request(&mut self, node: NodeId, connection: &Connection, now: Instant) {
        let id = self.intake.settings.transactional_id.as_deref().map(string);
        let oldest = if id.is_some() { FIRST_PRODUCE_VERSION } else { FIRST_WITH_BATCHES };
        let newest = match connection.version::<ProduceRequest>(oldest..=i16::MAX) {
            Ok(version) => version,
            Err(cause) => {
                for partition in mem::take(&mut self.link(node).line) {
                    self.fail(&partition, &cause);
                    self.resume(partition);
                }
                return;
            }
        };
        let (attempts, topic_data) = self.take_batches(node, now);
        if attempts.is_empty() {
            return;
        }
        let version = match attempts.iter().any(|attempt| attempt.topic_id.is_nil()) {
            true => newest.min(FIRST_WITH_TOPIC_IDS - 1),
            false => newest,
        };
        let cluster = &self.intake.cluster;
        let request = ProduceRequest::default()
            .with_transactional_id(id.map(Into::into))
            .with_acks(match self.intake.settings.acks {
                Acks::All => -1,
                Acks::Leader => 1,
                Acks::None => 0,
            })
            .with_timeout_ms(cluster.request_timeout().as_millis() as i32)
            .with_topic_data(topic_data);
        let reply = connection.produce(version, request, cluster.deadline());
        self.link(node).in_flight.push_back((attempts, reply));
    }

    fn take_batches(
        &mut self,
        node: NodeId,
        now: Instant,
    ) -> (Vec<Attempt>, Vec<TopicProduceData>) {
        let (mut attempts, mut bytes) = (Vec::new(), 0);
        let mut topics: HashMap<(Arc<str>, Uuid), Vec<_>> = HashMap::default();
        while bytes < FULL_REQUEST_BYTES
            && let Some(partition) = self.link(node).line.pop_front()
        {
            // Its leader may have changed while it stood in line.
            self.resume(partition.clone());
            if self.clear_to_send(&partition, now) != Some(node) {
                continue;
            }
            let (opened, lane) = (self.link(node).opened, self.lane(&partition));
            if (lane.node, lane.connection) != (Some(node), opened) {
                (lane.node, lane.connection) = (Some(node), opened);
                lane.sequencer.forget_checks();
            }
            if !lane.sequencer.has_unsent() {
                self.collect_ripe(&partition);
            }
            let lane = self.lane(&partition);
            let Some((ticket, batch, stamp)) = lane.sequencer.send(now) else { continue };
            let (records, topic_id) = (batch.encode(stamp), lane.topic_id);
            bytes += records.len();
            let data = PartitionProduceData::default()
                .with_index(partition.partition)
                .with_records(Some(records));
            topics.entry((partition.topic.clone(), topic_id)).or_default().push(data);
            attempts.push(Attempt { partition, topic_id, ticket });
        }
        let topics = topics.into_iter().map(|((name, id), partitions)| {
            let topic = TopicProduceData::default().with_name(topic_name(&name));
            topic.with_topic_id(id).with_partition_data(partitions)
        });
        (attempts, topics.collect())
    }
}
