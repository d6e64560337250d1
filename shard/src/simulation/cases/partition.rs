//! What a start may find in a partition's own files.

use std::io::ErrorKind;

use corelog_wire::Offset;

use super::rig::{A, B, LARGE, Rig, SECOND, SMALL};
use crate::ReadError;
use crate::disk::Change;
use crate::limits::BLOCK_BYTES;

/// A stopped node where A has a sealed segment with offsets 0 and 1, and an active one with 2.
fn two_segments() -> Rig {
    let mut rig = Rig::new();
    rig.rules.segment_bytes = 50_000;
    rig.produce_many(A, LARGE, 3);
    rig.stop();
    assert_eq!(rig.segments(A), [0, 2]);
    rig
}

#[test]
fn a_bad_or_missing_checkpoint_is_restored_from_its_twin() {
    let mut rig = two_segments();
    for copy in [0, 1] {
        let (path, twin) = (rig.paths.checkpoint(A, copy), rig.paths.checkpoint(A, 1 - copy));
        for damage in
            [|rig: &Rig, path: &_| rig.flip(path, 30), |rig: &Rig, path: &_| rig.disk.erase(path)]
        {
            damage(&rig, &path);
            rig.start();
            rig.assert_whole(A);
            assert!(rig.contents(&path) == rig.contents(&twin));
            rig.stop();
        }
    }
}

#[test]
fn two_bad_checkpoints_take_the_partition_offline() {
    let mut rig = two_segments();
    (0..2).for_each(|copy| rig.flip(&rig.paths.checkpoint(A, copy), 30));
    rig.assert_starts_without_a();
    rig.flip(&rig.paths.checkpoint(A, 0), 30);
    rig.start();
    rig.assert_whole(A);
}

#[test]
fn a_torn_first_checkpoint_with_no_other_file_is_written_again() {
    let mut rig = Rig::new();
    rig.produce(A, SMALL);
    rig.cut_power();
    let segment = rig.segment(A, 0);
    rig.disk
        .refusal
        .replace(Some(Box::new(move |path, _| (path == segment).then_some(ErrorKind::Other))));
    rig.start();
    rig.cut_power();
    rig.disk.refusal.take();
    assert!(rig.segments(A).is_empty());
    rig.flip(&rig.paths.checkpoint(A, 0), 30);
    rig.start();
    rig.assert_whole(A);
}

#[test]
fn a_checkpoint_from_before_a_later_segment_takes_the_partition_offline() {
    for has_file in [true, false] {
        let mut rig = two_segments();
        let old = rig.contents(&rig.paths.checkpoint(A, 0));
        rig.start();
        rig.rules.segment_bytes = LARGE as u64 + 100;
        rig.produce(A, if has_file { LARGE } else { SMALL });
        if has_file {
            rig.stop()
        } else {
            rig.cut_power()
        }
        assert_eq!(rig.exists(&rig.segment(A, 3)), has_file);
        (0..2).for_each(|copy| {
            rig.edit(&rig.paths.checkpoint(A, copy), |bytes| bytes.clone_from(&old))
        });
        rig.assert_starts_without_a();
    }
}

#[test]
fn bytes_past_the_last_entry_are_cut() {
    let mut rig = Rig::new();
    rig.produce(A, LARGE);
    rig.disk.broken_suffix.set(Some(".journal"));
    let journal = rig.contents(&rig.paths.journal(0));
    assert!(rig.try_produce(A, LARGE).is_err());
    rig.cut_power();
    rig.disk.broken_suffix.set(None);
    rig.edit(&rig.paths.journal(0), |bytes| *bytes = journal);
    assert!(rig.contents(&rig.segment(A, 0)).len() > LARGE + BLOCK_BYTES);
    rig.start();
    rig.assert_whole(A);
    assert_eq!(rig.contents(&rig.segment(A, 0)).len(), LARGE.next_multiple_of(BLOCK_BYTES));
}

#[test]
fn a_garbled_last_block_is_taken_from_the_checkpoint() {
    let mut rig = two_segments();
    rig.edit(&rig.segment(A, 2), |bytes| bytes[LARGE / BLOCK_BYTES * BLOCK_BYTES..].fill(7));
    rig.start();
    rig.assert_whole(A);
    // The roll makes the file the only copy.
    rig.produce(A, 2 * LARGE);
    rig.stop();
    rig.start();
    rig.assert_whole(A);
}

#[test]
fn damage_between_the_checkpoint_and_the_last_entry_takes_the_partition_offline() {
    // In the base offset and the leader epoch, which the batch's CRC leaves out, and in a record.
    for at in [7, 15, 1000] {
        let mut rig = Rig::new();
        rig.produce(A, LARGE);
        rig.stop();
        rig.start();
        let start = rig.read(A, Offset(0)).unwrap()[0].header.size_bytes;
        rig.produce(A, LARGE);
        rig.cut_power();
        rig.flip(&rig.segment(A, 0), start + at);
        rig.assert_starts_without_a();
        rig.flip(&rig.segment(A, 0), start + at);
        rig.start();
        rig.assert_whole(A);
    }
}

#[test]
fn an_active_segment_that_is_short_or_missing_takes_the_partition_offline() {
    let mut rig = two_segments();
    rig.edit(&rig.segment(A, 2), |bytes| bytes.truncate(BLOCK_BYTES));
    rig.assert_starts_without_a();
    rig.disk.erase(&rig.segment(A, 2));
    rig.assert_starts_without_a();
}

#[test]
fn damage_below_the_checkpoint_refuses_only_the_reads_that_meet_it() {
    let damages: [fn(&Rig); 4] = [
        |rig| rig.flip(&rig.segment(A, 0), 7),
        |rig| rig.flip(&rig.segment(A, 0), 1000),
        |rig| rig.edit(&rig.segment(A, 0), |bytes| bytes.truncate(BLOCK_BYTES)),
        |rig| rig.disk.erase(&rig.segment(A, 0)),
    ];
    for damage in damages {
        let mut rig = two_segments();
        damage(&rig);
        rig.start();
        assert_eq!(rig.read(A, Offset(0)).err(), Some(ReadError::Unreadable));
        rig.produce(A, SMALL);
        assert_eq!(rig.read(A, Offset(2)).unwrap().len(), 2);
    }
}

#[test]
fn a_bad_or_missing_index_is_rebuilt() {
    let mut rig = two_segments();
    let index = rig.segment(A, 0).with_extension("index");
    let original = rig.contents(&index);
    for damage in
        [|rig: &Rig, path: &_| rig.flip(path, 26), |rig: &Rig, path: &_| rig.disk.erase(path)]
    {
        damage(&rig, &index);
        rig.start();
        rig.assert_whole(A);
        assert!(rig.contents(&index) == original);
        rig.stop();
    }
}

#[test]
fn what_a_truncation_or_a_deletion_left_is_removed() {
    let mut rig = two_segments();
    rig.start();
    rig.truncate(A, 1);
    rig.kill();
    assert_eq!(rig.segments(A), [0, 2]);
    rig.start();
    assert_eq!(rig.segments(A), [0]);
    rig.assert_whole(A);

    rig.produce(B, SMALL);
    rig.cut_power();
    rig.deleted.insert(A.topic);
    rig.partitions.clear();
    rig.start();
    assert!(rig.disk.files().iter().all(|(path, _)| path.starts_with(rig.paths.journals())));
}

#[test]
fn entries_that_a_partition_cannot_take_are_held_for_it() {
    let mut rig = two_segments();
    rig.start();
    rig.produce(A, SMALL);
    rig.cut_power();
    rig.disk.broken_suffix.set(Some("2-0.log"));
    rig.start();
    assert_eq!(rig.bounds(A), Err(ReadError::Offline));
    assert!(rig.exists(&rig.paths.held(A)));
    rig.disk.broken_suffix.set(None);
    rig.pass(SECOND);
    rig.assert_whole(A);
    assert!(!rig.exists(&rig.paths.held(A)));
}

#[test]
fn damage_to_held_entries_takes_the_partition_offline() {
    let mut rig = two_segments();
    rig.start();
    rig.produce(A, SMALL);
    rig.cut_power();
    rig.disk.broken_suffix.set(Some("2-0.log"));
    rig.start();
    rig.cut_power();
    rig.disk.broken_suffix.set(None);
    rig.flip(&rig.paths.held(A), 100);
    rig.assert_starts_without_a();
}

#[test]
fn a_name_whose_sync_failed_in_the_replay_is_not_trusted_by_the_owner() {
    for seed in 0..20 {
        let mut rig = Rig::with(seed, |rig| rig.rules.segment_bytes = LARGE as u64 + 100);
        rig.produce(A, LARGE);
        rig.produce(A, 10_000);
        rig.cut_power();
        assert_eq!(rig.segments(A), [0]);
        let (directory, mut failure) = (rig.paths.partition(A), Some(ErrorKind::Other));
        rig.disk.refusal.replace(Some(Box::new(move |path, change| {
            failure.take_if(|_| path == directory && *change == Change::SyncDirectory)
        })));
        rig.start();
        rig.cut_power();
        rig.start();
        rig.assert_whole(A);
    }
}
