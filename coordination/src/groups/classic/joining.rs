//! The first half of a rebalance: gathering the members of the next generation.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::JoinGroupResponse;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;

use super::{ClassicGroup, Member, Phase, expected_bytes};
use crate::groups::consumer_protocol::{Assignment, Subscription};
use crate::groups::context::Context;
use crate::groups::counts::Counts;
use crate::groups::join::{Join, member_bytes, metadata_for, protocol_names};
use crate::groups::routing::{Sender, sync_refusal};
use crate::groups::timers::Timer;
use crate::groups::{Name, text};
use crate::limits::{MAX_GROUP_MEMBERS, NEW_MEMBER_TIMEOUT_MS};

/// How soon to look again when only absent static members are left, at the least.
const MIN_RETRY_MS: i32 = 1_000;

/// What becomes of a static member that has a new id.
enum Assigned {
    AsBefore,
    Anew,
}

impl ClassicGroup {
    /// Decides whether the join may go on, and changes nothing.
    pub fn admit(&self, cx: &Context, join: &Join) -> Result<(), ResponseError> {
        let instance_id = join.client.instance_id.as_deref();
        let id = match instance_id {
            Some(instance_id) if join.member_id.is_empty() => self.by_instance.get(instance_id),
            _ => Some(&join.member_id),
        };
        let known = id.and_then(|id| self.members.get_key_value(id));
        let is_expected = self.expected.contains(&join.member_id);

        // Counting only those who have joined lets a group shrink to a lowered maximum.
        let has_place = if self.is_joining() {
            known.is_some_and(|(_, member)| member.joiner.is_some())
                || self.joined < cx.config.max_size
        } else {
            known.is_some() || self.members.len() < cx.config.max_size
        };
        let is_extra = known.is_none() && !is_expected;
        let old_bytes = known.map_or(0, |(id, member)| member.bytes(id));
        // A new id is about as long as the client id.
        let new_id = known.map_or(&join.client.id, |(id, _)| id);
        if !has_place
            || (is_extra && self.members.len() + self.expected.len() >= MAX_GROUP_MEMBERS)
            || !cx.has_room(old_bytes, member_bytes(new_id, &join.client, &join.protocols))
        {
            return Err(GroupMaxSizeReached);
        }

        let has_type = if self.has_members() {
            join.protocol_type == self.protocol_type
        } else {
            !join.protocol_type.is_empty()
        };
        if !has_type || !protocol_names(&join.protocols).any(|name| self.all_support(name)) {
            return Err(InconsistentGroupProtocol);
        }
        if !(join.member_id.is_empty() || (is_expected && instance_id.is_none())) {
            self.identify(Sender { member_id: &join.member_id, instance_id })?;
        }
        Ok(())
    }

    /// Takes a join that was admitted.
    pub fn join(&mut self, cx: &mut Context, join: Join) {
        if self.members.contains_key(&join.member_id) {
            return self.rejoin(cx, join);
        }
        if self.stop_expecting(cx, &join.member_id) {
            return self.add(cx, join.member_id.clone(), join);
        }
        let id = join.new_member_id(cx);
        let instance_id = join.client.instance_id.as_ref();
        if let Some(old_id) = instance_id.and_then(|instance| self.by_instance.get(instance)) {
            self.replace(cx, old_id.clone(), id, join);
        } else if join.needs_id_first() {
            join.joiner.refuse(cx, &id, MemberIdRequired);
            cx.start_timer(Timer::Session(id.clone()), join.session_timeout_ms);
            self.member_bytes += expected_bytes(&id);
            self.expected.insert(id);
        } else {
            self.add(cx, id, join);
        }
    }

    fn add(&mut self, cx: &mut Context, id: Name, join: Join) {
        if !self.has_members() {
            self.protocol_type = join.protocol_type;
            self.leader = Some(id.clone());
        }
        if let Phase::Gathering { has_grown, .. } = &mut self.phase {
            *has_grown = true;
        }
        let member = Member::new(join.client, join.session_timeout_ms, join.protocols);
        self.insert(id.clone(), Member { joiner: Some(join.joiner), is_new: true, ..member });
        self.store_static_id(cx, &id, Assigned::Anew);
        cx.start_timer(Timer::Session(id), NEW_MEMBER_TIMEOUT_MS);
        self.rebalance(cx);
    }

    fn rejoin(&mut self, cx: &mut Context, join: Join) {
        let id = join.member_id;
        // A leader joins a stable group to have it assigned anew. Others have missed an answer.
        let wants_current_generation = self.members[&id].protocols == join.protocols
            && match self.phase {
                Phase::Syncing => true,
                Phase::Stable => !self.is_leader(&id),
                _ => false,
            };
        if wants_current_generation {
            self.renew_session(cx, &id);
            return join.joiner.answer(cx, self.join_response(&id));
        }
        let mut member = self.take(&id).expect("the member is known");
        member.turn_away(cx, &id, RebalanceInProgress);
        member.client.rebalance_timeout_ms = join.client.rebalance_timeout_ms;
        member.session_timeout_ms = join.session_timeout_ms;
        member.protocols = join.protocols;
        member.joiner = Some(join.joiner);
        self.insert(id, member);
        self.rebalance(cx);
    }

    /// A static member has restarted: its new self takes the old one's place, and fences it.
    fn replace(&mut self, cx: &mut Context, old_id: Name, id: Name, join: Join) {
        let mut old = self.take(&old_id).expect("the index names members");
        old.turn_away(cx, &old_id, FencedInstanceId);
        cx.cancel_timer(Timer::Session(old_id.clone()));
        if self.is_leader(&old_id) {
            self.leader = Some(id.clone());
        }
        let mut member = Member::new(join.client, join.session_timeout_ms, join.protocols);
        let keeps_assignment =
            self.phase == Phase::Stable && self.can_inherit(cx, &old_id, &old, &member);
        member.is_new = old.is_new;
        self.insert(id.clone(), member);
        self.renew_session(cx, &id);

        if keeps_assignment && self.choose_protocol() == self.protocol {
            self.store_static_id(cx, &id, Assigned::AsBefore);
            let mut response = self.join_response(&id);
            if self.is_leader(&id) && join.joiner.version >= 9 {
                response.skip_assignment = true;
            } else if self.is_leader(&id) {
                // An older client that knew itself the leader would make an assignment in vain.
                response.leader = text(&old_id);
                response.members.clear();
            }
            return join.joiner.answer(cx, response);
        }
        self.store_static_id(cx, &id, Assigned::Anew);
        self.members.get_mut(&id).expect("just added").joiner = Some(join.joiner);
        self.joined += 1;
        self.rebalance(cx);
    }

    /// Not if a consumer's topics changed, or its old self owed the group a second, cooperative
    /// rebalance: either would leave partitions without an owner.
    fn can_inherit(&self, cx: &Context, old_id: &str, old: &Member, new: &Member) -> bool {
        let assignment = self.assignment(old_id);
        let parse = |member| Subscription::parse(self.subscription(member), cx.image);
        let (true, Some(old), Some(new), Some(assignment)) = (
            self.is_of_consumers(),
            parse(old),
            parse(new),
            Assignment::parse(&assignment, cx.image),
        ) else {
            return true;
        };
        let assigned: BTreeSet<_> = assignment.partitions.into_iter().collect();
        old.topics == new.topics && old.owned.iter().all(|owned| assigned.contains(owned))
    }

    /// Moves a static member of the stored generation to its new id. Otherwise a restart of the
    /// coordinator would bring the old id back, and fence the new one for good.
    fn store_static_id(&mut self, cx: &mut Context, id: &Name, assigned: Assigned) {
        let member = &self.members[id];
        let (Some(stored), Some(_)) = (&self.stored, &member.client.instance_id) else { return };
        let mut members = stored.members.iter();
        let Some((old_id, _)) =
            members.find(|(_, old)| old.client.instance_id == member.client.instance_id)
        else {
            return;
        };
        let mut generation = stored.clone();
        let mut entry = generation.members.remove(old_id).expect("just found");
        match assigned {
            Assigned::AsBefore => {
                entry.subscription = metadata_for(&member.protocols, stored.protocol.as_ref());
            }
            Assigned::Anew => generation.leader = None,
        }
        entry.client = member.client.clone();
        entry.session_timeout_ms = member.session_timeout_ms;
        generation.members.insert(id.clone(), entry);
        if generation.leader.as_ref() == Some(old_id) {
            generation.leader = Some(id.clone());
        }
        self.write(cx, Some(generation));
    }

    /// Starts a rebalance, or ends the wait of the one under way if everybody has joined.
    pub(super) fn rebalance(&mut self, cx: &mut Context) {
        let delay_ms = cx.config.initial_rebalance_delay_ms;
        match self.phase {
            Phase::Gathering { .. } if self.has_members() => return,
            Phase::Gathering { .. } | Phase::Joining => {}
            Phase::Empty if delay_ms > 0 => {
                let remaining_ms = (self.rebalance_timeout_ms() - delay_ms).max(0);
                self.phase = Phase::Gathering { has_grown: false, remaining_ms };
                return cx.start_timer(Timer::Phase, delay_ms);
            }
            Phase::Empty => return self.start_generation(cx),
            Phase::Syncing | Phase::Stable => {
                for ticket in self.members.values_mut().filter_map(|member| member.syncer.take()) {
                    cx.reply(ticket, sync_refusal(RebalanceInProgress));
                }
                self.phase = Phase::Joining;
                cx.start_timer(Timer::Phase, self.rebalance_timeout_ms());
            }
        }
        if self.joined == self.members.len() && !(self.has_members() && self.expects_members()) {
            self.start_generation(cx);
        }
    }

    pub fn on_phase_timeout(&mut self, cx: &mut Context) {
        match self.phase {
            Phase::Gathering { has_grown: true, remaining_ms } if remaining_ms > 0 => {
                let delay_ms = cx.config.initial_rebalance_delay_ms.min(remaining_ms);
                let remaining_ms = remaining_ms - delay_ms;
                self.phase = Phase::Gathering { has_grown: false, remaining_ms };
                cx.start_timer(Timer::Phase, delay_ms);
            }
            Phase::Gathering { .. } | Phase::Joining => self.start_generation(cx),
            Phase::Syncing | Phase::Stable => {
                if self.remove_where(cx, |member| member.owes_sync) > 0 {
                    self.rebalance(cx);
                }
            }
            Phase::Empty => {}
        }
    }

    fn start_generation(&mut self, cx: &mut Context) {
        // A static member keeps its place until its session ends.
        self.remove_where(cx, |member| {
            member.joiner.is_none() && member.client.instance_id.is_none()
        });
        let mut joined = self.members.iter().filter(|(_, member)| member.joiner.is_some());
        let leader = joined.clone().find(|(id, _)| self.is_leader(id)).or(joined.next());
        let leader = leader.map(|(id, _)| id.clone());
        if leader.is_none() && self.has_members() {
            self.phase = Phase::Joining;
            return cx.start_timer(Timer::Phase, self.rebalance_timeout_ms().max(MIN_RETRY_MS));
        }
        self.leader = leader;
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.choose_protocol();
        if !self.has_members() {
            self.phase = Phase::Empty;
            cx.cancel_timer(Timer::Phase);
            let generation = self.next_generation(cx.now_ms, |_| Default::default());
            return self.write(cx, Some(generation));
        }
        self.phase = Phase::Syncing;
        cx.start_timer(Timer::Phase, self.rebalance_timeout_ms());
        let mut joiners = Vec::with_capacity(self.joined);
        for (id, member) in &mut self.members {
            member.is_new = false;
            member.owes_sync = true;
            joiners.extend(member.joiner.take().map(|joiner| (id.clone(), joiner)));
        }
        self.joined = 0;
        for (id, joiner) in joiners {
            self.renew_session(cx, &id);
            joiner.answer(cx, self.join_response(&id));
        }
    }

    /// Each member votes for its favourite among those that all support.
    fn choose_protocol(&self) -> Option<Name> {
        let mut votes = Counts::default();
        for member in self.members.values() {
            votes.add(protocol_names(&member.protocols).find(|name| self.all_support(name)));
        }
        // A tie goes to the protocol in use, so that it does not depend on the members' ids.
        let rank = |name: &&Name| Reverse((votes.of(*name), Some(*name) == self.protocol.as_ref()));
        votes.keys().min_by_key(rank).cloned()
    }

    fn all_support(&self, protocol: &str) -> bool {
        self.supporters.of(protocol) == self.members.len()
    }

    pub(super) fn is_leader(&self, id: &Name) -> bool {
        self.leader.as_ref() == Some(id)
    }

    fn join_response(&self, id: &Name) -> JoinGroupResponse {
        let members = self.members.iter().map(|(id, member)| {
            JoinGroupResponseMember::default()
                .with_member_id(text(id))
                .with_group_instance_id(member.client.instance_id.as_deref().map(text))
                .with_metadata(metadata_for(&member.protocols, self.protocol.as_ref()))
        });
        JoinGroupResponse::default()
            .with_generation_id(self.generation)
            .with_protocol_type(Some(text(&self.protocol_type)))
            .with_protocol_name(Some(text(self.protocol.as_deref().unwrap_or_default())))
            .with_leader(text(self.leader.as_deref().unwrap_or_default()))
            .with_member_id(text(id))
            .with_members(if self.is_leader(id) { members.collect() } else { Vec::new() })
    }
}
