//! The offsets that a transaction commits.

use kafka_protocol::messages::TxnOffsetCommitRequest;

use super::{impostors, note_state, protocol_of, restarted, started};
use crate::scripts::classic_groups::Member;
use crate::scripts::consumer_groups;
use crate::scripts::offsets::fetch_request;
use crate::session::Session;
use crate::support::*;

pub fn commit(s: &mut Session) {
    let (topic, group) = (s.topic("t", 4, &[]), Group(s.name("simple")));
    let protocol = protocol_of(s, IMPLICIT_OFFSET_COMMIT);
    let mut producer = restarted(s, "p", protocol);
    s.ask("a group that was not added", &producer.commit_offsets(&group, &topic, &[(0, 1)]));
    note_state(s, "the state after that", &producer);
    s.client.add_group(&producer, &group);
    let offsets = [(0, 5), (3, -7), (4, 5), (-1, 5)];
    s.ask("without membership", &producer.commit_offsets(&group, &topic, &offsets));
    s.ask("a missing topic", &producer.commit_offsets(&group, &s.missing_topic(), &[(0, 5)]));
    s.ask("a partition twice", &producer.commit_offsets(&group, &topic, &[(0, 6), (0, 7)]));
    s.ask("no topics", &producer.commit_offsets(&group, &topic, &[]).with_topics(vec![]));
    let mut notes = producer.commit_offsets(&group, &topic, &[(1, 5), (2, 5)]);
    notes.topics[0].partitions[0].committed_leader_epoch = 3;
    notes.topics[0].partitions[0].committed_metadata = Some(text("note"));
    notes.topics[0].partitions[1].committed_metadata = Some(text(&"x".repeat(4097)));
    s.ask("metadata, and too much of it", &notes);
    for (label, impostor) in impostors(s, &producer) {
        s.ask(label, &impostor.commit_offsets(&group, &topic, &[(0, 7)]));
        if label == "an unknown id" {
            s.differs("offsets-verified", &["error_code"]);
        }
    }
    let stored = fetch_request(9, &group.0, None);
    s.ask("what is stored before the end", &stored);
    s.client.end_transaction(&mut producer, Outcome::Commit);
    s.ask("what a commit stored", &stored);
    s.client.commit_in(&producer, &group, &topic, 11);
    s.client.end_transaction(&mut producer, Outcome::Abort);
    s.ask("what an abort left", &stored);
    members(s, &producer, &topic);
}

fn members(s: &mut Session, producer: &Transactor, topic: &Topic) {
    let ask = |s: &mut Session, label: &str, member: &Member| {
        let group = Group(member.group.clone());
        s.client.add_group(producer, &group);
        s.ask(label, &as_member(producer.commit_offsets(&group, topic, &[(0, 9)]), member));
    };
    let (classic, outsider) = (Member::stable(s, "classic", None), Member::outside(s, "classic"));
    ask(s, "an outsider", &outsider);
    if s.version < 3 {
        return;
    }
    let mut consumer = Member::outside(s, "consumer");
    consumer.generation = consumer_groups::found(s, &consumer.group, topic);
    consumer.id = text("a");
    for (kind, member) in [("a member", classic), ("a consumer", consumer)] {
        ask(s, kind, &member);
        for (label, impostor) in member.impostors(s) {
            ask(s, &format!("{kind} with {label}"), &impostor);
        }
    }
    let mut fenced = Member::stable(s, "static", Some("instance"));
    fenced.id = text("stranger");
    ask(s, "a fenced instance", &fenced);
}

fn as_member(request: TxnOffsetCommitRequest, member: &Member) -> TxnOffsetCommitRequest {
    request
        .with_member_id(member.id.clone())
        .with_generation_id(member.generation)
        .with_group_instance_id(member.instance.clone())
}

/// The group has offsets for partitions 0 and 1 of the topic, and none for partition 2.
pub fn fetch(s: &mut Session, group: &Group, topic: &Topic) {
    let (version, mut producer) = (s.version, started(s, "p", Protocol::Implicit));
    let some = fetch_request(version, &group.0, Some((topic, &[0, 1, 2])));
    s.client.call(&producer.commit_offsets(group, topic, &[(0, 8), (2, 8)]));
    s.ask("pending offsets", &some);
    if version >= 7 {
        s.ask("pending offsets, stable", &some.clone().with_require_stable(true));
        let all = fetch_request(version, &group.0, None);
        s.ask("everything with pending offsets, stable", &all.with_require_stable(true));
    }
    s.client.end_transaction(&mut producer, Outcome::Commit);
    s.ask("a transaction's offsets", &some.with_require_stable(version >= 7));
}
