//! Turns each new image into routes, and hands them to the shards.

use std::collections::BTreeSet;
use std::sync::Arc;

use corelog_coordination::metadata::{Image, Removal, Topic, TopicChange, is_reserved_topic_name};
use corelog_shard::replication::{News, Report};
use corelog_shard::runtime;
use corelog_wire::NodeId;
use futures_lite::future::block_on;
use futures_util::future::join_all;

use super::placement::{Here, Placement};
use super::routes::{Route, Routes};
use super::shards::{Mailboxes, ShardId};
use crate::settings::Settings;

pub(super) struct Router {
    settings: Arc<Settings>,
    mailboxes: Mailboxes,
    routes: Routes,
    placement: Placement,
    /// What the last image listed. The shards are at work on it, or have done it.
    removals: BTreeSet<Removal>,
}

impl Router {
    pub fn new(settings: Arc<Settings>, mailboxes: Mailboxes, image: Arc<Image>) -> Router {
        let placement = Placement::new(mailboxes.ids().count(), fastrand::Rng::new());
        let routes = Routes { image: image.clone(), by_id: imbl::OrdMap::new() };
        let removals = image.removals(settings.node_id).collect();
        let mut router = Router { settings, mailboxes, routes, placement, removals };
        image.topics().for_each(|topic| router.place(topic));
        router
    }

    pub fn routes(&self) -> Arc<Routes> {
        Arc::new(self.routes.clone())
    }

    /// Returns once every shard serves by `image`.
    pub fn publish(&mut self, image: Arc<Image>) {
        let earlier = std::mem::replace(&mut self.routes.image, image.clone());
        for id in self.mailboxes.ids() {
            let image = image.clone();
            self.mailboxes.send(id, move |shard| shard.context.announce(image));
        }
        self.remove_what_is_new(&image);
        for change in image.changes_since(&earlier) {
            match change {
                TopicChange::Created(topic) | TopicChange::Changed(topic) => self.place(topic),
                TopicChange::Deleted(topic) => {
                    let route = self.routes.by_id.remove(&topic.id).expect("it had a route");
                    self.placement.release(&route.owners);
                }
            }
        }
        let routes = self.routes();
        // Owners hear first, so no request that was routed by the new image finds them unready.
        for id in self.mailboxes.ids() {
            let routes = routes.clone();
            self.mailboxes.send(id, move |shard| shard.adopt(&routes));
        }
        let serve = |id| {
            let routes = routes.clone();
            self.mailboxes.call(id, async move |shard| shard.set_routes(routes))
        };
        block_on(join_all(self.mailboxes.ids().map(serve)));
    }

    pub fn tell(&self, news: News) {
        let news = Arc::new(news);
        for id in self.mailboxes.ids() {
            let news = news.clone();
            self.mailboxes.send(id, move |shard| shard.replicas.hear(&news));
        }
    }

    /// Makes the topic's route.
    fn place(&mut self, topic: &Arc<Topic>) {
        let here =
            |replicas: &[NodeId]| match replicas.iter().position(|&it| it == self.settings.node_id)
            {
                None => Here::No,
                Some(0) => Here::Leads,
                Some(_) => Here::Follows,
            };
        let replicas: Vec<_> = topic.partitions.iter().map(|it| here(&it.replicas)).collect();
        let earlier = self.routes.by_id.get(&topic.id);
        let mut owners = earlier.map_or(Vec::new(), |route| route.owners.clone());
        owners.resize(replicas.len(), None);
        self.placement.assign(&mut owners, &replicas);
        let settings = self.settings.topic(&topic.settings);
        let is_internal = is_reserved_topic_name(&topic.name);
        let route = Route { topic: topic.clone(), settings, is_internal, owners };
        self.routes.by_id.insert(topic.id, Arc::new(route));
    }

    /// Every shard removes its part, and the controller is told once all have.
    fn remove_what_is_new(&mut self, image: &Image) {
        let listed: BTreeSet<_> = image.removals(self.settings.node_id).collect();
        let new = Arc::new(&listed - &self.removals);
        self.removals = listed;
        if new.is_empty() {
            return;
        }
        let remove = |id| {
            let new = new.clone();
            self.mailboxes.call(id, move |shard| shard.replicas.remove(&new))
        };
        let removed: Vec<_> = self.mailboxes.ids().map(remove).collect();
        self.mailboxes.send(ShardId(0), |shard| {
            let control = shard.context.control.clone();
            runtime::spawn(async move {
                join_all(removed).await;
                control.report(Report::Removed(new.iter().copied().collect()));
            });
        });
    }
}
