//! Members of a consumer group that still speak the classic protocol.
//!
//! Each has rebalances of its own. Its join is a heartbeat that reports what it owns, its sync
//! fetches its assignment, and its generation is its member epoch. None is ever the leader.

use std::sync::Arc;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::{JoinGroupResponse, SyncGroupRequest, SyncGroupResponse};

use super::ConsumerGroup;
use crate::groups::Caller;
use crate::groups::consumer_protocol::{PROTOCOL_TYPE, Subscription, encode_assignment};
use crate::groups::context::Context;
use crate::groups::join::{Join, protocol_names};
use crate::groups::record::{ClassicProfile, Client, Profile, Step};
use crate::groups::routing::Sender;
use crate::groups::timers::Timer;
use crate::groups::{MigrationPolicy, Name, text};

impl Profile {
    pub fn of_classic(client: Client, classic: ClassicProfile, wants: &Subscription) -> Profile {
        Profile {
            client,
            rack_id: wants.rack_id.map(Name::from),
            topics: Arc::new(wants.topics.iter().map(|&topic| topic.into()).collect()),
            regex: None,
            assignor: None,
            classic: Some(classic),
        }
    }
}

impl ConsumerGroup {
    /// Says whether the member took the place of one that spoke the consumer protocol. After an
    /// error the reply is left to the caller.
    pub fn classic_join(
        &mut self,
        cx: &mut Context,
        mut join: Join,
        caller: &Caller,
    ) -> Result<bool, ResponseError> {
        let is_shared = |name: &Name| self.all_classic_members_support(name);
        if *join.protocol_type != *PROTOCOL_TYPE || !protocol_names(&join.protocols).any(is_shared)
        {
            return Err(InconsistentGroupProtocol);
        }
        let favourite = join.protocols[0].clone();
        let mut subscription =
            Subscription::parse(&favourite.metadata, cx.image).ok_or(InconsistentGroupProtocol)?;
        // Its assignment would tell which of them exist.
        subscription.topics.retain(|topic| caller.may_describe(cx.image, topic));
        let (id, old_id) = match join.client.instance_id.as_deref() {
            instance_id if join.member_id.is_empty() => {
                let id = join.new_member_id(cx);
                let old_id = instance_id.and_then(|instance_id| self.static_member(instance_id));
                (id.clone(), old_id.cloned().unwrap_or(id))
            }
            instance_id @ Some(_) => {
                let id = self.identify(Sender { member_id: &join.member_id, instance_id })?;
                (id.clone(), id)
            }
            None => (join.member_id.clone(), join.member_id.clone()),
        };
        let old = self.profiles().get(&old_id);
        if old.is_none() && cx.config.consumer_migration_policy == MigrationPolicy::Disabled {
            return Err(InconsistentGroupProtocol);
        }
        let has_switched = old.is_some_and(|old| old.classic.is_none());
        let (joiner, needs_id_first) = (join.joiner, join.needs_id_first());
        if join.client.instance_id.is_none() {
            join.client.instance_id = old.and_then(|old| old.client.instance_id.clone());
        }
        let timeout_ms = join.client.rebalance_timeout_ms;
        let classic = ClassicProfile {
            session_timeout_ms: join.session_timeout_ms,
            protocols: join.protocols,
        };
        let profile = Profile::of_classic(join.client, classic, &subscription);
        self.check_room(cx, &old_id, &id, &profile)?;
        if needs_id_first {
            joiner.refuse(cx, &id, MemberIdRequired);
            return Ok(false);
        }

        if old_id != id {
            self.replace_member(cx, &old_id, &id);
        }
        self.update_member(cx, &id, profile, None, caller);
        self.reconcile(cx, &id, Some(&subscription.owned));
        cx.start_timer(Timer::Rebalance(id.clone()), timeout_ms);
        let response = JoinGroupResponse::default()
            .with_member_id(text(&id))
            .with_generation_id(self.progress(&id).epoch)
            .with_protocol_type(Some(PROTOCOL_TYPE.into()))
            .with_protocol_name(Some(text(&favourite.name)));
        joiner.answer(cx, response);
        Ok(has_switched)
    }

    pub fn classic_sync(
        &self,
        cx: &mut Context,
        sender: Sender,
        request: &SyncGroupRequest,
    ) -> Result<SyncGroupResponse, ResponseError> {
        let id = self.identify_classic(sender, request.generation_id)?;
        let protocols = self.profiles()[&id].protocols();
        let is_supported = |wanted: &str| protocol_names(protocols).any(|name| **name == *wanted);
        if request.protocol_type.as_deref().is_some_and(|name| name != PROTOCOL_TYPE)
            || request.protocol_name.as_deref().is_some_and(|name| !is_supported(name))
        {
            return Err(InconsistentGroupProtocol);
        }
        // A member that must revoke needs this answer to learn what.
        let progress = self.progress(&id);
        if progress.epoch < self.assignment_epoch() && progress.step != Step::Revoking {
            return Err(self.ask_to_rejoin(cx, id));
        }
        self.renew_session(cx, &id);
        cx.cancel_timer(Timer::Rebalance(id.clone()));
        let version = self.profiles()[&id].subscription_version(cx);
        Ok(SyncGroupResponse::default()
            .with_protocol_type(request.protocol_type.clone())
            .with_protocol_name(request.protocol_name.clone())
            .with_assignment(encode_assignment(version, progress.assigned.keys(), cx.image)))
    }

    pub fn classic_heartbeat(
        &mut self,
        cx: &mut Context,
        sender: Sender,
        generation: i32,
    ) -> Result<(), ResponseError> {
        let id = self.identify_classic(sender, generation)?;
        self.renew_session(cx, &id);
        self.refresh_topics(cx);
        let progress = self.progress(&id);
        let must_rejoin = progress.epoch < self.epoch()
            || match progress.step {
                Step::Stable => false,
                Step::Revoking => true,
                // A rejoin stops an eager member, so it waits until it can have everything.
                Step::Waiting => self.target(&id).iter().all(|partition| {
                    progress.assigned.contains_key(partition)
                        || !self.is_held_by_another(partition, progress)
                }),
            };
        if must_rejoin { Err(self.ask_to_rejoin(cx, id)) } else { Ok(()) }
    }

    /// LeaveGroup is also how an operator removes a member of either protocol.
    pub fn classic_leave(
        &mut self,
        cx: &mut Context,
        senders: &[Sender],
    ) -> Vec<Result<(), ResponseError>> {
        let leave = |&sender: &Sender| {
            let id = match sender {
                Sender { member_id: "", instance_id: Some(instance_id) } => {
                    self.static_member(instance_id).ok_or(UnknownMemberId)?.clone()
                }
                _ => self.identify(sender)?,
            };
            self.remove_without_epoch(cx, &id);
            Ok(())
        };
        let results: Vec<_> = senders.iter().map(leave).collect();
        if results.iter().any(Result::is_ok) {
            self.raise_epoch(cx);
        }
        results
    }

    fn identify_classic(&self, sender: Sender, generation: i32) -> Result<Name, ResponseError> {
        let id = self.identify(sender)?;
        self.profiles()[&id].classic.as_ref().ok_or(UnknownMemberId)?;
        if generation == self.progress(&id).epoch { Ok(id) } else { Err(IllegalGeneration) }
    }

    fn ask_to_rejoin(&self, cx: &mut Context, id: Name) -> ResponseError {
        let timeout_ms = self.profiles()[&id].client.rebalance_timeout_ms;
        cx.start_timer_unless_running(Timer::Rebalance(id), timeout_ms);
        RebalanceInProgress
    }
}

impl Profile {
    /// A classic member can read an assignment of this version.
    pub fn subscription_version(&self, cx: &Context) -> i16 {
        let favourite = self.protocols().first();
        let parsed = favourite.and_then(|first| Subscription::parse(&first.metadata, cx.image));
        parsed.map_or(0, |subscription| subscription.version)
    }
}
