//! The consumer protocol: ConsumerGroupHeartbeat and ConsumerGroupDescribe.

use kafka_protocol::messages::*;

use crate::support::*;

#[test]
fn a_member_joins_is_described_and_leaves_in_every_version() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(3, &[]);
    for version in versions::<ConsumerGroupHeartbeatRequest>() {
        let (group, missing) = (client.new_group(), client.new_group());
        let mut member = Consumer::new(&group, &topic);
        wait_until("the member has every partition", || {
            member.beat(&mut client, version);
            member.partitions == [0, 1, 2]
        });
        let describe = ConsumerGroupDescribeRequest::default()
            .with_group_ids(vec![group.0.clone(), missing.0.clone()])
            .with_include_authorized_operations(true);
        let rows = client.call_in(version, &describe).groups;
        let [found, absent] =
            [&group, &missing].map(|one| rows.iter().find(|row| row.group_id == one.0).unwrap());
        assert_eq!(error(absent.error_code), Some(GroupIdNotFound));
        assert_eq!((&*found.group_state, &*found.assignor_name), ("Stable", "uniform"));
        assert_eq!(found.authorized_operations, 3400);
        let row = &found.members[0];
        assert_eq!((&*row.client_id, &*row.client_host), ("protocol-test", "/127.0.0.1"));
        assert_eq!(row.assignment.topic_partitions[0].topic_name, topic.name);

        let left = client.call_in(version, &member.request.clone().with_member_epoch(-1));
        assert_eq!((error(left.error_code), left.member_epoch), (None, -1));
        let gone = client.call_in(version, &member.request);
        assert_eq!(error(gone.error_code), Some(UnknownMemberId));
    }
}

#[test]
fn a_partition_moves_only_after_its_owner_has_given_it_up() {
    let node = TestNode::start();
    let mut client = node.connect();
    let (group, topic) = (client.new_group(), client.create_topic(4, &[]));
    let (mut first, mut second) = (Consumer::new(&group, &topic), Consumer::new(&group, &topic));
    first.settle(&mut client, 4);
    wait_until("each has half", || {
        second.beat(&mut client, 1);
        assert!(second.partitions.iter().all(|index| !first.partitions.contains(index)));
        first.beat(&mut client, 1);
        (first.partitions.len(), second.partitions.len()) == (2, 2)
    });
}

#[test]
fn a_topic_that_comes_later_is_assigned() {
    let node = TestNode::start();
    let mut client = node.connect();
    let (group, later) = (client.new_group(), Topic::missing());
    let mut member = Consumer::new(&group, &later);
    member.settle(&mut client, 0);
    client.create_named(&later.name, 2, &[]);
    member.settle(&mut client, 2);
    assert_eq!(member.partitions, [0, 1]);
}

#[test]
fn bad_heartbeats_and_commits_are_refused_and_change_nothing() {
    let node = TestNode::start();
    let mut client = node.connect();
    let (group, topic) = (client.new_group(), client.create_topic(1, &[]));
    let mut member = Consumer::new(&group, &topic);
    member.settle(&mut client, 1);
    let epoch = member.request.member_epoch;
    let joining = || Consumer::new(&group, &topic).request;
    let cases = [
        (joining().with_group_id(text("")), InvalidRequest),
        (joining().with_member_id(text("")), InvalidRequest),
        (joining().with_subscribed_topic_names(None), InvalidRequest),
        (joining().with_server_assignor(Some(text("nobody's"))), UnsupportedAssignor),
        (joining().with_subscribed_topic_regex(Some(text("["))), InvalidRegularExpression),
        (joining().with_member_epoch(epoch), UnknownMemberId),
        (member.request.clone().with_member_epoch(epoch + 1), FencedMemberEpoch),
    ];
    for (request, expected) in cases {
        assert_eq!(error(client.call(&request).error_code), Some(expected), "{request:?}");
    }
    for (epoch, offset, expected) in [(epoch, 1, None), (epoch + 1, 2, Some(StaleMemberEpoch))] {
        let commit = (group.commit(&topic, &[(0, offset)]))
            .with_member_id(member.request.member_id.clone())
            .with_generation_id_or_member_epoch(epoch);
        assert_eq!(client.commit(&commit), [expected]);
    }
    assert_eq!(client.committed(&group, &topic, 0), 1);
    member.beat(&mut client, 1);
    assert_eq!(member.request.member_epoch, epoch);
}
