//! Membership in the classic protocol.

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use crate::session::Session;
use crate::support::{TIMEOUT_MS, text, wait_until};

/// The last version of JoinGroup that admits a new member in one step.
const ONE_STEP_JOIN: i16 = 3;
const INSTANCE: &str = "instance";

#[derive(Clone)]
pub struct Member {
    pub group: GroupId,
    pub id: StrBytes,
    pub generation: i32,
    pub instance: Option<StrBytes>,
    /// The topic that it subscribes to.
    topic: TopicName,
}

impl Member {
    /// One that has not joined. It subscribes to the script's topic `t`.
    pub fn outside(s: &Session, group: &str) -> Member {
        Member {
            group: s.name(group),
            id: text(""),
            generation: -1,
            instance: None,
            topic: s.name("t"),
        }
    }

    /// The only member of a new group that waits for its assignment.
    pub fn joined(s: &mut Session, group: &str, instance: Option<&str>) -> Member {
        let member = Member { instance: instance.map(text), ..Member::outside(s, group) };
        let version = if instance.is_some() { 5 } else { ONE_STEP_JOIN };
        let joined = s.client.call_in(version, &member.join());
        assert_eq!(joined.error_code, 0);
        s.alias(&joined.member_id, &format!("member of {group}"));
        Member { id: joined.member_id, generation: joined.generation_id, ..member }
    }

    /// The only member of a new, stable group.
    pub fn stable(s: &mut Session, group: &str, instance: Option<&str>) -> Member {
        let member = Member::joined(s, group, instance);
        assert_eq!(s.client.call_in(3, &member.sync()).error_code, 0);
        member
    }

    pub fn join(&self) -> JoinGroupRequest {
        // A consumer's subscription in version 0: one topic, and no user data.
        let mut subscription = vec![0, 0, 0, 0, 0, 1];
        subscription.put_i16(self.topic.len() as i16);
        subscription.put_slice(self.topic.as_bytes());
        subscription.put_i32(-1);
        let protocol = JoinGroupRequestProtocol::default()
            .with_name(text("range"))
            .with_metadata(subscription.into());
        JoinGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance.clone())
            .with_session_timeout_ms(4 * TIMEOUT_MS)
            .with_rebalance_timeout_ms(4 * TIMEOUT_MS)
            .with_protocol_type(text("consumer"))
            .with_protocols(vec![protocol])
    }

    pub fn sync(&self) -> SyncGroupRequest {
        // A consumer's assignment in version 0: no topics, and one byte of user data.
        let assignment = SyncGroupRequestAssignment::default()
            .with_member_id(self.id.clone())
            .with_assignment(Bytes::from_static(&[0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 7]));
        SyncGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance.clone())
            .with_generation_id(self.generation)
            .with_protocol_type(Some(text("consumer")))
            .with_protocol_name(Some(text("range")))
            .with_assignments(vec![assignment])
    }

    fn heartbeat(&self) -> HeartbeatRequest {
        HeartbeatRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance.clone())
            .with_generation_id(self.generation)
    }

    pub fn leave(&self, version: i16) -> LeaveGroupRequest {
        let request = LeaveGroupRequest::default().with_group_id(self.group.clone());
        let identity = MemberIdentity::default()
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance.clone());
        match version {
            ..3 => request.with_member_id(self.id.clone()),
            _ => request.with_members(vec![identity]),
        }
    }

    /// This member with one thing wrong, in each way that any request of a member can have.
    pub fn impostors(&self, s: &Session) -> [(&'static str, Member); 5] {
        [
            ("an unknown member", Member { id: text("stranger"), ..self.clone() }),
            ("no member id", Member { id: text(""), ..self.clone() }),
            ("a wrong generation", Member { generation: self.generation + 1, ..self.clone() }),
            ("a missing group", Member { group: s.name("missing"), ..self.clone() }),
            ("an empty group id", Member { group: text(""), ..self.clone() }),
        ]
    }

    /// Has a second member ask to join, and returns once the group is rebalancing.
    pub fn disturb(&self, s: &mut Session) -> impl FnOnce() -> JoinGroupResponse + use<> {
        let mut other = s.connect();
        let pending = other.send_in(ONE_STEP_JOIN, &Member { id: text(""), ..self.clone() }.join());
        wait_until("the group rebalances", || s.client.call(&self.heartbeat()).error_code != 0);
        move || other.receive(pending)
    }
}

pub fn join(s: &mut Session) {
    let mut member = Member::outside(s, "g");
    let first = member.join();
    for (label, request) in [
        ("an empty group id", first.clone().with_group_id(text(""))),
        ("a short session", first.clone().with_session_timeout_ms(1)),
        ("a long session", first.clone().with_session_timeout_ms(i32::MAX)),
        ("an id in a missing group", first.clone().with_member_id(text("stranger"))),
        ("no protocols", first.clone().with_protocols(vec![])),
        ("no protocol type", first.clone().with_protocol_type(text(""))),
    ] {
        s.ask(label, &request);
    }
    let mut joined = s.ask("the first request", &first);
    s.alias(&joined.member_id, "first");
    member.id = joined.member_id.clone();
    if s.version > ONE_STEP_JOIN {
        joined = s.ask("with the id that was given", &member.join());
    }
    member.generation = joined.generation_id;
    s.ask("again before the sync", &member.join());
    s.client.call(&member.sync());

    let mut other_protocol = first.clone();
    other_protocol.protocols[0].name = text("sticky");
    s.ask("another protocol", &other_protocol);
    s.ask("another protocol type", &first.clone().with_protocol_type(text("connect")));
    s.ask("an unknown member", &first.with_member_id(text("stranger")));

    let second_joins = member.disturb(s);
    s.ask("the leader of two", &member.join());
    let second = second_joins();
    s.alias(&second.member_id, "second");
    s.note("the follower", second);

    if s.version >= 5 {
        let old = Member::stable(s, "static", Some(INSTANCE));
        let new = s.ask("a static member returns", &Member { id: text(""), ..old.clone() }.join());
        s.alias(&new.member_id, "returned");
        s.ask("its older self", &old.join());
        s.ask("an unknown instance", &Member { instance: Some(text("other")), ..old }.join());
    }
}

pub fn sync(s: &mut Session) {
    let member = Member::joined(s, "g", None);
    for (label, impostor) in member.impostors(s) {
        s.ask(label, &impostor.sync());
    }
    if s.version >= 5 {
        s.ask("another protocol", &member.sync().with_protocol_name(Some(text("sticky"))));
        s.ask("another protocol type", &member.sync().with_protocol_type(Some(text("connect"))));
        s.ask("no protocol", &member.sync().with_protocol_name(None).with_protocol_type(None));
    }
    s.ask("the leader", &member.sync());
    s.ask("again", &member.sync().with_assignments(vec![]));
    let _second = member.disturb(s);
    s.ask("during a rebalance", &member.sync());
    let forgotten = Member::joined(s, "forgetful", None);
    s.ask("a member without an assignment", &forgotten.sync().with_assignments(vec![]));
    if s.version >= 3 {
        let member = Member::joined(s, "static", Some(INSTANCE));
        s.ask("a fenced instance", &Member { id: text("stranger"), ..member }.sync());
    }
}

pub fn heartbeat(s: &mut Session) {
    let member = Member::joined(s, "g", None);
    s.ask("before the sync", &member.heartbeat());
    s.client.call(&member.sync());
    s.ask("stable", &member.heartbeat());
    for (label, impostor) in member.impostors(s) {
        s.ask(label, &impostor.heartbeat());
    }
    let _second = member.disturb(s);
    s.ask("during a rebalance", &member.heartbeat());
    if s.version >= 3 {
        let member = Member::stable(s, "static", Some(INSTANCE));
        s.ask("a static member", &member.heartbeat());
        s.ask("a fenced instance", &Member { id: text("stranger"), ..member.clone() }.heartbeat());
        s.ask(
            "an unknown instance",
            &Member { instance: Some(text("other")), ..member }.heartbeat(),
        );
    }
}

pub fn leave(s: &mut Session) {
    let (member, version) = (Member::stable(s, "g", None), s.version);
    for (label, impostor) in member.impostors(s) {
        // The request has no generation.
        if impostor.generation == member.generation {
            s.ask(label, &impostor.leave(version));
        }
    }
    s.ask("the member", &member.leave(version));
    s.ask("again", &member.leave(version));
    s.ask("its heartbeat", &member.heartbeat());
    if version >= 3 {
        let member = Member::stable(s, "static", Some(INSTANCE));
        s.ask("nobody", &member.leave(version).with_members(vec![]));
        s.ask(
            "a fenced instance",
            &Member { id: text("stranger"), ..member.clone() }.leave(version),
        );
        s.ask("by instance alone", &Member { id: text(""), ..member }.leave(version));
    }
}
