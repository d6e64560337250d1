//! Writes a coordinator's records, and holds each reply until the records before it are synced.
//!
//! One batch is written at a time, while the next gathers whole calls. So a call's records are
//! atomic, and none can reach the log after an earlier one has failed to.

use std::mem;

use bytes::Bytes;
use corelog_coordination::groups::Reply;
use corelog_shard::{Ack, Append, AppendError, AppendResults, AppendRules, Headroom, Placement};
use corelog_wire::batch::{Batch, BatchBuilder};
use corelog_wire::compression::Compression;
use kafka_protocol::ResponseError;
use tokio::sync::oneshot;

use super::Answer;
use crate::limits::GROUP_BATCH_BYTES;
use crate::server::Shard;
use crate::server::routes::Target;

#[derive(Default)]
pub struct Commits {
    writing: Option<Writing>,
    gathering: Option<Gathering>,
}

struct Writing {
    results: oneshot::Receiver<AppendResults>,
    held: Vec<(Answer, Reply)>,
}

struct Gathering {
    batch: BatchBuilder,
    bytes: usize,
    held: Vec<(Answer, Reply)>,
}

impl Commits {
    /// Whether calls should wait for the disk.
    pub fn is_full(&self) -> bool {
        self.gathering.as_ref().is_some_and(|next| next.bytes >= GROUP_BATCH_BYTES)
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

    pub fn answer_when_synced(&mut self, answer: Answer, reply: Reply) {
        match (&mut self.gathering, &mut self.writing) {
            (Some(Gathering { held, .. }), _) | (None, Some(Writing { held, .. })) => {
                held.push((answer, reply));
            }
            (None, None) => answer(Ok(reply)),
        }
    }

    /// Starts to write what has gathered, unless a write is under way.
    pub fn write(&mut self, shard: &Shard, target: Target) {
        let Some(Gathering { batch, held, .. }) =
            self.gathering.take_if(|_| self.writing.is_none())
        else {
            return;
        };
        let batch = Batch::parse(batch.finish()).expect("the builder makes whole batches");
        let routes = shard.routes();
        // The first write can come ahead of the routes that have the topic, into an empty segment.
        let (segment_bytes, segment_ms) =
            routes.by_id(target.id.topic.0).map_or((u64::MAX, i64::MAX), |route| {
                (route.settings.segment_bytes, route.settings.segment_ms)
            });
        let rules = AppendRules {
            // The coordinator has applied these records, so their size must not refuse them.
            segment_bytes: segment_bytes.max(batch.header.size_bytes as u64),
            segment_ms,
            flush_messages: 1,
            headroom: Headroom::Use,
        };
        let placement = Placement::Next(target.leader_epoch);
        let append = Append { partition: target.id, batch, placement, ack: Ack::Replicated, rules };
        let (reply, results) = oneshot::channel();
        shard.store.append(vec![append], reply);
        self.writing = Some(Writing { results, held });
    }

    /// Waits for the write that is under way, for ever if there is none, and sends the replies
    /// that it held. It is safe to cancel.
    pub async fn synced(&mut self) -> Result<(), AppendError> {
        let Some(writing) = &mut self.writing else {
            return std::future::pending().await;
        };
        (&mut writing.results).await.expect("the store answers every append").remove(0)?;
        let held = mem::take(&mut writing.held);
        self.writing = None;
        held.into_iter().for_each(|(answer, reply)| answer(Ok(reply)));
        Ok(())
    }

    pub fn refuse_held(self, error: ResponseError) {
        let held = [self.writing.map(|write| write.held), self.gathering.map(|next| next.held)];
        held.into_iter().flatten().flatten().for_each(|(answer, _)| answer(Err(error)));
    }
}
