//! When segments roll, and when checkpoints are written.

use futures_util::FutureExt;

use super::rig::{A, LARGE, Rig, SECOND, SMALL, partition};
use crate::limits::DRAIN_AFTER;
use crate::{Ack, AppendError};

#[test]
fn a_segment_rolls_before_the_batch_that_would_overfill_it() {
    let mut rig = Rig::with(0, |rig| rig.rules.segment_bytes = 2500);
    let sent = [(); 5].map(|()| rig.send(A, 1000, Ack::Synced));
    sent.into_iter().for_each(|sent| assert!(rig.answer(sent).is_ok()));
    rig.stop();
    assert_eq!(rig.segments(A), [0, 2, 4]);
    rig.start();
    rig.assert_whole(A);
    let batch_bytes = rig.read(A, Default::default()).unwrap()[0].header.size_bytes;
    assert_eq!(rig.contents(&rig.segment(A, 0)).len(), 2 * batch_bytes);
}

#[test]
fn a_batch_that_fits_no_segment_rolls_none() {
    let mut rig = Rig::with(0, |rig| rig.rules.segment_bytes = 2500);
    rig.produce(A, SMALL);
    assert_eq!(rig.try_produce(A, LARGE), Err(AppendError::LargerThanSegment));
    rig.produce(A, SMALL);
    rig.stop();
    assert_eq!(rig.segments(A), [0]);
}

#[test]
fn a_segment_rolls_by_the_age_of_its_first_batch_across_a_restart() {
    let mut rig = Rig::with(0, |rig| rig.rules.segment_ms = 10_000);
    for _ in 0..4 {
        rig.produce(A, SMALL);
        rig.stop();
        rig.start();
        rig.pass(6 * SECOND);
    }
    assert_eq!(rig.segments(A), [0, 2]);
    rig.assert_whole(A);
}

#[test]
fn a_clock_that_steps_back_does_not_strand_an_append_that_waits_for_a_roll() {
    let mut rig = Rig::with(0, |rig| rig.rules.segment_ms = 1000);
    rig.produce(A, SMALL);
    rig.pass(2 * SECOND);
    let sent = rig.send(A, SMALL, Ack::Synced);
    rig.executor.clock_step_ms.set(-5000);
    rig.pass(SECOND);
    assert!(sent.is_answered());
}

#[test]
fn an_idle_shard_checkpoints_everything_and_then_sleeps() {
    let mut rig = Rig::new();
    rig.produce(A, SMALL);
    rig.pass(DRAIN_AFTER + SECOND);
    assert!(!rig.executor.step(), "a timer or a task is still running");
    rig.cut_power();
    rig.disk.erase(&rig.paths.journal(0));
    rig.start();
    rig.assert_whole(A);
}

#[test]
fn a_drain_ends_although_appends_go_on() {
    let mut rig = Rig::with(0, |rig| {
        rig.partitions = (0..20).map(partition).collect();
        (rig.config.journal_bytes, rig.config.replay_bytes) = (4 << 20, 4 << 20);
    });
    for round in 0..100 {
        let sent: Vec<_> = rig.partitions.iter().map(|&id| rig.send(id, 10, Ack::Synced)).collect();
        sent.into_iter().for_each(|sent| assert!(rig.answer(sent).is_ok()));
        if round == 0 {
            assert!(rig.store(A).drain().now_or_never().is_none());
        }
    }
    rig.pass(SECOND);
    // One for the drain, and at most one for the part of a lap that the rounds take.
    let writes = rig.disk.file(&rig.paths.checkpoint(A, 1)).unwrap().borrow().writes;
    assert!((1..=2).contains(&writes), "{writes} checkpoints");
}
