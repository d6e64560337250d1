//! Holds clients to their quotas. As in Kafka, a request is served, its answer says for how long the
//! client is to pause, and the connection is not read for that long.
//!
//! A quota holds for the whole node, so its connections share one atomic, whatever their shards.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use corelog_coordination::metadata::security::{Direction, Part, Quotas};
use corelog_shard::runtime::uptime;

use crate::limits::{MAX_IDLE, MAX_QUOTA_BUCKETS, QUOTA_SWEEP_PAUSE};

/// The node's buckets. A connection comes here only when its client id or the quotas change.
pub struct Buckets {
    burst: Duration,
    hasher: RandomState,
    /// By a hash of their owners and rates, with the time of the last sweep.
    all: Mutex<(HashMap<u64, Arc<Bucket>>, Duration)>,
}

struct Bucket {
    bytes_per_second: u64,
    burst: Duration,
    /// The nanoseconds of `uptime()` by which the quota has paid for all bytes so far.
    paid_at: AtomicU64,
}

/// One connection's part.
#[derive(Default)]
pub struct Throttle {
    found: RefCell<Option<Found>>,
    pause: Cell<Duration>,
    /// If its last fetch was told to pause, until when. It has then waited for its turn.
    turn_at: Cell<Option<Duration>>,
}

struct Found {
    quotas: Arc<Quotas>,
    client_id: String,
    by_direction: [Option<Arc<Bucket>>; 2],
}

impl Buckets {
    pub fn new(burst: Duration) -> Buckets {
        Buckets { burst, hasher: RandomState::new(), all: Mutex::default() }
    }

    fn find(
        &self,
        quotas: &Quotas,
        direction: Direction,
        user: &str,
        id: &str,
    ) -> Option<Arc<Bucket>> {
        let (entity, bytes_per_second) = quotas.find(direction, user, id)?;
        let owner = [(entity.user, user), (entity.client_id, id)]
            .map(|(part, name)| (part != Part::Absent).then_some(name));
        let (now, (all, swept_at)) = (uptime(), &mut *self.all.lock().expect("nobody panics"));
        if now >= *swept_at + QUOTA_SWEEP_PAUSE {
            all.retain(|_, it| Arc::strong_count(it) > 1 || it.paid_at.load(Relaxed) > nanos(now));
            *swept_at = now;
        }
        let mut key = self.hasher.hash_one((direction, bytes_per_second, owner));
        if all.len() >= MAX_QUOTA_BUCKETS && !all.contains_key(&key) {
            key = self.hasher.hash_one((direction, bytes_per_second));
        }
        let new = || Arc::new(Bucket { bytes_per_second, burst: self.burst, paid_at: 0.into() });
        Some(all.entry(key).or_insert_with(new).clone())
    }
}

impl Bucket {
    /// Returns for how long its clients are now ahead of the quota.
    fn charge(&self, bytes: usize, now: Duration) -> Duration {
        let cost = bytes as u128 * 1_000_000_000 / u128::from(self.bytes_per_second);
        let cost = cost.min(MAX_IDLE.as_nanos()) as u64;
        let after = |paid_at: u64| paid_at.max(nanos(now)).saturating_add(cost);
        let (Ok(before) | Err(before)) =
            self.paid_at.fetch_update(Relaxed, Relaxed, |it| Some(after(it)));
        Duration::from_nanos(after(before)).saturating_sub(now + self.burst)
    }
}

impl Throttle {
    /// Before each produce or fetch.
    pub fn follow(&self, buckets: &Buckets, quotas: &Arc<Quotas>, user: &str, client_id: &str) {
        let mut found = self.found.borrow_mut();
        let is_current = |it: &Found| Arc::ptr_eq(&it.quotas, quotas) && it.client_id == client_id;
        if quotas.is_empty() {
            *found = None;
        } else if !found.as_ref().is_some_and(is_current) {
            let by_direction = Direction::ALL.map(|it| buckets.find(quotas, it, user, client_id));
            *found =
                Some(Found { quotas: quotas.clone(), client_id: client_id.into(), by_direction });
        }
    }

    /// Returns the answer's `throttle_time_ms`.
    pub fn charge(&self, direction: Direction, bytes: usize) -> i32 {
        let pause =
            self.with(direction, |bucket| bucket.charge(bytes, uptime())).unwrap_or_default();
        let pause_ms = pause.as_millis().min(i32::MAX as u128) as i32;
        self.pause.set(Duration::from_millis(pause_ms as u64));
        if direction == Direction::Fetch {
            self.turn_at.set((pause_ms > 0).then(|| uptime() + pause));
        }
        pause_ms
    }

    /// The most that a fetch may return. `None` if it is to get nothing, and pause: otherwise a
    /// client could stay ahead of its quota by opening new connections.
    pub fn fetch_allowance(&self) -> Option<usize> {
        let allowance = |bucket: &Bucket| {
            let (now, burst) = (uptime(), bucket.burst.max(Duration::from_secs(1)));
            let ahead = bucket.charge(0, now);
            // A turn lapses once others have added a burst to the debt.
            let has_turn = self.turn_at.get().is_some_and(|at| now + ahead <= at + burst);
            let most = bucket.bytes_per_second.saturating_mul(burst.as_secs());
            (ahead.as_millis() == 0 || has_turn).then_some(most as usize)
        };
        self.with(Direction::Fetch, allowance).unwrap_or(Some(usize::MAX))
    }

    /// For how long the connection is not to be read.
    pub fn take_pause(&self) -> Option<Duration> {
        Some(self.pause.take()).filter(|pause| !pause.is_zero())
    }

    fn with<T>(&self, direction: Direction, act: impl FnOnce(&Bucket) -> T) -> Option<T> {
        self.found.borrow().as_ref()?.by_direction[direction as usize].as_deref().map(act)
    }
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_saves_up_one_burst_and_then_waits_for_what_it_used() {
        let bucket =
            Bucket { bytes_per_second: 1000, burst: Duration::from_secs(10), paid_at: 0.into() };
        let pause_ms = |bytes, at_s| bucket.charge(bytes, Duration::from_secs(at_s)).as_millis();
        assert_eq!(pause_ms(10_000, 500), 0);
        assert_eq!(pause_ms(2_500, 500), 2_500);
        assert_eq!(pause_ms(0, 502), 500);
        assert_eq!(pause_ms(1_000, 503), 500);
        assert_eq!(pause_ms(11_000, 9_000), 1_000);
    }
}
