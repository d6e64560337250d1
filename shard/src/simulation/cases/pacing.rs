//! How the writes and reads that no producer waits for share the disk with those that one does.

use corelog_wire::{Offset, PartitionId};

use super::rig::{A, B, Rig, SECOND, partition};
use crate::{Ack, Oversize, Read, Transfer};

const PARTITIONS: i32 = 400;

impl Rig {
    fn checkpoints(&self) -> usize {
        let copy = |&id| self.disk.file(&self.paths.checkpoint(id, 1)).ok();
        self.partitions.iter().filter_map(copy).map(|file| file.borrow().writes).sum()
    }

    /// Whether the records at `offset` are spliced, and the offset after them.
    fn fetch(&self, partition: PartitionId, offset: i64) -> (bool, i64) {
        let (oversize, transfer) = (Oversize::Allow, Transfer::Splice);
        let read = Read { partition, offset: Offset(offset), max_bytes: 8192, oversize, transfer };
        let store = self.store(partition);
        let records = self.executor.finish(async move { store.read(read).await }).unwrap();
        (records.file.is_some(), records.next.0)
    }
}

#[test]
fn partitions_that_were_all_pinned_at_once_are_not_all_checkpointed_at_once() {
    let mut rig = Rig::with(0, |rig| {
        rig.partitions = (0..PARTITIONS).map(partition).collect();
        (rig.config.journal_bytes, rig.config.replay_bytes) = (2 << 20, 4 << 20);
    });
    let sent: Vec<_> = rig.partitions.iter().map(|&id| rig.send(id, 10, Ack::Synced)).collect();
    sent.into_iter().for_each(|sent| assert!(rig.answer(sent).is_ok()));
    let (mut before, mut most) = (0, 0);
    // Two laps, as fast as the journal takes them.
    for index in 0..PARTITIONS {
        rig.produce(partition(index), 10_000);
        let now = rig.checkpoints();
        (before, most) = (now, most.max(now - before));
    }
    assert!(before >= PARTITIONS as usize, "only {before} checkpoints");
    // A frame that the disk is slow with lets some dozens pass.
    assert!(most <= PARTITIONS as usize / 6, "one append waited for {most} checkpoints");
}

#[test]
fn partitions_that_fill_up_together_are_written_back_one_at_a_time() {
    let mut rig = Rig::with(0, |rig| {
        (rig.config.journal_bytes, rig.config.replay_bytes) = (8 << 20, 8 << 20);
    });
    let has_segment = |rig: &Rig, id| rig.exists(&rig.segment(id, 0));
    let has_begun = |rig: &Rig, id| rig.exists(&rig.paths.partition(id).join("0.checkpoint"));
    while !has_segment(&rig, A) {
        assert!(!has_begun(&rig, B));
        let sent = [A, B].map(|id| rig.send(id, 10_000, Ack::Synced));
        sent.into_iter().for_each(|sent| assert!(rig.answer(sent).is_ok()));
    }
    rig.pass(SECOND);
    assert!(has_segment(&rig, B));
}

#[test]
fn beside_producers_only_records_that_are_wanted_again_are_spliced() {
    let mut rig = Rig::with(0, |rig| rig.config.read_cache_bytes = 128 << 10);
    rig.produce_many(A, 1000, 300);
    rig.stop();
    rig.start();
    assert!(rig.fetch(A, 290).0, "nobody produces");
    let mut offset = 0;
    while offset < 200 {
        rig.pass(SECOND);
        rig.produce(B, 10);
        let (is_spliced, next) = rig.fetch(A, offset);
        assert!(!is_spliced, "offset {offset} is new, or cached");
        offset = next;
    }
    assert!(rig.fetch(A, 0).0, "it has left the read cache");
}
