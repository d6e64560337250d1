//! The scrub: what it finds, what it writes again by itself, and what it costs.

use std::time::Duration;

use corelog_wire::Offset;

use super::rig::{A, B, LARGE, Rig, SECOND, SMALL};
use crate::limits::BLOCK_BYTES;
use crate::log::segment::SegmentId;
use crate::{Oversize, Read, ReadError, Scrub, Transfer};

/// [`A`] has two sealed segments and an active one, each with an index, and all is checkpointed.
fn filled() -> Rig {
    let mut rig = Rig::with(0, |rig| rig.rules.segment_bytes = 40 * 1100);
    rig.produce_many(A, 1000, 110);
    rig.stop();
    rig.start();
    rig
}

fn is_spliced(rig: &Rig, offset: i64) -> bool {
    let (store, oversize, transfer) = (rig.store(A), Oversize::Allow, Transfer::Splice);
    let read =
        Read { partition: A, offset: Offset(offset), max_bytes: 1 << 20, oversize, transfer };
    let records = rig.executor.finish(async move { store.read(read).await });
    records.is_ok_and(|records| records.file.is_some())
}

#[test]
fn a_lone_node_splices_no_segment_that_the_scrub_found_damaged_and_serves_the_rest() {
    let mut rig = filled();
    let bases = rig.segments(A);
    assert_eq!(bases.len(), 3);
    for &base in &bases {
        // A batch's base offset, which its CRC leaves out, and a value.
        for at in [7, 20_000] {
            rig.flip(&rig.segment(A, base), at);
            assert!(is_spliced(&rig, base));
            rig.scrub(A);
            assert!(bases.iter().all(|&other| is_spliced(&rig, other) == (other != base)));
            assert_eq!(rig.read(A, Offset(base)).err(), Some(ReadError::Unreadable));
            assert!(rig.read(A, Offset(109)).is_ok());
            rig.flip(&rig.segment(A, base), at);
            rig.scrub(A);
            rig.stop();
            rig.start();
        }
    }
    rig.assert_whole(A);
}

#[test]
fn checkpoints_indexes_labels_and_the_last_block_are_written_again() {
    let rig = filled();
    let (paths, active) = (&rig.paths, *rig.segments(A).last().unwrap());
    let index = |base| paths.index(A, SegmentId { base: Offset(base), ..SegmentId::default() });
    let last_block = rig.contents(&rig.segment(A, active)).len() - BLOCK_BYTES;
    for (path, at, may_go) in [
        (paths.checkpoint(A, 0), 40, true),
        (paths.checkpoint(A, 1), 40, true),
        (index(0), BLOCK_BYTES + 30, true),
        (index(active), 30, true),
        (paths.journal(0), 30, false),
        (paths.journal(0), BLOCK_BYTES + 30, false),
        (rig.segment(A, active), last_block, false),
    ] {
        let before = rig.contents(&path);
        rig.flip(&path, at);
        rig.scrub(A);
        rig.pass(SECOND);
        assert!(rig.contents(&path) == before, "{path:?} has a flipped bit");
        if may_go {
            rig.disk.erase(&path);
            rig.scrub(A);
            assert!(rig.contents(&path) == before, "{path:?} is not back");
        }
    }
}

#[test]
fn both_checkpoints_are_written_again_from_memory() {
    let mut rig = filled();
    rig.flip(&rig.paths.checkpoint(A, 0), 40);
    rig.disk.erase(&rig.paths.checkpoint(A, 1));
    rig.scrub(A);
    rig.pass(SECOND);
    rig.cut_power();
    rig.start();
    rig.assert_whole(A);
}

#[test]
fn a_journal_that_goes_under_a_running_node_is_made_again_and_a_crash_meanwhile_is_not_silent() {
    let (mut restored, mut refused) = (0, 0);
    for steps in (0..600).step_by(3) {
        let mut rig = Rig::with(steps, |rig| rig.config.has_peers = true);
        rig.produce_many(A, SMALL, 5);
        rig.produce(B, LARGE);
        match steps % 2 {
            0 => rig.disk.erase(&rig.paths.journal(0)),
            _ => rig.edit(&rig.paths.journal(0), |bytes| bytes.truncate(3 * BLOCK_BYTES)),
        }
        let store = rig.store(A);
        rig.executor.start(async move { store.scrub(u64::MAX).await });
        for _ in 0..steps {
            rig.executor.step();
        }
        rig.cut_power();
        rig.start();
        if rig.store(A).is_lost(A) {
            refused += 1;
        } else {
            restored += 1;
            rig.assert_whole(A);
            rig.assert_whole(B);
        }
    }
    assert!(restored > 0 && refused > 0, "{restored} restored, {refused} refused");
}

#[test]
fn a_partition_whose_directory_goes_under_a_running_lone_node_does_not_come_back_empty() {
    let rig = filled();
    rig.disk.erase(&rig.paths.partition(A));
    rig.scrub(A);
    rig.pass(SECOND);
    assert_eq!(rig.bounds(A), Err(ReadError::Offline));
}

#[test]
fn the_scrub_keeps_to_its_rate_and_reads_nothing_between_rounds() {
    let mut rig = Rig::new();
    rig.produce_many(A, LARGE, 50);
    rig.stop();
    rig.start();
    let scrub = Scrub { bytes_per_second: 100_000, interval: 100 * SECOND };
    rig.executor.start(rig.store(A).scrub_for_ever(scrub));
    let read_in = |time: Duration| {
        let before = rig.disk.read_bytes.get();
        rig.pass(time);
        rig.disk.read_bytes.get() - before
    };
    assert_eq!(read_in(59 * SECOND), 0);
    assert!((300_000..700_000).contains(&read_in(5 * SECOND)));
    assert!(read_in(20 * SECOND) > 500_000);
    assert_eq!(read_in(70 * SECOND), 0);
    assert!(read_in(30 * SECOND) > 1_000_000);
}
