//! Whole clusters of the real control and replica machines, on a simulated network, disks and
//! clocks. One seed replays a whole run.
//!
//! `CORELOG_SEEDS=0..10000` chooses the seeds. The first run that fails is replayed with its story,
//! and `CORELOG_TRACE=1` adds every message to that.

mod checker;
mod clients;
mod faults;
mod history;
mod host;
mod log;
mod network;
mod operator;
mod partition;
mod plan;
mod run;
mod time;
mod world;

use std::ops::Range;
use std::panic::catch_unwind;
use std::{env, thread};

use self::run::run;
use self::world::{Case, Counts, Trace};
use crate::guard::Guard;

const SAMPLE: u64 = 1000;

fn seeds() -> Range<u64> {
    let Ok(seeds) = env::var("CORELOG_SEEDS") else { return 0..SAMPLE };
    let (first, end) = seeds.split_once("..").expect("CORELOG_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

/// Does the jobs on all cores, and returns their results in no order.
fn spread<J: Send, R: Send>(
    jobs: impl Iterator<Item = J> + Send,
    work: impl Fn(J) -> R + Sync,
) -> Vec<R> {
    let jobs = std::sync::Mutex::new(jobs);
    let next = || jobs.lock().unwrap().next();
    let worker = || std::iter::from_fn(next).map(&work).collect::<Vec<R>>();
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    })
}

#[test]
fn a_cluster_keeps_its_promises_and_recovers() {
    let (mut totals, mut failed) = (Counts::new(), Vec::new());
    let attempt = |seed| catch_unwind(|| Vec::from_iter(run(seed, Trace::Off))).map_err(|_| seed);
    for outcome in spread(seeds(), attempt) {
        match outcome {
            Ok(counts) => {
                counts.into_iter().for_each(|(case, n)| *totals.entry(case).or_default() += n)
            }
            Err(seed) => failed.push(seed),
        }
    }
    failed.sort_unstable();
    if let Some(&seed) = failed.first() {
        let trace =
            if env::var("CORELOG_TRACE").is_ok() { Trace::Everything } else { Trace::Story };
        assert!(catch_unwind(|| run(seed, trace)).is_err(), "seed {seed} failed only once");
        panic!("seeds {failed:?} failed. Above is the story of CORELOG_SEEDS={seed}..{}", seed + 1);
    }
    println!("{totals:#?}");
    if seeds().count() as u64 >= SAMPLE {
        let unmet: Vec<_> = Case::ALL.iter().filter(|case| totals[case] == 0).collect();
        assert!(unmet.is_empty(), "no run went through {unmet:?}");
    }
}

#[test]
fn a_seed_replays_the_same_run() {
    for seed in 0..10 {
        assert_eq!(run(seed, Trace::Off), run(seed, Trace::Off), "seed {seed}");
    }
}

#[test]
fn the_random_runs_fail_when_a_guard_is_removed() {
    let guards = [
        Guard::LostReplicaIsNotElected,
        Guard::ElectionIsClean,
        Guard::NewEpochAfterStart,
        Guard::RaftAsOwnDirectory,
        Guard::SyncBeforeSending,
        Guard::DecideAfterEarlierTerms,
        Guard::FullSessionInOffice,
        Guard::LeaseFromSending,
        Guard::ImageAfterRegistration,
        Guard::TruncateByEpoch,
        Guard::RecordsInSession,
        Guard::RecordsInOrder,
        Guard::CountJoining,
        Guard::CountLeaving,
        Guard::JoinAtHighWatermark,
        Guard::JoinAtEpochStart,
        Guard::HoldBelowMinInSync,
        Guard::OffsetsAfterCatchUp,
        Guard::LeaderCountsSynced,
        Guard::FollowerReportsSynced,
        Guard::AnswerUnderLease,
        Guard::AckAfterTruncation,
        Guard::FailWaitingProduces,
        Guard::BeginAgainBelowStart,
    ];
    let first_failure = |guard: Guard| {
        (guard, (0..SAMPLE).find(|&seed| guard.is_missed_by(|| drop(run(seed, Trace::Off)))))
    };
    let found = spread(guards.into_iter(), first_failure);
    println!("{found:?}");
    let missed: Vec<_> = found.iter().filter(|(_, seed)| seed.is_none()).collect();
    assert!(missed.is_empty(), "no seed noticed that these were removed: {missed:?}");
}
