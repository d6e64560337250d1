//! One run: a cluster forms, and goes through one or two storms. After each it must recover and
//! fall quiet, and have everything on its disks.

use std::rc::Rc;

use futures_lite::FutureExt;
use tracing::info;

use super::checks::{Missing, require};
use super::faults::LONGEST_FAULT_MS;
use super::plan::{Workload, ms};
use super::process::Process;
use super::thread::{NOW, trace};
use super::world::{Counts, World};
use crate::Scheduler;
use crate::limits::DRAIN_AFTER;
use crate::simulation::disk::Sync;

const STORM_MS: usize = 5000;

/// For each step of a recovery.
const PATIENCE_MS: usize = 20_000;

/// A run that needs more is spinning.
const MAX_STEPS: u64 = 5_000_000;

pub fn run(seed: u64, workload: Workload, removed_sync: Option<Sync>) -> Counts {
    let _trace = trace();
    let world = World::new(seed, workload, removed_sync);
    info!("{:?}", world.plan);
    let (executor, story) = (&world.executor, Rc::new(()));
    let (teller, told) = (world.clone(), story.clone());
    executor.start(async move {
        teller.live().await;
        drop(told);
    });
    let mut steps = 0;
    while Rc::strong_count(&story) > 1 {
        steps += 1;
        assert!(executor.step() && steps < MAX_STEPS, "the run does not come to an end");
        NOW.set(world.now());
    }
    world.processes().for_each(|process| process.end(ms(0)));
    executor.drop_tasks();
    let mut counts = world.counts.take();
    counts.insert("steps", steps);
    counts
}

impl World {
    async fn live(self: &Rc<Self>) {
        self.nodes.iter().for_each(|node| Process::start(self, node.id));
        self.wait(PATIENCE_MS, async || self.is_whole()).await;
        if self.plan.has_transactions() {
            self.start_transactions();
        }
        for _ in 0..self.plan.storms {
            self.bad_node.set(self.plan.has_bad_disks.then(|| self.any_node()));
            self.write_batches(5).await;
            info!("A STORM BEGINS, WITH A BAD DISK ON {:?}", self.bad_node.get());
            self.is_calm.set(false);
            self.set_quotas(usize::MAX);
            let storm = self.inject_faults().or(self.operate()).or(self.watch_files());
            storm.or(self.executor.sleep(ms(STORM_MS))).await;

            info!("THE FAULTS STOP");
            self.is_calm.set(true);
            self.set_quotas(0);
            self.executor.sleep(ms(LONGEST_FAULT_MS)).await;
            self.wait(PATIENCE_MS, async || self.is_whole()).await;
            self.write_batches(2).await;
            self.come_to_rest().await;
            if self.executor.one_in(4) {
                // A quiet journal lets go of a removed replica's entries only when it is drained.
                let patience_ms = DRAIN_AFTER.as_millis() as usize + PATIENCE_MS;
                self.wait(patience_ms, async || self.has_removed_all()).await;
            }

            info!("ALL NODES START AGAIN, AND HAVE NOTHING BUT THEIR DISKS");
            self.nodes.iter().for_each(|node| self.crash(node.id, ms(10)));
            self.come_to_rest().await;
            self.wait(PATIENCE_MS, async || self.has_removed_all()).await;
        }
    }

    /// A run cannot pass by doing nothing: each producer of each partition must get this far.
    async fn write_batches(&self, count: usize) {
        let has_topics = async || {
            self.create_topics();
            require(self.image().topics().count() == self.plan.topics, || "no topics".into())
        };
        self.wait(PATIENCE_MS, has_topics).await;
        self.set_quotas(count);
        self.wait(PATIENCE_MS, async || self.have_producers_finished()).await;
    }

    fn set_quotas(&self, quota: usize) {
        self.ledgers.borrow().values().for_each(|ledger| ledger.borrow_mut().quotas.fill(quota));
        self.transactions.quotas.borrow_mut().fill(quota);
    }

    async fn come_to_rest(self: &Rc<Self>) {
        let is_at_rest = async || {
            self.is_whole()?;
            self.is_quiet()?;
            self.verify().await
        };
        // With the smallest map of keys a compaction takes dozens of passes, and each is traffic.
        self.wait(3 * PATIENCE_MS, is_at_rest).await;
    }

    async fn watch_files(&self) {
        loop {
            self.pause_up_to_ms(400).await;
            self.processes().for_each(|process| process.check_files());
        }
    }

    async fn wait(&self, patience_ms: usize, check: impl AsyncFn() -> Missing) {
        let deadline = self.now() + ms(patience_ms);
        while let Err(missing) = check().await {
            assert!(self.now() < deadline, "{patience_ms} ms without a fault, and still {missing}");
            self.executor.sleep(ms(100)).await;
        }
    }
}
