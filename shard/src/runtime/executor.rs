//! Starts a shard's executor, and offers its tasks and timers as plain functions.

use std::io;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::future::LocalBoxFuture;
use glommio::{CpuSet, LocalExecutorBuilder, Placement, PoolPlacement};
use nix::time::ClockId;

use super::{Beat, sleep, timer};
use crate::Scheduler;

/// How long a busy task may delay timers and completions. glommio's default is 100 ms, and
/// yielding alone does not return to its reactor.
const PREEMPT_AFTER: Duration = Duration::from_micros(500);

/// With glommio's default of one, a slow unlink would hold up every directory sync.
const BLOCKING_THREADS: usize = 4;

/// Descriptors that a shard takes before it opens anything: rings, events and blocking threads'.
pub const SHARD_DESCRIPTORS: usize = 9 + 2 * BLOCKING_THREADS;

/// Runs `main` on a new thread pinned to `cpu`. The thread ends when `main` does.
pub fn start_shard<F: Future<Output = ()>>(
    name: String,
    cpu: usize,
    beat: &Beat,
    main: impl FnOnce() -> F + Send + 'static,
) -> io::Result<JoinHandle<io::Result<()>>> {
    let beat = beat.clone();
    let (is_made, made) = mpsc::channel();
    let thread = thread::Builder::new().name(name).spawn(move || {
        let same_cpu = CpuSet::online()?.filter(|location| location.cpu == cpu);
        let executor = LocalExecutorBuilder::new(Placement::Fixed(cpu))
            .preempt_timer(PREEMPT_AFTER)
            // Files go through our own ring, so glommio's locked buffers are kept at their least.
            .io_memory(0)
            .blocking_thread_pool_placement(PoolPlacement::Fenced(BLOCKING_THREADS, same_cpu))
            .make()?;
        let fire_timers = timer::start()?;
        is_made.send(()).expect("the starter waits");
        // This polls the task at once. Inside `run` the executor could park before it had.
        executor.spawn(beat.attach()).detach();
        executor.run(async {
            spawn(fire_timers);
            main().await;
        });
        Ok(())
    })?;
    match made.recv() {
        Ok(()) => Ok(thread),
        Err(_) => Err(thread.join().expect("no panic").expect_err("it made no executor")),
    }
}

pub fn spawn(task: impl Future<Output = ()> + 'static) {
    // `spawn_local` would poll the task at once, inside its caller's borrows.
    let queue = glommio::executor().current_task_queue();
    glommio::spawn_local_into(task, queue).expect("the current queue exists").detach();
}

/// Lets other tasks run if this one has had its share.
pub async fn yield_if_needed() {
    glommio::yield_if_needed().await;
}

/// Runs `work` on another thread, so that it cannot stall the shard.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    glommio::executor().spawn_blocking(work).await
}

/// Milliseconds since the Unix epoch.
pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

/// The time since the machine started. It goes on while the machine is suspended, as a lease must.
pub fn uptime() -> Duration {
    ClockId::CLOCK_BOOTTIME.now().expect("Linux has this clock").into()
}

/// The CPU time that this thread has used. It takes a system call.
pub fn busy_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().expect("Linux has this clock").into()
}

pub struct ShardScheduler;

impl Scheduler for ShardScheduler {
    fn spawn(&self, task: LocalBoxFuture<'static, ()>) {
        spawn(task);
    }

    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()> {
        Box::pin(sleep(duration))
    }

    fn yield_if_needed(&self) -> LocalBoxFuture<'static, ()> {
        Box::pin(yield_if_needed())
    }

    fn blocking(&self, work: Box<dyn FnOnce() + Send>) -> LocalBoxFuture<'static, ()> {
        Box::pin(blocking(work))
    }

    fn now_ms(&self) -> i64 {
        now_ms()
    }

    fn uptime(&self) -> Duration {
        uptime()
    }

    fn secret(&self) -> u64 {
        getrandom::u64().expect("Linux has getrandom")
    }
}

#[cfg(test)]
pub(super) fn on_a_shard<F: Future<Output = ()>>(test: impl FnOnce() -> F + Send + 'static) {
    let cpu = nix::sched::sched_getcpu().unwrap();
    let shard = start_shard("test".into(), cpu, &Beat::start().unwrap(), test);
    shard.unwrap().join().unwrap().unwrap();
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::time::Instant;

    use super::*;

    /// Without the beat, a shard that loses its CPU at the wrong moment parks for good.
    #[test]
    fn a_shard_that_keeps_losing_its_cpu_never_parks_with_work_to_do() {
        static IS_OVER: AtomicBool = AtomicBool::new(false);
        let (beat, cpu) = (Beat::start().unwrap(), nix::sched::sched_getcpu().unwrap());
        let (done, finished) = mpsc::channel();
        let rival = start_shard("rival".into(), cpu, &beat, async || {
            while !IS_OVER.load(Relaxed) {
                std::hint::spin_loop();
            }
        });
        for _ in 0..4 {
            let done = done.clone();
            let work = async move || {
                let started = Instant::now();
                while started.elapsed() < Duration::from_secs(2) {
                    yield_if_needed().await;
                }
                done.send(()).unwrap();
            };
            start_shard("busy".into(), cpu, &beat, work).unwrap();
        }
        let ended =
            (0..4).map_while(|_| finished.recv_timeout(Duration::from_secs(20)).ok()).count();
        IS_OVER.store(true, Relaxed);
        rival.unwrap().join().unwrap().unwrap();
        assert_eq!(ended, 4, "a shard parked with a task runnable");
    }
}
