//! Bounds what a shard has asked the disk to read, so that a synced write does not wait behind it.

use std::cell::Cell;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::uptime;
use crate::limits::{READ_QUEUE_BYTES, SMALL_READ_BYTES, WRITES_PAUSED_AFTER};

pub(super) struct ReadQueue {
    room: Semaphore,
    last_write: Cell<Option<Duration>>,
}

impl ReadQueue {
    pub fn new() -> ReadQueue {
        ReadQueue { room: Semaphore::new(READ_QUEUE_BYTES.1), last_write: Cell::new(None) }
    }

    pub fn note_write(&self) {
        self.last_write.set(Some(uptime()));
    }

    /// Waits until some of `wanted` bytes may be read, and says how many. They count until the
    /// permit is dropped.
    pub async fn admit(&self, wanted: usize) -> (usize, Option<SemaphorePermit<'_>>) {
        if wanted <= SMALL_READ_BYTES {
            return (wanted, None);
        }
        let (beside_writes, alone) = READ_QUEUE_BYTES;
        let has_writes =
            self.last_write.get().is_some_and(|at| uptime() < at + WRITES_PAUSED_AFTER);
        let bound = if has_writes { beside_writes } else { alone };
        // With two in the queue, the disk has the next when it ends one.
        let len = wanted.min(bound / 2);
        let permit = self.room.acquire_many((len * (alone / bound)) as u32).await;
        (len, Some(permit.expect("never closed")))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// How much of 64 large reads gets into the queue at once.
    fn admitted_bytes(queue: &ReadQueue) -> usize {
        let admitted: Vec<_> = (0..64).map_while(|_| queue.admit(1 << 20).now_or_never()).collect();
        assert!(queue.admit(SMALL_READ_BYTES).now_or_never().is_some());
        admitted.iter().map(|(len, _)| len).sum()
    }

    #[test]
    fn reads_get_less_of_the_queue_beside_writes() {
        let queue = ReadQueue::new();
        assert_eq!(admitted_bytes(&queue), READ_QUEUE_BYTES.1);
        queue.last_write.set(Some(uptime() + 100 * WRITES_PAUSED_AFTER));
        assert_eq!(admitted_bytes(&queue), READ_QUEUE_BYTES.0);
    }
}
