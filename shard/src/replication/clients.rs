//! What clients may ask of this shard's replicas. `believed` is the leader epoch that a request
//! names, if it names one.

use std::rc::Rc;
use std::time::Duration;

use corelog_coordination::replica::{Acks, ReadFrom, Replica};
use corelog_wire::{LeaderEpoch, NodeId, Offset, PartitionId};
use kafka_protocol::ResponseError;
use tokio::sync::oneshot;

use super::Replicas;
use crate::store::Log;
use crate::{Ack, Append, AppendError, AppendResults, Placement, ReadError};

impl Replicas {
    /// [`Store::append`](crate::Store::append), for the partitions that this node leads in the
    /// epoch that each append names.
    pub fn append(self: &Rc<Self>, appends: Vec<Append>, reply: oneshot::Sender<AppendResults>) {
        let (now, lease) = (self.now(), self.host.lease());
        self.store.append_if(appends, reply, |append| self.check_append(append, now, lease));
    }

    fn check_append(
        &self,
        append: &Append,
        now: Duration,
        lease: Duration,
    ) -> Result<(), AppendError> {
        let slots = self.slots.borrow();
        let Some(slot) = slots.get(&append.partition) else {
            let is_known = self.image.borrow().partition(append.partition).is_some();
            return Err(if is_known {
                AppendError::NotLeader
            } else {
                AppendError::UnknownPartition
            });
        };
        let acks = if append.ack == Ack::Replicated { Acks::All } else { Acks::Leader };
        let replica = slot.replica.borrow();
        let epoch = replica.as_ref().ok_or(AppendError::Offline)?.check_produce(now, lease, acks);
        match (epoch, append.placement) {
            (Ok(epoch), Placement::Next(named)) if epoch == named => {
                let followers = slot.catching_up.borrow().len();
                self.pacer.grant((followers * append.batch.header.size_bytes) as u64);
                Ok(())
            }
            (Err(ResponseError::NotEnoughReplicas), _) => Err(AppendError::NotEnoughReplicas),
            _ => Err(AppendError::NotLeader),
        }
    }

    /// For a request that only the leader answers.
    pub fn check_leader(
        &self,
        id: PartitionId,
        believed: Option<LeaderEpoch>,
    ) -> Result<(), ResponseError> {
        self.ask(id, |replica, _| replica.check_leader(self.now(), self.host.lease(), believed))?
    }

    pub fn check_fetch(
        &self,
        id: PartitionId,
        believed: Option<LeaderEpoch>,
        read_from: ReadFrom,
        offset: Offset,
    ) -> Result<(), ResponseError> {
        let (now, lease) = (self.now(), self.host.lease());
        let check = |replica: &Replica, log: &Log| {
            replica.check_fetch(now, lease, believed, read_from, offset, log)
        };
        self.ask(id, check)?.map(drop)
    }

    /// Passes once the high watermark is no less than any that an earlier leader gave out.
    pub fn check_offsets(
        &self,
        id: PartitionId,
        believed: Option<LeaderEpoch>,
    ) -> Result<(), ResponseError> {
        let (now, lease) = (self.now(), self.host.lease());
        self.ask(id, |replica, _| replica.check_offsets(now, lease, believed))?.map(drop)
    }

    /// The epoch in which this node leads, whether or not its lease has run out.
    pub fn leads(&self, id: PartitionId) -> Option<LeaderEpoch> {
        self.slots.borrow().get(&id)?.leads.get()
    }

    /// On the leader, the least log start in the in-sync set.
    pub fn low_watermark(&self, id: PartitionId) -> Option<Offset> {
        self.ask(id, |replica, log| replica.low_watermark(log)).ok()?
    }

    /// On the leader, how far a follower is known to have synced.
    pub fn synced_by(&self, id: PartitionId, follower: NodeId) -> Option<Offset> {
        self.ask(id, |replica, _| replica.synced_by(follower)).ok()?
    }

    /// Tombstones may go only below this.
    pub fn compaction_floor(&self, id: PartitionId) -> Offset {
        if self.slot(id).is_some_and(|slot| slot.is_sole.get()) {
            return Offset(i64::MAX);
        }
        self.ask(id, |replica, _| replica.compaction_floor()).unwrap_or(Offset(0))
    }

    fn ask<T>(
        &self,
        id: PartitionId,
        ask: impl FnOnce(&Replica, &Log) -> T,
    ) -> Result<T, ResponseError> {
        let slots = self.slots.borrow();
        let replica = slots.get(&id).map(|slot| slot.replica.borrow());
        let replica = replica.as_ref().and_then(|replica| replica.as_ref());
        let answer = replica.and_then(|replica| self.store.with_log(id, |log| ask(replica, log)));
        answer.ok_or_else(|| match self.store.bounds(id) {
            Err(ReadError::Offline) => ResponseError::KafkaStorageError,
            _ if self.image.borrow().partition(id).is_some() => ResponseError::NotLeaderOrFollower,
            _ => ResponseError::UnknownTopicOrPartition,
        })
    }
}
