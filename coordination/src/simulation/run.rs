//! One run: a cluster forms, goes through a storm, recovers, and falls silent.

use std::time::Duration;

use corelog_wire::NodeId;
use corelog_wire::peer::{ControlMessage, Member, QuorumMessage, RaftMessage, Role};

use super::clients::{Consumer, Producer};
use super::host::Host;
use super::plan::Stakes;
use super::time::ms;
use super::world::{Case, Counts, Event, Input, Trace, World, trace};
use crate::metadata::Election;
use crate::replica::LogView;

const STORM: Duration = ms(6_000);

/// From the last fault's beginning. It lasts up to 2.5 s, and a message sent then is up to 1.5 s late.
const RECOVERY_BOUND: Duration = ms(12_000);

/// For the last writes, and then for silence.
const SETTLING_BOUND: Duration = ms(4_000);

/// A run that needs more is spinning.
const MAX_EVENTS: u64 = 400_000;

pub struct Run {
    pub world: World,
    pub hosts: Vec<Host>,
    producers: Vec<Producer>,
    consumers: Vec<Consumer>,
    events: u64,
    pub controller: Option<NodeId>,
    /// Whose disk lost data last.
    pub damaged: Option<NodeId>,
    pub voters_changed_at: Option<Duration>,
}

pub fn run(seed: u64, trace: Trace) -> Counts {
    let mut run = Run::new(World::new(seed, trace));
    trace!(run.world, "{:?}", run.world.plan);
    run.advance(STORM);

    trace!(run.world, "THE FAULTS STOP");
    run.world.is_calm = true;
    run.await_that(RECOVERY_BOUND, Run::recover);
    for producer in &mut run.producers {
        // The first may have been written long ago.
        producer.quota = if producer.waits_for_all() { 2 } else { 0 };
    }
    run.await_that(SETTLING_BOUND, |run| {
        require(run.producers.iter().all(|it| it.quota == 0), || "no write was accepted".into())
    });
    run.await_that(SETTLING_BOUND, |run| run.recover().and_then(|()| run.is_silent()));
    run.check_the_end();
    run.world.counts()
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise()) }
}

impl Run {
    fn new(mut world: World) -> Run {
        let hosts = world.plan.node_ids().map(|id| Host::new(&mut world, id)).collect();
        for node in world.plan.node_ids() {
            world.within(0, 100, Event::Start(node));
        }
        let mut producers = Vec::new();
        for partition in 0..world.plan.partitions {
            for waits_for_all in [true, false] {
                let client = producers.len();
                producers.push(Producer::new(&mut world, client, partition, waits_for_all));
            }
        }
        // Some storms begin before there is a cluster.
        let calm_ms = if world.rng.u32(..6) == 0 { 0 } else { 1000 };
        world.within(calm_ms, calm_ms + 300, Event::Fault);
        world.within(100, 200, Event::Operate);
        world.within(0, 100, Event::Consume);
        let consumers = (0..world.plan.partitions).map(|_| Consumer::default()).collect();
        let (controller, damaged, voters_changed_at) = (None, None, None);
        Run {
            world,
            hosts,
            producers,
            consumers,
            events: 0,
            controller,
            damaged,
            voters_changed_at,
        }
    }

    fn advance(&mut self, time: Duration) {
        let limit = self.world.now() + time;
        while let Some(event) = self.world.agenda.next_by(limit) {
            self.events += 1;
            assert!(self.events < MAX_EVENTS, "the run does not come to an end: {event:?}");
            if self.world.trace == Trace::Everything {
                trace!(self.world, "    {event:?}");
            }
            self.handle(event);
        }
    }

    fn handle(&mut self, event: Event) {
        let world = &mut self.world;
        match event {
            Event::At(node, input) => {
                if let Input::Control(from, ControlMessage::Quorum(message)) = &input {
                    self.overhear(from.node, message);
                }
                self.hosts[node.0 as usize].handle(&mut self.world, input);
            }
            Event::Start(node) => self.hosts[node.0 as usize].start(world),
            Event::Undo(undo) => self.undo(undo),
            Event::Produce { producer, turn } => {
                self.producers[producer].send(world, &self.hosts, turn);
            }
            Event::Answer(produce, outcome) => {
                self.producers[produce.client].on_answer(world, produce, outcome);
            }
            Event::Consume => {
                world.within(1, 60, Event::Consume);
                self.consume_and_clean();
            }
            Event::Operate if !self.has_topic() => {
                self.world.within(20, 100, Event::Operate);
                self.create_topic();
            }
            Event::Fault | Event::Strike | Event::Operate if self.world.is_calm => {}
            Event::Strike => self.inject_fault(),
            Event::Fault => {
                // Faults that come close together find the narrow windows.
                let world = &mut self.world;
                let most_ms = if world.rng.u32(..4) == 0 { 50 } else { world.plan.fault_pause_ms };
                world.within(0, most_ms, Event::Fault);
                self.inject_fault();
            }
            Event::Operate => {
                self.world.within(0, 1200, Event::Operate);
                self.operate();
            }
        }
    }

    fn overhear(&mut self, from: NodeId, message: &QuorumMessage) {
        match message {
            QuorumMessage::Raft { message: RaftMessage::SnapshotChunk(_), .. } => {
                self.world.count(Case::SnapshotSent);
            }
            QuorumMessage::Raft { message: RaftMessage::Ping { .. }, .. } => {
                let before = self.controller.replace(from);
                if before.is_some_and(|before| before != from) {
                    self.world.count(Case::ControllerChange);
                    trace!(self.world, "n{from} acts as the controller");
                }
            }
            _ => {}
        }
    }

    fn consume_and_clean(&mut self) {
        let world = &mut self.world;
        for process in self.hosts.iter().filter_map(|host| host.process.as_ref()) {
            process.check_leases(world);
        }
        for (index, consumer) in self.consumers.iter_mut().enumerate() {
            consumer.poll(world, &self.hosts, index);
        }
        let host = &mut self.hosts[world.rng.usize(..world.plan.nodes)];
        if world.mishap(if world.plan.is_compacted { 2 } else { 6 })
            && let Some(process) = host.awake()
        {
            let index = world.rng.usize(..world.plan.partitions);
            process.with(world, index, |hosted, turn| hosted.clean(turn));
            host.settle(world);
        }
    }

    fn await_that(
        &mut self,
        bound: Duration,
        mut test: impl FnMut(&mut Run) -> Result<(), String>,
    ) {
        let deadline = self.world.now() + bound;
        while let Err(missing) = test(self) {
            assert!(self.world.now() < deadline, "{bound:?} without a fault, and still {missing}");
            self.advance(ms(100));
        }
    }

    /// What is still amiss. Where all complete copies are gone, the operator accepts the loss.
    fn recover(&mut self) -> Result<(), String> {
        let mut states = self.world.checker.partitions.iter().filter_map(|ledger| ledger.state());
        if self.world.plan.stakes == Stakes::Unclean && states.any(|it| it.leader.is_none()) {
            self.elect(Election::Unclean);
        }
        let mut images = Vec::new();
        for Host { id, disk, process, .. } in &self.hosts {
            // Once it is known, it may take an election.
            let is_known = disk.files.iter().all(|files| !files.is_lost);
            require(is_known, || format!("node {id} has a loss to report"))?;
            let process = process.as_ref().filter(|it| !it.is_stopping && it.backlog.is_none());
            let image = process.and_then(|process| process.image.as_ref());
            images.push(image.ok_or_else(|| format!("node {id} has no metadata"))?);
        }
        let image = images[0];
        for node in self.world.plan.node_ids() {
            require(image.is_active(node), || format!("node {node} is not active"))?;
            require(image.removals(node).count() == 0, || format!("node {node} has to remove"))?;
        }
        require(self.has_topic(), || "there is no topic".into())?;
        for (id, it) in image.partitions() {
            let is_whole = it.in_sync.len() == it.replicas.len() && !it.is_reassigning();
            let is_well = is_whole && it.leader == Some(it.replicas[0]) && it.lost.is_empty();
            require(is_well, || format!("partition {} is {it:?}", id.index))?;
        }
        let mut processes = self.hosts.iter().filter_map(|host| host.process.as_ref());
        let quorum = processes.find_map(|process| process.control.describe_quorum());
        let members = quorum.ok_or("there is no controller")?.members;
        let is_well = |it: &Member| self.is_present(it) && it.role != Role::Nominee;
        let is_whole = members.iter().all(|it| is_well(&it.member));
        require(is_whole, || format!("the quorum is {members:?}"))?;
        require(images.iter().all(|other| *other == image), || "the nodes' metadata differs".into())
    }

    /// No replica waits for anything, and nothing has been replicated or written for a while.
    fn is_silent(&self) -> Result<(), String> {
        for Host { id, process, .. } in &self.hosts {
            let deadline = process.as_ref().and_then(|process| process.replica_deadline());
            require(deadline.is_none(), || format!("a replica on node {id} has a timer"))?;
            // A write to a partition's only replica causes no traffic.
            let mut all = process.iter().flat_map(|process| process.partitions.iter().flatten());
            let is_synced = all.all(|it| it.files.log.durable_end() == it.files.log.end());
            require(is_synced, || format!("node {id} has records to sync"))?;
        }
        require(self.world.now() > self.world.busy_until + ms(300), || "there is traffic".into())
    }

    fn check_the_end(&mut self) {
        let world = &mut self.world;
        let processes = self.hosts.iter_mut().filter_map(|host| host.process.as_mut());
        for hosted in processes.flat_map(|process| process.partitions.iter_mut().flatten()) {
            let (node, end) = (hosted.node, hosted.files.log.end());
            assert_eq!(hosted.replica.high_watermark(), end, "node {node} has more to commit");
            hosted.checked = Default::default();
            hosted.commit(world, end);
            let (history, _) = world.checker.partitions[hosted.index].history(hosted.era);
            assert_eq!(history.end(), end, "node {node} has not caught up");
            if world.plan.is_compacted && hosted.era.is_none() {
                history.check_values(node, &hosted.files.log);
            }
        }
        for index in 0..world.plan.partitions {
            let ledger = &world.checker.partitions[index];
            let was_unclean = ledger.state().is_some_and(|state| state.unclean_epoch.is_some());
            if ledger.check_acked_by_leader() > 0 {
                world.count(Case::AckedByLeaderAndLost);
            }
            if was_unclean {
                world.count(Case::UncleanElection);
            }
        }
    }
}
