//! A node with peers that has lost records: it starts, knows it, and keeps what it can.

use corelog_wire::{Offset, PartitionId};

use super::rig::{A, B, LARGE, Rig, SECOND, SMALL};
use crate::limits::{BLOCK_BYTES, TORN_WRITE_PAUSE};
use crate::{AppendError, ReadError, Scheduler};

/// Killed with 60 checkpointed records of [`A`], the last 20 in its active segment, and 5 more in
/// the journal. [`B`] has one, in the journal only.
fn killed(seed: u64) -> Rig {
    let mut rig =
        Rig::with(seed, |rig| (rig.config.has_peers, rig.rules.segment_bytes) = (true, 40 * 1080));
    rig.produce_many(A, 1000, 60);
    // A power cut might take the index, by which a part of a segment is kept.
    rig.drain();
    rig.start();
    rig.produce_many(A, SMALL, 4);
    rig.produce(A, LARGE);
    rig.produce(B, SMALL);
    rig.pass(SECOND);
    rig.cut_power();
    assert_eq!(rig.segments(A), [0, 40]);
    rig
}

type Fault = fn(&Rig);

/// Each with the records of [`A`] that are left, and whether [`B`] is hit too.
const FAULTS: [(Fault, i64, bool); 9] = [
    (|rig| rig.disk.erase(&rig.paths.journal(0)), 60, true),
    (|rig| rig.disk.erase(&rig.paths.journals()), 60, true),
    (|rig| rig.edit(&rig.paths.journal(0), |bytes| bytes.truncate(100_000)), 60, true),
    (|rig| rig.edit(&rig.paths.journal(0), |bytes| bytes[..2 * BLOCK_BYTES].fill(0)), 60, true),
    (|rig| rig.flip(&rig.segment(A, 40), 30_000), 60, false),
    (|rig| rig.edit(&rig.segment(A, 40), |bytes| bytes.truncate(5500)), 45, false),
    (|rig| rig.disk.erase(&rig.segment(A, 40)), 40, false),
    (|rig| (0..2).for_each(|copy| rig.flip(&rig.paths.checkpoint(A, copy), 40)), 0, false),
    (|rig| rig.disk.erase(&rig.paths.partition(A)), 0, false),
];

impl Rig {
    /// Returns the end of what is kept, all of which it serves.
    fn salvage(&mut self, id: PartitionId) -> Offset {
        let store = self.store(id);
        self.executor.finish(async move { store.salvage(id).await }).unwrap();
        self.store(id).set_replicated(id, None);
        let end = self.bounds(id).unwrap().log_end;
        self.acknowledged.retain(|&(of, at), _| of != id || at < end);
        self.assert_whole(id);
        end
    }

    fn is_lost(&self, id: PartitionId) -> bool {
        self.store(id).is_lost(id)
    }
}

#[test]
fn a_loss_is_known_at_every_start_until_the_longest_good_prefix_has_been_salvaged() {
    for (row, (fault, left, hits_b)) in FAULTS.into_iter().enumerate() {
        let mut rig = killed(0);
        fault(&rig);
        let before = rig.files_in(&rig.paths.partition(A));
        for _ in 0..2 {
            rig.start();
            assert_eq!((rig.is_lost(A), rig.is_lost(B)), (true, hits_b), "row {row}");
            assert_eq!(rig.try_produce(A, SMALL), Err(AppendError::Offline));
            rig.pass(SECOND);
            rig.cut_power();
        }
        assert!(rig.files_in(&rig.paths.partition(A)) == before, "row {row} changed the evidence");
        rig.start();
        assert_eq!(rig.salvage(A), Offset(left), "row {row}");
        assert_eq!(rig.salvage(B), Offset(i64::from(!hits_b)), "row {row}");
        rig.produce_many(A, LARGE, 3);
        rig.cut_power();
        rig.start();
        rig.assert_whole(A);
        rig.assert_whole(B);
    }
}

#[test]
fn no_byte_of_a_segment_is_destroyed_until_the_replica_is_in_sync() {
    for (fault, ..) in FAULTS {
        let mut rig = killed(0);
        fault(&rig);
        let before = rig.files_in(&rig.paths.partition(A));
        rig.start();
        rig.salvage(A);
        rig.salvage(B);
        rig.produce_many(A, LARGE, 3);
        rig.stop();
        rig.start();
        let after = rig.files_in("/".as_ref());
        for (path, bytes) in before.iter().filter(|(path, _)| path.extension().unwrap() == "log") {
            assert!(after.iter().any(|(_, kept)| kept == bytes), "{path:?} is gone or changed");
        }
        rig.store(A).discard_aside(rig.store(A).salvaged().into_iter().collect());
        rig.pass(SECOND);
        assert_eq!(rig.files_in(&rig.paths.lost()).len(), 0);
    }
}

#[test]
fn a_crash_at_any_step_of_a_start_or_a_salvage_hides_no_loss() {
    for (fault, left, _) in FAULTS {
        for steps in (0..240).step_by(8) {
            let mut rig = killed(steps);
            fault(&rig);
            rig.start_for(2 * steps);
            rig.cut_power();
            rig.start();
            assert!(rig.is_lost(A));
            let store = rig.store(A);
            rig.executor.start(async move { store.salvage(A).await.unwrap() });
            for _ in 0..steps {
                rig.executor.step();
            }
            rig.cut_power();
            rig.start();
            // A power cut may take an index, and with it the marks inside a segment that is cut.
            let end = rig.salvage(A).0;
            assert!(end == left || (end, left) == (40, 45), "{end} records are left");
        }
    }
}

#[test]
fn a_directory_that_vanishes_after_a_clean_stop_is_missed_but_a_removed_one_is_not() {
    let mut rig = killed(0);
    rig.start();
    let store = rig.store(B);
    rig.executor.finish(store.remove(vec![B]));
    rig.executor.finish(async move { store.forget_removed().await });
    rig.stop();
    rig.disk.erase(&rig.paths.topics());
    rig.start();
    assert_eq!((rig.is_lost(A), rig.is_lost(B)), (true, false));
}

#[test]
fn a_start_without_peers_does_not_pass_over_the_mark_of_a_loss() {
    let mut rig = killed(0);
    rig.disk.erase(&rig.paths.journal(0));
    rig.start();
    rig.cut_power();
    // The operator lets one partition go on from its checkpoint.
    rig.disk.erase(&rig.paths.loss_mark(B));
    rig.acknowledged.remove(&(B, Offset(0)));
    rig.config.has_peers = false;
    rig.assert_starts_without_a();
}

#[test]
fn a_start_without_peers_misses_a_directory_that_the_roster_lists() {
    let mut rig = killed(0);
    rig.start();
    rig.stop();
    rig.disk.erase(&rig.paths.partition(A));
    rig.config.has_peers = false;
    rig.assert_starts_without_a();
}

#[test]
fn fewer_or_more_shards_lose_no_journal() {
    let mut rig = killed(0);
    for shards in [3, 1, 2] {
        rig.config.shards = shards;
        rig.start();
        rig.produce(A, SMALL);
        rig.assert_whole(A);
        rig.assert_whole(B);
        rig.cut_power();
    }
}

#[test]
fn a_truncation_that_meets_damage_is_a_loss_and_the_journals_old_entries_stay_void() {
    let mut rig = killed(0);
    rig.start();
    rig.produce(B, SMALL);
    rig.produce(A, SMALL);
    rig.flip(&rig.segment(A, 0), 30 * 1070 + 100);
    assert!(rig.executor.finish(rig.store(A).truncate(A, Offset(30))).is_err());
    rig.pass(SECOND);
    assert!(rig.is_lost(A));
    assert_eq!(rig.salvage(A), Offset(30));
    rig.produce(A, SMALL);
    rig.cut_power();
    rig.start();
    rig.assert_whole(A);
}

#[test]
fn a_replica_that_the_metadata_lists_only_after_the_start_gets_its_files() {
    let mut rig = killed(0);
    rig.partitions = vec![B];
    rig.start();
    rig.partitions = vec![B, A];
    rig.store(A).claim(A, true);
    assert_eq!(rig.bounds(A), Err(ReadError::Offline));
    rig.pass(SECOND);
    // Nothing has said that its records are committed.
    assert_eq!(rig.bounds(A).unwrap().high_watermark, Offset(0));
    rig.store(A).set_replicated(A, None);
    rig.assert_whole(A);
}

#[test]
fn a_replica_that_is_moved_back_to_a_node_without_peers_gets_its_files() {
    let mut rig = killed(0);
    (rig.partitions, rig.config.has_peers) = (vec![B], false);
    rig.start();
    rig.partitions = vec![B, A];
    rig.store(A).claim(A, false);
    rig.pass(SECOND);
    rig.assert_whole(A);
}

#[test]
fn a_start_that_cuts_a_torn_write_lets_the_other_nodes_go_first() {
    let mut rig = killed(0);
    let timed_start = |rig: &mut Rig| {
        let began = rig.executor.uptime();
        rig.start();
        rig.executor.uptime() - began
    };
    assert!(timed_start(&mut rig) < TORN_WRITE_PAUSE);
    let last = rig.produce(B, SMALL);
    rig.cut_power();
    rig.flip(&rig.paths.journal(0), last.start + 100);
    assert!(timed_start(&mut rig) >= TORN_WRITE_PAUSE);
    assert!(!rig.is_lost(B));
}
