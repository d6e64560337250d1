//! Takes partitions off this shard for good. The removal must be durable in the metadata, which is
//! what keeps a replay from bringing them back until the journal has let go of their entries.

use std::rc::Rc;

use corelog_wire::{PartitionId, TopicId};
use tokio::sync::oneshot;
use tracing::warn;

use super::Store;
use super::partition::Health;
use crate::disk::Change;
use crate::limits::REPAIR_BACKOFF;
use crate::{StorageError, recovery};

impl Store {
    /// Stops serving a topic at once, and returns a future that removes its files.
    pub(crate) fn delete<I: Iterator<Item = i32>>(
        self: &Rc<Self>,
        topic: TopicId,
        indexes: I,
    ) -> impl Future<Output = ()> + use<I> {
        let removal = self.remove(indexes.map(|index| PartitionId { topic, index }).collect());
        let store = self.clone();
        async move {
            removal.await;
            let (volume, path) = (&store.volume, store.volume.topic(topic));
            store.keep_trying(|| volume.change(&path, Change::RemoveEmptyDirectory)).await;
        }
    }

    /// The same for some replicas of topics that live on.
    pub(crate) fn remove(
        self: &Rc<Self>,
        ids: Vec<PartitionId>,
    ) -> impl Future<Output = ()> + use<> {
        let remove = |id| self.partitions.borrow_mut().remove(id);
        let partitions: Vec<_> = ids.iter().filter_map(remove).collect();
        for partition in &partitions {
            partition.borrow_mut().close(Health::Deleted);
            self.unpin_all(partition);
        }
        let store = self.clone();
        async move {
            for partition in partitions {
                store.until(|| !partition.borrow().uses_files()).await;
                let id = partition.borrow().id;
                store.keep_trying(|| recovery::remove_replica(&store.volume, id)).await;
            }
        }
    }

    /// Ends once no start can bring back what has been removed so far, whatever the metadata says.
    /// That takes until the journal's present entries have been checkpointed in their own time.
    pub(crate) async fn forget_removed(&self) {
        let (tell, released) = oneshot::channel();
        let last = self.journal.borrow().head.sequence - 1;
        self.awaiting_release.borrow_mut().push_back((last, tell));
        self.tell_of_release();
        self.wake_commit.notify_one();
        released.await.expect("the store outlives this call");
        self.keep_trying(|| self.volume.change(self.volume.root(), Change::SyncAll)).await;
    }

    /// A replica cannot come back to this node until its earlier copy is gone.
    async fn keep_trying<F: Future<Output = Result<(), StorageError>>>(
        &self,
        step: impl Fn() -> F,
    ) {
        let mut backoff = REPAIR_BACKOFF.0;
        while let Err(error) = step().await {
            if self.may_log(&error) {
                warn!("files that are to go cannot be removed yet: {error}");
            }
            self.volume.scheduler.sleep(backoff).await;
            backoff = REPAIR_BACKOFF.1.min(2 * backoff);
        }
    }

    pub(super) fn tell_of_release(&self) {
        let (tail, mut waiting) = (self.journal.borrow().tail, self.awaiting_release.borrow_mut());
        while waiting.front().is_some_and(|(last, _)| *last < tail.sequence) {
            // The waiter may have gone.
            let _ = waiting.pop_front().expect("just seen").1.send(());
        }
    }
}
