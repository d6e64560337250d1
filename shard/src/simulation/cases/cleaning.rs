//! Retention and compaction: when each is due, and what each does on a bad day.

use bytes::Bytes;
use corelog_wire::batch::BatchBuilder;
use corelog_wire::compression::Compression;
use corelog_wire::{LeaderEpoch, Offset, ProducerId};
use futures_util::FutureExt;

use super::rig::{A, B, LARGE, Rig, SECOND, SMALL};
use crate::{
    Ack, AppendError, Compacted, Compaction, Headroom, Oversize, Read, ReadError, Retention,
    Scheduler, Transfer,
};

pub const EAGER: Compaction = Compaction {
    min_lag_ms: 0,
    max_lag_ms: i64::MAX,
    tombstone_ms: i64::MAX,
    min_dirty_ratio: 0.0,
    segment_bytes: 1 << 20,
};
const NO_FLOOR: Offset = Offset(i64::MAX);
const EVERYTHING: Retention = Retention { max_age_ms: None, max_bytes: Some(0) };

/// Each batch gets a segment of its own.
fn rolling() -> Rig {
    Rig::with(0, |rig| rig.rules.segment_ms = -1)
}

impl Rig {
    /// One batch with a record for each letter. A capital is the tombstone of its small letter.
    pub fn put(&mut self, keys: &str) {
        let mut builder = BatchBuilder::new(Compression::None);
        for key in keys.bytes() {
            let value = [key; 3000];
            let value = key.is_ascii_lowercase().then_some(&value[..]);
            builder.push(self.executor.now_ms(), Some(&[key.to_ascii_lowercase()]), value, &[]);
        }
        self.answer(self.send_batch(A, builder.finish(), Ack::Synced)).unwrap();
    }

    pub fn put_each(&mut self, batches: &[&str]) {
        batches.iter().for_each(|keys| self.put(keys));
    }

    pub fn keys(&self) -> String {
        let batches = self.read(A, self.start_of_a()).unwrap();
        let records = batches.iter().flat_map(|batch| batch.records().unwrap());
        let letter =
            |key: u8, value: Option<Bytes>| value.map_or(key.to_ascii_uppercase(), |_| key);
        records.map(|record| letter(record.key.unwrap()[0], record.value) as char).collect()
    }

    fn start_of_a(&self) -> Offset {
        self.bounds(A).unwrap().log_start
    }

    pub fn compact(&self, rules: Compaction) -> Option<Compacted> {
        self.compact_with_floor(rules, NO_FLOOR)
    }

    fn compact_with_floor(&self, rules: Compaction, floor: Offset) -> Option<Compacted> {
        let store = self.store(A);
        self.executor.finish(async move { store.compact(A, rules, floor, &|| true).await })
    }

    fn retain(&self, retention: Retention) {
        let store = self.store(A);
        self.executor.finish(async move { store.retain(A, retention).await });
    }
}

#[test]
fn retention_by_size_leaves_at_least_that_much_and_stays_below_the_high_watermark() {
    let mut rig = rolling();
    rig.produce_many(A, 1000, 6);
    rig.retain(Retention { max_age_ms: None, max_bytes: Some(3500) });
    assert_eq!(rig.start_of_a(), Offset(2));
    rig.store(A).set_replicated(A, Some(Offset(3)));
    rig.retain(EVERYTHING);
    rig.stop();
    assert_eq!(rig.segments(A), [3, 4, 5]);
}

#[test]
fn an_expired_active_segment_is_rolled_and_offsets_go_on() {
    let mut rig = Rig::new();
    let retention = Retention { max_age_ms: Some(10_000), max_bytes: None };
    rig.put("ab");
    rig.pass(9 * SECOND);
    rig.retain(retention);
    assert_eq!(rig.keys(), "ab");
    rig.pass(2 * SECOND);
    rig.retain(retention);
    rig.cut_power();
    rig.start();
    assert_eq!((rig.start_of_a(), rig.segments(A)), (Offset(2), vec![]));
    assert_eq!(rig.try_produce(A, SMALL), Ok(Offset(2)));
}

#[test]
fn retention_forgets_idle_producers() {
    let mut rig = Rig::with(0, |rig| rig.config.producer_expiration = SECOND);
    let send = |rig: &mut Rig, sequence| {
        let mut builder = BatchBuilder::new(Compression::None).producer(ProducerId(1), 0, sequence);
        builder.push(0, None, None, &[]);
        rig.answer(rig.send_batch(A, builder.finish(), Ack::Synced))
    };
    send(&mut rig, 0).unwrap();
    rig.retain(Retention::default());
    assert!(matches!(send(&mut rig, 9), Err(AppendError::Sequence(_))));
    rig.pass(2 * SECOND);
    rig.retain(Retention::default());
    assert_eq!(send(&mut rig, 9), Ok(Offset(1)));
}

#[test]
fn a_read_in_flight_outlives_the_removal_of_its_segment() {
    for transfer in [Transfer::Checked, Transfer::Splice] {
        let mut rig = Rig::new();
        rig.produce_many(A, LARGE, 5);
        rig.rules.segment_ms = -1;
        rig.produce(A, SMALL);
        let (store, oversize) = (rig.store(A), Oversize::Allow);
        let read = Read { partition: A, offset: Offset(0), max_bytes: 1 << 20, oversize, transfer };
        let mut reading = async move { store.read(read).await }.boxed_local();
        let early = (&mut reading).now_or_never();
        let deleted = rig.store(A).delete_records(A, None);
        rig.pass(SECOND);
        assert_eq!((rig.start_of_a(), rig.segments(A)[0]), (Offset(6), 0));
        assert!(early.unwrap_or_else(|| rig.executor.finish(reading)).unwrap().bytes() > LARGE);
        assert_eq!(rig.executor.finish(deleted), Ok(Offset(6)));
        assert!(!rig.segments(A).contains(&0));
    }
}

#[test]
fn retention_frees_space_although_the_partitions_own_writer_has_found_none() {
    let mut rig = rolling();
    rig.produce_many(A, LARGE, 20);
    rig.rules.segment_ms = i64::MAX;
    let _stuck = rig.send(A, LARGE, Ack::Synced);
    rig.disk.erase(&rig.paths.reserve(0));
    rig.disk.leave_free(Some(0));
    rig.pass(SECOND);
    assert_eq!(rig.try_produce(B, SMALL), Err(AppendError::DiskFull));
    rig.retain(Retention { max_age_ms: None, max_bytes: Some(1) });
    rig.pass(SECOND);
    assert_eq!((rig.start_of_a(), rig.segments(A)), (Offset(19), vec![19]));
    assert_eq!(rig.bounds(A).unwrap().high_watermark, Offset(21));
}

#[test]
fn retention_passes_over_a_partition_whose_checkpoint_waits_for_space() {
    let mut rig = rolling();
    rig.produce_many(A, SMALL, 3);
    rig.rules.segment_ms = i64::MAX;
    rig.stop();
    rig.start();
    // It fits the segment's last block, but makes the checkpoint one block longer.
    rig.produce(A, 3850);
    rig.disk.erase(&rig.paths.reserve(0));
    rig.disk.leave_free(Some(0));
    rig.pass(40 * SECOND);
    rig.retain(Retention { max_age_ms: None, max_bytes: Some(1) });
    assert_eq!(rig.start_of_a(), Offset(0));
    rig.disk.leave_free(None);
    rig.pass(SECOND);
    rig.retain(Retention { max_age_ms: None, max_bytes: Some(1) });
    assert_eq!(rig.start_of_a(), Offset(2));
}

#[test]
fn the_nodes_own_records_go_on_when_produces_are_refused() {
    let mut rig = Rig::new();
    rig.disk.leave_free(Some(rig.config.min_free_bytes - 1));
    assert_eq!(rig.try_produce(A, SMALL), Err(AppendError::DiskFull));
    rig.rules.headroom = Headroom::Use;
    rig.produce(A, SMALL);
    rig.disk.leave_free(Some(rig.config.min_free_bytes / 4));
    assert_eq!(rig.try_produce(A, SMALL), Err(AppendError::DiskFull));
}

#[test]
fn a_log_start_beyond_a_journal_that_was_given_up_hides_no_later_record() {
    let mut rig = Rig::new();
    rig.produce(A, SMALL);
    rig.stop();
    rig.start();
    rig.produce_many(A, SMALL, 3);
    assert_eq!(rig.executor.finish(rig.store(A).delete_records(A, None)), Ok(Offset(4)));
    rig.cut_power();
    rig.disk.erase(&rig.paths.journal(0));
    rig.acknowledged.clear();
    rig.start();
    rig.produce_many(A, SMALL, 5);
    rig.cut_power();
    rig.start();
    assert_eq!(rig.start_of_a(), Offset(1));
    rig.assert_whole(A);
}

#[test]
fn a_map_of_any_size_gives_the_same_log_in_one_segment() {
    for (key_map_bytes, passes) in [(0, 8), (64, 3), (1 << 20, 1)] {
        let mut rig = Rig::with(0, |rig| {
            (rig.rules.segment_ms, rig.config.key_map_bytes) = (-1, key_map_bytes);
        });
        rig.put_each(&["abc", "ad", "bba", "e", "a"]);
        assert_eq!(rig.compact(EAGER).unwrap().passes, passes);
        assert_eq!((rig.keys().as_str(), rig.compact(EAGER)), ("cdbaea", None));
        rig.stop();
        assert_eq!(rig.segments(A), [0, 9]);
    }
}

#[test]
fn a_tombstone_stays_for_its_time_after_the_first_pass_and_the_log_still_reaches_its_end() {
    let mut rig = rolling();
    let rules = Compaction { tombstone_ms: 10_000, ..EAGER };
    rig.put_each(&["ab", "A", "c"]);
    rig.pass(20 * SECOND);
    rig.compact(rules).unwrap();
    rig.cut_power();
    rig.start();
    rig.pass(9 * SECOND);
    assert_eq!((rig.compact(rules), rig.keys().as_str()), (None, "bAc"));
    rig.pass(SECOND);
    rig.compact(rules).unwrap();
    assert_eq!((rig.compact(rules), rig.keys().as_str()), (None, "bc"));
    assert_eq!(rig.read(A, Offset(2)).unwrap()[0].header.record_count, 0);
}

#[test]
fn tombstones_go_only_below_the_floor_and_each_rise_of_it_makes_the_partition_due_once() {
    let mut rig = rolling();
    let rules = Compaction { tombstone_ms: 0, ..EAGER };
    rig.put_each(&["ab", "A", "B", "c"]);
    for (floor, keys) in [(0, "ABc"), (3, "Bc"), (4, "c")] {
        rig.compact_with_floor(rules, Offset(floor)).unwrap();
        assert_eq!(rig.keys(), keys);
        assert_eq!(rig.store(A).compaction_due(A, &rules, Offset(floor)), None);
    }
}

#[test]
fn the_first_batch_of_each_leader_epoch_and_the_last_one_covered_stay_as_empty_ones() {
    let mut rig = rolling();
    for (epoch, keys) in [(0, "a"), (0, "a"), (3, "a"), (3, "a"), (3, "A"), (3, "b")] {
        rig.epoch = LeaderEpoch(epoch);
        rig.put(keys);
    }
    while rig.compact(Compaction { tombstone_ms: 0, ..EAGER }).is_some() {}
    let headers = rig.read(A, Offset(0)).unwrap().into_iter().map(|batch| batch.header);
    let left: Vec<_> =
        headers.map(|h| (h.base_offset.0, h.leader_epoch.0, h.record_count)).collect();
    assert_eq!(left, [(0, 0, 0), (2, 3, 0), (4, 3, 0), (5, 3, 1)]);
}

#[test]
fn the_lags_the_dirty_ratio_and_the_high_watermark_say_what_is_due() {
    let mut rig = rolling();
    let rules = Compaction { min_lag_ms: 5000, max_lag_ms: 60_000, min_dirty_ratio: 0.5, ..EAGER };
    rig.put_each(&["abcd", "a"]);
    assert_eq!(rig.compact(rules), None);
    rig.pass(6 * SECOND);
    rig.put_each(&["b", "c"]);
    rig.compact(rules).unwrap();
    assert_eq!(rig.keys(), "bcdabc");
    rig.pass(6 * SECOND);
    assert_eq!(rig.compact(rules), None);
    rig.pass(60 * SECOND);
    rig.store(A).set_replicated(A, Some(Offset(6)));
    rig.compact(rules).unwrap();
    rig.store(A).set_replicated(A, None);
    assert_eq!(rig.keys(), "cdabc");
    rig.compact(rules).unwrap();
    assert_eq!(rig.keys(), "dabc");
}

#[test]
fn damage_stops_compaction_and_nothing_is_dropped() {
    // A batch's base offset, which its CRC leaves out, and a value.
    for at in [7, 1000] {
        let mut rig = rolling();
        rig.put_each(&["ab", "a", "b", "c"]);
        rig.flip(&rig.segment(A, 2), at);
        assert_eq!(rig.compact(EAGER), None);
        assert_eq!(rig.store(A).compaction_due(A, &EAGER, NO_FLOOR), None);
        rig.stop();
        assert_eq!(rig.segments(A), [0, 2, 3, 4]);
        rig.flip(&rig.segment(A, 2), at);
        rig.start();
        rig.compact(EAGER).unwrap();
        assert_eq!(rig.keys(), "abc");
    }
}

#[test]
fn compaction_gives_way_before_it_fills_the_disk() {
    let mut rig = rolling();
    rig.put_each(&["abcdefghijklmnopqrst", "a", "b"]);
    rig.disk.leave_free(Some(rig.config.min_free_bytes + (80 << 10)));
    assert_eq!(rig.compact(EAGER), None);
    assert!(rig.disk.enospc_count.get() == 0 && rig.segments(A).len() <= 3);
    rig.disk.leave_free(None);
    rig.compact(EAGER).unwrap();
    assert_eq!(rig.keys(), "bcdefghijklmnopqrstab");
}

#[test]
fn a_crash_at_any_step_of_a_compaction_leaves_the_old_or_the_new_and_no_other_file() {
    let mut outcomes = std::collections::BTreeSet::new();
    for steps in 0..250 {
        let mut rig = Rig::with(steps, |rig| rig.rules.segment_ms = -1);
        rig.put_each(&["ab", "a", "B", "c"]);
        let store = rig.store(A);
        rig.executor.start(async move {
            store.compact(A, EAGER, NO_FLOOR, &|| true).await;
        });
        for _ in 0..steps {
            rig.executor.step();
        }
        rig.cut_power();
        rig.start();
        outcomes.insert((rig.keys(), rig.segments(A)));
    }
    let expected = [("aBc".to_owned(), vec![0, 4]), ("abaBc".to_owned(), vec![0, 2, 3, 4])];
    assert_eq!(outcomes, expected.into());
}

#[test]
fn a_checkpoint_from_before_a_compaction_does_not_remove_its_output() {
    let mut rig = rolling();
    rig.put_each(&["a", "a", "b"]);
    rig.stop();
    let paths = [0, 1].map(|copy| rig.paths.checkpoint(A, copy));
    let old = rig.contents(&paths[0]);
    rig.start();
    rig.compact(EAGER).unwrap();
    rig.stop();
    paths.iter().for_each(|path| rig.edit(path, |bytes| bytes.clone_from(&old)));
    rig.assert_starts_without_a();
    rig.start();
    assert_eq!(rig.read(A, Offset(0)).err(), Some(ReadError::Offline));
}
