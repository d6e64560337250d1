//! Partitions that wait, in order, for one of the store's tasks.

use std::cell::RefCell;
use std::collections::VecDeque;

use tokio::sync::Notify;

use super::PartitionRef;

#[derive(Default)]
pub(super) struct Line {
    partitions: RefCell<VecDeque<PartitionRef>>,
    wake: Notify,
}

impl Line {
    pub fn push(&self, partition: &PartitionRef) {
        self.partitions.borrow_mut().push_back(partition.clone());
        self.wake.notify_one();
    }

    pub fn is_empty(&self) -> bool {
        self.partitions.borrow().is_empty()
    }

    pub async fn wait(&self) {
        while self.is_empty() {
            self.wake.notified().await;
        }
    }

    /// Waits for one, and takes up to `most`.
    pub async fn take(&self, most: usize) -> Vec<PartitionRef> {
        self.wait().await;
        let mut partitions = self.partitions.borrow_mut();
        let count = most.min(partitions.len());
        partitions.drain(..count).collect()
    }
}
