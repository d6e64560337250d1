//! What the driver does beside sending: it keeps deadlines, metadata and a producer id, and forgets
//! what is no longer used.

use std::mem;
use std::sync::Arc;

use corelog_wire::ProducerId;
use foldhash::{HashMap, HashSet};
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use tokio::time::{Instant, sleep_until};

use super::lane::Awaits;
use super::{Driver, Event};
use crate::cluster::{ANY_VERSION, IfMissing, Target, Topic};
use crate::limits::MIN_BACKOFF;
use crate::producer::limits::*;
use crate::{Error, ErrorKind, TopicPartition};

/// The topics whose metadata is in doubt. One request for them is under way at a time.
#[derive(Default)]
pub(super) struct Refresh {
    wanted: HashSet<Arc<str>>,
    is_under_way: bool,
    not_before: Option<Instant>,
    /// When each was first reported missing, with no better news since.
    missing_since: HashMap<Arc<str>, Instant>,
}

impl Refresh {
    pub fn want(&mut self, topic: &Arc<str>) {
        self.wanted.insert(topic.clone());
    }
}

impl Driver {
    pub(super) fn keep_up(&mut self, now: Instant) {
        if now >= self.next_sweep {
            self.next_sweep = now + SWEEP_INTERVAL;
            self.sweep(now);
            self.suspect_silent_leaders(now);
        }
        if now >= self.next_review {
            self.next_review = now + METADATA_INTERVAL;
            self.review(now);
        }
    }

    fn sweep(&mut self, now: Instant) {
        for partition in self.busy.iter().cloned().collect::<Vec<_>>() {
            // Until then it goes on filling: a stall must not cut the records into tiny batches.
            if self.lane(&partition).ripe.is_some_and(|ripe| ripe.deadline <= now) {
                self.collect_ripe(&partition);
            }
            let lane = self.lanes.get_mut(&partition).expect("a busy lane is kept");
            lane.expire(now, &self.intake);
            if lane.is_idle() {
                self.busy.remove(&partition);
            } else {
                self.touched.push(partition);
            }
        }
    }

    fn review(&mut self, now: Instant) {
        let lanes = self.lanes.len();
        let in_use: HashSet<_> = self.busy.iter().chain(&self.touched).collect();
        let first = self.intake.lock().batches.transaction.as_ref().map(|it| it.first);
        self.lanes.retain(|key, lane| {
            in_use.contains(key)
                || now < lane.last_used + FORGET_AFTER
                || first.is_some_and(|first| lane.sequencer.has_entered(first))
        });
        if self.lanes.len() < lanes {
            // A new lane counts from 0, which under the same id could be taken for a retry.
            self.producer_id = None;
        }
        let nodes: HashSet<_> = self.lanes.values().filter_map(|lane| lane.node).collect();
        self.links.retain(|node, link| nodes.contains(node) || !link.is_idle());

        let topics: HashSet<_> = self.lanes.keys().map(TopicPartition::topic).collect();
        let mut accumulator = self.intake.lock();
        accumulator.topics.retain(|name, known| {
            topics.contains(&**name)
                || now < known.last_used + FORGET_AFTER
                || known.has_open_batch()
        });
        self.refresh.missing_since.retain(|name, _| accumulator.topics.contains_key(name));
        self.refresh.wanted.extend(accumulator.topics.keys().cloned());
    }

    pub(super) fn start_refresh(&mut self) {
        if self.refresh.is_under_way || self.refresh.wanted.is_empty() {
            return;
        }
        self.refresh.is_under_way = true;
        self.intake.cluster.seek_second_opinion();
        let names: Vec<_> = self.refresh.wanted.drain().collect();
        let (intake, not_before) = (self.intake.clone(), self.refresh.not_before);
        // A topic that was deleted is created again only for records that are waiting for it.
        let awaited: HashSet<_> = self.busy.iter().map(TopicPartition::topic).collect();
        let if_missing = match names.iter().all(|name| awaited.contains(&**name)) {
            true => intake.settings.if_missing,
            false => IfMissing::Report,
        };
        self.errands.push(Box::pin(async move {
            if let Some(time) = not_before {
                sleep_until(time).await;
            }
            let topics = intake.cluster.topics(&names, if_missing, intake.cluster.deadline()).await;
            Event::Refreshed(names, topics)
        }));
    }

    /// A failed refresh is not repeated here: each lane that still needs one asks again.
    pub(super) fn refreshed(
        &mut self,
        names: Vec<Arc<str>>,
        result: Result<Vec<Result<Topic, Error>>, Error>,
    ) {
        let now = Instant::now();
        (self.refresh.is_under_way, self.refresh.not_before) = (false, Some(now + 2 * MIN_BACKOFF));
        for (name, topic) in names.into_iter().zip(result.unwrap_or_default()) {
            match topic {
                Ok(topic) => {
                    self.refresh.missing_since.remove(&name);
                    self.collect(|accumulator| accumulator.learn(topic));
                }
                Err(cause) if cause.is_retriable() => _ = self.refresh.missing_since.remove(&name),
                Err(cause) => {
                    let since = *self.refresh.missing_since.entry(name.clone()).or_insert(now);
                    if cause.kind() != ErrorKind::NotFound || now >= since + EXPECTED_TOPIC_GRACE {
                        self.abandon(&name, &cause);
                    }
                }
            }
        }
        self.leave_old_leaders();
    }

    fn abandon(&mut self, topic: &str, cause: &Error) {
        self.refresh.missing_since.remove(topic);
        self.collect(|accumulator| accumulator.forget(topic));
        let lanes = self.busy.iter().filter(|partition| partition.topic() == topic);
        for partition in lanes.cloned().collect::<Vec<_>>() {
            self.fail(&partition, cause);
        }
    }

    pub(super) fn await_id(&mut self, partition: TopicPartition) {
        self.lane(&partition).awaits = Awaits::Id;
        if self.unidentified.is_none() {
            let cluster = self.intake.cluster.clone();
            // Sooner than a batch expires, so that its failure can name the cause.
            let deadline =
                cluster.deadline().min(Instant::now() + self.intake.settings.delivery_timeout / 2);
            self.errands.push(Box::pin(async move {
                let request = |_| InitProducerIdRequest::default().with_transactional_id(None);
                let read = |response: InitProducerIdResponse| {
                    Error::check(response.error_code, None, "asking for a producer id")?;
                    Ok(ProducerId(response.producer_id.0))
                };
                let id = cluster.ask(Target::Any, ANY_VERSION, deadline, request, read);
                Event::Identified(id.await)
            }));
        }
        self.unidentified.get_or_insert_default().push(partition);
    }

    pub(super) fn identified(&mut self, result: Result<ProducerId, Error>) {
        self.producer_id = result.as_ref().ok().copied();
        for partition in mem::take(&mut self.unidentified).unwrap_or_default() {
            self.resume(partition.clone());
            match &result {
                Ok(_) => {}
                Err(cause) if cause.is_retriable() => {
                    self.pause(partition, cause.clone(), Instant::now());
                }
                Err(cause) => self.fail(&partition, cause),
            }
        }
    }
}
