//! One thread of a simulated process. Its tasks pause together, and end together.

use std::cell::Cell;
use std::fmt;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use corelog_wire::NodeId;
use futures_util::future::LocalBoxFuture;
use tokio::sync::{mpsc, oneshot};
use tracing::subscriber::DefaultGuard;
use tracing_subscriber::fmt::format::Writer;

use crate::Scheduler;
use crate::simulation::executor::Executor;

/// A node, and one of its shards unless it is the control thread.
type Name = (NodeId, Option<usize>);

thread_local! {
    pub static NOW: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static RUNNING: Cell<Option<Name>> = const { Cell::new(None) };
}

/// With `CORELOG_TRACE=info` the nodes' logs and the run's story are printed, and with `debug`
/// every message between replicas.
pub fn trace() -> Option<DefaultGuard> {
    let level: tracing::Level = std::env::var("CORELOG_TRACE").ok()?.parse().expect("a level");
    let stamp: fn(&mut Writer) -> fmt::Result = |line| {
        write!(line, "{:9.5}", NOW.get().as_secs_f64())?;
        match RUNNING.get() {
            Some((node, Some(shard))) => write!(line, " n{node}.{shard}"),
            Some((node, None)) => write!(line, " n{node}  "),
            None => write!(line, "     "),
        }
    };
    let lines = tracing_subscriber::fmt().with_timer(stamp).with_target(false).with_ansi(false);
    Some(tracing::subscriber::set_default(lines.with_max_level(level).with_test_writer().finish()))
}

#[derive(Default)]
struct State {
    has_ended: Cell<bool>,
    paused_until: Cell<Duration>,
}

pub struct Thread {
    executor: Rc<Executor>,
    name: Name,
    state: Rc<State>,
    mailbox: mpsc::UnboundedSender<Box<dyn FnOnce()>>,
}

impl Thread {
    pub fn new(executor: &Rc<Executor>, name: Name) -> Rc<Thread> {
        let (mailbox, mut jobs) = mpsc::unbounded_channel::<Box<dyn FnOnce()>>();
        let thread = Thread { executor: executor.clone(), name, state: Rc::default(), mailbox };
        let executor = executor.clone();
        thread.start(async move {
            while let Some(job) = jobs.recv().await {
                if executor.one_in(8) {
                    executor.pause_up_to(500).await;
                }
                job();
            }
        });
        Rc::new(thread)
    }

    pub fn start(&self, task: impl Future<Output = ()> + 'static) {
        self.spawn(Box::pin(task));
    }

    /// Jobs run in the order in which they are sent.
    pub fn send(&self, job: impl FnOnce() + 'static) {
        // The thread may have ended.
        let _ = self.mailbox.send(Box::new(job));
    }

    /// [`Self::send`], for a job that begins a task. There is no result if the thread ends first.
    pub fn call<T: 'static, F: Future<Output = T> + 'static>(
        self: &Rc<Self>,
        job: impl FnOnce() -> F + 'static,
    ) -> oneshot::Receiver<T> {
        let (thread, (reply, result)) = (Rc::downgrade(self), oneshot::channel());
        self.send(move || {
            if let Some(thread) = thread.upgrade() {
                let task = job();
                thread.start(async { drop(reply.send(task.await)) });
            }
        });
        result
    }

    pub fn pause(&self, length: Duration) {
        self.state.paused_until.set(self.state.paused_until.get().max(self.uptime() + length));
    }

    pub fn end(&self) {
        self.state.has_ended.set(true);
    }
}

impl Scheduler for Thread {
    fn spawn(&self, mut task: LocalBoxFuture<'static, ()>) {
        let (executor, state, name) = (self.executor.clone(), self.state.clone(), self.name);
        let mut pause = None;
        self.executor.start(poll_fn(move |context| {
            if state.has_ended.get() {
                return Poll::Ready(());
            }
            let left = state.paused_until.get().saturating_sub(executor.uptime());
            if !left.is_zero() {
                assert!(pause.insert(executor.sleep(left)).as_mut().poll(context).is_pending());
                return Poll::Pending;
            }
            RUNNING.set(Some(name));
            let poll = task.as_mut().poll(context);
            RUNNING.set(None);
            poll
        }));
    }

    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()> {
        self.executor.sleep(duration)
    }

    fn yield_if_needed(&self) -> LocalBoxFuture<'static, ()> {
        // A real shard can be busy for a while, and its disk and its peers go on.
        if self.executor.one_in(50) {
            return self.sleep(Duration::from_micros(self.executor.below(2000) as u64));
        }
        self.executor.yield_if_needed()
    }

    fn blocking(&self, work: Box<dyn FnOnce() + Send>) -> LocalBoxFuture<'static, ()> {
        self.executor.blocking(work)
    }

    fn now_ms(&self) -> i64 {
        self.executor.now_ms()
    }

    fn uptime(&self) -> Duration {
        self.executor.uptime()
    }

    fn secret(&self) -> u64 {
        self.executor.secret()
    }
}
