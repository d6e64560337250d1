//! Writes a coordinator's records, and holds each reply and errand until the records before it
//! are replicated.
//!
//! One batch is written at a time, while the next gathers whole calls. So a call's records are
//! atomic, and none can reach the log after an earlier one has failed to.

use std::time::{Duration, Instant};

use bytes::Bytes;
use corelog_shard::{Ack, Append, AppendError, AppendResults, AppendRules, Headroom, Placement};
use corelog_wire::batch::{Batch, BatchBuilder};
use corelog_wire::compression::Compression;
use kafka_protocol::ResponseError;
use tokio::sync::oneshot;

use super::term::Term;
use super::{Answer, Machine};
use crate::limits::{COORDINATOR_BATCH_BYTES, COORDINATOR_WRITE_TIMEOUT};
use crate::server::Shard;

pub enum Held<M: Machine> {
    Reply(Answer<M>, M::Reply),
    Errand(M::Errand),
}

pub struct Commits<M: Machine> {
    /// Replies that wait only for a look at the lease.
    ready: Vec<Held<M>>,
    writing: Option<Writing<M>>,
    gathering: Option<Gathering<M>>,
}

pub enum WriteError {
    Refused(AppendError),
    /// With what tells when the write has ended after all.
    TimedOut(oneshot::Receiver<AppendResults>),
}

struct Writing<M: Machine> {
    deadline: Instant,
    results: oneshot::Receiver<AppendResults>,
    held: Vec<Held<M>>,
}

struct Gathering<M: Machine> {
    batch: BatchBuilder,
    bytes: usize,
    held: Vec<Held<M>>,
}

impl<M: Machine> Commits<M> {
    pub fn new() -> Self {
        Commits { ready: Vec::new(), writing: None, gathering: None }
    }

    /// Whether calls should wait for the disk.
    pub fn is_full(&self) -> bool {
        self.gathering.as_ref().is_some_and(|next| next.bytes >= COORDINATOR_BATCH_BYTES)
    }

    pub fn push(&mut self, key: Bytes, value: Option<Bytes>, now_ms: i64) {
        let next = self.gathering.get_or_insert_with(|| Gathering {
            batch: BatchBuilder::new(Compression::None),
            bytes: 0,
            held: Vec::new(),
        });
        next.batch.push(now_ms, Some(&key), value.as_deref(), &[]);
        next.bytes += key.len() + value.map_or(0, |value| value.len());
    }

    pub fn hold(&mut self, what: Held<M>) {
        match (&mut self.gathering, &mut self.writing) {
            (Some(Gathering { held, .. }), _) | (None, Some(Writing { held, .. })) => {
                held.push(what);
            }
            (None, None) => self.ready.push(what),
        }
    }

    /// What waits for no write. The term must be leased.
    pub fn release(&mut self) -> impl Iterator<Item = Held<M>> {
        self.ready.drain(..)
    }

    /// Starts to write what has gathered, unless a write is under way.
    pub fn write(&mut self, shard: &Shard, term: &Term) {
        let Some(Gathering { batch, held, .. }) =
            self.gathering.take_if(|_| self.writing.is_none())
        else {
            return;
        };
        let batch = Batch::parse(batch.finish()).expect("the builder makes whole batches");
        let routes = shard.routes();
        // The first write can come ahead of the routes that have the topic, into an empty segment.
        let (segment_bytes, segment_ms) =
            routes.by_id(term.partition.topic.0).map_or((u64::MAX, i64::MAX), |route| {
                (route.settings.segment_bytes, route.settings.segment_ms)
            });
        let rules = AppendRules {
            // The coordinator has applied these records, so their size must not refuse them.
            segment_bytes: segment_bytes.max(batch.header.size_bytes as u64),
            segment_ms,
            flush_messages: 1,
            headroom: Headroom::Use,
        };
        let placement = Placement::Next(term.epoch);
        let append = Append {
            partition: term.partition,
            batch,
            placement,
            ack: Ack::Replicated,
            rules,
            transaction: None,
        };
        let (reply, results) = oneshot::channel();
        shard.replicas.append(vec![append], reply);
        self.writing =
            Some(Writing { deadline: Instant::now() + COORDINATOR_WRITE_TIMEOUT, results, held });
    }

    /// How long the write that is under way may still take.
    pub fn time_left(&self) -> Option<Duration> {
        Some(self.writing.as_ref()?.deadline.saturating_duration_since(Instant::now()))
    }

    /// Waits for the write that is under way, for ever if there is none. It is safe to cancel.
    pub async fn replicated(&mut self) -> Result<(), WriteError> {
        let Some(writing) = &mut self.writing else {
            return std::future::pending().await;
        };
        let mut results = (&mut writing.results).await.expect("the store answers every append");
        results.remove(0).map_err(WriteError::Refused)?;
        self.ready.append(&mut writing.held);
        self.writing = None;
        Ok(())
    }

    /// Fails if the write that is under way is overdue. Nothing more may then be written.
    pub fn check_time(&mut self) -> Result<(), WriteError> {
        if self.time_left().is_none_or(|left| !left.is_zero()) {
            return Ok(());
        }
        Err(WriteError::TimedOut(self.abandon_write().expect("it is under way")))
    }

    /// Returns what tells of the write's end. Only [`Self::refuse_held`] may follow.
    pub fn abandon_write(&mut self) -> Option<oneshot::Receiver<AppendResults>> {
        let Writing { results, held, .. } = self.writing.take()?;
        self.ready.extend(held);
        Some(results)
    }

    pub fn refuse_held(self, error: ResponseError) {
        let held = [self.writing.map(|write| write.held), self.gathering.map(|next| next.held)];
        let all = self.ready.into_iter().chain(held.into_iter().flatten().flatten());
        for held in all {
            // The next load finds the errands that are due.
            if let Held::Reply(answer, _) = held {
                answer(Err(error));
            }
        }
    }
}
