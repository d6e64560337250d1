//! When an append is answered, and when readers see it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use corelog_wire::Offset;
use corelog_wire::batch::{Batch, BatchBuilder};
use corelog_wire::compression::Compression;
use tokio::sync::oneshot;

use super::rig::{A, Rig, SECOND, SMALL};
use crate::{Ack, Append, AppendError, Placement, Watch};

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Watch for Wakes {
    fn changed(&self) {
        self.0.fetch_add(1, Relaxed);
    }
}

fn watch(rig: &Rig, seen: i64, wakes: &Arc<Wakes>) {
    rig.store(A).watch(A, Offset(seen), Arc::<Wakes>::downgrade(wakes));
}

#[test]
fn the_high_watermark_holds_back_readers_watchers_and_replicated_answers() {
    let (mut rig, wakes) = (Rig::new(), Arc::<Wakes>::default());
    rig.store(A).set_replicated(A, Some(Offset(0)));
    watch(&rig, 0, &wakes);
    let [first, second] = [(); 2].map(|()| rig.send(A, SMALL, Ack::Replicated));
    rig.produce(A, SMALL);
    let bounds = rig.bounds(A).unwrap();
    assert_eq!((bounds.high_watermark, bounds.durable_end), (Offset(0), Offset(3)));
    assert!(!first.is_answered() && rig.read(A, Offset(0)).unwrap().is_empty());
    assert_eq!(wakes.0.load(Relaxed), 0);

    rig.store(A).set_replicated(A, Some(Offset(1)));
    assert!(first.is_answered() && !second.is_answered());
    assert_eq!((wakes.0.load(Relaxed), rig.read(A, Offset(0)).unwrap().len()), (1, 1));
    watch(&rig, 0, &wakes);
    assert_eq!(wakes.0.load(Relaxed), 2, "a watcher that is behind is told at once");

    rig.store(A).set_replicated(A, None);
    assert_eq!((rig.answer(first), rig.answer(second)), (Ok(Offset(0)), Ok(Offset(1))));
    rig.assert_whole(A);
}

#[test]
fn replicas_that_are_ahead_do_not_stand_in_for_the_sync() {
    let mut rig = Rig::new();
    let sent = rig.send(A, SMALL, Ack::Replicated);
    rig.store(A).set_replicated(A, Some(Offset(1)));
    assert!(!sent.is_answered());
    assert_eq!(rig.bounds(A).unwrap().high_watermark, Offset(0));
    assert_eq!(rig.answer(sent), Ok(Offset(0)));
}

#[test]
fn a_replica_that_joins_before_the_sync_is_waited_for() {
    let rig = Rig::new();
    let sent = rig.send(A, SMALL, Ack::Replicated);
    rig.store(A).set_replicated(A, Some(Offset(0)));
    rig.pass(SECOND);
    assert!(!sent.is_answered());
}

#[test]
fn a_truncation_refuses_the_unreplicated_appends_that_it_cuts() {
    let mut rig = Rig::new();
    rig.store(A).set_replicated(A, Some(Offset(0)));
    let [kept, cut] = [(); 2].map(|()| rig.send(A, SMALL, Ack::Replicated));
    rig.truncate(A, 1);
    assert_eq!(rig.answer(cut), Err(AppendError::Truncated));
    assert!(!kept.is_answered());
    rig.store(A).set_replicated(A, Some(Offset(1)));
    assert_eq!(rig.answer(kept), Ok(Offset(0)));
    rig.assert_whole(A);
}

#[test]
fn a_follower_takes_nothing_that_waited_behind_a_refused_batch() {
    // Every batch but the first waits for a roll.
    let rig = Rig::with(0, |rig| rig.rules.segment_bytes = 100);
    let store = rig.store(A);
    store.follow_progress(A, true);
    let copy = |offset| {
        let mut builder = BatchBuilder::new(Compression::None);
        builder.push(0, None, Some(b"value"), &[]);
        let mut batch = Batch::parse(builder.finish()).unwrap();
        batch.header.base_offset = Offset(offset);
        let (placement, ack, rules) = (Placement::AsGiven, Ack::Synced, rig.rules);
        let append = Append { partition: A, batch, placement, ack, rules, transaction: None };
        store.append(vec![append], oneshot::channel().0);
    };
    copy(0);
    store.refuse_copies(A, &"the batch at offset 1 is damaged");
    copy(2);
    assert!(store.take_change(A));
    rig.pass(SECOND);
    assert_eq!(rig.bounds(A).unwrap().log_end, Offset(1));
    copy(1);
    rig.pass(SECOND);
    assert_eq!(rig.bounds(A).unwrap().durable_end, Offset(2));
}

#[test]
fn flush_messages_moves_the_answer_and_nothing_else() {
    let mut rig = Rig::with(0, |rig| rig.rules.flush_messages = 3);
    let sent = [(); 3].map(|()| rig.send(A, SMALL, Ack::Replicated));
    assert_eq!(sent.each_ref().map(|sent| sent.is_answered()), [true, true, false]);
    let bounds = rig.bounds(A).unwrap();
    assert_eq!((bounds.high_watermark, bounds.log_end), (Offset(0), Offset(3)));
    assert!(rig.read(A, Offset(0)).unwrap().is_empty());
    sent.into_iter().for_each(|sent| assert!(rig.answer(sent).is_ok()));

    // The write does not wait for the count to be reached.
    rig.produce(A, SMALL);
    rig.pass(SECOND / 20);
    rig.cut_power();
    rig.start();
    rig.assert_whole(A);
}

#[test]
fn a_watcher_that_polls_an_idle_partition_is_kept_a_bounded_number_of_times() {
    let (mut rig, wakes) = (Rig::new(), Arc::<Wakes>::default());
    (0..1000).for_each(|_| watch(&rig, 0, &wakes));
    assert!(Arc::weak_count(&wakes) < 10);
    rig.produce(A, SMALL);
    assert!(wakes.0.load(Relaxed) > 0);
}
