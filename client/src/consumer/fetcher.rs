//! Fetches from one leader, on a connection of its own, ahead of the application.
//!
//! It holds a fixed number of responses, each within its share of the prefetch bound. It reads only
//! the headers of batches; the reader checks them.

use std::sync::Arc;
use std::time::Duration;

use corelog_wire::batch::{BatchError, BatchHeader};
use corelog_wire::{LeaderEpoch, NodeId};
use foldhash::HashSet;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep_until};

use super::aborted::Aborted;
use super::limits::{FETCH_GRACE, MAX_FETCH_BYTES, RESPONSES_PER_LEADER};
use super::lookup;
use super::progress::{Next, Place, Stamp, Ticket};
use super::reader::corrupt;
use super::session::{FIRST_WITH_TOPIC_IDS, Session};
use super::state::{Item, Run, Shared, State};
use crate::cluster::{Connection, EndAt, Leader};
use crate::{Error, ErrorKind, TopicPartition};

/// The first that can carry every codec.
const OLDEST_VERSION: i16 = 10;

struct Fetcher {
    shared: Arc<Shared>,
    node: NodeId,
    plan: watch::Receiver<()>,
    connection: Option<Connection>,
    session: Session,
    max_bytes: usize,
    /// Whether a partition is new to the session. The leader then answers at once, with its end.
    has_news: bool,
}

pub(super) async fn run(shared: Arc<Shared>, node: NodeId) {
    let plan = shared.lock().plan.subscribe();
    let (connection, session) = Default::default();
    let mut fetcher = Fetcher {
        shared: shared.clone(),
        node,
        plan,
        connection,
        session,
        max_bytes: 0,
        has_news: false,
    };
    let rooms = Arc::new(Semaphore::new(RESPONSES_PER_LEADER));
    loop {
        let room = rooms.clone().acquire_owned().await.expect("it is never closed");
        if fetcher.session.is_opening() || fetcher.plan.has_changed().unwrap_or(true) {
            fetcher.replan();
        }
        if fetcher.session.is_empty() {
            _ = fetcher.plan.changed().await;
            fetcher.session.reopen();
            continue;
        }
        let began = Instant::now();
        let fetched = tokio::select! {
            biased;
            fetched = fetcher.fetch() => fetched,
            never = lookup::watch_for_successors(&shared, node) => match never {},
        };
        let result = match fetched {
            Ok(Some(response)) => fetcher.take_in(response, room, began),
            Ok(None) => {
                fetcher.session.reopen();
                continue;
            }
            Err(error) => Err(error),
        };
        if let Err(error) = result {
            fetcher.fail_all(&error, began);
        }
    }
}

impl Fetcher {
    /// What is to be fetched from this leader, and how many leaders there are to fetch from.
    fn wanted(&self) -> (Vec<(TopicPartition, Ticket)>, usize) {
        let state = self.shared.lock();
        let leaders: HashSet<_> =
            state.partitions.values().filter_map(|it| it.leader.node).collect();
        let mut wanted: Vec<_> = (state.partitions.iter())
            .filter_map(|(partition, it)| Some((it.served, partition, it.ticket(self.node)?)))
            .collect();
        wanted.sort_unstable_by_key(|(served, ..)| *served);
        let wanted = wanted.into_iter().map(|(_, partition, ticket)| (partition.clone(), ticket));
        (wanted.collect(), leaders.len().max(1))
    }

    fn replan(&mut self) {
        self.plan.mark_unchanged();
        let (wanted, leaders) = self.wanted();
        let share = self.shared.settings.prefetch_bytes / (leaders * RESPONSES_PER_LEADER);
        self.max_bytes = share.clamp(1, MAX_FETCH_BYTES);
        self.has_news |= self.session.lacks(&wanted);
        self.session.want(wanted);
    }

    /// `None` if the fetch was given up, because there is something else to ask for.
    async fn fetch(&mut self) -> Result<Option<FetchResponse>, Error> {
        let shared = self.shared.clone();
        let (cluster, settings) = (&shared.cluster, &shared.settings);
        let connection = match self.connection.take().filter(|open| !open.is_closed()) {
            Some(connection) => connection,
            None => {
                self.session.reopen();
                cluster.open(self.node, cluster.deadline()).await?
            }
        };
        let newest = if self.session.has_topic_ids() { i16::MAX } else { FIRST_WITH_TOPIC_IDS - 1 };
        let version = connection.version::<FetchRequest>(OLDEST_VERSION..=newest)?;
        let wait =
            if std::mem::take(&mut self.has_news) { Duration::ZERO } else { settings.fetch_wait };
        let request = (self.session.request(version, settings.partition_fetch_bytes as i32))
            .with_isolation_level(settings.end_at as i8)
            .with_max_wait_ms(wait.as_millis() as i32)
            .with_min_bytes(settings.min_fetch_bytes as i32)
            .with_max_bytes(self.max_bytes as i32);
        let (sent, reply) =
            (Instant::now(), connection.send(version, &request, cluster.deadline() + wait));
        // A copy, so that the change is still news to the next round.
        let mut plan = self.plan.clone();
        let overtaken = async {
            while plan.changed().await.is_ok() {
                sleep_until(sent + FETCH_GRACE).await;
                if self.session.lacks(&self.wanted().0) {
                    break;
                }
            }
        };
        let response = tokio::select! {
            biased;
            response = reply => response?,
            // Only closing the connection ends a fetch that waits.
            () = overtaken, if !wait.is_zero() => return Ok(None),
        };
        self.connection = Some(connection);
        Ok(Some(response))
    }

    fn fail_all(&mut self, error: &Error, began: Instant) {
        self.session.reopen();
        let mut state = self.shared.lock();
        for (partition, ticket) in self.session.tickets() {
            if self.holds(&state, partition, *ticket) {
                self.shared.fail(&mut state, partition, error.clone(), began);
            }
        }
        drop(state);
        self.session.want(Vec::new());
    }

    fn holds(&self, state: &State, partition: &TopicPartition, ticket: Ticket) -> bool {
        state.partitions.get(partition).and_then(|it| it.ticket(self.node)) == Some(ticket)
    }

    fn take_in(
        &mut self,
        response: FetchResponse,
        room: OwnedSemaphorePermit,
        began: Instant,
    ) -> Result<(), Error> {
        if response.error_code != 0 && !self.session.is_opening() {
            self.session.reopen();
            return Ok(());
        }
        Error::check(
            response.error_code,
            None,
            format_args!("fetching from broker {}", self.node),
        )?;
        self.session.answered(response.session_id);
        for broker in &response.node_endpoints {
            self.shared.cluster.learn_broker(broker.node_id, &broker.host, broker.port);
        }
        let (shared, room) = (self.shared.clone(), Arc::new(room));
        let mut state = shared.lock();
        let mut is_first = true;
        for topic in response.responses {
            let Some(name) = self.session.name(&topic) else { continue };
            for mut data in topic.partitions {
                let partition = TopicPartition::new(name.clone(), data.partition_index);
                let bytes = data.records.take().unwrap_or_default();
                // A leader owes a whole batch only to the first partition that has any bytes.
                let is_owed = !bytes.is_empty() && std::mem::take(&mut is_first);
                let ticket = self.session.ticket(&partition);
                let Some(ticket) = ticket.filter(|it| self.holds(&state, &partition, *it)) else {
                    // The leader would send the same records again.
                    self.session.reopen();
                    continue;
                };
                let from = ticket.from;
                let whole = match whole_batches(&bytes, from) {
                    _ if data.error_code != 0 || data.diverging_epoch.end_offset >= 0 => {
                        Err(self.redirect(&mut state, &partition, ticket, &data))
                    }
                    Err(cause) if is_owed => Err(Some(corrupt(&partition, from.offset, cause))),
                    whole => Ok(whole.ok()),
                };
                match whole {
                    Ok(whole) => {
                        let progress = state.partitions.get_mut(&partition).expect("it is held");
                        let (end, aborted) = match shared.settings.end_at {
                            EndAt::HighWatermark => (data.high_watermark, None),
                            EndAt::LastStable => {
                                (data.last_stable_offset, data.aborted_transactions.take())
                            }
                        };
                        progress.end = Some(end);
                        progress.trouble = None;
                        if let Some((length, to)) = whole {
                            (progress.next, progress.served) = (Next::At(to), Stamp::fresh());
                            let (bytes, _room) = (bytes.slice(..length), Some(room.clone()));
                            let aborted = Aborted::new(aborted.unwrap_or_default());
                            state.push(&partition, Item::Run(Run { from, bytes, aborted, _room }));
                            self.session.advance(partition, to);
                        }
                    }
                    Err(error) => {
                        self.session.reopen();
                        state.replan();
                        if let Some(error) = error {
                            shared.fail(&mut state, &partition, error, began);
                        }
                    }
                }
                // A poll may be waiting only to hear where the end is.
                state.wake();
            }
        }
        Ok(())
    }

    /// Acts on an answer without records. Returns the error if it does not say how to go on.
    fn redirect(
        &self,
        state: &mut State,
        partition: &TopicPartition,
        ticket: Ticket,
        data: &PartitionData,
    ) -> Option<Error> {
        use ResponseError::*;
        let progress = state.partitions.get_mut(partition).expect("it is held");
        let offset = ticket.from.offset;
        let truncated = |what: std::fmt::Arguments| {
            let text = format!("{partition} was read up to offset {offset}, but {what}");
            Error::new(ErrorKind::Truncated, text)
        };
        let hint = Leader::new(data.current_leader.leader_id, data.current_leader.leader_epoch);
        match ResponseError::try_from_code(data.error_code) {
            None => {
                let end = data.diverging_epoch.end_offset.min(offset);
                // An epoch that is not older would not end the disagreement.
                let epoch = Some(LeaderEpoch(data.diverging_epoch.epoch))
                    .filter(|epoch| end < offset || *epoch < ticket.from.epoch);
                let place = epoch.map_or(Place::at(end), |epoch| Place { offset: end, epoch });
                progress.next = Next::At(place);
                // Some clients commit the epoch of the leader at the time, which may have written nothing.
                if data.diverging_epoch.end_offset >= offset && progress.end.is_none() {
                    return None;
                }
                let error =
                    truncated(format_args!("its log was truncated at or before offset {end}"));
                state.push(partition, Item::Break(error, place));
            }
            Some(OffsetOutOfRange) if (0..ticket.from.epoch.0).contains(&ticket.leader_epoch.0) => {
                let (place, epoch) = (Place::at(offset), ticket.leader_epoch);
                progress.next = Next::At(place);
                let error =
                    truncated(format_args!("its log has gone back to leader epoch {epoch}"));
                state.push(partition, Item::Break(error, place));
            }
            Some(OffsetOutOfRange) => {
                let text = format!("offset {offset} is outside the log");
                let error = Error::refusal(OffsetOutOfRange, Some(&text), partition);
                let settings = &self.shared.settings;
                let go_to = settings.if_out_of_range.unwrap_or(settings.start_at);
                let Some(position) = go_to.position() else { return Some(error) };
                tracing::warn!("{error}: going on at {position:?}");
                progress.next = Next::Find(position);
            }
            Some(_) if hint.node.is_some() && hint.epoch > ticket.leader_epoch => {
                progress.leader = hint
            }
            // The leader may only be behind. The metadata decides whether the topic is gone.
            Some(UnknownTopicOrPartition | UnknownTopicId | InconsistentTopicId) => {
                return Some(Error::refusal(NotLeaderOrFollower, None, partition));
            }
            Some(code) => {
                return Some(Error::refusal(
                    code,
                    None,
                    format_args!("{partition} at offset {offset}"),
                ));
            }
        }
        None
    }
}

/// The length of the whole batches at the start of `bytes`, and the place after them. It is an error
/// if they do not get past `from`. A bad header after good batches is left for the next fetch to meet.
fn whole_batches(bytes: &[u8], from: Place) -> Result<(usize, Place), BatchError> {
    let (mut length, mut to) = (0, from);
    loop {
        let rest = &bytes[length..];
        let cause = match BatchHeader::parse(rest) {
            Ok(batch) if batch.size_bytes <= rest.len() => {
                length += batch.size_bytes;
                if batch.end_offset().0 > to.offset {
                    to = Place { offset: batch.end_offset().0, epoch: batch.leader_epoch };
                }
                continue;
            }
            Ok(batch) => BatchError::Truncated {
                needed_bytes: batch.size_bytes,
                available_bytes: rest.len(),
            },
            Err(cause) => cause,
        };
        return if to == from { Err(cause) } else { Ok((length, to)) };
    }
}
