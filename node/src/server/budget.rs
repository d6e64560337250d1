//! A shard's shares of the node's memory for what its connections hold.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Memory that is waited for, first come first served. Its permits may be dropped on any shard.
pub struct Budget {
    free: Arc<Semaphore>,
    total_bytes: usize,
    /// Each waiter holds a clone.
    waiters: Rc<()>,
}

impl Budget {
    pub fn new(total_bytes: usize) -> Budget {
        let total_bytes = total_bytes.min(u32::MAX as usize);
        Budget { free: Arc::new(Semaphore::new(total_bytes)), total_bytes, waiters: Rc::new(()) }
    }

    /// A request for more than the whole budget gets all of it, and so runs alone.
    pub async fn take(&self, bytes: usize) -> OwnedSemaphorePermit {
        let _waiting = self.waiters.clone();
        let permit = self.free.clone().acquire_many_owned(bytes.min(self.total_bytes) as u32);
        permit.await.expect("never closed")
    }

    /// Whether half of the budget would still be free without `bytes`.
    pub fn can_spare(&self, bytes: usize) -> bool {
        self.free.available_permits() >= self.total_bytes / 2 + bytes
    }

    pub fn has_waiters(&self) -> bool {
        Rc::strong_count(&self.waiters) > 1
    }
}

/// Bytes that keep their share of a [`Budget`] for as long as they live.
pub struct Granted<T>(
    pub T,
    #[expect(dead_code, reason = "held for its drop")] pub OwnedSemaphorePermit,
);

impl<T: AsRef<[u8]>> AsRef<[u8]> for Granted<T> {
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref()
    }
}

/// Memory that is counted and never waited for: its users do with less when it is short.
pub struct Gauge {
    held_bytes: Rc<Cell<usize>>,
    total_bytes: usize,
}

pub struct Charge {
    held_bytes: Rc<Cell<usize>>,
    bytes: usize,
}

impl Gauge {
    pub fn new(total_bytes: usize) -> Gauge {
        Gauge { held_bytes: Rc::default(), total_bytes }
    }

    pub fn charge(&self, bytes: usize) -> Charge {
        self.held_bytes.set(self.held_bytes.get() + bytes);
        Charge { held_bytes: self.held_bytes.clone(), bytes }
    }

    pub fn free_bytes(&self) -> usize {
        self.total_bytes.saturating_sub(self.held_bytes.get())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.held_bytes.set(self.held_bytes.get() - self.bytes);
    }
}
