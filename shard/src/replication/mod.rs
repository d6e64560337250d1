//! Runs one [`Replica`] for each partition of a shard, beside its log in the [`Store`].
//!
//! It reaches the rest of the node through [`Host`], and has no sockets: a link takes what there is
//! for its peer from [`Replicas::outgoing`], and hands what comes to [`Replicas::receive`].

mod actions;
mod clients;
mod loss;
mod mending;
mod metadata;
mod outbox;
mod pace;
mod timers;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use corelog_coordination::metadata::{Image, Removal};
use corelog_coordination::replica::{Action, Replica, Settings};
use corelog_wire::peer::{InSyncChange, InSyncRefused, ReplicationMessage};
use corelog_wire::{LeaderEpoch, NodeId, PartitionEpoch, PartitionId};
use foldhash::fast::FixedState;

use self::loss::Losses;
use self::mending::Mending;
use self::outbox::Outbox;
use self::pace::Pacer;
use self::timers::Timers;
use crate::store::Log;
use crate::{AppendRules, Store};

/// The node around one shard's replicas. No method may call back into them, but for their checks.
pub trait Host {
    /// Until when this node may lead, on the scheduler's `uptime`.
    fn lease(&self) -> Duration;

    fn report(&self, report: Report);

    /// There is something for this peer: keep a link to it until [`Replicas::forget_peer`].
    fn connect(&self, peer: NodeId);

    /// The replica has begun or ceased to lead.
    fn on_leadership(&self, partition: PartitionId);
}

/// What the controller must hear.
#[derive(Clone, Debug)]
pub enum Report {
    InSync(Vec<InSyncChange>),
    Lost(Vec<PartitionId>),
    Resigned(Vec<(PartitionId, LeaderEpoch)>),
    Removed(Vec<Removal>),
}

/// What the controller has said to a report. Every shard hears it, and takes its own part.
#[derive(Clone, Debug)]
pub enum News {
    InSyncRefused(Vec<InSyncRefused>),
    LossRecorded(Vec<PartitionId>),
}

#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub node: NodeId,
    pub incarnation: u64,
    pub settings: Settings,
    /// What this shard reads from disk for followers that are out of sync, beyond what their
    /// partitions take in meanwhile.
    pub catch_up_bytes_per_second: u64,
}

pub struct Replicas {
    store: Rc<Store>,
    config: Config,
    host: Box<dyn Host>,
    image: RefCell<Arc<Image>>,
    slots: RefCell<HashMap<PartitionId, Rc<Slot>, FixedState>>,
    /// Replicas that have come back to this shard, and wait for their earlier copy to be gone.
    held_back: RefCell<BTreeMap<PartitionId, AppendRules>>,
    outboxes: RefCell<BTreeMap<NodeId, Rc<Outbox>>>,
    pacer: Pacer,
    timers: Timers,
    mending: Mending,
    losses: Losses,
    /// Gathered during one turn, so that the controller decides them together.
    proposals: RefCell<Vec<InSyncChange>>,
    resignations: RefCell<Vec<(PartitionId, LeaderEpoch)>>,
}

/// One partition of this shard.
struct Slot {
    id: PartitionId,
    /// `None` while the log is offline.
    replica: RefCell<Option<Replica>>,
    /// Counts the replicas that it has had, so that none hears the end of another's work.
    life: Cell<u32>,
    rules: Cell<AppendRules>,
    partition_epoch: Cell<Option<PartitionEpoch>>,
    /// No other node has a replica, so the high watermark is the store's own durable position.
    is_sole: Cell<bool>,
    leads: Cell<Option<LeaderEpoch>>,
    /// The latest leader epoch in which the log was offline while others could have served.
    resigned_in: Cell<Option<LeaderEpoch>>,
    timer: Cell<Option<Duration>>,
    catching_up: RefCell<BTreeSet<NodeId>>,
}

/// What a call of a replica works with.
struct Turn<'a> {
    now: Duration,
    log: &'a Log<'a>,
    actions: &'a mut Vec<Action>,
}

impl Replicas {
    /// It has no partitions until [`Self::adopt`], which must come before any client.
    pub fn start(store: Rc<Store>, config: Config, host: Box<dyn Host>) -> Rc<Replicas> {
        let replicas = Rc::new(Replicas {
            pacer: Pacer::new(config.catch_up_bytes_per_second),
            store,
            config,
            host,
            image: RefCell::default(),
            slots: RefCell::default(),
            held_back: RefCell::default(),
            outboxes: RefCell::default(),
            timers: Timers::default(),
            mending: Mending::default(),
            losses: Losses::default(),
            proposals: RefCell::default(),
            resignations: RefCell::default(),
        });
        replicas.spawn(replicas.clone().follow_logs_for_ever());
        replicas.spawn(replicas.clone().tick_for_ever());
        replicas.spawn(replicas.clone().mend_for_ever());
        replicas
    }

    /// Messages for partitions that are not here are dropped: their senders try again.
    pub fn receive(self: &Rc<Self>, from: NodeId, messages: Vec<ReplicationMessage>) {
        let now = self.now();
        for message in messages {
            let Some(slot) = self.slot(message.partition) else { continue };
            let Some(message) = self.receive_repair(&slot, from, message) else { continue };
            self.drive(&slot, now, |replica, Turn { now, log, actions }| {
                replica.receive(now, log, from, message, actions);
            });
        }
        self.send_reports();
    }

    pub fn hear(self: &Rc<Self>, news: &News) {
        let now = self.now();
        match news {
            News::InSyncRefused(all) => {
                for refused in all {
                    let Some(slot) = self.slot(refused.change.partition) else { continue };
                    self.drive(&slot, now, |replica, Turn { now, log, actions }| {
                        replica.on_in_sync_refused(now, log, refused, actions);
                    });
                }
            }
            News::LossRecorded(ids) => self.on_loss_recorded(ids),
        }
        self.send_reports();
    }

    async fn follow_logs_for_ever(self: Rc<Self>) {
        let mut ids = Vec::new();
        loop {
            self.store.changes(&mut ids).await;
            let now = self.now();
            for id in ids.drain(..) {
                let has_refused = self.store.take_change(id);
                let Some(slot) = self.slot(id) else { continue };
                let is_open = self.drive(&slot, now, |replica, Turn { now, log, actions }| {
                    if has_refused {
                        replica.on_append_failed(now, log, actions);
                    } else {
                        replica.on_log_changed(now, log, actions);
                    }
                });
                if !is_open {
                    self.review(&slot, now);
                }
            }
            self.send_reports();
            self.store.scheduler().yield_if_needed().await;
        }
    }

    /// Makes one call of the replica, and does what it asks for. False if it or its log is closed.
    fn drive(
        self: &Rc<Self>,
        slot: &Rc<Slot>,
        now: Duration,
        call: impl FnOnce(&mut Replica, Turn),
    ) -> bool {
        let mut actions = Vec::new();
        let deadline = {
            let mut replica = slot.replica.borrow_mut();
            let Some(replica) = replica.as_mut() else { return false };
            let turn = |log: &Log| call(replica, Turn { now, log, actions: &mut actions });
            if self.store.with_log(slot.id, turn).is_none() {
                return false;
            }
            replica.next_deadline()
        };
        self.timers.arm(slot, deadline);
        actions.into_iter().for_each(|action| self.act(slot, action));
        true
    }

    fn send_reports(&self) {
        self.report_losses();
        if !self.resignations.borrow().is_empty() {
            self.host.report(Report::Resigned(self.resignations.take()));
        }
        if !self.proposals.borrow().is_empty() {
            self.host.report(Report::InSync(self.proposals.take()));
        }
    }

    fn slot(&self, id: PartitionId) -> Option<Rc<Slot>> {
        self.slots.borrow().get(&id).cloned()
    }

    fn all_slots(&self) -> Vec<Rc<Slot>> {
        self.slots.borrow().values().cloned().collect()
    }

    fn now(&self) -> Duration {
        self.store.scheduler().uptime()
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.store.scheduler().spawn(Box::pin(task));
    }
}
