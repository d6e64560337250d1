//! Committing, fetching and deleting a group's offsets.

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::*;

use super::classic_groups::Member;
use super::{consumer_groups, transactions};
use crate::session::Session;
use crate::support::{Group, Topic, text};

/// For each (partition, offset).
pub fn commit_request(
    member: &Member,
    topic: &Topic,
    offsets: &[(i32, i64)],
) -> OffsetCommitRequest {
    let partitions = offsets.iter().map(|&(index, offset)| {
        OffsetCommitRequestPartition::default()
            .with_partition_index(index)
            .with_committed_offset(offset)
            .with_committed_leader_epoch(3)
            .with_committed_metadata(Some(text("note")))
    });
    let topic = OffsetCommitRequestTopic::default()
        .with_name(topic.name.clone())
        .with_partitions(partitions.collect());
    OffsetCommitRequest::default()
        .with_group_id(member.group.clone())
        .with_member_id(member.id.clone())
        .with_group_instance_id(member.instance.clone())
        .with_generation_id_or_member_epoch(member.generation)
        .with_topics(vec![topic])
}

/// `None` asks for all of the group's offsets.
pub fn fetch_request(
    version: i16,
    group: &GroupId,
    asked: Option<(&Topic, &[i32])>,
) -> OffsetFetchRequest {
    let asked = asked.map(|(topic, partitions)| (topic.name.clone(), partitions.to_vec()));
    if version < 8 {
        let topics = asked.map(|(name, partitions)| {
            vec![
                OffsetFetchRequestTopic::default()
                    .with_name(name)
                    .with_partition_indexes(partitions),
            ]
        });
        return OffsetFetchRequest::default().with_group_id(group.clone()).with_topics(topics);
    }
    let topics = asked.map(|(name, partitions)| {
        vec![OffsetFetchRequestTopics::default().with_name(name).with_partition_indexes(partitions)]
    });
    let group = OffsetFetchRequestGroup::default().with_group_id(group.clone()).with_topics(topics);
    OffsetFetchRequest::default().with_groups(vec![group])
}

/// The only member of a new group in which the broker assigns.
fn consumer(s: &mut Session, topic: &Topic) -> Member {
    let mut member = Member::outside(s, "consumer");
    (member.id, member.generation) = (text("a"), consumer_groups::found(s, &member.group, topic));
    member
}

pub fn commit(s: &mut Session) {
    let (topic, simple) = (s.topic("t", 4, &[]), Member::outside(s, "simple"));
    s.ask(
        "without membership",
        &commit_request(&simple, &topic, &[(0, 5), (3, -7), (4, 5), (-1, 5)]),
    );
    s.ask("a missing topic", &commit_request(&simple, &s.missing_topic(), &[(0, 5)]));
    s.ask("a partition twice", &commit_request(&simple, &topic, &[(0, 6), (0, 7)]));
    s.ask("no topics", &commit_request(&simple, &topic, &[]).with_topics(vec![]));
    let mut notes = commit_request(&simple, &topic, &[(1, 5), (2, 5)]);
    notes.topics[0].partitions[0].committed_metadata = None;
    notes.topics[0].partitions[1].committed_metadata = Some(text(&"x".repeat(4097)));
    s.ask("null and oversized metadata", &notes);
    s.ask("what was stored", &fetch_request(9, &simple.group, None));

    let by = |member: &Member| commit_request(member, &topic, &[(0, 9)]);
    let member = Member::joined(s, "classic", None);
    s.ask("before the sync", &by(&member));
    s.client.call(&member.sync());
    s.ask("a member", &by(&member));
    for (label, impostor) in member.impostors(s) {
        s.ask(label, &by(&impostor));
    }
    s.ask("an outsider", &by(&Member::outside(s, "classic")));
    let _second = member.disturb(s);
    s.ask("during a rebalance", &by(&member));
    if s.version >= 7 {
        let mut member = Member::stable(s, "static", Some("instance"));
        member.id = text("stranger");
        s.ask("a fenced instance", &by(&member));
    }

    let member = consumer(s, &topic);
    s.ask("a consumer", &by(&member));
    for (label, impostor) in member.impostors(s) {
        s.ask(&format!("a consumer with {label}"), &by(&impostor));
    }
    s.ask("an old member epoch", &by(&member).with_generation_id_or_member_epoch(0));
}

pub fn fetch(s: &mut Session) {
    let (topic, simple, version) = (s.topic("t", 3, &[]), Member::outside(s, "simple"), s.version);
    s.client.call(&commit_request(&simple, &topic, &[(0, 5), (1, 0)]));
    let (group, missing) = (&simple.group, s.missing_topic());
    s.ask("some partitions", &fetch_request(version, group, Some((&topic, &[0, 1, 2, 3, -1]))));
    s.ask("a partition twice", &fetch_request(version, group, Some((&topic, &[0, 0]))));
    s.differs("answered-once", &["]'"]);
    s.ask("no partitions", &fetch_request(version, group, Some((&topic, &[]))));
    s.ask("a missing topic", &fetch_request(version, group, Some((&missing, &[0]))));
    s.ask("a missing group", &fetch_request(version, &s.name("missing"), Some((&topic, &[0]))));
    if version >= 2 {
        let all = fetch_request(version, group, None);
        s.ask("everything", &all.with_require_stable(version >= 7));
        s.ask("everything of a missing group", &fetch_request(version, &s.name("missing"), None));
    }
    if version >= 8 {
        let mut several = fetch_request(version, group, None);
        several.groups.extend(fetch_request(version, &s.name("missing"), None).groups);
        s.ask("several groups", &several);
    }
    if version >= 9 {
        let member = consumer(s, &topic);
        for (label, asker) in [("a member", member.clone())].into_iter().chain(member.impostors(s))
        {
            let mut request = fetch_request(version, &asker.group, Some((&topic, &[1])));
            let asked = &mut request.groups[0];
            (asked.member_id, asked.member_epoch) = (Some(asker.id), asker.generation);
            s.ask(label, &request);
        }
    }
    transactions::offsets::fetch(s, &Group(group.clone()), &topic);
}

pub fn delete(s: &mut Session) {
    let (topic, other) = (s.topic("t", 2, &[]), s.topic("other", 1, &[]));
    let deleting = |group: &GroupId, topic: &Topic, partitions: &[i32]| {
        let partition =
            |index: &i32| OffsetDeleteRequestPartition::default().with_partition_index(*index);
        let topic = OffsetDeleteRequestTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.iter().map(partition).collect());
        OffsetDeleteRequest::default().with_group_id(group.clone()).with_topics(vec![topic])
    };
    s.ask("a missing group", &deleting(&s.name("missing"), &topic, &[0]));
    s.ask("an empty group id", &deleting(&text(""), &topic, &[0]));
    for (kind, member) in [
        ("simple", Member::outside(s, "simple")),
        ("classic", Member::stable(s, "classic", None)),
        ("consumer", consumer(s, &topic)),
    ] {
        s.client.call(&commit_request(&member, &topic, &[(0, 5)]));
        s.client.call(&commit_request(&member, &other, &[(0, 5)]));
        s.ask(&format!("{kind}: its topic"), &deleting(&member.group, &topic, &[0, 1, 2]));
        s.ask(&format!("{kind}: another topic"), &deleting(&member.group, &other, &[0]));
        s.ask(
            &format!("{kind}: a missing topic"),
            &deleting(&member.group, &s.missing_topic(), &[0]),
        );
        s.ask(&format!("{kind}: what is left"), &fetch_request(9, &member.group, None));
    }
    let connect = Member::outside(s, "connect");
    s.client.call_in(0, &connect.join().with_protocol_type(text("connect")));
    s.ask("a group that does not consume", &deleting(&connect.group, &topic, &[0]));
}
