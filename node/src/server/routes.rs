//! Which shard owns each of the node's replicas. It is decided at run time, is never stored, and
//! does not change for as long as the replica is here.

use std::sync::Arc;

use corelog_coordination::metadata::{Image, Topic};
use corelog_shard::{AppendRules, Headroom};
use corelog_wire::{LeaderEpoch, PartitionId, TopicId};
use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::shards::ShardId;
use crate::settings::TopicSettings;

/// The metadata at one moment, with the owners. Every shard has the same immutable copy.
#[derive(Clone)]
pub struct Routes {
    pub image: Arc<Image>,
    pub(super) by_id: imbl::OrdMap<TopicId, Arc<Route>>,
}

pub struct Route {
    pub topic: Arc<Topic>,
    pub settings: TopicSettings,
    /// Only coordinators write to it.
    pub is_internal: bool,
    /// By partition index. `None` where this node has no replica.
    pub(super) owners: Vec<Option<ShardId>>,
}

/// Where one partition is served.
#[derive(Clone, Copy)]
pub struct Target {
    pub id: PartitionId,
    pub owner: ShardId,
    pub leader_epoch: LeaderEpoch,
}

impl Routes {
    pub fn by_name(&self, name: &str) -> Result<&Route, ResponseError> {
        let topic = self.image.topic(name).ok_or(ResponseError::UnknownTopicOrPartition)?;
        self.by_id(topic.id.0)
    }

    pub fn by_id(&self, id: Uuid) -> Result<&Route, ResponseError> {
        self.by_id.get(&TopicId(id)).map(Arc::as_ref).ok_or(ResponseError::UnknownTopicId)
    }

    pub fn owner_of(&self, id: PartitionId) -> Option<ShardId> {
        *self.by_id.get(&id.topic)?.owners.get(usize::try_from(id.index).ok()?)?
    }

    pub fn all(&self) -> impl Iterator<Item = &Route> {
        self.by_id.values().map(Arc::as_ref)
    }

    pub fn owned_by(&self, shard: ShardId) -> Vec<PartitionId> {
        self.by_id.values().flat_map(|route| route.owned_by(shard)).collect()
    }
}

impl Route {
    pub fn target(&self, index: i32) -> Result<Target, ResponseError> {
        let at = usize::try_from(index).ok().filter(|&at| at < self.owners.len());
        let at = at.ok_or(ResponseError::UnknownTopicOrPartition)?;
        Ok(Target {
            id: PartitionId { topic: self.topic.id, index },
            owner: self.owners[at].ok_or(ResponseError::NotLeaderOrFollower)?,
            leader_epoch: self.topic.partitions[at].leader_epoch,
        })
    }

    pub fn append_rules(&self) -> AppendRules {
        let TopicSettings { segment_bytes, segment_ms, flush_messages, .. } = self.settings;
        let headroom = if self.is_internal { Headroom::Use } else { Headroom::Keep };
        AppendRules { segment_bytes, segment_ms, flush_messages, headroom }
    }

    pub fn owned_by(&self, shard: ShardId) -> impl Iterator<Item = PartitionId> {
        let owned = (0..).zip(&self.owners).filter(move |&(_, &owner)| owner == Some(shard));
        owned.map(|(index, _)| PartitionId { topic: self.topic.id, index })
    }
}
