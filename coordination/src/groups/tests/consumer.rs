use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::{GroupId, ListGroupsRequest};

use super::requests::*;
use super::rig::*;
use crate::groups::{Partitions, text};

/// "a" has all of "t" at epoch 2, and "b" has joined at epoch 3.
fn with_newcomer() -> Rig {
    let mut rig = Rig::new(config());
    let first = rig.beat(first_beat("a", &["t"]));
    assert_eq!((first.member_epoch, assigned(&first)), (2, Some(rig.of_t(&[0, 1, 2, 3]))));
    let second = rig.beat(first_beat("b", &["t"]));
    assert_eq!((second.member_epoch, assigned(&second)), (3, Some(Partitions::new())));
    rig
}

#[test]
fn a_partition_moves_only_after_its_owner_gave_it_up_even_across_reloads() {
    let mut rig = with_newcomer();
    let told = rig.beat(beat("a", 2));
    assert_eq!((told.member_epoch, assigned(&told)), (2, Some(rig.of_t(&[0, 1]))));
    rig.reload();
    assert_eq!(rig.beat(beat_owning("a", 2, &rig.of_t(&[0, 1, 2]))).member_epoch, 2);
    let waiting = rig.beat(beat("b", 3));
    assert_eq!((assigned(&waiting), waiting.heartbeat_interval_ms), (None, 500));
    assert_eq!(rig.states(), "consumer Reconciling");
    assert_eq!(rig.beat(beat_owning("a", 2, &rig.of_t(&[0, 1]))).member_epoch, 3);
    rig.reload();
    assert_eq!(assigned(&rig.beat(beat("b", 3))), Some(rig.of_t(&[2, 3])));
    assert_eq!(rig.states(), "consumer Stable");

    let described = call!(rig, ConsumerGroupDescribe, 1, group());
    assert_eq!((described.group_epoch, &*described.assignor_name), (3, "uniform"));
    assert_eq!(described.members[1].assignment.topic_partitions[0].partitions, [2, 3]);
    let log = rig.log.clone();
    assert_eq!(assigned(&rig.beat(beat("b", 3))), None);
    assert_eq!(rig.log, log);
}

#[test]
fn a_member_that_does_not_revoke_in_time_is_removed() {
    let mut rig = with_newcomer();
    for _ in 0..2 {
        assert_eq!([rig.beat(beat("a", 2)).error_code, rig.beat(beat("b", 3)).error_code], [0, 0]);
        rig.advance(REBALANCE_MS / 2);
    }
    assert_eq!(error(rig.beat(beat("a", 2)).error_code), Some(UnknownMemberId));
    assert_eq!(assigned(&rig.beat(beat("b", 3))), Some(rig.of_t(&[0, 1, 2, 3])));
}

#[test]
fn an_old_epoch_is_good_only_for_what_the_member_still_has() {
    let mut rig = with_newcomer();
    rig.beat(beat("a", 2));
    assert_eq!(rig.beat(beat_owning("a", 2, &rig.of_t(&[0, 1]))).member_epoch, 3);
    assert_eq!(rig.commit(commit("a", 2, "t", &[(0, 5)])), [None]);
    assert_eq!(rig.commit(commit("a", 2, "t", &[(0, 6), (2, 6)])), [Some(StaleMemberEpoch); 2]);
    assert_eq!(rig.commit(commit("a", 4, "t", &[(0, 6)])), [Some(StaleMemberEpoch)]);
    assert_eq!(rig.offsets(), ["t-0@5"]);
    let too_much = rig.beat(beat_owning("a", 2, &rig.of_t(&[0, 1, 2])));
    assert_eq!(error(too_much.error_code), Some(FencedMemberEpoch));
    assert_eq!(rig.beat(beat_owning("a", 2, &rig.of_t(&[0, 1]))).member_epoch, 3);
}

#[test]
fn a_bad_heartbeat_gets_kafkas_error_and_changes_nothing() {
    let mut rig = with_newcomer();
    let log = rig.log.clone();
    let good = || first_beat("c", &["t"]);
    let with_regex = |regex: &str| good().with_subscribed_topic_regex(Some(text(regex)));
    for (request, expected) in [
        (first_beat("", &["t"]), InvalidRequest),
        (good().with_group_id(GroupId::default()), InvalidRequest),
        (good().with_instance_id(Some("".into())), InvalidRequest),
        (good().with_rebalance_timeout_ms(-1), InvalidRequest),
        (good().with_topic_partitions(None), InvalidRequest),
        (good().with_subscribed_topic_names(None), InvalidRequest),
        (first_beat(&"c".repeat(40_000), &["t"]), InvalidRequest),
        (good().with_server_assignor(Some("sticky".into())), UnsupportedAssignor),
        (with_regex("["), InvalidRegularExpression),
        (with_regex("a)(b"), InvalidRegularExpression),
        (with_regex(".*a.{40}"), InvalidRegularExpression),
        (with_regex("((a{100}){100}){100}"), InvalidRegularExpression),
        (with_regex("[").with_group_id(GroupId("h".into())), InvalidRegularExpression),
        (beat("a", -2), InvalidRequest),
        (beat("a", -3), InvalidRequest),
        (beat("a", 1), FencedMemberEpoch),
        (beat("a", 3), FencedMemberEpoch),
        (beat("c", 2), UnknownMemberId),
        (beat("c", -1), UnknownMemberId),
        (beat("a", 2).with_group_id(GroupId("h".into())), GroupIdNotFound),
    ] {
        assert_eq!(error(rig.beat(request.clone()).error_code), Some(expected), "{request:?}");
    }
    assert_eq!((rig.states(), rig.log), ("consumer Reconciling".into(), log));
}

#[test]
fn a_static_member_gets_its_partitions_back_without_a_new_epoch() {
    let mut rig = Rig::new(config());
    let instance = || Some(text("i"));
    let start = |id| first_beat(id, &["t"]).with_instance_id(instance());
    let first = rig.beat(start("a"));
    assert_eq!(error(rig.beat(start("b")).error_code), Some(UnreleasedInstanceId));
    assert_eq!(rig.beat(beat("a", -2).with_instance_id(instance())).member_epoch, -2);
    rig.reload();
    let second = rig.beat(start("b"));
    assert_eq!((second.member_epoch, second.assignment), (first.member_epoch, first.assignment));
    let stale = rig.beat(beat("a", 2).with_instance_id(instance()));
    assert_eq!(error(stale.error_code), Some(FencedInstanceId));
}

#[test]
fn a_regular_expression_matches_whole_names_and_follows_the_topics() {
    let mut rig = Rig::new(config());
    ["log.a", "logxa", "my-log.a"].into_iter().for_each(|name| rig.set_topic(name, 1));
    let regex = Some(text(r"t|(?i)\QLOG.\E\w"));
    let joined = rig.beat(first_beat("a", &[]).with_subscribed_topic_regex(regex));
    let mut expected = &rig.of_t(&[0, 1, 2, 3]) | &partitions(&rig.image, "log.a", &[0]);
    assert_eq!(assigned(&joined).as_ref(), Some(&expected));

    rig.set_topic_unseen("log.b", 1);
    rig.set_topic_unseen("log.bc", 1);
    rig.reload();
    expected.extend(partitions(&rig.image, "log.b", &[0]));
    assert_eq!(assigned(&rig.beat(beat("a", 2))).as_ref(), Some(&expected));
    rig.set_topic("t", 0);
    assert_eq!(assigned(&rig.beat(beat("a", 3))).unwrap().len(), 2);
}

#[test]
fn groups_are_listed_by_state_and_type_and_described_only_as_what_they_are() {
    let mut rig = with_newcomer();
    rig.commit(commit("", -1, "t", &[(0, 1)]).with_group_id(GroupId("h".into())));
    let mut list = |states: &[&str], types: &[&str]| {
        let request = ListGroupsRequest::default()
            .with_states_filter(states.iter().map(|name| text(name)).collect())
            .with_types_filter(types.iter().map(|name| text(name)).collect());
        let groups = call!(rig, ListGroups, 5, request).groups;
        groups.iter().map(|group| group.group_id.as_str()).collect::<String>()
    };
    assert_eq!([list(&[], &[]), list(&["EMPTY"], &[]), list(&[], &["Consumer"])], ["gh", "h", "g"]);
    let [old, new] = [5, 6].map(|version| call!(rig, DescribeGroup, version, group()));
    assert_eq!((&*old.group_state, old.error_code), ("Dead", 0));
    assert_eq!(error(new.error_code), Some(GroupIdNotFound));
    let described = call!(rig, ConsumerGroupDescribe, 0, GroupId("h".into()));
    assert_eq!(error(described.error_code), Some(GroupIdNotFound));
}
