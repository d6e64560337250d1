//! A disk with no space, under a running node and at a start.

use std::io::ErrorKind;

use super::rig::{A, B, LARGE, Rig, SECOND, SMALL, partition};
use crate::disk::Change;
use crate::{Ack, AppendError};

/// A crashed node whose journal a burst has all but filled, with records that are nowhere else.
fn with_a_full_journal() -> Rig {
    let mut rig = Rig::with(0, |rig| rig.partitions = (0..20).map(partition).collect());
    let sent: Vec<_> =
        (0..19).map(|index| rig.send(partition(index), 10_000, Ack::Synced)).collect();
    sent.into_iter().for_each(|sent| assert!(rig.answer(sent).is_ok()));
    rig.cut_power();
    let written = rig.disk.file(&rig.paths.journal(0)).unwrap().borrow().last_write.end;
    assert!(written as u64 > rig.config.journal_bytes / 4 * 3);
    assert!(rig.partitions.iter().all(|&id| rig.segments(id).is_empty()));
    rig
}

#[test]
fn a_start_with_no_byte_free_replays_a_full_journal_into_the_reserve() {
    let mut rig = with_a_full_journal();
    rig.disk.leave_free(Some(0));
    rig.start();
    rig.partitions.iter().for_each(|&id| rig.assert_whole(id));
    assert_eq!(rig.try_produce(A, SMALL), Err(AppendError::DiskFull));
    rig.cut_power();
    rig.start();
    rig.disk.leave_free(None);
    rig.produce(A, SMALL);
    rig.partitions.iter().for_each(|&id| rig.assert_whole(id));
}

#[test]
fn a_first_start_with_peers_and_no_byte_free_makes_its_roster_in_the_reserve() {
    let mut rig = Rig::new();
    rig.produce(A, SMALL);
    rig.stop();
    rig.disk.leave_free(Some(0));
    rig.config.has_peers = true;
    rig.start();
    rig.assert_whole(A);
    assert!(rig.exists(&rig.paths.enrolled(A)));
}

#[test]
fn a_start_with_no_byte_free_and_no_reserve_stops_and_loses_nothing() {
    let mut rig = with_a_full_journal();
    rig.disk.erase(&rig.paths.reserve(0));
    rig.disk.leave_free(Some(0));
    assert!(rig.try_start().unwrap_err().is_full());
    rig.disk.leave_free(None);
    rig.start();
    rig.partitions.iter().for_each(|&id| rig.assert_whole(id));
}

#[test]
fn a_full_disk_refuses_appends_serves_reads_and_goes_on_with_a_new_reserve() {
    let mut rig = Rig::new();
    rig.produce(A, SMALL);
    rig.pass(SECOND);
    rig.disk.leave_free(Some(0));
    assert_eq!(rig.try_produce(A, SMALL), Err(AppendError::DiskFull));
    rig.pass(SECOND);
    assert_eq!(rig.segments(A), [0], "the journal is emptied into the reserve");
    assert!(!rig.exists(&rig.paths.reserve(0)));
    rig.assert_whole(A);
    rig.disk.leave_free(None);
    rig.produce(A, LARGE);
    rig.pass(SECOND);
    assert!(rig.exists(&rig.paths.reserve(0)));
    rig.assert_whole(A);
}

#[test]
fn a_reserve_that_a_recovery_took_is_made_again() {
    let mut rig = Rig::new();
    rig.disk.erase(&rig.paths.reserve(0));
    rig.disk.leave_free(Some(0));
    assert_eq!(rig.try_produce(A, SMALL), Err(AppendError::DiskFull));
    rig.disk.leave_free(None);
    rig.pass(SECOND);
    rig.produce(A, SMALL);
    rig.pass(SECOND);
    assert!(rig.exists(&rig.paths.reserve(0)));
}

#[test]
fn a_write_that_stays_without_space_holds_up_no_answer_and_no_deletion() {
    let mut rig = Rig::new();
    rig.produce(B, SMALL);
    rig.disk.erase(&rig.paths.reserve(0));
    let sent = rig.send(A, LARGE, Ack::Synced);
    rig.disk.leave_free(Some(0));
    assert_eq!(rig.answer(sent), Err(AppendError::DiskFull));
    rig.assert_whole(B);
    rig.executor.finish(rig.store(A).delete(A.topic, 0..2));
}

#[test]
fn a_small_batch_does_not_overtake_one_that_was_refused() {
    let mut rig = Rig::new();
    rig.disk.leave_free(Some(rig.config.min_free_bytes + LARGE as u64 / 2));
    let sent = [LARGE, SMALL].map(|bytes| rig.send(A, bytes, Ack::Synced));
    assert_eq!(sent.map(|sent| rig.answer(sent)), [Err(AppendError::DiskFull); 2]);
    rig.pass(SECOND);
    assert!(rig.try_produce(A, SMALL).is_ok());
}

#[test]
fn a_journal_keeps_its_size_when_the_new_one_has_no_room() {
    let mut rig = Rig::new();
    rig.stop();
    let old_bytes = rig.config.journal_bytes;
    rig.config.journal_bytes *= 2;
    rig.disk.leave_free(Some(old_bytes));
    rig.start();
    rig.produce(A, SMALL);
    assert_eq!(rig.contents(&rig.paths.journal(0)).len() as u64, old_bytes);
    rig.cut_power();
    rig.start();
    rig.assert_whole(A);
}

#[test]
fn the_old_journal_is_not_used_once_the_new_one_has_its_name() {
    let mut rig = Rig::new();
    rig.stop();
    rig.config.journal_bytes *= 2;
    let mut is_renamed = false;
    rig.disk.refusal.replace(Some(Box::new(move |_, change| {
        is_renamed |= matches!(change, Change::RenameTo(_));
        (is_renamed && *change == Change::SyncDirectory).then_some(ErrorKind::StorageFull)
    })));
    assert!(rig.try_start().unwrap_err().is_full());
}
