//! Tasks, time and randomness, as storage sees them.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;

pub trait Scheduler {
    /// Runs `task` on this shard, after the caller next waits.
    fn spawn(&self, task: LocalBoxFuture<'static, ()>);

    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()>;

    /// Milliseconds since the Unix epoch.
    fn now_ms(&self) -> i64;

    /// A number that no client can guess.
    fn secret(&self) -> u64;
}
