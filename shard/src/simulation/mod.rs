//! The real storage code on a simulated disk and clock. One seed replays a whole run.
//!
//! `CORELOG_SEEDS=0..10000` chooses the seeds of the random runs.

mod cases;
mod cleaning;
mod client;
mod cluster;
mod disk;
mod executor;
mod ledger;
mod model;
mod node;
mod run;

use std::ops::Range;
use std::panic::catch_unwind;

use self::disk::Sync;

fn seeds(sample: u64) -> Range<u64> {
    let Ok(seeds) = std::env::var("CORELOG_SEEDS") else { return 0..sample };
    let (first, end) = seeds.split_once("..").expect("CORELOG_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn nothing_acknowledged_is_lost_moved_or_changed() {
    let mut totals = run::Totals::default();
    let mut failed = Vec::new();
    for seed in seeds(200) {
        match catch_unwind(|| run::run(seed, None)) {
            Ok(counts) => totals.add(&counts),
            Err(_) => failed.push(format!("CORELOG_SEEDS={seed}..{}", seed + 1)),
        }
    }
    assert!(failed.is_empty(), "replay the runs that failed with {}", failed.join(" or "));
    println!("{totals:#?}");
    if seeds(200).count() >= 200 {
        totals.assert_every_case_was_met();
    }
}

#[test]
fn a_seed_replays_the_same_run() {
    assert_eq!(run::run(7, None), run::run(7, None));
}

#[test]
fn the_simulation_fails_when_a_sync_is_removed() {
    for sync in [Sync::Journal, Sync::Segment, Sync::Checkpoint, Sync::Directory, Sync::All] {
        let caught = (0..2000).any(|seed| catch_unwind(|| run::run(seed, Some(sync))).is_err());
        assert!(caught, "no seed noticed that {sync:?} syncs were left out");
    }
}
