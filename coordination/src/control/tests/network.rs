//! Nodes with disks and a network, on one clock. A message takes a millisecond, and so does a write.
//!
//! After every step it checks that no node is fenced, in any node's image, while it holds a lease.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::time::Duration;

use corelog_wire::peer::{
    ControlMessage, Identity, InSyncRefused, QuorumMessage, RaftMessage, Role,
};
use corelog_wire::{DirectoryId, FormatRange, NodeEpoch, NodeId, PartitionId, TopicId};
use uuid::Uuid;

use crate::control::{Answer, Config, Control, Output, Stored, Ticket, Timings, Write};
use crate::metadata::{
    Command, CreateMode, CreateTopics, Image, NewTopic, NodeState, Partition, Refusal,
    TopicDefaults,
};

const STEP: Duration = Duration::from_millis(1);

#[derive(Clone, Debug)]
pub struct Packet {
    pub from: i32,
    pub to: i32,
    pub sender: Identity,
    pub message: ControlMessage,
}

impl Packet {
    pub fn raft(&self) -> Option<&RaftMessage> {
        match &self.message {
            ControlMessage::Quorum(QuorumMessage::Raft { message, .. }) => Some(message),
            _ => None,
        }
    }
}

/// A machine. Its number is its address and, unless a test says otherwise, its node id.
pub struct Host {
    pub config: Config,
    pub formats: FormatRange,
    pub stored: Stored,
    pub writes: usize,
    pub is_disk_stuck: bool,
    pub is_paused: bool,
    pub process: Option<Process>,
}

pub struct Process {
    pub control: Control,
    pub image: Option<Image>,
    pub lease: Option<(NodeEpoch, Duration)>,
    pub refused: Option<String>,
    pub may_stop: bool,
    pub losses: Vec<PartitionId>,
    pub in_sync_refused: Vec<InSyncRefused>,
    pub answers: BTreeMap<Ticket, Result<Answer, Refusal>>,
    unsynced: VecDeque<(u64, Write)>,
}

pub struct Network {
    pub now: Duration,
    pub hosts: BTreeMap<i32, Host>,
    pub timings: Timings,
    /// Those of the hosts that are added from now on.
    pub formats: FormatRange,
    /// What the filter has kept from being delivered.
    pub held: Vec<Packet>,
    filter: Box<dyn FnMut(&Packet) -> bool>,
    packets: Vec<Packet>,
    random: fastrand::Rng,
}

impl Network {
    pub fn new(seed: u64) -> Network {
        Network {
            now: Duration::from_secs(100),
            hosts: BTreeMap::new(),
            timings: Timings::default(),
            formats: FormatRange::SUPPORTED,
            held: Vec::new(),
            filter: Box::new(|_| false),
            packets: Vec::new(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Three voters that serve.
    pub fn of_three(seed: u64) -> Network {
        Network::new(seed).with(&[1, 2, 3])
    }

    pub fn with(mut self, voters: &[i32]) -> Network {
        voters.iter().for_each(|&host| self.add(host, voters));
        self.settle();
        self
    }

    pub fn add(&mut self, host: i32, voters: &[i32]) {
        self.add_as(host, host, voters);
    }

    /// Starts a node on an empty directory, in place of whatever the host had.
    pub fn add_as(&mut self, host: i32, node: i32, voters: &[i32]) {
        let config = Config {
            node: NodeId(node),
            directory: DirectoryId(self.random.u64(1..)),
            incarnation: 0,
            client_address: format!("client-{host}"),
            peer_address: host.to_string(),
            rack: None,
            voters: Vec::new(),
            timings: self.timings,
            seed: 0,
            lost: Vec::new(),
            defaults: Default::default(),
            internal_replicas: 3,
        };
        let (formats, stored, process) = (self.formats, Stored::default(), None);
        let new = Host {
            config,
            formats,
            stored,
            writes: 0,
            is_disk_stuck: false,
            is_paused: false,
            process,
        };
        self.hosts.insert(host, new);
        self.restart_with(host, voters);
    }

    pub fn restart_with(&mut self, host: i32, voters: &[i32]) {
        let voters = voters.iter().map(|&voter| (NodeId(voter), voter.to_string()));
        self.host(host).config.voters = voters.collect();
        self.restart(host);
    }

    pub fn restart(&mut self, host: i32) {
        let (now, seed) = (self.now, self.random.u64(..));
        let it = self.host(host);
        (it.config.seed, it.config.incarnation) = (seed, it.config.incarnation + 1);
        let stored = postcard::from_bytes(&postcard::to_stdvec(&it.stored).unwrap()).unwrap();
        it.process = Some(Process {
            control: Control::open_supporting(it.formats, it.config.clone(), stored, now),
            image: None,
            lease: None,
            refused: None,
            may_stop: false,
            losses: Vec::new(),
            in_sync_refused: Vec::new(),
            answers: BTreeMap::new(),
            unsynced: VecDeque::new(),
        });
        self.call(host, |_, _| ());
    }

    pub fn kill(&mut self, host: i32) {
        self.host(host).process = None;
    }

    pub fn host(&mut self, host: i32) -> &mut Host {
        self.hosts.get_mut(&host).unwrap()
    }

    pub fn process(&self, host: i32) -> &Process {
        self.hosts[&host].process.as_ref().unwrap()
    }

    pub fn image(&self, host: i32) -> &Image {
        self.process(host).image.as_ref().unwrap()
    }

    pub fn cluster(&self, host: i32) -> Option<String> {
        self.process(host).control.identity().cluster
    }

    /// From now on, what `filter` picks goes to `held`.
    pub fn hold(&mut self, filter: impl FnMut(&Packet) -> bool + 'static) {
        self.filter = Box::new(filter);
    }

    pub fn isolate(&mut self, host: i32) {
        self.hold(move |packet| packet.from == host || packet.to == host);
    }

    /// What was held is lost.
    pub fn heal(&mut self) {
        self.held.clear();
        self.hold(|_| false);
    }

    pub fn deliver(&mut self, packet: Packet) {
        if self.hosts.get(&packet.to).is_some_and(|host| host.process.is_some()) {
            self.call(packet.to, |it, now| it.receive(now, packet.sender, packet.message));
        }
    }

    pub fn call<T>(&mut self, host: i32, call: impl FnOnce(&mut Control, Duration) -> T) -> T {
        let process = self.hosts.get_mut(&host).unwrap().process.as_mut().unwrap();
        let result = call(&mut process.control, self.now);
        while let Some(output) = process.control.poll() {
            match output {
                Output::Persist { number, write } => process.unsynced.push_back((number, write)),
                Output::Send { address, message, .. } => {
                    let (to, sender) = (address.parse().unwrap(), process.control.identity());
                    self.packets.push(Packet { from: host, to, sender, message });
                }
                Output::Image(image) => process.image = Some(image),
                Output::Lease { node_epoch, until } => process.lease = Some((node_epoch, until)),
                Output::InSyncRefused(refused) => process.in_sync_refused.extend(refused),
                Output::LossRecorded(partitions) => process.losses.extend(partitions),
                Output::Answer { ticket, answer } => drop(process.answers.insert(ticket, answer)),
                Output::MayStop => process.may_stop = true,
                Output::Refused(reason) => process.refused = Some(reason),
            }
        }
        assert!(process.control.next_deadline().is_none_or(|deadline| deadline > self.now));
        result
    }

    pub fn running(&self) -> Vec<i32> {
        let hosts = self.hosts.iter().filter(|(_, it)| it.process.is_some() && !it.is_paused);
        hosts.map(|(host, _)| *host).collect()
    }

    fn step(&mut self) {
        self.now += STEP;
        let packets = mem::take(&mut self.packets);
        for number in self.running() {
            let host = self.host(number);
            let process = host.process.as_mut().unwrap();
            if !host.is_disk_stuck
                && let Some((write_number, write)) = process.unsynced.pop_front()
            {
                host.stored.apply(write);
                host.writes += 1;
                self.call(number, |it, now| it.persisted(now, write_number));
            }
            if self.process(number).control.next_deadline().is_some_and(|at| at <= self.now) {
                self.call(number, Control::tick);
            }
        }
        for packet in packets {
            if (self.filter)(&packet) {
                self.held.push(packet);
            } else if self.hosts.get(&packet.to).is_some_and(|host| host.is_paused) {
                self.packets.push(packet);
            } else {
                self.deliver(packet);
            }
        }
        self.check_leases();
    }

    fn check_leases(&self) {
        let processes = || self.hosts.values().filter_map(|host| host.process.as_ref());
        for holder in processes() {
            let Some((epoch, _)) = holder.lease.filter(|lease| self.now < lease.1) else {
                continue;
            };
            let (own, node) = (holder.control.quorum.joined().unwrap(), holder.control.config.node);
            for other in processes().map(|process| &process.control) {
                let is_ahead = other.quorum.joined().is_some_and(|it| {
                    it.charter() == own.charter() && it.applied() > own.applied()
                });
                let state = other.image().node_in_epoch(node, epoch).map(|node| node.state);
                assert!(!is_ahead || state != Some(NodeState::Fenced), "{node} leads while fenced");
            }
        }
    }

    pub fn run(&mut self, milliseconds: u64) {
        (0..milliseconds).for_each(|_| self.step());
    }

    /// Returns how many milliseconds it took.
    #[track_caller]
    pub fn until(&mut self, condition: impl Fn(&Network) -> bool) -> u64 {
        for elapsed in 0..30_000 {
            if condition(self) {
                return elapsed;
            }
            self.step();
        }
        panic!("it never happened");
    }

    pub fn serves(&self, host: i32) -> bool {
        self.process(host).lease.is_some_and(|(_, until)| self.now < until)
    }

    /// Waits until every running node holds a lease, and then for what is on its way.
    #[track_caller]
    pub fn settle(&mut self) {
        self.until(|it| it.running().into_iter().all(|host| it.serves(host)));
        self.run(500);
    }

    /// Of two, the one of the later term.
    pub fn controller(&self) -> Option<i32> {
        let office = |host| Some((self.process(host).control.office.as_ref()?.term, host));
        self.running().into_iter().filter_map(office).max().map(|(_, host)| host)
    }

    /// The controller, and the other two of the first three hosts.
    pub fn roles(&self) -> (i32, i32, i32) {
        let controller = self.controller().unwrap();
        (controller, controller % 3 + 1, (controller + 1) % 3 + 1)
    }

    /// The hosts whose present directories vote, and 0 for any other voter.
    pub fn voters(&self) -> Vec<i32> {
        let status = self.controller().and_then(|it| self.process(it).control.describe_quorum());
        let members = status.into_iter().flat_map(|status| status.members).map(|it| it.member);
        let mut voters = Vec::from_iter(members.filter(|it| it.role == Role::Voter).map(|voter| {
            let host = self.hosts.iter().find(|(_, it)| it.config.directory == voter.directory);
            host.map_or(0, |(host, _)| *host)
        }));
        voters.sort_unstable();
        voters
    }

    #[track_caller]
    pub fn answer(&mut self, host: i32, ticket: Ticket) -> Result<Answer, Refusal> {
        self.until(|it| it.process(host).answers.contains_key(&ticket));
        self.host(host).process.as_mut().unwrap().answers.remove(&ticket).unwrap()
    }

    pub fn submit<C>(&mut self, host: i32, command: C) -> Ticket
    where
        C: Command<Answer: Send + 'static> + Send + 'static,
    {
        self.call(host, |it, now| it.submit(now, command)).unwrap()
    }

    #[track_caller]
    pub fn run_command<C>(&mut self, command: C) -> C::Answer
    where
        C: Command<Answer: Send + 'static> + Send + 'static,
    {
        let controller = self.controller().unwrap();
        let ticket = self.submit(controller, command);
        let answer = self.answer(controller, ticket).unwrap().take();
        self.run(5);
        answer
    }

    #[track_caller]
    pub fn create(&mut self, topic: u128, partitions: i32) {
        self.run_command(creation(topic, partitions)).remove(0).unwrap();
    }

    /// The partitions that `node` leads, in the image of `host`.
    pub fn led_by(&self, host: i32, node: i32) -> Vec<(PartitionId, Partition)> {
        let led = self.image(host).partitions().filter(|(_, it)| it.leader == Some(NodeId(node)));
        led.map(|(id, partition)| (id, partition.clone())).collect()
    }
}

pub fn topic_id(topic: u128) -> TopicId {
    TopicId(Uuid::from_u128(topic))
}

pub fn creation(topic: u128, partitions: i32) -> CreateTopics {
    CreateTopics {
        topics: vec![NewTopic::new(topic_id(topic), format!("t{topic}"))],
        defaults: TopicDefaults { partitions, replication_factor: -1 },
        mode: CreateMode::Create,
    }
}
