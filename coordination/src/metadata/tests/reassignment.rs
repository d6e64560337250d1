//! Moving replicas, and what the nodes must remove afterwards.

use corelog_wire::PartitionEpoch;
use kafka_protocol::ResponseError::*;

use super::*;
use crate::limits::{MAX_DEPARTED_NODES, MAX_DEPARTED_REMOVALS};

impl Cluster {
    fn reassign(&mut self, target: Option<&[i32]>) -> Option<ResponseError> {
        errors(self.run(Reassign(vec![Reassignment { partition: P, target: target.map(ids) }])))[0]
    }

    /// [`P`]'s replicas, and those that are being added and removed.
    fn moves(&self) -> [Vec<i32>; 3] {
        let Partition { replicas, adding, removing, .. } = self.partition();
        [replicas, adding, removing].map(|nodes| numbers(&nodes))
    }

    fn removals(&self, node: i32) -> Vec<Removal> {
        self.image().removals(NodeId(node)).collect()
    }

    /// The node is removed while it is down and has so many replicas to remove.
    fn depart(&mut self, node: i32, count: usize) {
        self.register(self.registration(node)).unwrap();
        let removal = |index| Removal::Replica(PartitionId { index, ..P }, PartitionEpoch(1));
        let removals = (0..count as i32).map(removal).collect();
        self.controller.apply(Record::RemovalsPending { node: NodeId(node), removals });
        self.run(RemoveNode(NodeId(node))).unwrap();
    }

    fn removals_on_return(&mut self, node: i32) -> usize {
        self.restart(node);
        self.removals(node).len()
    }
}

#[test]
fn old_replicas_go_only_when_every_new_one_is_in_sync() {
    let mut cluster = Cluster::with(&[1, 2, 3]);
    assert_eq!(cluster.reassign(Some(&[4, 5, 3])), None);
    cluster.sync(&[1, 2, 3, 4]);
    assert_eq!(cluster.moves(), [vec![4, 5, 3, 1, 2], vec![4, 5], vec![1, 2]]);
    assert_eq!((cluster.state().0, cluster.removals(1)), (1, vec![]));
    cluster.sync(&[1, 2, 3, 4, 5]);
    assert_eq!(cluster.moves(), [vec![4, 5, 3], vec![], vec![]]);
    assert_eq!(cluster.state(), (4, vec![3, 4, 5], vec![]));
    assert_eq!(cluster.removals(1), [Removal::Replica(P, cluster.partition().epoch)]);
}

#[test]
fn a_complete_copy_is_not_dropped_below_the_minimum() {
    let mut cluster = Cluster::with(&[1, 2, 3]);
    cluster.sync(&[1]);
    cluster.reassign(Some(&[4, 2, 3]));
    cluster.sync(&[1, 4]);
    assert_eq!(cluster.moves()[2], [1]);
    cluster.sync(&[1, 2, 4]);
    assert_eq!(cluster.state(), (4, vec![2, 4], vec![]));
}

#[test]
fn nothing_is_dropped_without_a_leader() {
    let mut cluster = Cluster::with(&[1, 2]);
    cluster.fence(&[2]);
    cluster.fence(&[1]);
    cluster.reassign(Some(&[1]));
    assert_eq!(cluster.moves()[2], [2]);
    cluster.unfence(1);
    assert_eq!(cluster.moves()[0], [1]);
}

#[test]
fn adding_replicas_raises_the_minimum_only_once_they_are_in_sync() {
    let mut cluster = Cluster::with(&[1]);
    cluster.reassign(Some(&[1, 2, 3]));
    assert_eq!(cluster.partition().min_in_sync, 1);
    cluster.catch_up();
    assert_eq!(cluster.partition().min_in_sync, 2);
}

#[test]
fn cancelling_drops_what_was_added_unless_the_partition_depends_on_it() {
    let mut cluster = Cluster::with(&[1, 2, 3]);
    assert_eq!(cluster.reassign(None), Some(NoReassignmentInProgress));
    cluster.reassign(Some(&[1, 4, 5]));
    cluster.sync(&[1, 4]);
    assert_eq!(cluster.reassign(None), None);
    assert_eq!(cluster.moves(), [vec![1, 2, 3, 4], vec![4], vec![4]]);
    assert_eq!(cluster.removals(5).len(), 1);
    cluster.sync(&[1, 2, 4]);
    assert_eq!(cluster.moves(), [vec![1, 2, 3], vec![], vec![]]);
}

#[test]
fn a_replica_that_comes_back_is_still_removed_and_a_late_purge_does_not_count() {
    super::needs(crate::guard::Guard::DroppedCopyGoes, || {
        let mut cluster = Cluster::with(&[1, 2]);
        cluster.reassign(Some(&[1]));
        let first = Purge { node: NodeId(2), removals: cluster.removals(2) };
        cluster.reassign(Some(&[1, 2]));
        assert_eq!(cluster.removals(2), first.removals);
        cluster.run(first.clone());
        cluster.reassign(None);
        cluster.assert_idle(first);
        assert_eq!(cluster.removals(2).len(), 1);
    });
}

#[test]
fn a_node_that_was_removed_while_down_still_removes_its_copy_when_it_returns() {
    let mut cluster = Cluster::with(&[1, 2]);
    cluster.fence(&[2]);
    cluster.reassign(Some(&[1]));
    let dropped = [Removal::Replica(P, cluster.partition().epoch)];
    cluster.run(RemoveNode(NodeId(2))).unwrap();
    cluster.controller = cluster.restored();
    cluster.restart(2);
    assert_eq!(cluster.reassign(Some(&[1, 2])), None);
    assert_eq!(cluster.removals(2), dropped);

    cluster.run(Purge { node: NodeId(2), removals: dropped.to_vec() });
    cluster.controller = cluster.restored();
    assert_eq!(cluster.removals(2), []);
}

#[test]
fn the_removals_of_the_earliest_removed_nodes_make_way_at_either_bound() {
    let (mut cluster, last) = (Cluster::of(0), MAX_DEPARTED_NODES as i32);
    (1..=last).rev().for_each(|node| cluster.depart(node, 1));
    cluster.controller = cluster.restored();
    cluster.depart(last + 1, 1);
    cluster.depart(last + 2, 0);
    assert_eq!([last, last - 1].map(|node| cluster.removals_on_return(node)), [0, 1]);

    cluster.depart(last + 3, MAX_DEPARTED_REMOVALS - 2);
    assert_eq!([2, 1, last + 1].map(|node| cluster.removals_on_return(node)), [0, 1, 1]);
}

#[test]
fn a_bad_target_is_refused() {
    let mut cluster = Cluster::with(&[1, 2]);
    cluster.run(Decommission(NodeId(5))).unwrap();
    for target in [&[][..], &[1, 1], &[1, 9], &[1, 5]] {
        assert_eq!(cluster.reassign(Some(target)), Some(InvalidReplicaAssignment));
    }
    cluster.restart(5);
    assert_eq!(cluster.reassign(Some(&[1, 5])), Some(InvalidReplicaAssignment));
    cluster.run(Recommission(NodeId(5))).unwrap();
    assert_eq!(cluster.reassign(Some(&[1, 5])), None);
    assert_eq!(Cluster::of(1).reassign(Some(&[1])), Some(UnknownTopicOrPartition));
}

#[test]
fn a_dead_node_is_decommissioned_if_the_others_can_take_its_replicas() {
    let mut cluster = Cluster::of(4);
    cluster.create(vec![sized("t", 40, 3)]);
    cluster.fence(&[4]);
    let held = cluster.image().replica_count(NodeId(4));
    cluster.run(Decommission(NodeId(4))).unwrap();
    cluster.assert_idle(Decommission(NodeId(4)));
    let plan = plan_decommission(cluster.image(), NodeId(4)).unwrap();
    assert_eq!(errors(cluster.run(Reassign(plan))), vec![None; held]);
    assert_eq!(plan_decommission(cluster.image(), NodeId(4)), Ok(Vec::new()));
    cluster.catch_up();
    assert_eq!(cluster.run(RemoveNode(NodeId(4))), Ok(()));

    let refusal = plan_decommission(cluster.image(), NodeId(3)).unwrap_err();
    assert_eq!(refusal.error, InvalidReplicationFactor);
}

#[test]
fn decommissioning_a_node_does_not_lower_the_default_number_of_replicas() {
    let mut cluster = Cluster::of(3);
    cluster.run(Decommission(NodeId(3))).unwrap();
    let defaults = TopicDefaults { partitions: 1, replication_factor: -1 };
    let command = CreateTopics { topics: vec![named("t")], defaults, mode: CreateMode::Create };
    assert_eq!(errors(cluster.run(command)), [Some(InvalidReplicationFactor)]);
}

#[test]
fn internal_topics_grow_with_the_cluster() {
    let mut cluster = Cluster::of(1);
    let topics = vec![NewTopic { id: TopicId(Uuid::max()), ..named(OFFSETS_TOPIC) }];
    cluster.run(CreateTopics { topics, defaults: DEFAULTS, mode: CreateMode::CreateInternal });
    cluster.create(vec![named("t")]);
    for (node, grown) in [(1, 0), (2, 3), (3, 3), (4, 0)] {
        cluster.restart(node);
        assert_eq!(cluster.run(GrowInternalTopics { replicas: 3 }), grown);
    }
    cluster.catch_up();
    let offsets = &cluster.topic(OFFSETS_TOPIC).partitions[2];
    assert_eq!((offsets.in_sync.len(), offsets.min_in_sync), (3, 2));
    assert_eq!(cluster.moves()[0], [1]);
}
