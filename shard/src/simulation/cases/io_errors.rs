//! Files that fail while the node runs.

use corelog_wire::Offset;

use super::rig::{A, B, LARGE, Rig, SECOND, SMALL};
use crate::{AppendError, ReadError};

/// The name of A's segment, which no segment of B shares.
const SEGMENT_OF_A: &str = "777-1.log";

/// A node where A has acknowledged records in the journal only, and its segment fails.
fn with_a_broken() -> Rig {
    let mut rig = Rig::new();
    rig.executor.finish(rig.store(A).restart_at(A, Offset(777))).unwrap();
    rig.produce(A, LARGE);
    rig.produce(A, SMALL);
    rig.disk.broken_suffix.set(Some(SEGMENT_OF_A));
    assert_eq!(rig.try_produce(A, LARGE), Err(AppendError::Offline));
    rig
}

#[test]
fn a_partition_that_fails_for_good_stops_no_neighbour_and_comes_back_whole() {
    for loses_power in [false, true] {
        let mut rig = with_a_broken();
        // Around the journal's ring, several times.
        rig.produce_many(B, SMALL, 300);
        if loses_power {
            rig.cut_power();
            rig.start();
        }
        rig.pass(100 * SECOND);
        assert_eq!(rig.bounds(A), Err(ReadError::Offline));
        rig.disk.broken_suffix.set(None);
        rig.pass(31 * SECOND);
        rig.produce(A, SMALL);
        rig.assert_whole(A);
        rig.assert_whole(B);
    }
}

#[test]
fn a_passing_fault_does_not_wait_behind_a_lasting_one() {
    let mut rig = with_a_broken();
    rig.pass(100 * SECOND);
    rig.produce(B, SMALL);
    rig.disk.broken_suffix.set(Some(".log"));
    assert_eq!(rig.try_produce(B, LARGE), Err(AppendError::Offline));
    rig.disk.broken_suffix.set(Some(SEGMENT_OF_A));
    rig.pass(SECOND);
    rig.assert_whole(B);
}

#[test]
fn an_offline_partition_can_be_deleted() {
    let rig = with_a_broken();
    rig.pass(SECOND);
    assert!(rig.exists(&rig.paths.held(A)));
    rig.executor.finish(rig.store(A).delete(A.topic, 0..2));
    rig.disk.broken_suffix.set(None);
    rig.pass(100 * SECOND);
    assert_eq!(rig.bounds(A), Err(ReadError::UnknownPartition));
    assert!(!rig.exists(&rig.paths.held(A)) && rig.segments(A).is_empty());
}

#[test]
fn a_failed_journal_write_is_never_acknowledged_or_replayed() {
    for seed in 0..10 {
        let mut rig = Rig::with(seed, |_| {});
        rig.produce(A, SMALL);
        rig.produce(B, SMALL);
        rig.disk.broken_suffix.set(Some(".journal"));
        assert_eq!(rig.try_produce(A, SMALL), Err(AppendError::Offline));
        rig.pass(SECOND);
        rig.assert_whole(B);
        rig.disk.broken_suffix.set(None);
        rig.pass(SECOND);
        rig.produce(A, SMALL);
        rig.cut_power();
        rig.start();
        rig.assert_whole(A);
    }
}

#[test]
fn an_index_that_cannot_be_stored_is_rebuilt_once_for_all_its_pages() {
    let mut rig = Rig::new();
    rig.produce_many(A, 1100, 30);
    rig.stop();
    rig.start();
    rig.disk.broken_suffix.set(Some(".index"));
    rig.assert_whole(A);
    // One rebuild reads a page twice, and tries to store the file.
    assert_eq!(rig.disk.eio_count.get(), 3);
}
