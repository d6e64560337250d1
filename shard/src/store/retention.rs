//! Moves the log start offset: by age, by size, or because a client asks. It never passes the high
//! watermark, and readers see it move only once that is durable.

use std::rc::Rc;

use corelog_wire::{Offset, PartitionId};
use tokio::sync::oneshot;
use tracing::info;

use super::partition::Partition;
use super::{AppendError, PartitionRef, Store};
use crate::log::state::Edit;

/// What a topic keeps. The default is everything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    /// A segment goes when its newest record is older than this.
    pub max_age_ms: Option<i64>,
    /// A segment goes when the later ones hold at least this much.
    pub max_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DeleteError {
    #[error("the offset is negative or beyond the high watermark")]
    OutOfRange,
    #[error(transparent)]
    Refused(#[from] AppendError),
}

impl Store {
    /// Moves the log start up to `offset`, or with `None` to the high watermark. Ends, with the log
    /// start, once no start of the node can bring the records back.
    pub fn delete_records(
        self: &Rc<Self>,
        id: PartitionId,
        offset: Option<Offset>,
    ) -> impl Future<Output = Result<Offset, DeleteError>> + use<> {
        let (store, (reply, answer)) = (self.clone(), oneshot::channel());
        // As a task, because the caller may stop waiting while the checkpoint is half written.
        self.spawn(async move {
            let _ = reply.send(store.move_start(id, offset).await);
        });
        async { answer.await.unwrap_or(Err(AppendError::Offline.into())) }
    }

    async fn move_start(
        self: &Rc<Self>,
        id: PartitionId,
        offset: Option<Offset>,
    ) -> Result<Offset, DeleteError> {
        let shared = self.partition(id).ok_or(AppendError::UnknownPartition)?;
        shared.borrow().refusal().map_or(Ok(()), Err)?;
        let (bounds, generation) = (shared.borrow().bounds(), shared.borrow().log.generation);
        let offset = offset.unwrap_or(bounds.high_watermark);
        if !(Offset(0)..=bounds.high_watermark).contains(&offset) {
            return Err(DeleteError::OutOfRange);
        }
        if offset > bounds.log_start {
            self.edit(&shared, generation, Edit::Start(offset)).await?;
        }
        Ok(shared.borrow().log.start())
    }

    /// Forgets the partition's idle producers, and removes its oldest segments as far as they have
    /// expired or lie below the log start. What cannot be done now is left for the next call.
    /// The future must be run to its end.
    pub async fn retain(self: &Rc<Self>, id: PartitionId, retention: Retention) {
        let Ok(shared) = self.readable(id) else { return };
        self.expire_producers(&mut shared.borrow_mut());
        if shared.borrow().expired_ends(retention, self.volume.scheduler.now_ms()).next().is_some()
        {
            // Whatever made it fail has been reported.
            let _ = Box::pin(self.remove_expired(&shared, retention)).await;
        }
    }

    async fn remove_expired(
        self: &Rc<Self>,
        shared: &PartitionRef,
        retention: Retention,
    ) -> Result<(), AppendError> {
        // The sealed ones go first, since a roll needs free space.
        self.remove_sealed(shared, retention).await?;
        let now_ms = self.volume.scheduler.now_ms();
        let end = shared.borrow().expired_ends(retention, now_ms).last();
        if end == Some(shared.borrow().log.end().offset) {
            self.seal_active(shared).await?;
            self.remove_sealed(shared, retention).await?;
        }
        Ok(())
    }

    async fn remove_sealed(
        self: &Rc<Self>,
        shared: &PartitionRef,
        retention: Retention,
    ) -> Result<(), AppendError> {
        let (id, generation, end) = {
            let (partition, now_ms) = (shared.borrow(), self.volume.scheduler.now_ms());
            let ends = partition.expired_ends(retention, now_ms).take(partition.log.sealed.len());
            (partition.id, partition.log.generation, ends.last())
        };
        if let Some(end) = end {
            self.edit(shared, generation, Edit::Start(end)).await?;
            info!("partition {id}: retention removed the segments below offset {end}");
        }
        Ok(())
    }
}

impl Partition {
    /// The end offsets of the oldest segments that may go. There are none during a compaction,
    /// which would have to begin again.
    fn expired_ends(&self, retention: Retention, now_ms: i64) -> impl Iterator<Item = Offset> {
        let (bounds, mut later_bytes) = (self.bounds(), self.log.size_bytes());
        let expired = self.log.segments().take_while(move |segment| {
            later_bytes -= segment.end.position;
            let age_ms = now_ms.saturating_sub(segment.newest_ms());
            let has_expired = segment.end.offset <= bounds.log_start
                || retention.max_bytes.is_some_and(|max_bytes| later_bytes >= max_bytes)
                || retention.max_age_ms.is_some_and(|max_age_ms| age_ms > max_age_ms);
            let is_settled =
                segment.end.position > 0 && segment.end.offset <= bounds.high_watermark;
            has_expired && is_settled && !self.is_rewriting
        });
        expired.map(|segment| segment.end.offset)
    }
}
