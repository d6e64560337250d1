//! The classic protocol, in which the members' leader makes the assignment.
//!
//! What survives a restart is `stored`: the last generation, and the only place that holds
//! assignments. The rest is the rebalance under way, which members repeat after a restart.

mod joining;
mod leaving;
mod syncing;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};

use super::consumer_protocol::{PROTOCOL_TYPE, Subscription};
use super::context::Context;
use super::counts::Counts;
use super::join::{Joiner, member_bytes, metadata_for, protocol_names};
use super::record::{Client, Generation, Protocol, encode_generation};
use super::routing::Sender;
use super::timers::Timer;
use super::{Name, Ticket, text};
use crate::limits::MEMBER_OVERHEAD_BYTES;
use crate::metadata::Image;

#[derive(Default)]
pub struct ClassicGroup {
    pub(super) stored: Option<Generation>,
    stored_bytes: usize,
    phase: Phase,
    generation: i32,
    protocol_type: Name,
    protocol: Option<Name>,
    leader: Option<Name>,
    members: BTreeMap<Name, Member>,
    /// Ids that were given out, and that nobody has joined with yet.
    expected: BTreeSet<Name>,
    by_instance: BTreeMap<Name, Name>,
    supporters: Counts<Name>,
    /// How many members wait for the answer to a join.
    joined: usize,
    member_bytes: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Empty,
    /// The first rebalance of an empty group waits for as long as members keep coming.
    Gathering {
        has_grown: bool,
        remaining_ms: i32,
    },
    Joining,
    /// The leader is making the assignment.
    Syncing,
    Stable,
}

pub struct Member {
    pub client: Client,
    pub session_timeout_ms: i32,
    pub protocols: Vec<Protocol>,
    joiner: Option<Joiner>,
    syncer: Option<Ticket>,
    /// It has been in no generation yet.
    is_new: bool,
    owes_sync: bool,
}

impl Member {
    fn new(client: Client, session_timeout_ms: i32, protocols: Vec<Protocol>) -> Member {
        let (joiner, syncer, is_new, owes_sync) = (None, None, false, false);
        Member { client, session_timeout_ms, protocols, joiner, syncer, is_new, owes_sync }
    }

    fn bytes(&self, id: &str) -> usize {
        member_bytes(id, &self.client, &self.protocols)
    }
}

fn generation_bytes(generation: &Generation) -> usize {
    let members = generation.members.iter().map(|(id, member)| {
        member_bytes(id, &member.client, &[]) + member.subscription.len() + member.assignment.len()
    });
    generation.protocol_type.len() + members.sum::<usize>()
}

fn expected_bytes(id: &str) -> usize {
    MEMBER_OVERHEAD_BYTES + id.len()
}

impl ClassicGroup {
    pub fn exists(&self) -> bool {
        self.stored.is_some() || self.has_members() || self.expects_members()
    }

    pub fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    pub fn member_count(&self) -> usize {
        self.members.len()
    }

    pub fn expects_members(&self) -> bool {
        !self.expected.is_empty()
    }

    pub fn members(&self) -> &BTreeMap<Name, Member> {
        &self.members
    }

    pub fn generation(&self) -> i32 {
        self.generation
    }

    pub fn protocol_type(&self) -> &str {
        &self.protocol_type
    }

    pub fn is_of_consumers(&self) -> bool {
        self.protocol_type() == PROTOCOL_TYPE
    }

    pub fn is_rebalancing(&self) -> bool {
        !matches!(self.phase, Phase::Empty | Phase::Stable)
    }

    pub fn empty_since_ms(&self) -> Option<i64> {
        self.stored.as_ref().filter(|_| !self.has_members()).map(|stored| stored.since_ms)
    }

    pub fn bytes(&self) -> usize {
        self.stored_bytes + self.member_bytes
    }

    pub fn state(&self) -> &'static str {
        match self.phase {
            Phase::Empty => "Empty",
            Phase::Gathering { .. } | Phase::Joining => "PreparingRebalance",
            Phase::Syncing => "CompletingRebalance",
            Phase::Stable => "Stable",
        }
    }

    /// As of the last generation.
    pub fn assignment(&self, member_id: &str) -> Bytes {
        let member = self.stored.as_ref().and_then(|stored| stored.members.get(member_id));
        member.map(|member| member.assignment.clone()).unwrap_or_default()
    }

    /// The member's metadata for the group's protocol, or else for its own favourite.
    pub fn subscription<'a>(&self, member: &'a Member) -> &'a [u8] {
        let is_chosen = |protocol: &&Protocol| Some(&protocol.name) == self.protocol.as_ref();
        let protocol = member.protocols.iter().find(is_chosen).or(member.protocols.first());
        protocol.map_or(&[], |protocol| &protocol.metadata)
    }

    /// `None` if the members are not consumers, or one's subscription is malformed.
    pub fn subscribed_topics(&self, image: &Image) -> Option<BTreeSet<&str>> {
        let mut topics = BTreeSet::new();
        for member in self.members.values() {
            let bytes = self.is_of_consumers().then(|| self.subscription(member))?;
            topics.extend(Subscription::parse(bytes, image)?.topics);
        }
        Some(topics)
    }

    pub fn describe(&self) -> DescribedGroup {
        let protocol = self.protocol.as_ref().filter(|_| self.phase == Phase::Stable);
        let members = self.members.iter().map(|(id, member)| {
            DescribedGroupMember::default()
                .with_member_id(text(id))
                .with_group_instance_id(member.client.instance_id.as_deref().map(text))
                .with_client_id(text(&member.client.id))
                .with_client_host(text(&member.client.host))
                .with_member_metadata(metadata_for(&member.protocols, protocol))
                .with_member_assignment(self.assignment(id))
        });
        DescribedGroup::default()
            .with_group_state(self.state().into())
            .with_protocol_type(text(&self.protocol_type))
            .with_protocol_data(protocol.map(|name| text(name)).unwrap_or_default())
            .with_members(members.collect())
    }

    pub fn apply(&mut self, generation: Option<Generation>) {
        self.stored_bytes = generation.as_ref().map_or(0, generation_bytes);
        self.stored = generation;
    }

    pub fn write(&mut self, cx: &mut Context, generation: Option<Generation>) {
        cx.effects.records.push(encode_generation(cx.group_id, generation.as_ref()));
        self.apply(generation);
    }

    /// Takes up the stored generation.
    pub fn resume(&mut self, cx: &mut Context) {
        let Some(stored) = self.stored.clone() else { return };
        self.generation = stored.id;
        self.protocol_type = stored.protocol_type;
        self.protocol = stored.protocol;
        self.leader = stored.leader;
        for (id, member) in stored.members {
            let name = self.protocol.clone().unwrap_or_default();
            let protocols = vec![Protocol { name, metadata: member.subscription }];
            cx.start_timer(Timer::Session(id.clone()), member.session_timeout_ms);
            self.insert(id, Member::new(member.client, member.session_timeout_ms, protocols));
        }
        if self.has_members() {
            self.phase = Phase::Stable;
            if self.leader.is_none() || self.members.len() > cx.config.max_size {
                self.rebalance(cx);
            }
        }
    }

    /// A stored generation has only the chosen protocol. This tells of a member's others.
    pub fn set_protocols(&mut self, id: &Name, protocols: Vec<Protocol>) {
        if let Some(member) = self.take(id) {
            self.insert(id.clone(), Member { protocols, ..member });
        }
    }

    /// Forgets the group. Members that wait are told to join again.
    pub fn dissolve(&mut self, cx: &mut Context) {
        if !self.exists() {
            return;
        }
        for (id, member) in &mut self.members {
            member.turn_away(cx, id, RebalanceInProgress);
        }
        if self.stored.is_some() {
            self.write(cx, None);
        }
        cx.cancel_all_timers();
        *self = ClassicGroup::default();
    }

    pub fn heartbeat(
        &self,
        cx: &mut Context,
        sender: Sender,
        generation: i32,
    ) -> Result<(), ResponseError> {
        let id = self.identify_in(sender, generation)?;
        self.renew_session(cx, &id);
        if self.is_joining() { Err(RebalanceInProgress) } else { Ok(()) }
    }

    /// Members may commit while the group waits for them to join: they do so as they revoke.
    pub fn check_commit(
        &self,
        cx: &mut Context,
        sender: Sender,
        generation: i32,
    ) -> Result<(), ResponseError> {
        let id = self.identify_in(sender, generation)?;
        if self.phase == Phase::Syncing {
            return Err(RebalanceInProgress);
        }
        self.renew_session(cx, &id);
        Ok(())
    }

    fn is_joining(&self) -> bool {
        matches!(self.phase, Phase::Gathering { .. } | Phase::Joining)
    }

    fn identify(&self, sender: Sender) -> Result<Name, ResponseError> {
        if let Some(instance_id) = sender.instance_id
            && **self.by_instance.get(instance_id).ok_or(UnknownMemberId)? != *sender.member_id
        {
            return Err(FencedInstanceId);
        }
        let (id, _) = self.members.get_key_value(sender.member_id).ok_or(UnknownMemberId)?;
        Ok(id.clone())
    }

    fn identify_in(&self, sender: Sender, generation: i32) -> Result<Name, ResponseError> {
        let id = self.identify(sender)?;
        if generation == self.generation { Ok(id) } else { Err(IllegalGeneration) }
    }

    fn renew_session(&self, cx: &mut Context, id: &Name) {
        cx.start_timer(Timer::Session(id.clone()), self.members[id].session_timeout_ms);
    }

    fn rebalance_timeout_ms(&self) -> i32 {
        let timeouts = self.members.values().map(|member| member.client.rebalance_timeout_ms);
        timeouts.fold(0, i32::max)
    }

    fn insert(&mut self, id: Name, member: Member) {
        self.member_bytes += member.bytes(&id);
        self.joined += usize::from(member.joiner.is_some());
        self.supporters.add(protocol_names(&member.protocols));
        if let Some(instance_id) = &member.client.instance_id {
            self.by_instance.insert(instance_id.clone(), id.clone());
        }
        let earlier = self.members.insert(id, member);
        assert!(earlier.is_none(), "a member was added twice");
    }

    fn take(&mut self, id: &str) -> Option<Member> {
        let member = self.members.remove(id)?;
        self.member_bytes -= member.bytes(id);
        self.joined -= usize::from(member.joiner.is_some());
        self.supporters.remove(protocol_names(&member.protocols));
        if let Some(instance_id) = &member.client.instance_id {
            self.by_instance.remove(instance_id);
        }
        Some(member)
    }

    fn stop_expecting(&mut self, cx: &mut Context, id: &str) -> bool {
        let Some(id) = self.expected.take(id) else { return false };
        self.member_bytes -= expected_bytes(&id);
        cx.cancel_timer(Timer::Session(id));
        true
    }
}
