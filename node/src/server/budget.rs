//! A shard's shares of the node's memory for what its connections hold.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{Mutex, Notify, OwnedSemaphorePermit, Semaphore};

use crate::limits::{MIN_READ_TURNS, READ_TURN_BYTES};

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

/// Memory that is counted once it is in use: its users do with less, or wait, when it is short.
pub struct Gauge {
    level: Rc<Level>,
    waiters: Mutex<()>,
}

struct Level {
    held_bytes: Cell<usize>,
    total_bytes: usize,
    has_room: Notify,
}

pub struct Charge {
    level: Rc<Level>,
    bytes: usize,
}

impl Gauge {
    pub fn new(total_bytes: usize) -> Gauge {
        let level = Level { held_bytes: Cell::new(0), total_bytes, has_room: Notify::new() };
        Gauge { level: Rc::new(level), waiters: Mutex::new(()) }
    }

    pub fn charge(&self, bytes: usize) -> Charge {
        self.level.held_bytes.set(self.level.held_bytes.get() + bytes);
        Charge { level: self.level.clone(), bytes }
    }

    pub fn free_bytes(&self) -> usize {
        self.level.total_bytes.saturating_sub(self.level.held_bytes.get())
    }

    pub fn is_half_used(&self) -> bool {
        self.free_bytes() < self.level.total_bytes / 2
    }

    /// Waits until any of it is free, first come first served.
    pub async fn room(&self) {
        let _first = self.waiters.lock().await;
        while self.free_bytes() == 0 {
            self.level.has_room.notified().await;
        }
    }
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let Level { held_bytes, total_bytes, has_room } = &*self.level;
        if held_bytes.replace(held_bytes.get() - self.bytes) >= *total_bytes {
            has_room.notify_one();
        }
    }
}

/// Keeps what fetches are reading within the cache that they read into. What a fetch has read stays
/// in memory until it has read the rest, whether or not the cache still counts it.
///
/// Half is given out in equal turns, so that a large limit takes no more of them. The other half makes
/// turns larger while there are few.
pub struct ReadTurns {
    turns: Budget,
    extra: Gauge,
}

pub struct ReadTurn {
    /// What may be read, besides a first batch that is larger.
    pub max_bytes: usize,
    _held: (OwnedSemaphorePermit, Charge),
}

impl ReadTurns {
    pub fn new(cache_bytes: usize) -> ReadTurns {
        let turns = Budget::new((cache_bytes / 2).max(MIN_READ_TURNS * READ_TURN_BYTES));
        ReadTurns { turns, extra: Gauge::new(cache_bytes / 2) }
    }

    pub async fn take(&self, wanted_bytes: usize, max_batch_bytes: usize) -> ReadTurn {
        let most = self.turns.total_bytes / MIN_READ_TURNS;
        let turn = self.turns.take(max_batch_bytes.clamp(READ_TURN_BYTES, most)).await;
        let max_bytes = wanted_bytes.min(turn.num_permits() + self.extra.free_bytes() / 2);
        let extra = self.extra.charge(max_bytes.saturating_sub(turn.num_permits()));
        ReadTurn { max_bytes, _held: (turn, extra) }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_lite::future::{block_on, poll_once};

    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn room_is_waited_for_in_turn_and_a_waiter_that_leaves_holds_up_nobody() {
        let gauge = Gauge::new(10);
        let (large, small) = (gauge.charge(10), gauge.charge(1));
        let (mut leaving, mut staying) = (Box::pin(gauge.room()), pin!(gauge.room()));
        drop(small);
        assert!(block_on(poll_once(&mut leaving)).is_none());
        assert!(block_on(poll_once(&mut staying)).is_none());
        drop(large);
        assert!(block_on(poll_once(&mut staying)).is_none());
        drop(leaving);
        assert!(block_on(poll_once(&mut staying)).is_some());
    }

    #[test]
    fn reads_shrink_before_they_wait_and_never_outgrow_the_cache() {
        let reads = ReadTurns::new(64 * MIB);
        let take = || block_on(poll_once(reads.take(16 * MIB, MIB)));
        let mut turns: Vec<_> = std::iter::from_fn(take).collect();
        assert_eq!((turns.len(), turns[0].max_bytes), (32, 16 * MIB));
        assert!(turns.iter().map(|turn| turn.max_bytes).sum::<usize>() <= 64 * MIB);
        turns.pop();
        assert!(take().is_some());
    }
}
