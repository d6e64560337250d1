//! A controller whose decisions take effect at once, and short ways to speak to it.

mod formats;
mod in_sync;
mod nodes;
mod placement;
mod properties;
mod reassignment;
mod security;
mod topics;

use std::collections::BTreeSet;
use std::sync::Arc;

use corelog_wire::peer::{InSyncChange, InSyncRefusal, InSyncRequest, Registration};
use corelog_wire::{DirectoryId, FormatRange, NodeEpoch, NodeId, PartitionId, TopicId};
use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::*;
use crate::guard::Guard;

const DEFAULTS: TopicDefaults = TopicDefaults { partitions: 3, replication_factor: 1 };

/// The first partition of the first topic.
const P: PartitionId = PartitionId { topic: TopicId(Uuid::from_u128(1)), index: 0 };

pub struct Cluster {
    pub controller: Controller,
    last_id: u128,
}

impl Cluster {
    /// Active nodes, numbered from 1.
    pub fn of(nodes: i32) -> Cluster {
        let mut cluster = Cluster { controller: Controller::default(), last_id: 0 };
        cluster.controller.apply(Record::ClusterFounded(ClusterId("test".into())));
        (1..=nodes).for_each(|node| cluster.restart(node));
        cluster
    }

    /// Five nodes, and [`P`] of the topic "t" on `replicas`.
    fn with(replicas: &[i32]) -> Cluster {
        let mut cluster = Cluster::of(5);
        assert_eq!(cluster.create(vec![assigned("t", &[(0, replicas)])]), [None]);
        cluster
    }

    fn image(&self) -> &Image {
        self.controller.image()
    }

    fn run<C: Command>(&mut self, command: C) -> C::Answer {
        let Decision { records, answer } = self.controller.decide(command);
        records.into_iter().for_each(|record| self.controller.apply(record));
        answer
    }

    #[track_caller]
    fn assert_idle(&self, command: impl Command) {
        assert_eq!(self.controller.decide(command).records, []);
    }

    /// A controller that has replayed this one's snapshot, from its bytes.
    fn restored(&self) -> Controller {
        let bytes = encode_records(self.image(), &self.image().snapshot());
        let records = decode_records(FormatRange::new(1, u32::MAX), &bytes).unwrap();
        let mut restored = Controller::default();
        records.into_iter().for_each(|record| restored.apply(record));
        restored
    }

    fn create(&mut self, mut topics: Vec<NewTopic>) -> Vec<Option<ResponseError>> {
        for topic in &mut topics {
            self.last_id += 1;
            topic.id = TopicId(Uuid::from_u128(self.last_id));
        }
        errors(self.run(CreateTopics { topics, defaults: DEFAULTS, mode: CreateMode::Create }))
    }

    fn set(&mut self, topic: &str, name: &str, value: &str) {
        let setting = (name.to_owned(), value.to_owned());
        let revision: Revision =
            Box::new(|present| Ok(present.clone().into_iter().chain([setting]).collect()));
        self.run(AlterSettings(vec![(topic.to_owned(), revision)]));
    }

    fn topic(&self, name: &str) -> Arc<Topic> {
        self.image().topic(name).unwrap().clone()
    }

    fn partition(&self) -> Partition {
        self.image().partition(P).unwrap().clone()
    }

    /// [`P`]'s leader or 0, and who is in sync and who eligible, sorted.
    fn state(&self) -> (i32, Vec<i32>, Vec<i32>) {
        let Partition { leader, mut in_sync, mut eligible, .. } = self.partition();
        in_sync.sort();
        eligible.sort();
        (leader.map_or(0, |node| node.0), numbers(&in_sync), numbers(&eligible))
    }

    fn epoch(&self, node: i32) -> NodeEpoch {
        self.image().node(NodeId(node)).map_or(NodeEpoch(0), |node| node.epoch)
    }

    /// What the node would send at its next start.
    fn registration(&self, node: i32) -> Registration {
        let known = self.image().node(NodeId(node));
        Registration {
            node: NodeId(node),
            directory: known.map_or(DirectoryId(1), |node| node.directory),
            incarnation: known.map_or(0, |node| node.incarnation + 1),
            replaces: known.map(|node| node.epoch),
            client_address: format!("node{node}:9092"),
            peer_address: format!("node{node}:9093"),
            session: Default::default(),
            rack: known.and_then(|node| node.rack.clone()),
            lost: Vec::new(),
            formats: FormatRange::SUPPORTED,
        }
    }

    fn register(&mut self, registration: Registration) -> Result<NodeEpoch, ResponseError> {
        self.run(RegisterNode { registration }).map_err(|refusal| refusal.error)
    }

    fn start(&mut self, registration: Registration) {
        let node = registration.node;
        let epoch = self.register(registration).unwrap();
        self.run(UnfenceNode(node, epoch));
    }

    fn restart(&mut self, node: i32) {
        self.start(self.registration(node));
    }

    fn wipe(&mut self, node: i32) {
        self.fence(&[node]);
        let registration = self.registration(node);
        let directory = DirectoryId(registration.directory.0 + 1);
        self.start(Registration { directory, ..registration });
    }

    fn fencing(&self, nodes: &[i32]) -> FenceNodes {
        FenceNodes(nodes.iter().map(|&node| (NodeId(node), self.epoch(node))).collect())
    }

    fn fence(&mut self, nodes: &[i32]) {
        self.run(self.fencing(nodes));
    }

    fn unfence(&mut self, node: i32) {
        self.run(UnfenceNode(NodeId(node), self.epoch(node)));
    }

    /// What the partition's leader would send now.
    fn request(&self, id: PartitionId, in_sync: &[i32]) -> InSyncRequest {
        let partition = self.image().partition(id).unwrap();
        let leader = partition.leader.unwrap();
        let change = InSyncChange {
            partition: id,
            leader_epoch: partition.leader_epoch,
            partition_epoch: partition.epoch,
            in_sync: in_sync.iter().map(|&node| (NodeId(node), Some(self.epoch(node)))).collect(),
        };
        InSyncRequest { leader, node_epoch: self.epoch(leader.0), changes: vec![change] }
    }

    fn send(&mut self, request: InSyncRequest) -> Option<InSyncRefusal> {
        self.run(ChangeInSync(request)).first().map(|refused| refused.reason)
    }

    #[track_caller]
    fn sync(&mut self, in_sync: &[i32]) {
        assert_eq!(self.send(self.request(P, in_sync)), None);
    }

    /// Every active replica of every partition that has a leader catches up.
    fn catch_up(&mut self) {
        let image = self.image().clone();
        for (id, partition) in image.partitions().filter(|(_, it)| it.leader.is_some()) {
            let mut active = numbers(&partition.replicas);
            active.retain(|&node| image.is_active(NodeId(node)));
            if active.len() > partition.in_sync.len() {
                assert_eq!(self.send(self.request(id, &active)), None);
            }
        }
    }

    fn elect(&mut self, election: Election) -> Option<ResponseError> {
        errors(self.run(ElectLeaders { election, partitions: vec![P] }))[0]
    }
}

/// Runs a scenario, which must pass, and must fail without the guard.
fn needs(guard: Guard, scenario: fn()) {
    scenario();
    assert!(guard.is_missed_by(scenario), "the scenario passes without {guard:?}");
}

fn errors<T>(results: Vec<Result<T, Refusal>>) -> Vec<Option<ResponseError>> {
    results.into_iter().map(|result| result.err().map(|refusal| refusal.error)).collect()
}

fn ids(nodes: &[i32]) -> Vec<NodeId> {
    nodes.iter().copied().map(NodeId).collect()
}

fn numbers(nodes: &[NodeId]) -> Vec<i32> {
    nodes.iter().map(|node| node.0).collect()
}

fn named(name: &str) -> NewTopic {
    NewTopic::new(TopicId::default(), name.to_owned())
}

fn sized(name: &str, partitions: i32, replication_factor: i16) -> NewTopic {
    NewTopic { partitions, replication_factor, ..named(name) }
}

fn assigned(name: &str, assignments: &[(i32, &[i32])]) -> NewTopic {
    let assignment =
        |&(partition, nodes): &(i32, &[i32])| Assignment { partition, replicas: ids(nodes) };
    NewTopic { assignments: assignments.iter().map(assignment).collect(), ..named(name) }
}

/// A partition before and after: `None` if it is new, or its topic was deleted.
type Change<'a> = (PartitionId, Option<&'a Partition>, Option<&'a Partition>);

/// The partitions that differ, in the order of their ids.
fn partition_changes<'a>(earlier: &'a Image, later: &'a Image) -> Vec<Change<'a>> {
    let ids = BTreeSet::from_iter(earlier.partitions().chain(later.partitions()).map(|it| it.0));
    let all = ids.into_iter().map(|id| (id, earlier.partition(id), later.partition(id)));
    all.filter(|(_, before, after)| before != after).collect()
}
