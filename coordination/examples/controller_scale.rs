//! Places 200,000 partitions on 100 nodes, fails one node and then a third of them, checks each
//! result, and prints what it cost. It runs the controller alone: no log is written or sent.
//!
//!     cargo run --release -p corelog-coordination --example controller_scale

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::{Duration, Instant};

use corelog_coordination::metadata::{
    Command, Controller, CreateMode, CreateTopics, FenceNodes, Image, NewTopic, Record,
    RegisterNode, TopicDefaults, UnfenceNode,
};
use corelog_wire::peer::Registration;
use corelog_wire::{DirectoryId, NodeId, TopicId};
use uuid::Uuid;

const NODES: i32 = 100;
const RACKS: i32 = 5;
const TOPICS: u128 = 2_000;
const DEFAULTS: TopicDefaults = TopicDefaults { partitions: 100, replication_factor: 3 };

/// A controller, and what it has spent since the last report.
#[derive(Default)]
struct Meter {
    controller: Controller,
    deciding: Duration,
    applying: Duration,
    entries: usize,
    bytes: usize,
}

impl Meter {
    fn run<C: Command>(&mut self, command: C) -> C::Answer {
        let start = Instant::now();
        let decision = self.controller.decide(command);
        self.commit(start, decision.records);
        decision.answer
    }

    /// Deciding includes encoding the entry, and applying includes decoding it.
    fn commit(&mut self, start: Instant, records: Vec<Record>) {
        let entry = postcard::to_stdvec(&records).expect("records have known lengths");
        drop(records);
        self.deciding += start.elapsed();
        let start = Instant::now();
        let records: Vec<Record> = postcard::from_bytes(&entry).expect("it was just encoded");
        records.into_iter().for_each(|record| self.controller.apply(record));
        self.applying += start.elapsed();
        self.entries += 1;
        self.bytes += entry.len();
    }

    fn report(&mut self, step: &str) {
        let Meter { controller, deciding, applying, entries, bytes } = std::mem::take(self);
        self.controller = controller;
        let [deciding, applying] = [deciding, applying].map(|time| time.as_millis());
        let (kib, resident) = (bytes / 1024, resident_kib() / 1024);
        println!("{step:<26}{deciding:>10}{applying:>10}{entries:>9}{kib:>9}{resident:>14}");
    }

    /// Fences the nodes, and returns how many leaderships each heir got, `None` among them.
    fn fail(&mut self, step: &str, nodes: &[i32]) -> BTreeMap<Option<NodeId>, usize> {
        let before = self.controller.image().clone();
        let failing = before.nodes().filter(|node| nodes.contains(&node.id.0));
        self.run(FenceNodes(failing.map(|node| (node.id, node.epoch)).collect()));
        self.report(step);

        let (image, mut heirs) = (self.controller.image(), BTreeMap::new());
        for ((_, old), (_, new)) in before.partitions().zip(image.partitions()) {
            let mut alive = new.replicas.iter().copied().filter(|node| image.is_active(*node));
            assert!(alive.clone().eq(new.in_sync.iter().copied()));
            assert_eq!((new.leader, new.unclean_epoch), (alive.next(), None));
            assert!(new.leader.is_some() || !new.eligible.is_empty());
            assert_eq!(new.leader != old.leader, new.leader_epoch > old.leader_epoch);
            if new.leader != old.leader {
                *heirs.entry(new.leader).or_default() += 1;
            }
        }
        heirs
    }
}

fn resident_kib() -> usize {
    let status = fs::read_to_string("/proc/self/status").expect("this needs Linux");
    let line = status.lines().find(|line| line.starts_with("VmRSS:"));
    line.and_then(|line| line.split_whitespace().nth(1)?.parse().ok()).expect("it has VmRSS")
}

fn place(meter: &mut Meter) {
    for node in 0..NODES {
        let registration = Registration {
            node: NodeId(node),
            directory: DirectoryId(node as u64 + 1),
            incarnation: 1,
            replaces: None,
            client_address: format!("node{node}:9092"),
            peer_address: format!("node{node}:9093"),
            session: Default::default(),
            rack: Some(format!("rack{}", node % RACKS)),
            lost: Vec::new(),
            formats: corelog_wire::FormatRange::SUPPORTED,
        };
        let epoch = meter.run(RegisterNode { registration }).expect("the id is free");
        meter.run(UnfenceNode(NodeId(node), epoch));
    }
    meter.report("register 100 nodes");
    for topic in 1..=TOPICS {
        let topics = vec![NewTopic::new(TopicId(Uuid::from_u128(topic)), format!("topic{topic}"))];
        let command = CreateTopics { topics, defaults: DEFAULTS, mode: CreateMode::Create };
        meter.run(command).remove(0).expect("there is room");
    }
    meter.report("place 200,000 partitions");
}

/// Checks the racks, and that every node is within 2% of its share.
fn check_placement(image: &Image) {
    let partitions = image.partitions().count();
    assert_eq!(partitions, 200_000);
    for (_, partition) in image.partitions() {
        let racks = BTreeSet::from_iter(partition.replicas.iter().map(|node| node.0 % RACKS));
        assert_eq!(racks.len(), 3);
    }
    let share = partitions / NODES as usize;
    for node in image.nodes() {
        assert!(image.preferred_count(node.id).abs_diff(share) <= share / 50);
        assert!(image.replica_count(node.id).abs_diff(3 * share) <= 3 * share / 50);
    }
}

fn main() {
    println!("{:<26} decide ms  apply ms  entries      KiB  resident MiB", "step");
    let mut meter = Meter::default();
    place(&mut meter);
    check_placement(meter.controller.image());
    let one = meter.fail("fail one node", &[0]);
    assert!(!one.contains_key(&None));
    let third = meter.fail("fail 33 more", &Vec::from_iter(1..=33));

    let mut restored = Meter::default();
    restored.commit(Instant::now(), meter.controller.image().snapshot());
    restored.report("snapshot, into a 2nd image");
    assert!(restored.controller.image() == meter.controller.image());

    for (step, mut heirs) in [("One node", one), ("33 nodes", third)] {
        let orphans = heirs.remove(&None).unwrap_or(0);
        let (moved, most) = (heirs.values().sum::<usize>(), heirs.values().max().unwrap_or(&0));
        println!(
            "{step}: {moved} leaderships went to {} nodes, at most {most} to one. \
             {orphans} partitions have no replica left.",
            heirs.len()
        );
    }
}
