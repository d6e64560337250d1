//! Cuts a scrape's work into short slices, with real pauses between them.
//!
//! Yielding would not do. A shard looks for completions only when it has nothing to run or its
//! preemption timer fires, and the kernel lets even a thread of low priority finish its time slice.

use std::thread;
use std::time::Instant;

use corelog_shard::runtime;

use crate::limits::SCRAPE_PACE;

pub struct Pace {
    slice_ends: Instant,
}

impl Pace {
    pub fn start() -> Pace {
        Pace { slice_ends: Instant::now() + SCRAPE_PACE.0 }
    }

    /// For a task of a shard, after each small step.
    pub async fn rest_task(&mut self) {
        if Instant::now() >= self.slice_ends {
            runtime::sleep(SCRAPE_PACE.1).await;
            *self = Pace::start();
        }
    }

    /// The same for the thread that makes scrapes.
    pub fn rest_thread(&mut self) {
        if Instant::now() >= self.slice_ends {
            thread::sleep(SCRAPE_PACE.1);
            *self = Pace::start();
        }
    }
}
