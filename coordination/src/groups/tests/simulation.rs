//! One group under joins, leaves, kills, lost messages, growing topics and restarts.
//!
//! At every tick no partition has two owners. Once the faults stop, every partition gets one, and a
//! restart then disturbs nobody. `GROUPS_SEED=N` replays a run, and `GROUPS_RUNS=N` makes more.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;

use super::requests::{REBALANCE_MS, SESSION_MS};
use super::rig::{Rig, compact, config};
use super::simulated_client::{Client, Kind, partitions_of};
use crate::groups::context::Usage;
use crate::groups::{Config, Partitions, Reply, Request, Ticket};

const TICK_MS: i64 = 100;
const SEATS: usize = 7;

/// A place for a client. Those with an even number are static members.
#[derive(Default)]
struct Seat {
    client: Option<Client>,
    call: Option<Call>,
    vacated_ms: i64,
}

struct Call {
    id: u64,
    sent_ms: i64,
    timeout_ms: i64,
}

enum Message {
    Request(i16, Request),
    Reply(Reply),
}

/// What the coordinator did between two syncs of the simulated disk's queue.
struct Batch {
    log_end: usize,
    replies: Vec<(u64, Reply)>,
    commit: Option<(String, i64)>,
}

struct World {
    random: Rng,
    rig: Rig,
    kinds: &'static [Kind],
    seats: [Seat; SEATS],
    /// Each with the time at which it arrives, and its call.
    network: Vec<(i64, u64, Message)>,
    calls: BTreeMap<Ticket, u64>,
    last_call: u64,
    unsynced: VecDeque<Batch>,
    synced_log_end: usize,
    synced_offsets: BTreeMap<String, i64>,
    has_faults: bool,
}

impl World {
    fn new(seed: u64, kinds: &'static [Kind]) -> World {
        let mut random = Rng::with_seed(seed);
        let initial_rebalance_delay_ms = [0, 1_000][random.usize(..2)];
        let mut rig = Rig::new(Config { initial_rebalance_delay_ms, ..config() });
        rig.set_topic("u", random.usize(1..8));
        World {
            random,
            rig,
            kinds,
            seats: Default::default(),
            network: Vec::new(),
            calls: BTreeMap::new(),
            last_call: 0,
            unsynced: VecDeque::new(),
            synced_log_end: 0,
            synced_offsets: BTreeMap::new(),
            has_faults: true,
        }
    }

    fn run_for(&mut self, duration_ms: i64) {
        for _ in 0..duration_ms / TICK_MS {
            self.rig.advance(TICK_MS);
            self.end_batch(None);
            for client in self.seats.iter_mut().filter_map(|seat| seat.client.as_mut()) {
                client.tick(self.rig.now_ms, &mut self.random);
            }
            if self.has_faults {
                self.disturb();
            }
            self.deliver();
            self.sync_some();
            (0..SEATS).for_each(|seat| self.let_client_call(seat));
            self.owned();
        }
    }

    fn disturb(&mut self) {
        let now_ms = self.rig.now_ms;
        let number = self.random.usize(..SEATS);
        let seat = &mut self.seats[number];
        match self.random.u32(..300) {
            // The requests of the last client here have arrived by now.
            0..12 if seat.client.is_none() && now_ms > seat.vacated_ms + 3 * TICK_MS => {
                let kind = self.kinds[self.random.usize(..self.kinds.len())];
                let instance_id = number.is_multiple_of(2).then(|| format!("seat-{number}"));
                seat.client = Some(Client::new(kind, instance_id, &mut self.random));
            }
            fate @ 12..19 => {
                (seat.call, seat.vacated_ms) = (None, now_ms);
                let farewell = seat.client.take().filter(|_| fate > 13).and_then(Client::farewell);
                if let Some((version, request)) = farewell {
                    self.transmit(0, Message::Request(version, request));
                }
            }
            19 => {
                let name = ["t", "u", "late"][self.random.usize(..3)];
                let size = self.rig.image.topic(name).map_or(0, |topic| topic.partitions.len());
                self.rig.set_topic(name, size + self.random.usize(1..3));
            }
            20..22 => self.restart(),
            _ => {}
        }
    }

    fn transmit(&mut self, call: u64, message: Message) {
        if !(self.has_faults && self.random.u8(..30) == 0) {
            self.network.push((self.rig.now_ms + self.random.i64(0..3) * TICK_MS, call, message));
        }
    }

    fn deliver(&mut self) {
        let now_ms = self.rig.now_ms;
        let due: Vec<_> = self.network.extract_if(.., |(due_ms, ..)| *due_ms <= now_ms).collect();
        for (_, id, message) in due {
            match message {
                Message::Request(version, request) => self.serve(id, version, request),
                Message::Reply(reply) => {
                    for seat in &mut self.seats {
                        if let Some(call) = seat.call.take_if(|call| call.id == id) {
                            let client = seat.client.as_mut().unwrap();
                            client.on_reply(reply.clone(), call.sent_ms, &self.rig.image, now_ms);
                        }
                    }
                }
            }
        }
    }

    fn serve(&mut self, call: u64, version: i16, request: Request) {
        let commit = match &request {
            Request::OffsetCommit(request) => {
                let (topic, partition) = (&request.topics[0], &request.topics[0].partitions[0]);
                let name = format!("{}-{}", topic.name.as_str(), partition.partition_index);
                Some((name, partition.committed_offset))
            }
            _ => None,
        };
        let ticket = self.rig.send(version, request);
        self.calls.insert(ticket, call);
        let is_accepted = matches!(self.rig.replies.get(&ticket), Some(Reply::OffsetCommit(reply))
            if reply.topics[0].partitions[0].error_code == 0);
        self.end_batch(commit.filter(|_| is_accepted));
    }

    fn end_batch(&mut self, commit: Option<(String, i64)>) {
        let replies = std::mem::take(&mut self.rig.replies).into_iter();
        let replies = replies.map(|(ticket, reply)| (self.calls.remove(&ticket).unwrap(), reply));
        let batch = Batch { log_end: self.rig.log.len(), replies: replies.collect(), commit };
        self.unsynced.push_back(batch);
    }

    fn sync_some(&mut self) {
        let behind = if self.has_faults { self.random.usize(..4) } else { 0 };
        while self.unsynced.len() > behind {
            let batch = self.unsynced.pop_front().unwrap();
            self.synced_log_end = batch.log_end;
            self.synced_offsets.extend(batch.commit);
            for (call, reply) in batch.replies {
                self.transmit(call, Message::Reply(reply));
            }
        }
    }

    /// Some of what was not known to be synced survives, and none of it is answered.
    fn restart(&mut self) {
        self.rig.assert_log_holds_state();
        let survivors = self.random.usize(..=self.unsynced.len());
        for batch in self.unsynced.drain(..).take(survivors) {
            self.synced_log_end = batch.log_end;
            self.synced_offsets.extend(batch.commit);
        }
        self.rig.log.truncate(self.synced_log_end);
        let thoroughness = self.random.u8(..=4);
        compact(&mut self.rig.log, || self.random.u8(..4) < thoroughness);
        self.synced_log_end = self.rig.log.len();
        self.rig.load();
        self.calls.clear();
        self.network.clear();
        for seat in &mut self.seats {
            if let (Some(client), Some(_)) = (&mut seat.client, seat.call.take()) {
                client.on_failure();
            }
        }
        let mut offsets = self.rig.offsets();
        let mut expected: Vec<_> =
            self.synced_offsets.iter().map(|(name, offset)| format!("{name}@{offset}")).collect();
        offsets.sort();
        expected.sort();
        assert_eq!(offsets, expected);
    }

    fn let_client_call(&mut self, seat: usize) {
        let (now_ms, image) = (self.rig.now_ms, &self.rig.image);
        let Seat { client: Some(client), call, .. } = &mut self.seats[seat] else { return };
        if call.take_if(|call| now_ms >= call.sent_ms + call.timeout_ms).is_some() {
            client.on_failure();
        }
        if call.is_some() {
            return;
        }
        let commits = self.has_faults && self.random.u8(..20) == 0;
        let commit = commits.then(|| client.commit(image, now_ms, &mut self.random)).flatten();
        if let Some((version, request)) = commit.or_else(|| client.request(image, now_ms)) {
            let waits = matches!(request, Request::JoinGroup(_) | Request::SyncGroup(_));
            let timeout_ms = if waits { self.random.i64(1_000..12_000) } else { 1_500 };
            self.last_call += 1;
            *call = Some(Call { id: self.last_call, sent_ms: now_ms, timeout_ms });
            self.transmit(self.last_call, Message::Request(version, request));
        }
    }

    fn clients(&self) -> impl Iterator<Item = &Client> {
        self.seats.iter().filter_map(|seat| seat.client.as_ref())
    }

    /// Checks single ownership.
    fn owned(&self) -> Partitions {
        let mut all = Partitions::new();
        for &partition in self.clients().flat_map(|client| &client.owned) {
            let clients = || self.clients().collect::<Vec<_>>();
            assert!(all.insert(partition), "{partition} has two owners: {:?}", clients());
        }
        all
    }

    fn shares(&self) -> Vec<(i32, Partitions)> {
        self.clients().map(|client| (client.epoch, client.owned.clone())).collect()
    }

    fn assert_converged(&mut self) {
        let wanted = |client: &Client| partitions_of(&self.rig.image, client.topics);
        let clients: Vec<_> = self.clients().collect();
        assert_eq!(self.owned(), self.clients().flat_map(wanted).collect(), "{clients:?}");
        assert!(self.clients().all(|client| client.owned.is_subset(&wanted(client))));
        if !clients.is_empty() {
            let has_consumer = self.clients().any(|client| client.kind == Kind::Consumer);
            let expected = if has_consumer { "consumer Stable" } else { "classic Stable" };
            assert_eq!(self.rig.states(), expected);
        }
    }
}

fn simulate(seed: u64, kinds: &'static [Kind]) {
    let mut world = World::new(seed, kinds);
    for _ in 0..2 {
        world.has_faults = true;
        world.run_for(60_000);
        world.has_faults = false;
        world.run_for(i64::from(4 * (SESSION_MS + REBALANCE_MS)));
        world.assert_converged();
    }

    let shares = world.shares();
    world.restart();
    let log_end = world.rig.log.len();
    world.run_for(i64::from(2 * SESSION_MS));
    assert_eq!((world.shares(), world.rig.log.len()), (shares, log_end), "a restart was felt");

    let mut rig = world.rig;
    rig.advance(
        rig.config.offsets_retention_ms + 2 * rig.config.offsets_retention_check_interval_ms,
    );
    compact(&mut rig.log, || true);
    assert!(rig.waiting.is_empty() && rig.log.is_empty(), "an abandoned group left something");
    assert_eq!(
        (rig.coordinator.usage, rig.coordinator.next_deadline_ms()),
        (Usage::default(), None)
    );
}

fn simulate_many(kinds: &'static [Kind]) {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let seeds = match setting("GROUPS_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..setting("GROUPS_RUNS").unwrap_or(100),
    };
    for seed in seeds {
        let outcome = std::panic::catch_unwind(|| simulate(seed, kinds));
        assert!(outcome.is_ok(), "replay this failure with GROUPS_SEED={seed}");
    }
}

#[test]
fn a_classic_group_keeps_single_ownership_and_converges() {
    simulate_many(&[Kind::Eager, Kind::Cooperative]);
}

#[test]
fn a_consumer_group_keeps_single_ownership_and_converges() {
    simulate_many(&[Kind::Consumer]);
}

#[test]
fn a_mixed_group_keeps_single_ownership_and_converges() {
    simulate_many(&[Kind::Eager, Kind::Cooperative, Kind::Cooperative, Kind::Consumer]);
}
