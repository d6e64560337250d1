//! The threads for TLS handshakes, password hashes and signatures. They start on first use.

use std::sync::{Arc, OnceLock};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use crate::host::lower_priority;
use crate::limits::{LOGIN_NICENESS, MIN_LOGIN_THREADS, SHARDS_PER_LOGIN_THREAD};

pub struct Workers {
    threads: usize,
    runtime: OnceLock<Runtime>,
    /// Jobs wait here and not in the runtime, so one whose client has timed out is never run.
    turns: Arc<Semaphore>,
}

impl Workers {
    pub fn new(shards: usize) -> Workers {
        let threads = (shards / SHARDS_PER_LOGIN_THREAD).max(MIN_LOGIN_THREADS);
        Workers { threads, runtime: OnceLock::new(), turns: Arc::new(Semaphore::new(threads)) }
    }

    /// The first call must not be on a shard, whose one CPU the threads would inherit.
    pub fn runtime(&self) -> &Runtime {
        self.runtime.get_or_init(|| {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(self.threads).thread_name("login").enable_io().enable_time();
            builder.on_thread_start(|| lower_priority(LOGIN_NICENESS));
            builder.build().expect("the node can start threads")
        })
    }

    /// Runs work that takes milliseconds, or that waits.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let turn = self.turns.clone().acquire_owned().await;
        let job = move || {
            let _turn = turn;
            work()
        };
        // From a worker, since a blocking thread inherits the CPUs of the thread that starts it.
        let done = self.runtime().spawn(async { tokio::task::spawn_blocking(job).await }).await;
        done.flatten().expect("the runtime lasts as long as the process")
    }
}
