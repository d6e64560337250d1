//! What a start may find in a journal.

use corelog_wire::Offset;

use super::rig::{A, B, LARGE, Rig, SECOND, SMALL};
use crate::limits::BLOCK_BYTES;
use crate::{Ack, StorageError};

/// A byte of a frame's header, and one of its body.
const IN_HEADER: usize = 10;
const IN_BODY: usize = 60;

#[track_caller]
fn assert_start_names_the_journal(rig: &mut Rig) {
    let before = rig.contents(&rig.paths.journal(0));
    let error = rig.try_start().unwrap_err();
    assert!(matches!(error, StorageError::Damaged { .. }), "{error}");
    assert_eq!(error.path(), rig.paths.journal(0));
    assert!(rig.contents(&rig.paths.journal(0)) == before);
}

#[test]
fn entries_past_the_checkpoint_are_replayed_under_any_shard_count() {
    let mut rig = Rig::new();
    for shards in [2, 3, 1] {
        for (id, bytes) in [(A, SMALL), (B, LARGE), (A, LARGE), (A, SMALL), (B, SMALL)] {
            rig.produce(id, bytes);
        }
        rig.cut_power();
        rig.config.shards = shards;
        rig.start();
        rig.assert_whole(A);
        rig.assert_whole(B);
    }
    assert!(!rig.exists(&rig.paths.journal(1)) && !rig.exists(&rig.paths.reserve(1)));
}

#[test]
fn a_start_after_a_stop_does_not_search_the_journal_unless_its_mark_is_bad() {
    for is_bad in [false, true] {
        let mut rig = Rig::new();
        rig.produce_many(A, SMALL, 3);
        rig.stop();
        if is_bad {
            rig.flip(&rig.paths.journal(0), rig.config.journal_bytes as usize - BLOCK_BYTES + 20);
        }
        rig.disk.read_bytes.set(0);
        rig.start();
        assert_eq!(rig.disk.read_bytes.get() > rig.config.journal_bytes / 2, is_bad);
        rig.produce(A, SMALL);
        rig.cut_power();
        rig.start();
        rig.assert_whole(A);
    }
}

#[test]
fn a_journal_that_was_cut_and_has_grown_back_to_the_end_of_its_ring_stops_the_start() {
    let mut rig = Rig::new();
    let frame = rig.produce(A, SMALL);
    rig.cut_power();
    let ring_end = rig.config.journal_bytes as usize - BLOCK_BYTES;
    rig.edit(&rig.paths.journal(0), |bytes| {
        bytes.truncate(frame.start);
        bytes.resize(ring_end, 0);
    });
    assert_start_names_the_journal(&mut rig);
}

#[test]
fn an_append_that_follows_the_mark_of_a_stop_is_replayed() {
    let mut rig = Rig::new();
    rig.produce(A, SMALL);
    rig.drain();
    rig.produce(A, SMALL);
    rig.cut_power();
    rig.start();
    rig.assert_whole(A);
}

#[test]
fn a_new_journal_takes_frames_while_it_is_filled_with_zeros() {
    let mut rig = Rig::with(0, |rig| rig.config.journal_bytes = 4 << 20);
    let file = rig.disk.file(&rig.paths.journal(0)).unwrap();
    let ring_end = rig.config.journal_bytes as usize - BLOCK_BYTES;
    let sent = [(); 3].map(|()| rig.send(A, 15_000, Ack::Synced));
    assert!(file.borrow().last_write.end < ring_end, "the start waited for the zeros");
    sent.into_iter().for_each(|sent| assert!(rig.answer(sent).is_ok()));
    rig.produce(B, SMALL);
    while file.borrow().last_write.end < ring_end {
        assert!(rig.executor.step(), "the end of the ring is never written");
    }
    rig.cut_power();
    rig.start();
    rig.assert_whole(A);
    rig.assert_whole(B);
}

#[test]
fn a_bad_last_frame_is_cut() {
    for place in [IN_HEADER, IN_BODY] {
        let mut rig = Rig::new();
        rig.produce(A, SMALL);
        let frame = rig.produce(A, SMALL);
        rig.cut_power();
        rig.flip(&rig.paths.journal(0), frame.start + place);
        rig.acknowledged.remove(&(A, Offset(1)));
        rig.start();
        rig.assert_whole(A);
    }
}

#[test]
fn stale_entries_bring_back_nothing() {
    let mut rig = Rig::new();
    // This keeps all the later frames among those that a start reads.
    rig.produce(B, SMALL);
    rig.produce_many(A, SMALL, 5);
    rig.truncate(A, 2);
    rig.produce(A, SMALL);
    for _ in 0..2 {
        rig.cut_power();
        rig.start();
        rig.assert_whole(A);
        // Around the ring, more than once.
        rig.produce_many(A, SMALL, 150);
    }
}

#[test]
fn a_damaged_frame_whose_records_are_in_the_segment_costs_nothing() {
    let mut rig = Rig::new();
    let frame = rig.produce(A, SMALL);
    rig.produce(A, LARGE);
    rig.cut_power();
    rig.flip(&rig.paths.journal(0), frame.start + IN_BODY);
    rig.start();
    rig.assert_whole(A);
}

#[test]
fn a_damaged_frame_with_the_only_copy_takes_its_partitions_offline() {
    for place in [IN_HEADER, IN_BODY] {
        let mut rig = Rig::new();
        rig.produce(A, SMALL);
        rig.stop();
        rig.start();
        rig.produce(B, SMALL);
        let frame = rig.produce(A, SMALL);
        // No append follows: it is the seal that shows that the frame was synced.
        rig.pass(SECOND);
        rig.cut_power();
        rig.flip(&rig.paths.journal(0), frame.start + place);
        rig.assert_starts_without_a();
        rig.assert_starts_without_a();

        rig.disk.erase(&rig.paths.held(A));
        rig.acknowledged.remove(&(A, Offset(1)));
        rig.start();
        rig.assert_whole(A);
    }
}

#[test]
fn two_damaged_frames_in_a_row_stop_the_start() {
    for followers in [0, 1] {
        let mut rig = Rig::new();
        rig.produce(A, SMALL);
        rig.stop();
        rig.start();
        let frames = [rig.produce(B, SMALL), rig.produce(B, SMALL)];
        rig.produce_many(B, SMALL, followers);
        rig.cut_power();
        frames.iter().for_each(|frame| rig.flip(&rig.paths.journal(0), frame.start + IN_BODY));
        assert_start_names_the_journal(&mut rig);

        rig.disk.erase(&rig.paths.journal(0));
        rig.start();
        rig.assert_whole(A);
        assert_eq!(rig.bounds(B).unwrap().log_end, Offset(0));
    }
}

#[test]
fn a_journal_with_no_intact_frame_is_not_taken_for_an_empty_one() {
    let mut rig = Rig::new();
    let frames = [rig.produce(A, SMALL), rig.produce(A, SMALL)];
    rig.cut_power();
    frames.iter().for_each(|frame| rig.flip(&rig.paths.journal(0), frame.start + IN_BODY));
    assert_start_names_the_journal(&mut rig);
}

#[test]
fn either_copy_of_the_label_will_do() {
    for copy in [0, 1] {
        let mut rig = Rig::new();
        rig.produce(A, SMALL);
        rig.cut_power();
        rig.flip(&rig.paths.journal(0), copy * BLOCK_BYTES);
        rig.start();
        rig.assert_whole(A);
    }
}

#[test]
fn a_journal_without_a_label_or_cut_short_stops_the_start() {
    let damages: [fn(&mut Vec<u8>); 2] =
        [|bytes| bytes[..2 * BLOCK_BYTES].fill(0), |bytes| bytes.truncate(bytes.len() / 2)];
    for damage in damages {
        let mut rig = Rig::new();
        rig.produce(A, SMALL);
        rig.cut_power();
        rig.edit(&rig.paths.journal(0), damage);
        assert_start_names_the_journal(&mut rig);
    }
}

#[test]
fn an_unreadable_journal_stops_the_start() {
    let mut rig = Rig::new();
    rig.produce(A, SMALL);
    rig.cut_power();
    rig.disk.broken_suffix.set(Some(".journal"));
    assert_eq!(rig.try_start().unwrap_err().path(), rig.paths.journal(0));
    rig.disk.broken_suffix.set(None);
    rig.start();
    rig.assert_whole(A);
}

#[test]
fn a_newer_format_stops_the_start() {
    let mut rig = Rig::new();
    rig.produce(A, SMALL);
    rig.stop();
    for path in [rig.paths.journal(0), rig.paths.checkpoint(A, 1)] {
        let original = rig.contents(&path);
        rig.edit(&path, |bytes| {
            bytes[8] += 1;
            let crc = crc32fast::hash(&bytes[..20]);
            bytes[20..24].copy_from_slice(&crc.to_le_bytes());
        });
        let error = rig.try_start().unwrap_err();
        assert!(matches!(error, StorageError::NewerFormat { .. }) && error.path() == path);
        rig.edit(&path, |bytes| *bytes = original);
    }
    rig.start();
    rig.assert_whole(A);
}
