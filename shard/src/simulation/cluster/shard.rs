//! One shard of a simulated process: the real store and replicas, and the tasks that clean.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use corelog_coordination::metadata::Topic;
use corelog_wire::{NodeId, PartitionId};
use tracing::info;

use super::links::keep_link;
use super::plan::{Cleaning, ms};
use super::process::Process;
use super::router::Routes;
use super::thread::Thread;
use super::world::World;
use crate::replication::{Config, Host, Replicas, Report};
use crate::{Retention, Scheduler, Scrub, Store};

pub struct Shard {
    pub number: usize,
    pub world: Rc<World>,
    pub thread: Rc<Thread>,
    pub store: Rc<Store>,
    pub replicas: Rc<Replicas>,
    owned: RefCell<Vec<PartitionId>>,
}

struct Surroundings {
    process: Weak<Process>,
    shard: Weak<Shard>,
}

impl Surroundings {
    fn process(&self) -> Rc<Process> {
        self.process.upgrade().expect("its shard is running")
    }
}

impl Host for Surroundings {
    fn lease(&self) -> Duration {
        self.process().lease.get()
    }

    fn report(&self, report: Report) {
        self.process().report(report);
    }

    fn connect(&self, peer: NodeId) {
        let shard = self.shard.upgrade().expect("it is running");
        shard.thread.start(keep_link(shard.clone(), self.process().node, peer));
    }

    fn on_leadership(&self, _: PartitionId) {}
}

impl Shard {
    pub fn start(
        process: &Rc<Process>,
        number: usize,
        store: Rc<Store>,
        routes: &Routes,
    ) -> Rc<Shard> {
        let (world, thread) = (process.world.clone(), process.shard_threads[number].clone());
        let config = Config {
            node: process.node,
            incarnation: process.incarnation,
            settings: world.plan.settings,
            catch_up_bytes_per_second: world.plan.catch_up_bytes_per_second,
        };
        let shard = Rc::new_cyclic(|shard| {
            let host = Surroundings { process: Rc::downgrade(process), shard: shard.clone() };
            let replicas = Replicas::start(store.clone(), config, Box::new(host));
            Shard { number, world, thread, store, replicas, owned: RefCell::default() }
        });
        shard.adopt(routes);
        shard.thread.start(shard.clone().retain_for_ever());
        shard.thread.start(shard.clone().compact_for_ever());
        if shard.world.plan.has_bad_disks {
            let scrub = Scrub { bytes_per_second: 4 << 20, interval: ms(1500) };
            shard.thread.start(shard.store.clone().scrub_for_ever(scrub));
        }
        shard
    }

    pub fn adopt(&self, routes: &Routes) {
        self.owned.replace(routes.owned_by(self.number).collect());
        self.replicas.adopt(routes.image.clone(), |topic: &Topic| {
            let owned = routes.owned_by(self.number).filter(|id| id.topic == topic.id);
            (self.world.topic(topic.id).rules, owned.collect())
        });
    }

    async fn retain_for_ever(self: Rc<Self>) {
        loop {
            self.world.pause_up_to_ms(600).await;
            let owned = self.owned.borrow().clone();
            for id in owned {
                let retention = match self.world.topic(id.topic).cleaning {
                    Cleaning::Retention(retention) if self.replicas.leads(id).is_some() => {
                        retention
                    }
                    _ => Retention::default(),
                };
                self.store.retain(id, retention).await;
            }
        }
    }

    async fn compact_for_ever(self: Rc<Self>) {
        loop {
            self.thread.sleep(ms(100 + self.world.executor.below(600))).await;
            let owned = self.owned.borrow().clone();
            for id in owned {
                let Cleaning::Compaction(rules) = self.world.topic(id.topic).cleaning else {
                    continue;
                };
                let floor = self.replicas.compaction_floor(id);
                if let Some(done) = self.store.compact(id, rules, floor, &|| true).await {
                    info!("{id} is compacted below {}, with its floor at {floor}", done.clean_end);
                    self.world.count("compactions");
                }
            }
        }
    }
}
