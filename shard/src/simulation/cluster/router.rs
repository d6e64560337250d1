//! Opens a process's shards, and takes images, leases and news to them in the node's order.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use corelog_coordination::control::Health;
use corelog_coordination::metadata::{Image, Removal};
use corelog_wire::PartitionId;
use futures_util::future::{join_all, try_join_all};
use tokio::sync::{Barrier, Notify};
use tracing::info;

use super::plan::ms;
use super::process::Process;
use super::shard::Shard;
use crate::replication::{News, Report};
use crate::{StorageError, Store, StoreConfig, Volume, replay_journals};

#[derive(Default)]
pub struct Routes {
    pub image: Arc<Image>,
    pub owners: BTreeMap<PartitionId, usize>,
}

impl Routes {
    pub fn owned_by(&self, shard: usize) -> impl Iterator<Item = PartitionId> {
        self.owners.iter().filter(move |&(_, &owner)| owner == shard).map(|(&id, _)| id)
    }
}

pub enum Sequel {
    Lease(Duration),
    News(News),
    MayStop,
}

/// Of the images that wait only the last is published, and before all that came with them.
#[derive(Default)]
pub struct Publisher {
    image: RefCell<Option<Arc<Image>>>,
    sequels: RefCell<Vec<Sequel>>,
    wake: Notify,
}

impl Publisher {
    pub fn set_image(&self, image: Arc<Image>) {
        self.image.replace(Some(image));
        self.wake.notify_one();
    }

    pub fn push(&self, sequel: Sequel) {
        self.sequels.borrow_mut().push(sequel);
        self.wake.notify_one();
    }
}

impl Process {
    pub fn owner_of(&self, id: PartitionId) -> Option<Rc<Shard>> {
        Some(self.shards.get()?[*self.routes.borrow().owners.get(&id)?].clone())
    }

    pub async fn publish_for_ever(self: Rc<Self>) {
        let (publisher, executor) = (&self.publisher, &self.world.executor);
        while publisher.image.borrow().is_none() {
            publisher.wake.notified().await;
        }
        let routes = self.place(publisher.image.take().expect("just seen"));
        let shards = match self.open(&routes).await {
            Ok(shards) => self.shards.get_or_init(|| shards),
            Err(error @ StorageError::Io { .. }) => {
                info!("the start has failed: {error}");
                return self.end(ms(200));
            }
            Err(error) => panic!("node {} cannot start: {error}", self.node),
        };
        info!("the shards are open");
        self.routes.replace(routes);
        self.tell(|control, now| control.set_health(now, Health::default()));
        loop {
            if !self.world.is_calm.get() && executor.one_in(20) {
                self.world.pause_up_to_ms(200).await;
            }
            let (image, sequels) = (publisher.image.take(), publisher.sequels.take());
            if let Some(image) = image {
                self.publish(shards, image).await;
            }
            for sequel in sequels {
                match sequel {
                    Sequel::Lease(until) => self.lease.set(self.lease.get().max(until)),
                    Sequel::News(news) => {
                        for shard in shards {
                            let (replicas, news) = (shard.replicas.clone(), news.clone());
                            shard.thread.send(move || replicas.hear(&news));
                        }
                    }
                    Sequel::MayStop => {
                        on_each(shards, async |shard| shard.store.drain().await).await;
                        self.world.count("graceful stops");
                        return self.end(ms(executor.below(500)));
                    }
                }
            }
            publisher.wake.notified().await;
        }
    }

    async fn open(self: &Rc<Self>, routes: &Rc<Routes>) -> Result<Vec<Rc<Shard>>, StorageError> {
        let replayed_all = Rc::new(Barrier::new(self.config.shards));
        let open = async |number: usize| {
            let (process, routes, replayed_all) =
                (self.clone(), routes.clone(), replayed_all.clone());
            let opened = self.shard_threads[number].call(async move || {
                let disk = Box::new(process.directory.disk.clone());
                let thread = process.shard_threads[number].clone();
                let volume = Volume::new(Path::new("/"), disk, thread);
                let config = StoreConfig { shard: number, ..process.config.clone() };
                let removals: BTreeSet<_> = routes.image.removals(process.node).collect();
                let replicas: Vec<_> = routes.owners.keys().copied().collect();
                let replayed = replay_journals(&volume, &config, &removals, &replicas).await?;
                if replayed_all.wait().await.is_leader() && !removals.is_empty() {
                    process.report(Report::Removed(removals.into_iter().collect()));
                }
                let owned = routes.owned_by(number).collect();
                let store = Store::open(volume, config, replayed, owned).await?;
                Ok(Shard::start(&process, number, store, &routes))
            });
            opened.await.expect("a process ends as a whole")
        };
        try_join_all((0..self.config.shards).map(open)).await
    }

    async fn publish(self: &Rc<Self>, shards: &[Rc<Shard>], image: Arc<Image>) {
        let listed = |image: &Image| image.removals(self.node).collect::<BTreeSet<Removal>>();
        let new = &listed(&image) - &listed(&self.routes.borrow().image);
        let routes = self.place(image);
        let is_back = |removal: &Removal| matches!(removal, Removal::Replica(id, _) if routes.owners.contains_key(id));
        if listed(&routes.image).iter().any(is_back) {
            self.world.count("replicas that came back before they were gone");
        }
        if !new.is_empty() {
            let (process, removals) = (self.clone(), new.clone());
            let removed = on_each(shards, move |shard| shard.replicas.remove(&removals));
            self.main.start(async move {
                removed.await;
                process.report(Report::Removed(new.into_iter().collect()));
            });
        }
        let adopted = routes.clone();
        let adopt = move |shard: Rc<Shard>| {
            shard.adopt(&adopted);
            async {}
        };
        on_each(shards, adopt).await;
        self.routes.replace(routes);
    }

    /// A replica keeps its owner for as long as it is on the node.
    fn place(&self, image: Arc<Image>) -> Rc<Routes> {
        let earlier = &self.routes.borrow().owners;
        let any = || self.world.executor.below(self.config.shards);
        let place = |(id, _)| (id, earlier.get(&id).copied().unwrap_or_else(any));
        Rc::new(Routes { owners: image.partitions_on(self.node).map(place).collect(), image })
    }
}

/// Puts the job in each shard's mailbox at once.
fn on_each<T: 'static, F: Future<Output = T> + 'static, J: Fn(Rc<Shard>) -> F + Clone + 'static>(
    shards: &[Rc<Shard>],
    job: J,
) -> impl Future<Output = Vec<T>> + use<T, F, J> {
    let call = |shard: &Rc<Shard>| {
        let (own, job) = (shard.clone(), job.clone());
        shard.thread.call(move || job(own))
    };
    let results = join_all(shards.iter().map(call));
    async { results.await.into_iter().map(|it| it.expect("a process ends as a whole")).collect() }
}
