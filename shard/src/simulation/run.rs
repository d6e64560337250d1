//! One random run: lives of a node, each with its own shard count and ended by a crash at any step,
//! then a last life without faults in which everything is read.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use corelog_wire::{PartitionId, TopicId};
use uuid::Uuid;

use super::cleaning::new_ledger;
use super::client::{Client, Subject};
use super::disk::{SimulatedDisk, Sync};
use super::executor::Executor;
use super::node;
use crate::limits::BLOCK_BYTES;
use crate::{AppendRules, Headroom, Scheduler, StorageError, StoreConfig};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Totals(BTreeMap<&'static str, u64>);

impl Totals {
    pub fn add(&mut self, other: &Totals) {
        other.0.iter().for_each(|(event, count)| *self.0.entry(event).or_default() += count);
    }

    /// A simulation that no longer reaches a case would pass without testing it.
    pub fn assert_every_case_was_met(&self) {
        let cases = [
            "acknowledged batches",
            "refused batches",
            "retries",
            "spliced reads",
            "truncations and restarts",
            "deleted topics",
            "deletions of records",
            "removals by retention",
            "compactions",
            "compactions of several passes",
            "searches of cleaned logs",
            "power cuts",
            "kills",
            "crashes during recovery",
            "flipped bits",
            "damage reported",
            "EIO",
            "ENOSPC",
        ];
        for case in cases {
            assert!(self.0.get(case).is_some_and(|&count| count > 0), "no run had {case}");
        }
    }
}

pub struct World {
    pub executor: Rc<Executor>,
    pub disk: Rc<SimulatedDisk>,
    pub is_ending: Cell<bool>,
    subjects: RefCell<Vec<Rc<Subject>>>,
    deleted: RefCell<BTreeSet<TopicId>>,
    flipped: RefCell<Option<PathBuf>>,
    /// Whether the disk has been full in this life.
    was_full: Cell<bool>,
    is_started: Cell<bool>,
    totals: RefCell<Totals>,
}

pub fn run(seed: u64, removed_sync: Option<Sync>) -> Totals {
    let executor = Executor::new(seed);
    let disk = SimulatedDisk::new(executor.clone());
    disk.removed_sync.set(removed_sync);
    let (is_ending, subjects, deleted, flipped, was_full, is_started, totals) = Default::default();
    let world = World {
        executor,
        disk,
        is_ending,
        subjects,
        deleted,
        flipped,
        was_full,
        is_started,
        totals,
    };
    let world = Rc::new(world);
    let executor = &world.executor;
    let topics = (0..1 + executor.below(3)).map(|_| world.new_topic(1 + executor.below(3)));
    world.subjects.replace(topics.flatten().collect());
    let (has_flips, has_eio, has_full_disk) =
        (executor.one_in(3), executor.one_in(3), executor.one_in(3));

    let mut shards = 0;
    for _ in 0..4 + executor.below(8) {
        shards = 1 + (shards + executor.below(3)) % 4;
        world.is_started.set(false);
        world.was_full.set(false);
        world.disk.eio_one_in.set(if has_eio { executor.pick(&[0, 60, 600]) } else { 0 });
        executor.start(world.clone().live(shards, has_full_disk));
        let steps = executor.below(executor.pick(&[400, 1500, 6000]));
        let flip_at = (has_flips && executor.one_in(3)).then(|| executor.pick(&[steps, steps / 2]));
        for step in 0..=steps {
            executor.step();
            if flip_at == Some(step) {
                world.flip_a_bit();
            }
        }
        world.crash();
    }
    world.disk.eio_one_in.set(0);
    world.is_ending.set(true);
    executor.finish(world.clone().end(1 + shards % 4));
    executor.drop_tasks();
    let mut totals = world.totals.take();
    totals
        .0
        .extend([("EIO", world.disk.eio_count.get()), ("ENOSPC", world.disk.enospc_count.get())]);
    totals
}

impl World {
    pub fn count(&self, event: &'static str) {
        *self.totals.borrow_mut().0.entry(event).or_default() += 1;
    }

    pub fn faults(&self) -> u64 {
        self.disk.eio_count.get() + self.disk.enospc_count.get()
    }

    /// Whether this life has given the storage a reason to refuse an append.
    pub fn is_faulty(&self) -> bool {
        self.was_full.get() || self.disk.eio_one_in.get() > 0 || self.flipped.borrow().is_some()
    }

    /// An index is rebuilt, so a flip there explains no failure.
    pub fn may_be_damaged(&self, id: PartitionId) -> bool {
        self.flipped.borrow().as_ref().is_some_and(|path| {
            let path = path.display().to_string();
            path.ends_with(".journal")
                || (path.contains(&format!("{id}/")) && !path.ends_with(".index"))
        })
    }

    fn new_topic(&self, partitions: usize) -> Vec<Rc<Subject>> {
        let topic = TopicId(Uuid::from_u128(self.executor.secret().into()));
        let is_cleaned = self.executor.one_in(3);
        let sizes =
            if is_cleaned { [6 << 10, 8 << 10, 50 << 10] } else { [64 << 10, 200 << 10, 1 << 30] };
        let rules = AppendRules {
            segment_bytes: self.executor.pick(&sizes),
            segment_ms: self.executor.pick(&[50, i64::MAX, i64::MAX]),
            flush_messages: 1,
            headroom: Headroom::Keep,
        };
        let subject = |index| {
            let (model, epoch, serial, first_retryable, is_deleted, cleaners) = Default::default();
            let ledger = is_cleaned.then(|| RefCell::new(new_ledger(&self.executor)));
            let id = PartitionId { topic, index };
            Rc::new(Subject {
                id,
                rules,
                model,
                epoch,
                serial,
                first_retryable,
                is_deleted,
                ledger,
                cleaners,
            })
        };
        (0..partitions as i32).map(subject).collect()
    }

    /// `None` if a fault that this run injected stopped the start.
    async fn start(self: &Rc<Self>, shards: usize) -> Option<Vec<Client>> {
        let executor = &self.executor;
        let config = StoreConfig {
            journal_bytes: executor.pick(&[128 << 10, 128 << 10, 128 << 10, 256 << 10]),
            crossover_bytes: executor.pick(&[0, 8 << 10, 1 << 20]),
            idle_crossover_bytes: executor.pick(&[0, 16 << 10, 1 << 20]),
            tail_cache_bytes: executor.pick(&[0, 32 << 10, 1 << 20]),
            read_cache_bytes: executor.pick(&[0, 100 << 10]),
            replay_bytes: 256 << 10,
            key_map_bytes: executor.pick(&[100, 300, 1 << 20]),
            ..node::config(shards)
        };
        let (subjects, deleted) = (self.subjects.borrow().clone(), self.deleted.borrow().clone());
        let ids: Vec<_> = subjects.iter().map(|subject| subject.id).collect();
        let (faults, had_faults) =
            (self.faults(), self.faults() > 0 || self.flipped.borrow().is_some());
        let started = match node::start(executor, &self.disk, &config, &ids, &deleted).await {
            Ok(started) => started,
            Err(StorageError::Io { .. }) if self.faults() != faults => return None,
            // One flipped bit stops a start only beside a write that failed.
            Err(StorageError::Damaged { path, .. })
                if self.flipped.borrow().as_ref() == Some(&path) && self.faults() > 0 =>
            {
                return None;
            }
            Err(error) => panic!("the start failed: {error}"),
        };
        self.is_started.set(true);
        let checkpoints = 8 * 2 * BLOCK_BYTES as u64 * ids.len() as u64;
        assert!(had_faults || started.bytes_read <= started.read_bound_bytes + checkpoints);
        let clients = subjects.into_iter().zip(started.stores.iter().cycle());
        Some(
            clients
                .map(|(subject, store)| Client {
                    world: self.clone(),
                    subject,
                    store: store.clone(),
                })
                .collect(),
        )
    }

    async fn live(self: Rc<Self>, shards: usize, has_full_disk: bool) {
        let executor = &self.executor;
        let Some(mut clients) = self.start(shards).await else { return };
        clients.iter().for_each(|client| self.serve(client));
        loop {
            executor.pause_up_to(100_000).await;
            let which = executor.below(clients.len());
            match executor.below(20) {
                0 => {
                    let topic = clients[which].subject.id.topic;
                    self.replace_topic(&mut clients, topic);
                }
                1 => clients[which].store.drain().await,
                2..8 if has_full_disk => {
                    self.was_full.set(true);
                    self.disk.leave_free(Some(executor.pick(&[0, 0, 100 << 10])));
                }
                8..14 => self.disk.leave_free(None),
                14 => executor.clock_step_ms.set(executor.pick(&[-1000, 0, 1000])),
                _ => {}
            }
        }
    }

    fn serve(&self, client: &Client) {
        if client.subject.ledger.is_some() {
            self.executor.start(client.clone().produce_keys_for_ever());
            self.executor.start(client.clone().clean_for_ever());
            self.executor.start(client.clone().clean_for_ever());
            self.executor.start(client.clone().consume_for_ever());
            return;
        }
        let writer = client.clone();
        self.executor.start(async move { drop(writer.write_for_ever().await) });
        self.executor.start(client.clone().read_for_ever());
    }

    /// Each shard deletes its own partitions of the topic, and gets as many of a new one.
    fn replace_topic(&self, clients: &mut [Client], topic: TopicId) {
        self.deleted.borrow_mut().insert(topic);
        self.count("deleted topics");
        let is_old = |client: &Client| client.subject.id.topic == topic;
        let count = clients.iter().filter(|client| is_old(client)).count();
        let old = clients.iter_mut().enumerate().filter(|(_, client)| is_old(client));
        for ((which, client), subject) in old.zip(self.new_topic(count)) {
            client.subject.is_deleted.set(true);
            self.executor.start(client.store.delete(topic, 0..count as i32));
            self.subjects.borrow_mut()[which] = subject.clone();
            client.store.create(subject.id);
            client.subject = subject;
            self.serve(client);
        }
    }

    fn crash(&self) {
        self.executor.drop_tasks();
        self.disk.leave_free(None);
        if !self.is_started.get() {
            self.count("crashes during recovery");
        }
        if self.executor.one_in(3) {
            self.count("kills");
        } else {
            self.disk.cut_power();
            self.count("power cuts");
        }
    }

    /// Flips one bit in the run, in a block that is in use.
    fn flip_a_bit(&self) {
        let kind = self.executor.pick(&["journal", "journal", "log", "log", "checkpoint", "index"]);
        let mut files = self.disk.files();
        files.retain(|(path, file)| {
            path.extension().unwrap() == kind && !file.borrow().bytes.is_empty()
        });
        if files.is_empty() || self.flipped.borrow().is_some() {
            return;
        }
        let (path, file) = self.executor.pick(&files);
        let mut file = file.borrow_mut();
        // Damage to a journal's very last write cannot be told from a torn one, and a write that
        // is under way is about to be the last.
        let is_last = |at: usize| {
            kind == "journal" && (file.last_write.contains(&at) || file.is_unsynced(at))
        };
        let mut places = (0..200).map(|_| self.executor.below(file.bytes.len()));
        if let Some(at) = places.find(|&at| file.bytes[at] != 0 && !is_last(at)) {
            file.bytes[at] ^= 1 << self.executor.below(8);
            self.flipped.replace(Some(path));
            self.count("flipped bits");
        }
    }

    async fn end(self: Rc<Self>, shards: usize) {
        let Some(clients) = self.start(shards).await else { return };
        for client in &clients {
            if client.subject.ledger.is_some() {
                client.verify_cleaned().await;
                continue;
            }
            // Damage may be reported, and `verify` has checked that there was some.
            let _ = client.verify().await;
        }
        for (path, _) in self.disk.files() {
            let path = path.display().to_string();
            let is_left =
                self.deleted.borrow().iter().any(|topic| path.contains(&topic.to_string()));
            assert!(!is_left, "{path} outlived its topic");
        }
    }
}
