//! Which shard owns each partition. It is decided at run time, is never stored, and never changes
//! while the node runs.

use std::sync::Arc;

use corelog_coordination::metadata::{Image, Topic, TopicChange};
use corelog_shard::runtime;
use corelog_wire::{LeaderEpoch, PartitionId, TopicId};
use futures_lite::future::block_on;
use kafka_protocol::ResponseError;
use tracing::warn;
use uuid::Uuid;

use super::shards::{Mailboxes, ShardId};
use crate::settings::{Settings, TopicSettings};

/// The metadata at one moment, with the owners. Every shard has the same immutable copy.
#[derive(Clone)]
pub struct Routes {
    pub image: Arc<Image>,
    by_id: imbl::OrdMap<TopicId, Arc<Route>>,
}

pub struct Route {
    pub topic: Arc<Topic>,
    pub settings: TopicSettings,
    owners: Vec<ShardId>,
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
            owner: self.owners[at],
            leader_epoch: self.topic.partitions[at].leader_epoch,
        })
    }

    /// Like [`Self::target`], for a client that names the epoch which it believes is current.
    pub fn target_in_epoch(&self, index: i32, believed: i32) -> Result<Target, ResponseError> {
        let target = self.target(index)?;
        match believed {
            -1 => Ok(target),
            older if older < target.leader_epoch.0 => Err(ResponseError::FencedLeaderEpoch),
            newer if newer > target.leader_epoch.0 => Err(ResponseError::UnknownLeaderEpoch),
            _ => Ok(target),
        }
    }

    pub fn owned_by(&self, shard: ShardId) -> impl Iterator<Item = PartitionId> {
        let owned = (0..).zip(&self.owners).filter(move |&(_, &owner)| owner == shard);
        owned.map(|(index, _)| PartitionId { topic: self.topic.id, index })
    }
}

/// Runs on the control thread, and turns each new image into routes.
pub(super) struct Router {
    settings: Arc<Settings>,
    mailboxes: Mailboxes,
    routes: Routes,
    partitions_by_shard: Vec<usize>,
}

impl Router {
    pub fn new(settings: Arc<Settings>, mailboxes: Mailboxes, image: Arc<Image>) -> Router {
        let partitions_by_shard = mailboxes.ids().map(|_| 0).collect();
        let routes = Routes { image: image.clone(), by_id: imbl::OrdMap::new() };
        let mut router = Router { settings, mailboxes, routes, partitions_by_shard };
        image.topics().for_each(|topic| drop(router.place(topic)));
        router
    }

    pub fn routes(&self) -> Arc<Routes> {
        Arc::new(self.routes.clone())
    }

    /// Returns once every shard serves by `image`.
    pub fn publish(&mut self, image: Arc<Image>) {
        let earlier = std::mem::replace(&mut self.routes.image, image.clone());
        // Owners hear first, so no request that was routed by the new image finds them unready.
        for change in image.changes_since(&earlier) {
            match change {
                TopicChange::Created(topic) | TopicChange::Changed(topic) => {
                    self.create_or_update(topic);
                }
                TopicChange::Deleted(topic) => self.delete(topic),
            }
        }
        let routes = self.routes();
        let adopt = |id| {
            let routes = routes.clone();
            self.mailboxes.call(id, async move |shard| shard.set_routes(routes))
        };
        self.mailboxes.ids().map(adopt).collect::<Vec<_>>().into_iter().for_each(block_on);
    }

    /// Makes the topic's route. Partitions without an owner are dealt round the shards, those with
    /// the fewest first.
    fn place(&mut self, topic: &Arc<Topic>) -> Arc<Route> {
        let mut owners = self.owners(topic).to_vec();
        let mut shards: Vec<_> = self.mailboxes.ids().collect();
        shards.sort_by_key(|shard| self.partitions_by_shard[shard.0]);
        for owner in shards.into_iter().cycle().take(topic.partitions.len() - owners.len()) {
            self.partitions_by_shard[owner.0] += 1;
            owners.push(owner);
        }
        let settings = self.settings.topic(&topic.settings);
        let route = Arc::new(Route { topic: topic.clone(), settings, owners });
        self.routes.by_id.insert(topic.id, route.clone());
        route
    }

    fn owners(&self, topic: &Topic) -> &[ShardId] {
        self.routes.by_id.get(&topic.id).map_or(&[], |route| &route.owners)
    }

    fn create_or_update(&mut self, topic: &Arc<Topic>) {
        let first_new = self.owners(topic).len() as i32;
        let route = self.place(topic);
        for id in self.mailboxes.ids() {
            let route = route.clone();
            self.mailboxes.send(id, move |shard| {
                let new = route.owned_by(id).filter(|owned| owned.index >= first_new);
                new.for_each(|new| shard.store.create(new));
            });
        }
    }

    fn delete(&mut self, topic: &Topic) {
        let route = self.routes.by_id.remove(&topic.id).expect("every topic has a route");
        route.owners.iter().for_each(|owner| self.partitions_by_shard[owner.0] -= 1);
        for id in self.mailboxes.ids() {
            let route = route.clone();
            self.mailboxes.send(id, move |shard| {
                let indexes: Vec<_> = route.owned_by(id).map(|owned| owned.index).collect();
                let removal = shard.store.delete(route.topic.id, indexes.into_iter());
                runtime::spawn(async {
                    if let Err(error) = removal.await {
                        warn!("files of a deleted topic stay until the next start: {error}");
                    }
                });
            });
        }
    }
}
