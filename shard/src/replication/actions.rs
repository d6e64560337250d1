//! Carries out what a replica asks for.

use std::rc::Rc;

use bytes::Bytes;
use corelog_coordination::replica::Action;
use corelog_wire::batch::{self, Batch, BatchError, HEADER_BYTES};
use corelog_wire::peer::Batches;
use corelog_wire::{LeaderEpoch, Offset};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::sync::oneshot;
use tracing::{error, info};

use super::{Replicas, Slot, Turn};
use crate::limits::SPACE_CHECK_INTERVAL;
use crate::{Ack, Append, AppendError, AppendRules, Bounds, Placement};

#[derive(Clone, Copy)]
enum Cut {
    From(Offset),
    All(Offset),
}

#[derive(Debug, thiserror::Error)]
enum Unsound {
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error("their offsets are not the ones announced")]
    Offsets,
}

impl Replicas {
    pub(super) fn act(self: &Rc<Self>, slot: &Rc<Slot>, action: Action) {
        let id = slot.id;
        match action {
            Action::Send { to, message } => self.outbox(to).push(message),
            Action::Stream(stream) => self.outbox(stream.to).push_stream(slot, stream),
            Action::Append(batches) => self.copy(slot, batches),
            Action::Truncate(offset) => {
                info!(
                    "partition {id}: cutting the log at offset {offset}, to agree with its leader"
                );
                self.cut(slot, Cut::From(offset));
            }
            Action::RestartAt(offset) => {
                info!(
                    "partition {id}: beginning again at offset {offset}, where its leader begins"
                );
                self.cut(slot, Cut::All(offset));
            }
            Action::MoveStart(offset) => self.move_start(slot, offset),
            Action::HighWatermark(_) if slot.is_sole.get() => {}
            Action::HighWatermark(offset) => self.store.set_replicated(id, Some(offset)),
            Action::ProposeInSync(change) => self.proposals.borrow_mut().push(change),
            Action::Leading(epoch) => self.set_leads(slot, Some(epoch)),
            Action::Resigned => self.set_leads(slot, None),
            Action::Refused(conflict) => error!("partition {id}: {conflict}"),
        }
    }

    pub(super) fn set_leads(&self, slot: &Slot, epoch: Option<LeaderEpoch>) {
        let has_changed = slot.leads.replace(epoch) != epoch;
        // Nobody else can write at the offsets of a sole replica, so its produces may finish.
        if epoch.is_none() && !slot.is_sole.get() {
            self.store.fail_produces(slot.id);
        }
        self.store.follow_progress(slot.id, epoch.is_none() || !slot.is_sole.get());
        slot.catching_up.take();
        if has_changed {
            self.host.on_leadership(slot.id);
        }
    }

    fn copy(&self, slot: &Slot, batches: Batches) {
        let batches = match split(batches) {
            Ok(batches) => batches,
            Err(cause) => return self.store.refuse_copies(slot.id, &cause),
        };
        // The log's changes tell of the sync and of a refusal, so no answer is awaited.
        let rules = AppendRules { flush_messages: u64::MAX, ..slot.rules.get() };
        let (partition, placement, ack) = (slot.id, Placement::AsGiven, Ack::Synced);
        let append = |batch| Append { partition, batch, placement, ack, rules, transaction: None };
        self.store.append(batches.into_iter().map(append).collect(), oneshot::channel().0);
    }

    /// A follower asks once in each subscription, so a failure has it subscribe again.
    fn move_start(self: &Rc<Self>, slot: &Rc<Slot>, offset: Offset) {
        let moved = self.store.delete_records(slot.id, Some(offset));
        let (replicas, slot) = (self.clone(), slot.clone());
        self.spawn(async move {
            if moved.await.is_err() {
                replicas.drive(&slot, replicas.now(), |replica, Turn { now, log, actions }| {
                    replica.on_append_failed(now, log, actions);
                });
                replicas.send_reports();
            }
        });
    }

    fn cut(self: &Rc<Self>, slot: &Rc<Slot>, cut: Cut) {
        let (replicas, slot, life) = (self.clone(), slot.clone(), slot.life.get());
        let mut attempt = self.begin_cut(&slot, cut);
        self.spawn(async move {
            while let Err(error) = attempt.await {
                replicas.store.scheduler().sleep(SPACE_CHECK_INTERVAL).await;
                if error != AppendError::DiskFull || slot.life.get() != life {
                    return;
                }
                attempt = replicas.begin_cut(&slot, cut);
            }
            if slot.life.get() == life {
                replicas.drive(&slot, replicas.now(), |replica, Turn { now, log, actions }| {
                    replica.on_truncated(now, log, actions);
                });
                replicas.send_reports();
            }
        });
    }

    fn begin_cut(
        &self,
        slot: &Slot,
        cut: Cut,
    ) -> LocalBoxFuture<'static, Result<Bounds, AppendError>> {
        match cut {
            Cut::From(offset) => self.store.truncate(slot.id, offset).boxed_local(),
            Cut::All(start) => self.store.restart_at(slot.id, start).boxed_local(),
        }
    }
}

/// Checks each batch. Those that came in one frame are one piece, and are not copied.
fn split(Batches { base, end, mut pieces }: Batches) -> Result<Vec<Batch>, Unsound> {
    let mut bytes = if pieces.len() == 1 { pieces.remove(0) } else { Bytes::from(pieces.concat()) };
    let mut batches = Vec::new();
    while !bytes.is_empty() {
        let header = batch::verify(&bytes)?;
        let body = bytes.split_to(header.size_bytes).slice(HEADER_BYTES..);
        batches.push(Batch { header, body });
    }
    let first = batches.first().map(|batch| batch.header.base_offset);
    let last = batches.last().map(|batch| batch.header.end_offset());
    if (first, last) == (Some(base), Some(end)) { Ok(batches) } else { Err(Unsound::Offsets) }
}
