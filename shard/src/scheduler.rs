//! Tasks, time and randomness, as storage sees them.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::sync::oneshot;

pub trait Scheduler {
    /// Runs `task` on this shard, after the caller next waits.
    fn spawn(&self, task: LocalBoxFuture<'static, ()>);

    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()>;

    /// Lets other tasks run if this one has had its share.
    fn yield_if_needed(&self) -> LocalBoxFuture<'static, ()>;

    /// Runs `work` on another thread, so that it cannot stall the shard.
    fn blocking(&self, work: Box<dyn FnOnce() + Send>) -> LocalBoxFuture<'static, ()>;

    /// Milliseconds since the Unix epoch.
    fn now_ms(&self) -> i64;

    /// A clock that never goes back, and that leases are measured on.
    fn uptime(&self) -> Duration;

    /// A number that no client can guess.
    fn secret(&self) -> u64;
}

impl dyn Scheduler {
    /// [`Scheduler::blocking`], for work that has a result.
    pub(crate) async fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let (sender, result) = oneshot::channel();
        self.blocking(Box::new(move || drop(sender.send(work())))).await;
        result.await.expect("the work has run")
    }
}
