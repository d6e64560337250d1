//! Runs tasks in a seeded random order on a virtual clock, and can drop them all between any two
//! steps, which is what a crash does.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::sync::oneshot;

use crate::Scheduler;

pub struct Executor {
    rng: RefCell<fastrand::Rng>,
    now: Cell<Duration>,
    /// How far the wall clock has been stepped. Timers take no notice.
    pub clock_step_ms: Cell<i64>,
    ids: Cell<u64>,
    tasks: RefCell<BTreeMap<u64, LocalBoxFuture<'static, ()>>>,
    woken: Arc<Mutex<Vec<u64>>>,
    timers: RefCell<BTreeMap<(Duration, u64), oneshot::Sender<()>>>,
}

struct TaskWaker(u64, Arc<Mutex<Vec<u64>>>);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.1.lock().unwrap().push(self.0);
    }
}

impl Executor {
    pub fn new(seed: u64) -> Rc<Executor> {
        let (now, clock_step_ms, ids, tasks, woken, timers) = Default::default();
        let rng = RefCell::new(fastrand::Rng::with_seed(seed));
        Rc::new(Executor { rng, now, clock_step_ms, ids, tasks, woken, timers })
    }

    pub fn below(&self, end: usize) -> usize {
        self.rng.borrow_mut().usize(..end)
    }

    pub fn one_in(&self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn fill(&self, bytes: &mut [u8]) {
        self.rng.borrow_mut().fill(bytes);
    }

    pub async fn pause_up_to(&self, micros: usize) {
        self.sleep(Duration::from_micros(self.below(micros) as u64)).await;
    }

    pub fn start(&self, task: impl Future<Output = ()> + 'static) {
        self.spawn(Box::pin(task));
    }

    /// Polls one task, or moves the clock. False if nothing will ever happen again.
    pub fn step(&self) -> bool {
        let id = {
            let mut woken = self.woken.lock().unwrap();
            let count = woken.len();
            (count > 0).then(|| woken.swap_remove(self.below(count)))
        };
        let Some(id) = id else {
            let Some(((at, _), timer)) = self.timers.borrow_mut().pop_first() else { return false };
            self.now.set(at);
            let _ = timer.send(());
            return true;
        };
        let task = self.tasks.borrow_mut().remove(&id);
        if let Some(mut task) = task {
            let waker = Waker::from(Arc::new(TaskWaker(id, self.woken.clone())));
            if task.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
                self.tasks.borrow_mut().insert(id, task);
            }
        }
        true
    }

    /// Runs everything until `task` ends, which it must within ten virtual minutes.
    pub fn finish<T: 'static>(&self, task: impl Future<Output = T> + 'static) -> T {
        let (sender, mut result) = oneshot::channel();
        self.start(async { drop(sender.send(task.await)) });
        let deadline = self.now.get() + Duration::from_secs(600);
        loop {
            assert!(self.step() && self.now.get() < deadline, "the storage has stalled");
            if let Ok(result) = result.try_recv() {
                return result;
            }
        }
    }

    pub fn drop_tasks(&self) {
        drop(self.tasks.take());
        drop(self.timers.take());
        self.woken.lock().unwrap().clear();
    }

    fn next_id(&self) -> u64 {
        self.ids.replace(self.ids.get() + 1)
    }
}

impl Scheduler for Executor {
    fn spawn(&self, task: LocalBoxFuture<'static, ()>) {
        let id = self.next_id();
        self.tasks.borrow_mut().insert(id, task);
        self.woken.lock().unwrap().push(id);
    }

    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()> {
        let (timer, fired) = oneshot::channel();
        self.timers.borrow_mut().insert((self.now.get() + duration, self.next_id()), timer);
        Box::pin(async { fired.await.expect("timers outlive tasks") })
    }

    fn yield_if_needed(&self) -> LocalBoxFuture<'static, ()> {
        if self.one_in(8) {
            Box::pin(futures_lite::future::yield_now())
        } else {
            Box::pin(async {})
        }
    }

    fn blocking(&self, work: Box<dyn FnOnce() + Send>) -> LocalBoxFuture<'static, ()> {
        work();
        self.sleep(Duration::from_micros(self.below(300) as u64))
    }

    fn now_ms(&self) -> i64 {
        self.now.get().as_millis() as i64 + self.clock_step_ms.get()
    }

    fn uptime(&self) -> Duration {
        self.now.get()
    }

    fn secret(&self) -> u64 {
        self.rng.borrow_mut().u64(..)
    }
}
