//! Which segments are known to be damaged. Such a segment is neither spliced nor compacted, and
//! replication is told, so that it can have it mended.

use std::cell::RefCell;
use std::collections::BTreeSet;

use corelog_wire::{Offset, PartitionId};
use tokio::sync::Notify;

use super::Store;
use super::partition::Partition;
use crate::StorageError;
use crate::log::segment::SegmentId;

/// It is known in memory only. After a start it is found again.
#[derive(Clone, Copy, Debug)]
pub(super) struct Damage {
    pub segment: SegmentId,
    /// One of those that could not be read.
    pub offset: Offset,
}

/// The partitions in which damage has been found since replication last looked.
#[derive(Default)]
pub(super) struct Findings {
    ids: RefCell<BTreeSet<PartitionId>>,
    wake: Notify,
}

impl Partition {
    /// In the segments that are still in the log.
    pub fn damage(&self) -> impl Iterator<Item = Damage> {
        let is_listed = |it: &Damage| self.log.segment_of(it.segment.base).id == it.segment;
        self.damaged.iter().copied().filter(is_listed)
    }

    pub fn is_damaged(&self, segment: SegmentId) -> bool {
        self.damaged.iter().any(|damage| damage.segment == segment)
    }

    /// Keeps one entry for each damaged segment of the log.
    pub fn set_damage(&mut self, segment: SegmentId, offset: Option<Offset>) {
        let others = self.damage().filter(|damage| damage.segment != segment);
        self.damaged =
            offset.map(|offset| Damage { segment, offset }).into_iter().chain(others).collect();
    }
}

impl Store {
    /// Notes why `offset` could not be read, if that is the fault of a segment's bytes.
    pub(super) fn suspect(&self, partition: &mut Partition, offset: Offset, cause: &StorageError) {
        let segment = partition.log.segment_of(offset).id;
        // With no other copy to turn to, a read that failed is simply tried again.
        let is_bad = cause.is_damage() || (cause.is_bad_block() && self.config.has_peers);
        if is_bad && cause.path() == self.volume.segment(partition.id, segment) {
            self.note_damage(partition, Damage { segment, offset });
        }
    }

    pub(super) fn note_damage(&self, partition: &mut Partition, damage: Damage) {
        if !partition.is_damaged(damage.segment) {
            partition.set_damage(damage.segment, Some(damage.offset));
            self.count_fault();
        }
        if self.config.has_peers {
            self.findings.ids.borrow_mut().insert(partition.id);
            self.findings.wake.notify_one();
        }
    }

    /// Waits for damage to be found, and returns the partitions. It may be cancelled.
    pub(crate) async fn findings(&self) -> BTreeSet<PartitionId> {
        while self.findings.ids.borrow().is_empty() {
            self.findings.wake.notified().await;
        }
        self.findings.ids.take()
    }
}
