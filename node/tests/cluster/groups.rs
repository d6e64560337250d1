//! A group has one coordinator at a time, and keeps its members and offsets when that changes.

use kafka_protocol::messages::*;

use crate::scenes::*;
use crate::support::*;

/// What the node names as the group's coordinator, or -1.
pub fn find(node: &mut Connection, group: &Group) -> i32 {
    let request = FindCoordinatorRequest::default().with_coordinator_keys(vec![group.0.0.clone()]);
    node.call(&request).coordinators[0].node_id.0
}

/// A new group whose coordinator is ready on that node, and a connection to it.
pub fn group_on(cluster: &Cluster, id: i32) -> (Group, Connection) {
    let (mut node, mut group) = (cluster.connect(id), Group(GroupId::default()));
    wait_until("a name falls to the node", || {
        group = Group(GroupId(unique_name().0));
        find(&mut node, &group) == id
    });
    node.await_coordinator(&group);
    (group, node)
}

/// The coordinator that follows `old`, once it is ready.
fn successor(cluster: &Cluster, group: &Group, old: i32) -> Connection {
    let (mut witness, mut id) = (cluster.connect(old % 3 + 1), old);
    wait_until("another node is the coordinator", || {
        id = find(&mut witness, group);
        ![old, -1].contains(&id)
    });
    let mut node = cluster.connect(id);
    node.await_coordinator(group);
    node
}

fn offset_of(group: &Group, topic: &Topic) -> OffsetFetchRequest {
    OffsetFetchRequest::default().with_groups(vec![group.offsets(topic, &[0])])
}

#[test]
fn all_nodes_name_one_coordinator_and_only_that_serves_and_lists_the_group() {
    let cluster = calm();
    let topic = cluster.create_on(&[&[1]], &[]);
    for coordinator in 1..=3 {
        let (group, _) = group_on(cluster, coordinator);
        for id in 1..=3 {
            let (mut node, is_it) = (cluster.connect(id), id == coordinator);
            let refusal = (!is_it).then_some(NotCoordinator);
            wait_until("the node names the coordinator", || find(&mut node, &group) == coordinator);
            assert_eq!(node.commit(&group.commit(&topic, &[(0, 7)])), [refusal]);
            assert_eq!(error(node.call(&offset_of(&group, &topic)).groups[0].error_code), refusal);
            assert_eq!(error(node.describe_group(&group).error_code), refusal);
            let listed = node.call(&ListGroupsRequest::default());
            assert_eq!(error(listed.error_code), None);
            assert_eq!(listed.groups.iter().any(|it| it.group_id == group.0), is_it);
        }
    }
}

#[test]
fn members_and_offsets_outlive_their_coordinator() {
    let (mut cluster, [first, _, third]) = fragile();
    let topic = cluster.create_on(&[&[third]], &[]);
    let ((classic, mut node), (newer, _)) = (group_on(&cluster, first), group_on(&cluster, first));
    let joined = node.lead(&classic, &topic);
    let mut consumer = Consumer::new(&newer, &topic);
    consumer.settle(&mut node, 1);
    let commit = |offset| {
        (classic.commit(&topic, &[(0, offset)]))
            .with_member_id(joined.member_id.clone())
            .with_generation_id_or_member_epoch(joined.generation_id)
    };
    (1..=20).for_each(|offset| assert_eq!(node.commit(&commit(offset)), [None]));

    cluster[first].kill();
    let mut node = successor(&cluster, &classic, first);
    assert_eq!(node.committed(&classic, &topic, 0), 20);
    assert_eq!(error(node.call(&classic.heartbeat(&joined)).error_code), None);
    assert_eq!(node.commit(&commit(21)), [None]);
    let epoch = consumer.request.member_epoch;
    consumer.beat(&mut successor(&cluster, &newer, first), 1);
    assert_eq!((consumer.request.member_epoch, consumer.partitions), (epoch, vec![0]));
}

#[test]
fn a_coordinator_that_was_replaced_while_frozen_gives_no_old_offset() {
    let (cluster, [first, _, third]) = fragile();
    let topic = cluster.create_on(&[&[third]], &[]);
    let (group, mut old) = group_on(&cluster, first);
    assert_eq!(old.commit(&group.commit(&topic, &[(0, 1)])), [None]);

    cluster[first].freeze();
    assert_eq!(successor(&cluster, &group, first).commit(&group.commit(&topic, &[(0, 2)])), [None]);
    // With the others silent, only its lease can tell it.
    let others = [first % 3 + 1, (first + 1) % 3 + 1];
    others.iter().for_each(|&id| cluster[id].freeze());
    let asked = old.send(&offset_of(&group, &topic));
    cluster[first].thaw();
    assert_eq!(error(old.receive(asked).groups[0].error_code), Some(NotCoordinator));
}

#[test]
fn those_who_wait_for_a_coordinator_that_is_cut_off_are_sent_away() {
    let (cluster, [first, second, third]) = fragile();
    let topic = cluster.create_on(&[&[third]], &[]);
    let ((joining, mut joiner), (group, mut node)) =
        (group_on(&cluster, first), group_on(&cluster, first));
    let joined = joiner.lead(&joining, &topic);
    let join = joiner.with_member_id(9, joining.join(&topic));
    let waiting = joiner.send(&join);
    assert!(joiner.is_waiting());
    assert_eq!(node.commit(&group.commit(&topic, &[(0, 1)])), [None]);

    [second, third].iter().for_each(|&id| cluster[id].freeze());
    assert_eq!(error(joiner.receive(waiting).error_code), Some(NotCoordinator));
    assert_eq!(error(joiner.call(&joining.heartbeat(&joined)).error_code), Some(NotCoordinator));
    assert_eq!(
        error(node.call(&offset_of(&group, &topic)).groups[0].error_code),
        Some(NotCoordinator)
    );

    [second, third].iter().for_each(|&id| cluster[id].thaw());
    wait_until("some node serves the offset", || {
        let answers = [1, 2, 3].map(|id| cluster.connect(id).call(&offset_of(&group, &topic)));
        let served = answers.iter().find(|answer| answer.groups[0].error_code == 0);
        served
            .inspect(|it| assert_eq!(it.groups[0].topics[0].partitions[0].committed_offset, 1))
            .is_some()
    });
}

#[test]
fn a_fenced_node_gets_its_replicas_of_the_offsets_and_commits_need_the_minimum_in_sync() {
    let (mut cluster, [_, second, third]) = fragile();
    let topic = cluster.create_on(&[&[third]], &[]);
    cluster[second].stop();
    cluster.await_members();
    let (group, mut node) = group_on(&cluster, third);
    let partitions = node.describe(&text(OFFSETS_TOPIC)).partitions;
    let counts = partitions.iter().map(|it| (it.replica_nodes.len(), it.isr_nodes.len()));
    assert_eq!(Vec::from_iter(counts), [(3, 2); 4]);
    assert_eq!(node.commit(&group.commit(&topic, &[(0, 1)])), [None]);

    let all_three = [(SET, "min.insync.replicas", "3")];
    let altered = node.call(&edit_configs_request((TOPIC_RESOURCE, OFFSETS_TOPIC), &all_three));
    assert_eq!(error(altered.responses[0].error_code), None);
    assert_eq!(node.commit(&group.commit(&topic, &[(0, 2)])), [Some(CoordinatorNotAvailable)]);
    cluster.start_all();
    node.await_coordinator(&group);
    assert_eq!(node.committed(&group, &topic, 0), 1);
    assert_eq!(node.commit(&group.commit(&topic, &[(0, 3)])), [None]);
}

#[test]
fn a_commit_that_a_silent_follower_holds_up_is_refused_before_the_follower_is_fenced() {
    let cluster =
        Cluster::start(3, &["offsets.topic.num.partitions=3", "broker.session.timeout.ms=8000"]);
    let (topic, controller) = (cluster.create_on(&[&[1]], &[]), cluster.controller());
    let ((group, mut node), silent) = (group_on(&cluster, controller), controller % 3 + 1);
    assert_eq!(node.commit(&group.commit(&topic, &[(0, 1)])), [None]);
    cluster[silent].freeze();
    assert_eq!(node.commit(&group.commit(&topic, &[(0, 2)])), [Some(CoordinatorNotAvailable)]);
    cluster[silent].thaw();
    node.await_coordinator(&group);
    // It was in the log, and the coordinator must agree with any successor.
    assert_eq!(node.committed(&group, &topic, 0), 2);
}
