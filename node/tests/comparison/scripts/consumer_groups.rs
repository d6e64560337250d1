//! Membership in the protocol in which the broker assigns.

use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::*;

use super::classic_groups::Member;
use crate::session::Session;
use crate::support::{TIMEOUT_MS, Topic, text};

fn beat(group: &GroupId, member: &str, epoch: i32) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(group.clone())
        .with_member_id(text(member))
        .with_member_epoch(epoch)
}

fn joining(group: &GroupId, member: &str, topic: &Topic) -> ConsumerGroupHeartbeatRequest {
    beat(group, member, 0)
        .with_rebalance_timeout_ms(4 * TIMEOUT_MS)
        .with_subscribed_topic_names(Some(vec![topic.name.clone()]))
        .with_server_assignor(Some(text("range")))
        .with_topic_partitions(Some(vec![]))
}

fn owning(topic: &Topic, partitions: &[i32]) -> Option<Vec<TopicPartitions>> {
    Some(vec![
        TopicPartitions::default().with_topic_id(topic.id).with_partitions(partitions.to_vec()),
    ])
}

/// Makes `a` the only member of a new group, and returns its epoch.
pub fn found(s: &mut Session, group: &GroupId, topic: &Topic) -> i32 {
    let joined = s.client.call(&joining(group, "a", topic));
    assert_eq!(joined.error_code, 0);
    joined.member_epoch
}

pub fn heartbeat(s: &mut Session) {
    let (topic, group) = (s.topic("t", 2, &[]), s.name("g"));
    let join = joining(&group, "a", &topic);
    for (label, request) in [
        ("an empty group id", join.clone().with_group_id(text(""))),
        ("no rebalance timeout", join.clone().with_rebalance_timeout_ms(-1)),
        ("no subscription", join.clone().with_subscribed_topic_names(None)),
        ("joining with partitions", join.clone().with_topic_partitions(owning(&topic, &[0]))),
        ("an unknown assignor", join.clone().with_server_assignor(Some(text("fair")))),
        ("an empty instance id", join.clone().with_instance_id(Some(text("")))),
        ("an empty rack", join.clone().with_rack_id(Some(text("")))),
        ("an epoch below -2", beat(&group, "a", -3)),
        ("a pause without an instance", beat(&group, "a", -2)),
        ("a missing group", beat(&group, "a", 1)),
        ("leaving a missing group", beat(&group, "a", -1)),
    ] {
        s.ask(label, &request);
    }
    let nameless = s.ask("no member id", &joining(&s.name("nameless"), "", &topic));
    s.alias(nameless.member_id.as_deref().unwrap_or_default(), "given id");

    let first = s.ask("the first member", &join).member_epoch;
    s.ask(
        "acknowledging",
        &beat(&group, "a", first).with_topic_partitions(owning(&topic, &[0, 1])),
    );
    s.ask("an unknown member", &beat(&group, "stranger", first));
    s.ask("an epoch ahead", &beat(&group, "a", first + 5));
    let second = s.ask("the second member", &joining(&group, "b", &topic)).member_epoch;
    s.differs("quick-heartbeats", &["heartbeat_interval_ms"]);
    let kept = s.client.call(&beat(&group, "a", first)).assignment.unwrap().topic_partitions;
    s.note("how many the first keeps", kept[0].partitions.len());
    s.ask("the second waits", &beat(&group, "b", second));
    s.differs("quick-heartbeats", &["heartbeat_interval_ms"]);
    let revoked =
        beat(&group, "a", first).with_topic_partitions(owning(&topic, &kept[0].partitions));
    s.ask("the first has revoked", &revoked);
    s.ask("the second gets its share", &beat(&group, "b", second));
    s.ask("the first leaves", &beat(&group, "a", -1));
    s.ask("the second gets the rest", &beat(&group, "b", second));

    let group = s.name("static");
    let instance =
        |request: ConsumerGroupHeartbeatRequest| request.with_instance_id(Some(text("i")));
    let epoch = s.ask("a static member", &instance(joining(&group, "a", &topic))).member_epoch;
    s.ask("an instance in use", &instance(joining(&group, "b", &topic)));
    s.ask("a fenced instance", &instance(beat(&group, "b", epoch)));
    s.ask("a pause", &instance(beat(&group, "a", -2)));
    s.ask("a return", &instance(joining(&group, "b", &topic)));

    let classic = Member::stable(s, "classic", None);
    s.ask("joining a classic group", &joining(&classic.group, "a", &topic));
    if s.version >= 1 {
        let request = joining(&s.name("pattern"), "a", &topic).with_subscribed_topic_names(None);
        s.ask("a bad pattern", &request.with_subscribed_topic_regex(Some(text("("))));
    }
}

pub fn describe(s: &mut Session) {
    let (topic, group) = (s.topic("t", 2, &[]), s.name::<GroupId>("g"));
    let asking = |groups: &[&GroupId]| {
        ConsumerGroupDescribeRequest::default()
            .with_group_ids(groups.iter().copied().cloned().collect())
    };
    let classic = Member::stable(s, "classic", None);
    s.ask("missing, empty and classic", &asking(&[&group, &text(""), &classic.group]));
    found(s, &group, &topic);
    s.ask("one member", &asking(&[&group]).with_include_authorized_operations(true));
    let second = joining(&group, "b", &topic).with_rack_id(Some(text("r")));
    s.client.call(&second.with_instance_id(Some(text("i"))));
    s.ask("reconciling", &asking(&[&group]));
    s.differs("sticky-range", &["target_assignment"]);
    s.client.call(&beat(&group, "a", -1));
    s.ask("assigning", &asking(&[&group]));
    s.differs("sticky-range", &["target_assignment"]);
    s.client.call(&beat(&group, "b", -1));
    s.ask("empty, twice", &asking(&[&group, &group]));
    s.differs("answered-once", &["]'"]);
}
