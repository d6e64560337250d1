//! Random commands, with every invariant checked after each.
//!
//! A model beside the controller knows which replicas truly hold all that was acknowledged. It takes
//! the worst case: records are written whenever the high watermark may move.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;

const NODES: i32 = 5;
const SEEDS: u64 = 200;
const STEPS: usize = 200;

struct Run {
    cluster: Cluster,
    rng: Rng,
    complete: BTreeMap<PartitionId, BTreeSet<NodeId>>,
    /// Requests that may yet arrive, again and again, each with those of its members that have not
    /// lost what they had caught up with.
    in_flight: Vec<(InSyncRequest, BTreeSet<NodeId>)>,
}

impl Run {
    fn some_nodes(&mut self, most: usize) -> Vec<i32> {
        let mut nodes = Vec::from_iter(1..=NODES);
        self.rng.shuffle(&mut nodes);
        nodes.truncate(self.rng.usize(1..=most));
        nodes
    }

    fn lose(&mut self, node: NodeId, is_hit: impl Fn(PartitionId) -> bool) {
        let known = self.complete.iter_mut().map(|(id, nodes)| (*id, nodes));
        let asked = self.in_flight.iter_mut().map(|(it, nodes)| (it.changes[0].partition, nodes));
        for (_, nodes) in known.chain(asked).filter(|(id, _)| is_hit(*id)) {
            nodes.remove(&node);
        }
    }

    fn deliver(&mut self, at: usize) {
        let (request, caught_up) = self.in_flight[at].clone();
        let id = request.changes[0].partition;
        if self.cluster.send(request).is_none() {
            self.complete.entry(id).or_default().extend(caught_up);
        }
    }

    /// Makes one decision.
    fn step(&mut self) {
        let image = self.cluster.image().clone();
        let number = self.rng.i32(1..=NODES);
        let (node, node_epoch) = (NodeId(number), self.cluster.epoch(number));
        let (nodes, topic) = (self.some_nodes(4), self.rng.u8(..3).to_string());
        let id = self.rng.choice(Vec::from_iter(image.partitions())).map_or(P, |(id, _)| id);
        let (partitions, cluster, rng) = (vec![id], &mut self.cluster, &mut self.rng);
        let registration = cluster.registration(number);
        match rng.u8(..60) {
            0..3 => drop(cluster.create(vec![sized(&topic, 2, rng.i16(1..=4))])),
            3 if rng.bool() => drop(cluster.run(DeleteTopics(vec![TopicRef::Name(topic)]))),
            3 => {
                let growth = Growth { topic, count: 3, assignments: None };
                cluster.run(CreatePartitions(vec![growth]));
            }
            4..6 => cluster.fence(&nodes),
            6 => cluster.run(StopNode(node, node_epoch)),
            7..9 => drop(cluster.register(registration).unwrap()),
            9 => {
                cluster.register(Registration { lost: partitions, ..registration }).unwrap();
                self.lose(node, |hit| hit == id);
            }
            10..12 => {
                let directory = DirectoryId(rng.u64(2..));
                if cluster.register(Registration { directory, ..registration }).is_ok() {
                    self.lose(node, |_| true);
                }
            }
            12 if image.node(node).is_some() => {
                cluster.run(ReportLoss { node, node_epoch, partitions });
                self.lose(node, |hit| hit == id);
            }
            13 => cluster.run(Resign { node, node_epoch, partitions }),
            14 => cluster.set(&topic, "min.insync.replicas", &rng.u8(1..5).to_string()),
            15 => cluster.run(SetDefaults(ClusterDefaults {
                min_in_sync: rng.bool().then(|| rng.u16(..4)),
                unclean_election: rng.u8(..4) == 0,
            })),
            16..18 => {
                let election = if rng.bool() { Election::Preferred } else { Election::Unclean };
                cluster.run(ElectLeaders { election, partitions });
            }
            18 => drop(cluster.run(ReturnLeaders::default())),
            19..23 => {
                let target = (rng.u8(..4) > 0).then(|| ids(&nodes));
                cluster.run(Reassign(vec![Reassignment { partition: id, target }]));
            }
            23 => drop(cluster.run(Reassign(plan_rebalance(&image)))),
            24 => {
                if let Ok(plan) = plan_decommission(&image, node) {
                    cluster.run(Decommission(node)).unwrap();
                    cluster.run(Reassign(plan));
                }
            }
            25..27 => drop(cluster.run(Recommission(node))),
            27 => drop(cluster.run(RemoveNode(node))),
            28 => cluster.run(Purge { node, removals: image.removals(node).take(2).collect() }),
            29..40 => cluster.unfence(number),
            40..45 if !self.in_flight.is_empty() => {
                let at = rng.usize(self.in_flight.len().saturating_sub(8)..self.in_flight.len());
                self.deliver(at);
            }
            _ => self.propose(id),
        }
    }

    fn propose(&mut self, id: PartitionId) {
        let partition = self.cluster.image().partition(id);
        let Some(partition) = partition.filter(|partition| partition.leader.is_some()) else {
            return;
        };
        let mut members = partition.replicas.clone();
        members.retain(|&node| Some(node) == partition.leader || self.rng.u8(..4) > 0);
        let request = self.cluster.request(id, &numbers(&members));
        self.in_flight.push((request, members.into_iter().collect()));
        if self.rng.u8(..3) > 0 {
            self.deliver(self.in_flight.len() - 1);
        }
    }

    fn check_changes(&mut self, earlier: &Image) {
        let image = self.cluster.image();
        for (id, before, after) in partition_changes(earlier, image) {
            let complete = self.complete.entry(id).or_default();
            match (before, after) {
                (None, Some(after)) => complete.extend(&after.replicas),
                (Some(before), Some(after)) => {
                    check_step(before, after);
                    if after.unclean_epoch != before.unclean_epoch {
                        *complete = after.leader.into_iter().collect();
                    }
                    for &node in before.replicas.iter().filter(|it| !after.replicas.contains(it)) {
                        assert!(image.must_remove(node, Removal::Replica(id, after.epoch)));
                        complete.remove(&node);
                    }
                }
                _ => assert!(image.is_deleted(id.topic)),
            }
        }
    }

    fn check_state(&mut self) {
        let image = self.cluster.image();
        for (id, partition) in image.partitions() {
            check_partition(image, partition);
            let complete = self.complete.get_mut(&id).unwrap();
            let mut trusted = partition.in_sync.iter().chain(&partition.eligible);
            assert!(trusted.all(|node| complete.contains(node)), "{complete:?}: {partition:?}");
            if partition.in_sync.len() >= partition.min_in_sync.into() {
                *complete = partition.in_sync.iter().copied().collect();
            }
        }
        for node in image.nodes().map(|node| node.id) {
            let held = image.partitions().filter(|(_, it)| it.replicas.contains(&node));
            assert!(held.eq(image.partitions_on(node)));
            for removal in image.removals(node) {
                assert!(image.partitions_on(node).all(|(id, _)| match removal {
                    Removal::Topic(topic) => topic != id.topic,
                    Removal::Replica(partition, dropped) => {
                        partition != id || dropped < image.partition(id).unwrap().epoch
                    }
                }));
            }
        }
        assert_eq!(self.cluster.restored().image(), image);
    }
}

fn check_step(before: &Partition, after: &Partition) {
    assert!(after.epoch > before.epoch && after.unclean_epoch >= before.unclean_epoch);
    let least = before.leader_epoch.0 + i32::from(before.leader != after.leader);
    assert!(after.leader_epoch.0 >= least);
    if after.unclean_epoch != before.unclean_epoch {
        assert_eq!(after.unclean_epoch, Some(after.leader_epoch));
        assert!(after.leader_epoch > before.leader_epoch);
    }
}

fn check_partition(image: &Image, it: &Partition) {
    let are_distinct_replicas = |lists: &[&[NodeId]]| {
        let nodes = lists.concat();
        BTreeSet::from_iter(&nodes).len() == nodes.len()
            && nodes.iter().all(|node| it.replicas.contains(node))
    };
    assert!(are_distinct_replicas(&[&it.in_sync, &it.eligible, &it.lost]), "{it:?}");
    for list in [&it.replicas, &it.adding, &it.removing] {
        assert!(are_distinct_replicas(&[list]), "{it:?}");
    }
    assert!(it.in_sync.iter().all(|node| image.is_active(*node)), "{it:?}");
    assert!((1..=it.origin().len()).contains(&it.min_in_sync.into()), "{it:?}");
    assert!(!it.target().is_empty() && it.replicas.starts_with(&it.target()), "{it:?}");
    assert!(it.eligible.is_empty() || it.in_sync.len() < it.min_in_sync.into(), "{it:?}");
    match it.leader {
        Some(leader) => assert!(it.in_sync.contains(&leader), "{it:?}"),
        None => {
            let could_lead = it.eligible.iter().any(|node| image.is_active(*node));
            assert!(it.in_sync.is_empty() && !could_lead, "{it:?}");
        }
    }
}

fn run_seeds() {
    for seed in 0..SEEDS {
        // A failure's output ends with its seed.
        println!("seed {seed}");
        let (cluster, rng) = (Cluster::of(NODES), Rng::with_seed(seed));
        let mut run = Run { cluster, rng, complete: BTreeMap::new(), in_flight: Vec::new() };
        for _ in 0..STEPS {
            let earlier = run.cluster.image().clone();
            run.step();
            for node in run.cluster.image().nodes() {
                let known = earlier.node(node.id).filter(|it| it.incarnation == node.incarnation);
                assert!(known.is_some() || node.epoch > earlier.last_node_epoch());
            }
            run.check_changes(&earlier);
            run.check_state();
        }
    }
}

#[test]
fn no_sequence_of_commands_breaks_an_invariant() {
    run_seeds();
}

#[test]
fn the_invariants_notice_a_missing_guard() {
    for guard in [Guard::JoinerIsActive, Guard::LostReplicaIsNotElected, Guard::NewEpochAfterStart]
    {
        assert!(guard.is_missed_by(run_seeds), "{guard:?}");
    }
}
