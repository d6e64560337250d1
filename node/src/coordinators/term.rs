//! One leader epoch of one partition of an internal topic on this node: what a coordinator lives
//! in, and when it may load and answer.

use std::cell::Cell;

use corelog_shard::{Bounds, runtime};
use corelog_wire::{LeaderEpoch, PartitionId};

use crate::limits::REPLICA_POLL_BACKOFF;
use crate::server::Shard;

pub struct Term {
    pub partition: PartitionId,
    pub epoch: LeaderEpoch,
    /// It stays over, although a sole replica that was offline leads again in the same epoch.
    is_over: Cell<bool>,
}

#[derive(Debug, thiserror::Error)]
#[error("this node no longer leads the partition")]
pub struct Over;

impl Term {
    /// `None` unless the partition's replica on `owner` leads.
    pub fn begin(owner: &Shard, partition: PartitionId) -> Option<Term> {
        let epoch = owner.replicas.leads(partition)?;
        Some(Term { partition, epoch, is_over: Cell::new(false) })
    }

    pub fn goes_on(&self, owner: &Shard) -> Result<(), Over> {
        if owner.replicas.leads(self.partition) != Some(self.epoch) {
            self.is_over.set(true);
        }
        if self.is_over.get() { Err(Over) } else { Ok(()) }
    }

    /// Whether no other node can have become the coordinator yet.
    pub fn is_leased(&self, owner: &Shard) -> bool {
        !self.is_over.get() && owner.replicas.check_leader(self.partition, Some(self.epoch)).is_ok()
    }

    /// Whether a load would see all that earlier coordinators wrote, and every topic that they
    /// knew. With an older image it would drop the offsets of a new topic as those of a deleted one.
    pub fn has_caught_up(&self, owner: &Shard) -> bool {
        let image = owner.context.image();
        let is_settled = |bounds: Bounds| bounds.high_watermark >= bounds.log_end;
        image.partition(self.partition).is_some_and(|known| known.leader_epoch == self.epoch)
            && owner.replicas.check_offsets(self.partition, Some(self.epoch)).is_ok()
            && owner.store.bounds(self.partition).is_ok_and(is_settled)
    }

    pub fn has_enough_in_sync(&self, owner: &Shard) -> bool {
        let image = owner.context.image();
        let partition = image.partition(self.partition);
        partition.is_some_and(|known| known.in_sync.len() >= known.min_in_sync.into())
    }

    /// Looks now and then, since nothing tells of a lease that is renewed.
    pub async fn until(&self, owner: &Shard, holds: fn(&Term, &Shard) -> bool) -> Result<(), Over> {
        let (mut pause, longest_pause) = REPLICA_POLL_BACKOFF;
        loop {
            self.goes_on(owner)?;
            if holds(self, owner) {
                return Ok(());
            }
            runtime::sleep(pause).await;
            pause = longest_pause.min(2 * pause);
        }
    }
}
