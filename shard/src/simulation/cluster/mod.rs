//! A cluster of the real replication driver, store and control machine, on simulated disks.
//!
//! What the node does around them is mirrored here: `process` is its control thread, `router` and
//! `shard` are its server, and `links` are its data links. The metadata's disk is a model.

mod checks;
mod clients;
mod faults;
mod ledger;
mod links;
mod operator;
mod plan;
mod process;
mod router;
mod run;
mod shard;
mod thread;
mod transactions;
mod world;

use std::num::NonZero;
use std::panic::catch_unwind;
use std::sync::Mutex;

use self::plan::Workload::{self, Idempotent, Transactional};
use self::run::run;
use self::world::Counts;
use super::disk::Sync;

const SAMPLE: u64 = 100;
const TRANSACTIONS_SAMPLE: u64 = 30;

/// A simulation that no longer reaches one of these would pass without testing it.
const CASES: [&str; 24] = [
    "power cuts",
    "kills",
    "crashes of all",
    "graceful stops",
    "pauses",
    "cuts",
    "lost links",
    "lost frames",
    "wiped disks",
    "damaged files",
    "EIO",
    "full disks",
    "reads from followers",
    "diverged logs",
    "logs begun again",
    "mended ranges",
    "reported losses",
    "resignations",
    "removals",
    "replicas that came back before they were gone",
    "sole replicas that got company",
    "deleted topics",
    "deletions of records",
    "compactions",
];

const TRANSACTIONS_CASES: [&str; 9] = [
    "commits in one epoch",
    "commits with a new epoch",
    "aborts",
    "transactions left to time out",
    "writers that started again",
    "batches that came after their marker",
    "aborted batches that a reader dropped",
    "diverged logs",
    "compactions",
];

#[test]
fn replicas_on_simulated_disks_keep_every_promise() {
    run_all(Idempotent, SAMPLE, &CASES);
}

#[test]
fn transactions_on_simulated_disks_are_all_or_nothing() {
    run_all(Transactional, TRANSACTIONS_SAMPLE, &TRANSACTIONS_CASES);
}

fn run_all(workload: Workload, sample: u64, cases: &[&str]) {
    let seeds = super::seeds(sample);
    let (left, totals) = (Mutex::new(seeds.clone()), Mutex::new(Counts::new()));
    let failed = Mutex::new(Vec::new());
    let next = || left.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next() {
            let Ok(counts) = catch_unwind(|| run(seed, workload, None)) else {
                eprintln!("seed {seed} has failed");
                failed.lock().unwrap().push(seed);
                continue;
            };
            for (case, count) in counts {
                *totals.lock().unwrap().entry(case).or_default() += count;
            }
        }
    };
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        (0..cores).for_each(|_| drop(scope.spawn(work)));
    });
    let (failed, totals) = (failed.into_inner().unwrap(), totals.into_inner().unwrap());
    println!("{totals:#?}");
    assert!(failed.is_empty(), "replay {failed:?} with CORELOG_SEEDS=N..N+1 CORELOG_TRACE=info");
    if seeds.end - seeds.start >= sample {
        cases.iter().for_each(|&case| assert!(totals.contains_key(case), "no run had {case}"));
    }
}

#[test]
fn a_seed_replays_the_same_cluster() {
    for workload in [Idempotent, Transactional] {
        assert_eq!(run(7, workload, None), run(7, workload, None));
    }
}

#[test]
fn the_cluster_fails_when_journals_are_not_synced() {
    let fails = |seed: u64| catch_unwind(|| run(seed, Idempotent, Some(Sync::Journal))).is_err();
    assert!((0..SAMPLE).any(fails));
}
