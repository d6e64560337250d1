//! Wakes every shard on a beat.
//!
//! glommio can park with tasks still runnable when its preemption timer fires just before it runs
//! them, and then sleeps until the next event. The beat is that event, so it bounds the stall: it
//! is short while a shard has traffic, and then as long as the shard has had none, up to a limit.
//!
//! A beat that waits long for its shard is counted, whatever kept the shard.

use std::cell::{Cell, OnceCell};
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::task::{Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use super::uptime;

const BUSY_BEAT: Duration = Duration::from_millis(10);
const IDLE_BEAT: Duration = Duration::from_millis(500);

/// Twenty times what a task may run at once, and more than the kernel gives another thread.
const STALL: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct Beat(Sender<Message>);

enum Message {
    Attach(Waker, Arc<Traffic>),
    Quicken,
}

#[derive(Default)]
struct Traffic {
    seen: AtomicBool,
    is_busy: AtomicBool,
    /// The microseconds of `uptime` at the oldest beat that the shard has not seen, or zero.
    unseen_since: AtomicU64,
}

/// The beats that waited long for a shard, since its start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stalls {
    pub count: u64,
    pub total: Duration,
}

thread_local! {
    static OWN: OnceCell<(Beat, Arc<Traffic>)> = const { OnceCell::new() };
    static STALLS: Cell<Stalls> = const { Cell::new(Stalls { count: 0, total: Duration::ZERO }) };
}

impl Beat {
    /// The thread ends when the last shard, and the last clone of this, have.
    pub fn start() -> io::Result<Beat> {
        let (sender, messages) = mpsc::channel();
        thread::Builder::new().name("beat".into()).spawn(move || {
            let mut shards: Vec<Beating> = Vec::new();
            loop {
                let now = Instant::now();
                let next = shards.iter_mut().map(|shard| shard.beat(now)).min();
                match messages.recv_timeout(next.unwrap_or(IDLE_BEAT)) {
                    Ok(Message::Attach(waker, traffic)) => {
                        shards.push(Beating { waker, traffic, last_traffic: now, last_beat: now });
                    }
                    Ok(Message::Quicken) | Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        })?;
        Ok(Beat(sender))
    }

    /// A task that never ends, and is there to be woken.
    pub(super) fn attach(self) -> impl Future<Output = ()> {
        poll_fn(move |context| {
            OWN.with(|own| {
                let (_, traffic) = own.get_or_init(|| {
                    let traffic = Arc::<Traffic>::default();
                    self.send(Message::Attach(context.waker().clone(), traffic.clone()));
                    (self.clone(), traffic)
                });
                traffic.see_beat();
            });
            Poll::Pending
        })
    }

    fn send(&self, message: Message) {
        self.0.send(message).expect("the thread outlives every sender");
    }
}

impl Traffic {
    fn see_beat(&self) {
        let since = Duration::from_micros(self.unseen_since.swap(0, Relaxed));
        let waited = uptime().saturating_sub(since);
        if !since.is_zero() && waited >= STALL {
            let Stalls { count, total } = STALLS.get();
            STALLS.set(Stalls { count: count + 1, total: total + waited });
        }
    }
}

/// Those of this shard.
pub fn stalls() -> Stalls {
    STALLS.get()
}

/// Says that this shard is doing I/O.
pub(super) fn note_traffic() {
    OWN.with(|own| {
        if let Some((beat, traffic)) = own.get() {
            traffic.seen.store(true, Relaxed);
            if !traffic.is_busy.load(Relaxed) {
                traffic.is_busy.store(true, Relaxed);
                beat.send(Message::Quicken);
            }
        }
    });
}

struct Beating {
    waker: Waker,
    traffic: Arc<Traffic>,
    last_traffic: Instant,
    last_beat: Instant,
}

impl Beating {
    /// Wakes the shard if its beat is due, and returns the time to the next one.
    fn beat(&mut self, now: Instant) -> Duration {
        if self.traffic.seen.swap(false, Relaxed) {
            self.last_traffic = now;
        }
        let period = (now - self.last_traffic).clamp(BUSY_BEAT, IDLE_BEAT);
        self.traffic.is_busy.store(period == BUSY_BEAT, Relaxed);
        // A little early will do, which lets all the shards share this thread's wake-ups.
        if now - self.last_beat >= period / 2 {
            let micros = uptime().as_micros() as u64;
            // It fails while an earlier beat is waiting, which is the one to measure.
            let _ = self.traffic.unseen_since.compare_exchange(0, micros, Relaxed, Relaxed);
            self.waker.wake_by_ref();
            self.last_beat = now;
        }
        period - (now - self.last_beat)
    }
}
