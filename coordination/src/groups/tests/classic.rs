use bytes::Bytes;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::{GroupId, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest};

use super::requests::*;
use super::rig::*;
use crate::groups::{Config, Partitions, Request, Ticket, text};

fn start_static(rig: &mut Rig, version: i16, instance_id: &str, topics: &[&str]) -> Ticket {
    let request = join("", subscription(&rig.image, topics, &Partitions::new()));
    rig.send(version, Request::JoinGroup(request.with_group_instance_id(Some(text(instance_id)))))
}

fn lone_static_member(rig: &mut Rig) -> JoinGroupResponse {
    let ticket = start_static(rig, 9, "a", &["t"]);
    let joined = reply!(rig, JoinGroup, ticket);
    let share = [(&*joined.member_id, assignment(&rig.image, &rig.of_t(&[0, 1, 2, 3])))];
    assert_eq!(call!(rig, SyncGroup, 5, sync(&joined.member_id, 1, &share)).error_code, 0);
    joined
}

#[test]
fn a_member_of_any_protocol_type_joins_syncs_and_leaves_in_every_version() {
    for version in 0..=9 {
        let mut rig = Rig::new(config());
        let request = |id: &str| join(id, "opaque".into()).with_protocol_type("connect".into());
        let mut joined = call!(rig, JoinGroup, version, request(""));
        if version >= 4 {
            assert_eq!(error(joined.error_code), Some(MemberIdRequired));
            assert_eq!(joined.protocol_name.is_none(), version >= 7);
            joined = call!(rig, JoinGroup, version, request(&joined.member_id));
        }
        let id = joined.member_id.clone();
        assert!(id.starts_with("client-"));
        assert_eq!((joined.generation_id, &joined.leader), (1, &id));
        assert_eq!(joined.members[0].metadata, "opaque");
        let synced = call!(rig, SyncGroup, version.min(5), sync(&id, 1, &[(&id, "work".into())]));
        assert_eq!(synced.assignment, "work");

        let described = call!(rig, DescribeGroup, version.min(6), group());
        assert_eq!((&*described.protocol_type, &*described.protocol_data), ("connect", "range"));
        assert_eq!(described.members[0].member_assignment, "work");
        let request = match version {
            ..3 => LeaveGroupRequest::default().with_group_id(group()).with_member_id(id),
            _ => leave(&id, None),
        };
        assert_eq!(call!(rig, LeaveGroup, version.min(5), request.clone()).error_code, 0);
        assert_eq!(rig.states(), "classic Empty");
        let again = call!(rig, LeaveGroup, version.min(5), request);
        let code = again.members.first().map_or(again.error_code, |member| member.error_code);
        assert_eq!(error(code), Some(UnknownMemberId));
    }
}

#[test]
fn a_bad_request_gets_kafkas_error_and_changes_nothing() {
    let mut rig = Rig::new(config());
    let (leader, _) = rig.stable_pair();
    let log = rig.log.clone();
    let good = || join("", Bytes::new());
    let long = text(&"x".repeat(40_000));
    let joins: [(JoinGroupRequest, _); 10] = [
        (good().with_group_id(GroupId::default()), InvalidGroupId),
        (good().with_group_id(GroupId(long.clone())), InvalidGroupId),
        (good().with_session_timeout_ms(5_999), InvalidSessionTimeout),
        (good().with_session_timeout_ms(1_800_001), InvalidSessionTimeout),
        (good().with_protocol_type("connect".into()), InconsistentGroupProtocol),
        (good().with_protocols(vec![]), InconsistentGroupProtocol),
        (good().with_protocols(vec![protocol("other", Bytes::new())]), InconsistentGroupProtocol),
        (good().with_group_instance_id(Some(long)), InvalidRequest),
        (join("stranger", Bytes::new()), UnknownMemberId),
        (join("stranger", Bytes::new()).with_group_id(GroupId("h".into())), UnknownMemberId),
    ];
    for (request, expected) in joins {
        assert_eq!(error(call!(rig, JoinGroup, 9, request).error_code), Some(expected));
    }
    for (request, expected) in [
        (sync("stranger", 2, &[]), UnknownMemberId),
        (sync(&leader, 1, &[]), IllegalGeneration),
        (sync(&leader, 2, &[]).with_protocol_name(Some("other".into())), InconsistentGroupProtocol),
    ] {
        assert_eq!(error(call!(rig, SyncGroup, 5, request).error_code), Some(expected));
    }
    assert_eq!(rig.heartbeat(&leader, 3), Some(IllegalGeneration));
    assert_eq!(rig.commit(commit(&leader, 1, "t", &[(0, 1)])), [Some(IllegalGeneration)]);
    assert_eq!(rig.commit(commit("", -1, "t", &[(0, 1)])), [Some(UnknownMemberId)]);
    assert_eq!(error(call!(rig, DeleteGroup, 2, group()).error_code), Some(NonEmptyGroup));
    assert_eq!((rig.states(), rig.log), ("classic Stable".into(), log));
}

#[test]
fn the_first_rebalance_waits_for_as_long_as_members_keep_coming() {
    let mut rig = Rig::new(Config { initial_rebalance_delay_ms: 3_000, ..config() });
    let first = rig.start_join("");
    rig.advance(2_000);
    rig.start_join("");
    rig.advance(3_999);
    assert!(rig.replies.is_empty());
    rig.advance(1);
    assert_eq!(reply!(rig, JoinGroup, first).members.len(), 2);
}

#[test]
fn a_silent_member_is_removed_when_its_session_ends() {
    let mut rig = Rig::new(config());
    let (leader, follower) = rig.stable_pair();
    rig.advance(SESSION_MS - 1);
    assert_eq!(rig.heartbeat(&follower, 2), None);
    rig.advance(1);
    assert_eq!(rig.heartbeat(&leader, 2), Some(UnknownMemberId));
    assert_eq!(rig.heartbeat(&follower, 2), Some(RebalanceInProgress));
    assert_eq!(rig.commit(commit(&follower, 2, "t", &[(2, 7)])), [None]);
    let ticket = rig.start_join(&follower);
    assert_eq!(*reply!(rig, JoinGroup, ticket).leader, *follower);
    assert_eq!(rig.commit(commit(&follower, 3, "t", &[(2, 8)])), [Some(RebalanceInProgress)]);
}

#[test]
fn a_member_that_heartbeats_but_does_not_join_or_sync_is_removed() {
    let mut rig = Rig::new(config());
    let (leader, follower) = rig.stable_pair();
    let ticket = rig.start_join(&leader);
    for _ in 0..2 {
        assert_eq!(rig.heartbeat(&follower, 2), Some(RebalanceInProgress));
        rig.advance(REBALANCE_MS / 2);
    }
    assert_eq!(reply!(rig, JoinGroup, ticket).members.len(), 1);
    for _ in 0..2 {
        assert_eq!(rig.heartbeat(&leader, 3), None);
        rig.advance(REBALANCE_MS / 2);
    }
    assert_eq!(rig.states(), "classic Empty");
}

#[test]
fn the_members_vote_among_the_protocols_that_all_support() {
    let mut rig = Rig::new(Config { initial_rebalance_delay_ms: 1, ..config() });
    let offers = [["a", "b", "c"], ["a", "c", "b"], ["d", "c", "b"]];
    let tickets = offers.map(|names| {
        let protocols = names.map(|name| protocol(name, Bytes::new())).to_vec();
        rig.send(3, Request::JoinGroup(join("", Bytes::new()).with_protocols(protocols)))
    });
    rig.advance(2);
    assert_eq!(reply!(rig, JoinGroup, tickets[0]).protocol_name, Some("c".into()));
}

#[test]
fn a_reload_does_not_make_a_stable_group_rebalance() {
    let mut rig = Rig::new(config());
    let (leader, follower) = rig.stable_pair();
    let before = call!(rig, DescribeGroup, 6, group());
    rig.now_ms += 3_600_000;
    rig.reload();
    rig.advance(SESSION_MS - 1);
    assert_eq!([rig.heartbeat(&leader, 2), rig.heartbeat(&follower, 2)], [None, None]);
    assert_eq!(call!(rig, DescribeGroup, 6, group()), before);
}

#[test]
fn a_static_member_that_rejoins_unchanged_causes_no_rebalance_and_fences_its_older_self() {
    for version in [5, 9] {
        let mut rig = Rig::new(config());
        let old_id = lone_static_member(&mut rig).member_id;
        let ticket = start_static(&mut rig, version, "a", &["t"]);
        let joined = reply!(rig, JoinGroup, ticket);
        assert_eq!((joined.generation_id, joined.skip_assignment), (1, version == 9));
        assert_eq!(&joined.leader, if version == 9 { &joined.member_id } else { &old_id });
        rig.reload();
        let synced = call!(rig, SyncGroup, 5, sync(&joined.member_id, 1, &[]));
        assert_eq!(synced_partitions(&rig.image, &synced), rig.of_t(&[0, 1, 2, 3]));
        let stale = heartbeat(&old_id, 1).with_group_instance_id(Some("a".into()));
        assert_eq!(error(call!(rig, Heartbeat, 4, stale).error_code), Some(FencedInstanceId));
        assert_eq!(call!(rig, LeaveGroup, 5, leave("", Some("a"))).members[0].error_code, 0);
        assert_eq!(rig.states(), "classic Empty");
    }
}

#[test]
fn a_static_member_with_new_topics_causes_a_rebalance_and_a_reload_does_not_fence_it() {
    let mut rig = Rig::new(config());
    lone_static_member(&mut rig);
    let ticket = start_static(&mut rig, 9, "a", &["t", "u"]);
    let joined = reply!(rig, JoinGroup, ticket);
    assert_eq!(joined.generation_id, 2);
    rig.reload();
    let request = heartbeat(&joined.member_id, 1).with_group_instance_id(Some("a".into()));
    assert_eq!(error(call!(rig, Heartbeat, 4, request).error_code), Some(RebalanceInProgress));
}
