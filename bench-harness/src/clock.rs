//! A run's time line, and a timer that is finer than tokio's millisecond.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use tokio::net::unix::pipe::Receiver;

/// Nanoseconds since the [`Clock`] started.
pub type Nanos = u64;

pub fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos() as Nanos
}

pub fn seconds(time: Nanos) -> f64 {
    time as f64 / 1e9
}

pub fn ms(time: Nanos) -> f64 {
    time as f64 / 1e6
}

pub fn unix_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

#[derive(Clone, Copy)]
pub struct Clock {
    origin: Instant,
    origin_unix_ms: i64,
}

impl Clock {
    pub fn start() -> Clock {
        Clock { origin: Instant::now(), origin_unix_ms: unix_ms() }
    }

    pub fn now(&self) -> Nanos {
        nanos(self.origin.elapsed())
    }

    pub fn instant(&self, time: Nanos) -> Instant {
        self.origin + Duration::from_nanos(time)
    }

    pub fn unix_ms(&self, time: Nanos) -> i64 {
        self.origin_unix_ms + (time / 1_000_000) as i64
    }
}

/// When the records of a batch were due to be sent: evenly spaced, the oldest first.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Due {
    pub first: Nanos,
    pub step_nanos: f64,
    pub records: u64,
}

impl Due {
    pub fn of(&self, record: u64) -> Nanos {
        self.first + (record as f64 * self.step_nanos) as Nanos
    }

    /// How many of the records were due before `time`.
    pub fn before(&self, time: Nanos) -> u64 {
        match time.saturating_sub(self.first) {
            0 => 0,
            span => self.records.min((span as f64 / self.step_nanos).ceil() as u64),
        }
    }
}

pub struct Timer {
    timer: TimerFd,
    /// No pipe, but tokio's one safe way to wait for a descriptor.
    readiness: Receiver,
    set_for: Option<Nanos>,
}

impl Timer {
    pub fn new() -> io::Result<Timer> {
        let flags = TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC;
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, flags)?;
        let readiness = Receiver::from_owned_fd_unchecked(timer.as_fd().try_clone_to_owned()?)?;
        Ok(Timer { timer, readiness, set_for: None })
    }

    /// Safe to cancel. It may return early, for a time that it was set for before.
    pub async fn sleep_until(&mut self, clock: &Clock, time: Nanos) {
        if self.set_for.replace(time) != Some(time) {
            // A wait of zero would disarm the timer.
            let wait = Duration::from_nanos(time.saturating_sub(clock.now()).max(1));
            let armed =
                self.timer.set(Expiration::OneShot(wait.into()), TimerSetTimeFlags::empty());
            armed.expect("the wait is a valid time");
        }
        self.readiness.readable().await.expect("the runtime is running");
        // Setting the timer resets it, so it need not be read: tokio only has to forget the event.
        _ = self.readiness.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
        self.set_for = None;
    }
}
