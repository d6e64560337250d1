//! The classic protocol: JoinGroup, SyncGroup, Heartbeat and LeaveGroup, and how such groups are
//! listed, described and deleted.

use std::thread;

use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::*;

use crate::support::*;

fn leave(version: i16, group: &Group, joined: &JoinGroupResponse) -> LeaveGroupRequest {
    let (request, id) =
        (LeaveGroupRequest::default().with_group_id(group.0.clone()), joined.member_id.clone());
    match version {
        3.. => request.with_members(vec![MemberIdentity::default().with_member_id(id)]),
        _ => request.with_member_id(id),
    }
}

fn deleting(group: &Group) -> DeleteGroupsRequest {
    DeleteGroupsRequest::default().with_groups_names(vec![group.0.clone()])
}

#[test]
fn a_member_joins_syncs_beats_and_leaves_in_every_version() {
    let node = TestNode::start();
    let topic = node.connect().create_topic(1, &[]);
    let live = |version: i16| {
        let mut client = node.connect();
        let group = client.new_group();
        let join = client.with_member_id(version, group.join(&topic));
        let joined = client.call_in(version, &join);
        assert_eq!((error(joined.error_code), joined.generation_id), (None, 1));
        assert_eq!(joined.protocol_name.as_deref(), Some("range"));
        assert!(joined.leader == joined.member_id && joined.leader.starts_with("protocol-test-"));
        assert_eq!(joined.members[0].metadata, subscription(&topic));

        let sync = group.sync(&joined, &[(&joined.member_id, "all")]);
        let synced = client.call_in(version.min(5), &sync);
        assert_eq!((error(synced.error_code), &synced.assignment[..]), (None, &b"all"[..]));
        let beat = |client: &mut Connection| {
            error(client.call_in(version.min(4), &group.heartbeat(&joined)).error_code)
        };
        assert_eq!(beat(&mut client), None);
        let left = client.call_in(version.min(5), &leave(version, &group, &joined));
        assert_eq!(error(left.error_code), None);
        assert_eq!(beat(&mut client), Some(UnknownMemberId));
    };
    // Side by side, since each first join waits for group.initial.rebalance.delay.ms.
    thread::scope(|scope| {
        for version in versions::<JoinGroupRequest>() {
            scope.spawn(move || live(version));
        }
    });
}

#[test]
fn a_second_member_starts_a_rebalance_and_waits_for_the_first() {
    let node = TestNode::start();
    let (mut first, mut second) = (node.connect(), node.connect());
    let (group, topic) = (first.new_group(), first.create_topic(2, &[]));
    let alone = first.lead(&group, &topic);
    let join = second.with_member_id(9, group.join(&topic));
    let joining = second.send(&join);
    wait_until("the first member hears of it", || {
        error(first.call(&group.heartbeat(&alone)).error_code) == Some(RebalanceInProgress)
    });
    assert!(second.is_waiting());

    let leader = first.call(&group.join(&topic).with_member_id(alone.member_id.clone()));
    let follower = second.receive(joining);
    assert_eq!((leader.generation_id, leader.members.len()), (2, 2));
    assert_eq!((&follower.leader, follower.members.len()), (&leader.member_id, 0));
    let syncing = second.send(&group.sync(&follower, &[]));
    assert!(second.is_waiting());
    let shares = [(&leader.member_id, "one"), (&follower.member_id, "two")];
    assert_eq!(first.call(&group.sync(&leader, &shares)).assignment, "one");
    assert_eq!(second.receive(syncing).assignment, "two");
    assert_eq!(error(first.call(&group.heartbeat(&alone)).error_code), Some(IllegalGeneration));
}

#[test]
fn a_bad_join_is_refused_and_starts_no_rebalance() {
    let node = TestNode::start();
    let mut client = node.connect();
    let (group, topic) = (client.new_group(), client.create_topic(1, &[]));
    let joined = client.lead(&group, &topic);
    let join = || group.join(&topic);
    let cases = [
        (join().with_group_id(text("")), InvalidGroupId),
        (join().with_session_timeout_ms(5_999), InvalidSessionTimeout),
        (join().with_session_timeout_ms(1_800_001), InvalidSessionTimeout),
        (join().with_member_id(text("stranger")), UnknownMemberId),
        (join().with_protocol_type(text("connect")), InconsistentGroupProtocol),
        (join().with_protocols(Vec::new()), InconsistentGroupProtocol),
    ];
    for (request, expected) in cases {
        for version in versions::<JoinGroupRequest>() {
            assert_eq!(error(client.call_in(version, &request).error_code), Some(expected));
        }
    }
    let stale = group.sync(&joined, &[]).with_generation_id(0);
    assert_eq!(error(client.call(&stale).error_code), Some(IllegalGeneration));
    let stranger = joined.clone().with_member_id(text("stranger"));
    let old = client.call_in(2, &leave(2, &group, &stranger));
    assert_eq!(error(old.error_code), Some(UnknownMemberId));
    let new = client.call(&leave(5, &group, &stranger));
    assert_eq!((new.error_code, error(new.members[0].error_code)), (0, Some(UnknownMemberId)));
    assert_eq!(error(client.call(&group.heartbeat(&joined)).error_code), None);
}

#[test]
fn a_static_member_returns_without_a_rebalance_and_fences_its_older_self() {
    let node = TestNode::start();
    let mut client = node.connect();
    let (group, topic) = (client.new_group(), client.create_topic(1, &[]));
    let join = group.join(&topic).with_group_instance_id(Some(text("instance")));
    let older = client.call(&join);
    assert_eq!(client.call(&group.sync(&older, &[(&older.member_id, "all")])).error_code, 0);
    let newer = client.call(&join);
    assert_eq!((error(newer.error_code), newer.generation_id), (None, older.generation_id));
    assert_eq!(client.call(&group.sync(&newer, &[])).assignment, "all");
    let beat = group.heartbeat(&older).with_group_instance_id(Some(text("instance")));
    assert_eq!(error(client.call(&beat).error_code), Some(FencedInstanceId));
}

#[test]
fn a_group_is_described_and_listed_in_every_version() {
    let node = TestNode::start();
    let mut client = node.connect();
    let (group, missing) = (client.new_group(), client.new_group());
    let topic = client.create_topic(1, &[]);
    client.lead(&group, &topic);
    for version in versions::<DescribeGroupsRequest>() {
        let request = DescribeGroupsRequest::default()
            .with_groups(vec![group.0.clone(), missing.0.clone()])
            .with_include_authorized_operations(version >= 3);
        let rows = client.call_in(version, &request).groups;
        let [found, absent] =
            [&group, &missing].map(|one| rows.iter().find(|row| row.group_id == one.0).unwrap());
        assert_eq!((&*found.group_state, &*found.protocol_data), ("Stable", "range"));
        assert_eq!(found.authorized_operations, if version >= 3 { 3400 } else { i32::MIN });
        let member = &found.members[0];
        assert_eq!((&*member.client_id, &*member.client_host), ("protocol-test", "/127.0.0.1"));
        assert_eq!(member.member_assignment, "all");
        assert_eq!(&*absent.group_state, "Dead");
        assert_eq!(error(absent.error_code), (version >= 6).then_some(GroupIdNotFound));
    }
    let mut list = |version, request: ListGroupsRequest| {
        let response = client.call_in(version, &request);
        assert_eq!(error(response.error_code), None);
        response.groups.into_iter().find(|row| row.group_id == group.0)
    };
    for version in versions::<ListGroupsRequest>() {
        let row = list(version, ListGroupsRequest::default()).unwrap();
        assert_eq!(&*row.protocol_type, "consumer");
        assert_eq!(&*row.group_state, if version >= 4 { "Stable" } else { "" });
        assert_eq!(&*row.group_type, if version >= 5 { "classic" } else { "" });
    }
    let filters =
        [("stable", "Classic", true), ("Empty", "classic", false), ("Stable", "consumer", false)];
    for (state, kind, is_listed) in filters {
        let request = ListGroupsRequest::default()
            .with_states_filter(vec![text(state)])
            .with_types_filter(vec![text(kind)]);
        assert_eq!(list(5, request).is_some(), is_listed, "{state} {kind}");
    }
}

#[test]
fn only_an_empty_group_is_deleted_and_its_offsets_go_with_it() {
    let node = TestNode::start();
    let mut client = node.connect();
    let (group, topic) = (client.new_group(), client.create_topic(1, &[]));
    let joined = client.lead(&group, &topic);
    assert_eq!(error(client.call(&deleting(&group)).results[0].error_code), Some(NonEmptyGroup));
    assert_eq!(client.call(&leave(5, &group, &joined)).error_code, 0);
    for version in versions::<DeleteGroupsRequest>() {
        assert_eq!(client.commit(&group.commit(&topic, &[(0, 5)])), [None]);
        for expected in [None, Some(GroupIdNotFound)] {
            let row = client.call_in(version, &deleting(&group)).results.remove(0);
            assert_eq!((&row.group_id, error(row.error_code)), (&group.0, expected));
        }
        assert_eq!(client.committed(&group, &topic, 0), -1);
    }
}
