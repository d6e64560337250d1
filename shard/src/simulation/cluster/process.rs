//! One life of a node, and its control thread, which drives [`Control`].

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use corelog_coordination::control::{Config, Control, Health, Output, Timings, Write};
use corelog_wire::NodeId;
use corelog_wire::peer::ControlMessage;
use futures_lite::FutureExt;
use tokio::sync::Notify;
use tracing::info;

use super::plan::{VOTERS, ms, store_config};
use super::router::{Publisher, Routes, Sequel};
use super::shard::Shard;
use super::thread::Thread;
use super::world::{Directory, Plane, World};
use crate::replication::{News, Report};
use crate::{Scheduler, StoreConfig};

pub struct Process {
    pub world: Rc<World>,
    pub node: NodeId,
    pub incarnation: u64,
    pub directory: Rc<Directory>,
    pub config: StoreConfig,
    pub main: Rc<Thread>,
    pub shard_threads: Vec<Rc<Thread>>,
    pub control: RefCell<Control>,
    pub publisher: Publisher,
    pub shards: OnceCell<Vec<Rc<Shard>>>,
    /// Those that every shard has adopted.
    pub routes: RefCell<Rc<Routes>>,
    pub lease: Cell<Duration>,
    /// Ends the data links that lead here.
    pub reset_links: Notify,
    pub is_stopping: Cell<bool>,
    pub waiting_produces: Cell<usize>,
    writes: RefCell<VecDeque<(u64, Write)>>,
    wake_writer: Notify,
    wake_ticker: Notify,
    ticks_at: Cell<Duration>,
}

impl Process {
    /// Does nothing if the node is running.
    pub fn start(world: &Rc<World>, node: NodeId) {
        if world.node(node).process().is_some() {
            return;
        }
        let (executor, directory) = (&world.executor, world.node(node).directory.borrow().clone());
        let (incarnation, config) = (executor.secret(), store_config(executor));
        info!("n{node} starts with {config:?}");
        let seat = Config {
            node,
            directory: directory.id,
            incarnation,
            client_address: format!("c{node}"),
            peer_address: format!("p{node}"),
            rack: None,
            voters: (0..VOTERS as i32).map(|id| (NodeId(id), format!("p{id}"))).collect(),
            timings: Timings { return_leaders: ms(800), stop: ms(1000), ..Timings::default() },
            seed: executor.secret(),
            lost: Vec::new(),
            defaults: Default::default(),
            internal_replicas: VOTERS,
        };
        let control = Control::open(seat, directory.metadata.borrow().clone(), world.now());
        let thread = |shard| Thread::new(executor, (node, shard));
        let process = Rc::new(Process {
            world: world.clone(),
            node,
            incarnation,
            directory,
            main: thread(None),
            shard_threads: (0..config.shards).map(Some).map(thread).collect(),
            config,
            control: control.into(),
            publisher: Publisher::default(),
            shards: OnceCell::new(),
            routes: RefCell::default(),
            lease: Cell::default(),
            reset_links: Notify::new(),
            is_stopping: false.into(),
            waiting_produces: 0.into(),
            writes: RefCell::default(),
            wake_writer: Notify::new(),
            wake_ticker: Notify::new(),
            ticks_at: Cell::default(),
        });
        let not_open = Health { shard_silent_since: Some(Duration::ZERO), io_pending_since: None };
        process.tell(move |control, now| control.set_health(now, not_open));
        process.main.start(process.clone().tick_for_ever());
        process.main.start(process.clone().write_for_ever());
        process.main.start(process.clone().publish_for_ever());
        world.node(node).process.replace(Some(process));
    }

    pub fn threads(&self) -> impl Iterator<Item = &Rc<Thread>> {
        self.shard_threads.iter().chain([&self.main])
    }

    /// Of the metadata that it had not synced, any prefix may be on the disk.
    pub fn end(&self, down_for: Duration) {
        let (world, node) = (self.world.clone(), self.node);
        self.threads().for_each(|thread| thread.end());
        self.reset_links.notify_waiters();
        let writes = self.writes.take();
        let kept = world.executor.below(writes.len() + 1);
        for (_, write) in writes.into_iter().take(kept) {
            self.directory.metadata.borrow_mut().apply(write);
        }
        world.node(node).process.take();
        self.world.executor.start(async move {
            world.executor.sleep(down_for).await;
            Process::start(&world, node);
        });
    }

    /// Has the control thread make a call of its machine.
    pub fn tell(self: &Rc<Self>, call: impl FnOnce(&mut Control, Duration) + 'static) {
        let process = Rc::downgrade(self);
        self.main.send(move || {
            if let Some(process) = process.upgrade() {
                process.drive(call);
            }
        });
    }

    pub fn report(self: &Rc<Self>, report: Report) {
        info!("reports {report:?}");
        self.world.count(match report {
            Report::InSync(_) => "in-sync proposals",
            Report::Lost(_) => "reported losses",
            Report::Resigned(_) => "resignations",
            Report::Removed(_) => "removals",
        });
        self.tell(|control, now| match report {
            Report::InSync(changes) => control.change_in_sync(now, changes),
            Report::Lost(partitions) => control.report_loss(now, partitions),
            Report::Resigned(partitions) => control.resign(now, partitions),
            Report::Removed(removals) => control.confirm_removed(now, removals),
        });
    }

    fn drive(&self, call: impl FnOnce(&mut Control, Duration)) {
        call(&mut self.control.borrow_mut(), self.world.now());
        let next = || self.control.borrow_mut().poll();
        while let Some(output) = next() {
            self.obey(output);
        }
        if self.control.borrow().next_deadline().is_some_and(|at| at < self.ticks_at.get()) {
            self.wake_ticker.notify_one();
        }
    }

    fn obey(&self, output: Output) {
        let tell = |news| self.publisher.push(Sequel::News(news));
        match output {
            Output::Persist { number, write } => {
                self.writes.borrow_mut().push_back((number, write));
                self.wake_writer.notify_one();
            }
            Output::Send { to, message, .. } => self.send(to, message),
            Output::Image(image) => {
                let image = Arc::new(image);
                self.world.on_image(self.control.borrow().applied(), &image);
                self.publisher.set_image(image);
            }
            Output::Lease { until, .. } => self.publisher.push(Sequel::Lease(until)),
            Output::InSyncRefused(refused) => tell(News::InSyncRefused(refused)),
            Output::LossRecorded(partitions) => tell(News::LossRecorded(partitions)),
            Output::Answer { .. } => {}
            Output::MayStop => self.publisher.push(Sequel::MayStop),
            Output::Refused(reason) => panic!("node {} was refused: {reason}", self.node),
        }
    }

    fn send(&self, to: NodeId, message: ControlMessage) {
        let (world, identity) = (&self.world, self.control.borrow().identity());
        let is_open = to != self.node && !world.is_cut(self.node, to, Plane::Control);
        let Some(peer) = world.node(to).process().filter(|_| is_open) else { return };
        let (is_in_turn, late) = world.fate();
        if let Some(delay) = late {
            let (peer, identity, message) = (peer.clone(), identity.clone(), message.clone());
            let delay = world.executor.sleep(delay);
            world.executor.start(async move {
                delay.await;
                peer.tell(|control, now| control.receive(now, identity, message));
            });
        }
        if is_in_turn {
            peer.tell(|control, now| control.receive(now, identity, message));
        }
    }

    async fn tick_for_ever(self: Rc<Self>) {
        let deadline = || self.control.borrow().next_deadline();
        while let Some(at) = deadline() {
            self.ticks_at.set(at);
            match at.saturating_sub(self.world.now()) {
                Duration::ZERO => {
                    self.drive(Control::tick);
                    self.world.executor.pause_up_to(100).await;
                }
                left => self.main.sleep(left).or(self.wake_ticker.notified()).await,
            }
        }
    }

    async fn write_for_ever(self: Rc<Self>) {
        loop {
            while self.writes.borrow().is_empty() {
                self.wake_writer.notified().await;
            }
            self.world.pause_up_to_ms(self.world.executor.pick(&[1, 1, 1, 20])).await;
            let (number, write) = self.writes.borrow_mut().pop_front().expect("just seen");
            self.directory.metadata.borrow_mut().apply(write);
            self.drive(|control, now| control.persisted(now, number));
        }
    }
}
