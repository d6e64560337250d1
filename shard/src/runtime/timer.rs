//! A shard's timers, behind one timerfd.
//!
//! glommio's own timer registers itself again at every poll and keeps the old entries until they
//! expire, and its reactor looks through all entries on every turn. A busy connection that also
//! waits for a distant deadline would make the whole shard slower and slower.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use glommio::io::PollableFd;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

/// Longer sleeps are cut to this, which an `Instant` can always hold.
const LONGEST_SLEEP: Duration = Duration::from_secs(1 << 32);

type Key = (Instant, u64);

struct Timers {
    fd: TimerFd,
    sleepers: BTreeMap<Key, Waker>,
    last_id: u64,
    /// It may be earlier than every sleeper: one that leaves costs no system call.
    armed_for: Option<Instant>,
}

thread_local! {
    static TIMERS: RefCell<Option<Timers>> = const { RefCell::new(None) };
}

fn with_timers<T>(use_them: impl FnOnce(&mut Timers) -> T) -> T {
    TIMERS.with_borrow_mut(|timers| use_them(timers.as_mut().expect("this thread is a shard")))
}

/// Sets up this thread's timers, and returns the task that fires them.
pub(super) fn start() -> io::Result<impl Future<Output = ()>> {
    let fd = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
    let raw_fd = fd.as_fd().as_raw_fd();
    TIMERS.set(Some(Timers { fd, sleepers: BTreeMap::new(), last_id: 0, armed_for: None }));
    Ok(async move {
        let expired = PollableFd::new(raw_fd).expect("this thread has an executor");
        loop {
            expired.readable().await.expect("a timerfd can be polled");
            with_timers(Timers::take_due).into_values().for_each(Waker::wake);
        }
    })
}

impl Timers {
    fn take_due(&mut self) -> BTreeMap<Key, Waker> {
        let later = self.sleepers.split_off(&(Instant::now(), u64::MAX));
        self.arm(later.first_key_value().map(|(&(deadline, _), _)| deadline));
        std::mem::replace(&mut self.sleepers, later)
    }

    /// Setting the timer also clears its last expiry.
    fn arm(&mut self, deadline: Option<Instant>) {
        self.armed_for = deadline;
        let set = match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
        {
            // A time of zero would turn it off.
            Some(left) => {
                let expiration = Expiration::OneShot(left.max(Duration::from_nanos(1)).into());
                self.fd.set(expiration, TimerSetTimeFlags::empty())
            }
            None => self.fd.unset(),
        };
        set.expect("the time is valid");
    }
}

/// Ends once `duration` has passed since this call.
pub fn sleep(duration: Duration) -> impl Future<Output = ()> {
    Sleep { deadline: Instant::now() + duration.min(LONGEST_SLEEP), id: None }
}

struct Sleep {
    deadline: Instant,
    id: Option<u64>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let deadline = self.deadline;
        with_timers(|timers| {
            if let Some(id) = self.id {
                let Some(waker) = timers.sleepers.get_mut(&(deadline, id)) else {
                    return Poll::Ready(());
                };
                waker.clone_from(context.waker());
                return Poll::Pending;
            }
            timers.last_id += 1;
            self.id = Some(timers.last_id);
            timers.sleepers.insert((deadline, timers.last_id), context.waker().clone());
            if timers.armed_for.is_none_or(|armed_for| deadline < armed_for) {
                timers.arm(Some(deadline));
            }
            Poll::Pending
        })
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            drop(with_timers(|timers| timers.sleepers.remove(&(self.deadline, id))));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_lite::FutureExt;
    use futures_lite::future::yield_now;

    use super::*;
    use crate::runtime::executor::on_a_shard;

    #[test]
    fn a_sleep_keeps_one_entry_however_often_it_is_polled_and_none_when_dropped() {
        on_a_shard(async || {
            let entries = || with_timers(|timers| timers.sleepers.len());
            let busy = async {
                for _ in 0..1000 {
                    yield_now().await;
                    assert_eq!(entries(), 1);
                }
            };
            sleep(Duration::MAX).or(busy).await;
            assert_eq!(entries(), 0);
        });
    }

    #[test]
    fn a_short_sleep_ends_on_time_behind_a_long_one() {
        on_a_shard(async || {
            for micros in [0, 100, 5000] {
                let (started, duration) = (Instant::now(), Duration::from_micros(micros));
                let long = async {
                    sleep(Duration::from_secs(30)).await;
                    panic!("the short sleep never ended");
                };
                long.or(sleep(duration)).await;
                assert!(started.elapsed() >= duration);
            }
        });
    }
}
