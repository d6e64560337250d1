//! One replica, in the leader epoch that its node knew when a request came.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use corelog_coordination::metadata::Image;
use corelog_wire::batch::Batch;
use corelog_wire::{LeaderEpoch, NodeId, Offset, PartitionId};
use tokio::sync::oneshot;

use crate::log::segment::batches;
use crate::simulation::cluster::process::Process;
use crate::simulation::cluster::shard::Shard;
use crate::simulation::cluster::world::World;
use crate::{
    Ack, Append, AppendError, AppendRules, Headroom, Oversize, Placement, Read, Records, Transfer,
};

#[derive(Clone)]
pub struct Seat {
    pub world: Rc<World>,
    pub process: Rc<Process>,
    pub shard: Rc<Shard>,
    pub id: PartitionId,
    pub epoch: LeaderEpoch,
}

impl Seat {
    pub fn find(world: &Rc<World>, node: NodeId, id: PartitionId) -> Option<Seat> {
        let process = world.node(node).process()?;
        let shard = process.owner_of(id)?;
        let epoch = process.routes.borrow().image.partition(id)?.leader_epoch;
        Some(Seat { world: world.clone(), process, shard, id, epoch })
    }

    pub fn leads(&self) -> bool {
        self.shard.replicas.leads(self.id) == Some(self.epoch)
    }

    pub fn image(&self) -> Arc<Image> {
        self.process.routes.borrow().image.clone()
    }

    /// Returns the batch's offset once it is replicated.
    pub async fn append(
        &self,
        batch: Batch,
        headroom: Headroom,
        transaction: Option<u64>,
    ) -> Result<Offset, AppendError> {
        let rules = self.world.topic(self.id.topic).rules;
        let segment_bytes = rules.segment_bytes.max(batch.header.size_bytes as u64);
        let append = Append {
            partition: self.id,
            batch,
            placement: Placement::Next(self.epoch),
            ack: Ack::Replicated,
            rules: AppendRules { segment_bytes, headroom, ..rules },
            transaction,
        };
        let (reply, results) = oneshot::channel();
        self.shard.replicas.append(vec![append], reply);
        results.await.expect("every append is answered").remove(0).map(|it| it.base_offset)
    }

    pub fn read_at(&self, offset: Offset, max_bytes: usize) -> Read {
        let (oversize, transfer) = (Oversize::Allow, Transfer::Checked);
        Read { partition: self.id, offset, max_bytes, oversize, transfer }
    }
}

pub fn batches_of(records: &Records) -> Vec<Batch> {
    let bytes = Bytes::from(records.memory.concat());
    let parse = |(place, _)| Batch::parse(bytes.slice(place)).expect("a reader got damage");
    batches(&bytes).map(parse).collect()
}
