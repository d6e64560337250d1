//! Finding, admitting, changing and removing the members of a consumer group.

use corelog_wire::PartitionId;
use kafka_protocol::ResponseError::{self, *};

use super::pattern::Pattern;
use super::{ConsumerGroup, key_bytes};
use crate::groups::Caller;
use crate::groups::Name;
use crate::groups::context::Context;
use crate::groups::record::{ConsumerRecord, Profile, Progress};
use crate::groups::routing::Sender;
use crate::groups::timers::Timer;
use crate::limits::MAX_GROUP_MEMBERS;

impl ConsumerGroup {
    pub(super) fn identify(&self, sender: Sender) -> Result<Name, ResponseError> {
        if let Some(instance_id) = sender.instance_id
            && **self.static_member(instance_id).ok_or(UnknownMemberId)? != *sender.member_id
        {
            return Err(FencedInstanceId);
        }
        let (id, _) = self.profiles().get_key_value(sender.member_id).ok_or(UnknownMemberId)?;
        Ok(id.clone())
    }

    pub(super) fn static_member(&self, instance_id: &str) -> Option<&Name> {
        self.stored.by_instance.get(instance_id)
    }

    /// Whether the bounds let `profile` in, in the place of the member `old_id` if there is one.
    pub(super) fn check_room(
        &self,
        cx: &Context,
        old_id: &Name,
        id: &Name,
        profile: &Profile,
    ) -> Result<(), ResponseError> {
        let has_room = match self.profiles().get(old_id) {
            Some(old) if old == profile && old_id.len() == id.len() => true,
            Some(old) => cx.has_room(old.bytes(old_id), profile.bytes(id)),
            None => {
                self.profiles().len() < cx.config.consumer_max_size.min(MAX_GROUP_MEMBERS)
                    && cx.has_room(0, profile.bytes(id) + key_bytes(cx.group_id))
            }
        };
        if has_room { Ok(()) } else { Err(GroupMaxSizeReached) }
    }

    /// A static member's new self inherits everything, so the group need not rebalance.
    pub(super) fn replace_member(&mut self, cx: &mut Context, old_id: &Name, id: &Name) {
        let profile = self.profiles()[old_id].clone();
        let target = self.target(old_id).clone();
        let progress = Progress { epoch: 0, previous_epoch: 0, ..self.progress(old_id).clone() };
        self.erase_member(cx, old_id);
        self.write(cx, ConsumerRecord::Profile(id.clone(), Some(profile)));
        self.write(cx, ConsumerRecord::Target(id.clone(), Some(target)));
        self.write(cx, ConsumerRecord::Progress(id.clone(), Some(progress)));
    }

    /// Adds or updates a member, and brings the group epoch and the targets up to date.
    pub(super) fn update_member(
        &mut self,
        cx: &mut Context,
        id: &Name,
        profile: Profile,
        pattern: Option<Pattern>,
        caller: &Caller,
    ) {
        let old = self.profiles().get(id);
        let regex = profile.regex.clone();
        let mut has_changed = false;
        if old != Some(&profile) {
            let old = old.cloned().unwrap_or_default();
            let assignor = self.assignor(cx.config);
            has_changed = old.topics != profile.topics || old.regex != profile.regex;
            self.write(cx, ConsumerRecord::Profile(id.clone(), Some(profile)));
            self.forget_unused_regex(cx, old.regex);
            has_changed |= assignor != self.assignor(cx.config);
        }
        if let Some(regex) = regex {
            has_changed |= self.refresh_matches(cx, regex, pattern, caller);
        }
        if has_changed || self.stored.epoch.is_none() {
            self.raise_epoch(cx);
        }
        self.refresh_topics(cx);
        self.refresh_targets(cx);
        self.renew_session(cx, id);
    }

    pub fn remove_member(&mut self, cx: &mut Context, id: &Name) {
        self.remove_without_epoch(cx, id);
        self.raise_epoch(cx);
    }

    pub(super) fn remove_without_epoch(&mut self, cx: &mut Context, id: &Name) {
        let regex = self.profiles()[id].regex.clone();
        self.erase_member(cx, id);
        self.forget_unused_regex(cx, regex);
    }

    pub(super) fn erase_member(&mut self, cx: &mut Context, id: &Name) {
        self.write(cx, ConsumerRecord::Progress(id.clone(), None));
        self.write(cx, ConsumerRecord::Target(id.clone(), None));
        self.write(cx, ConsumerRecord::Profile(id.clone(), None));
        cx.cancel_timer(Timer::Session(id.clone()));
        cx.cancel_timer(Timer::Rebalance(id.clone()));
    }

    /// An older epoch will do for partitions that the member has held since then (KIP-1251).
    pub fn check_commit<'a>(
        &self,
        member_id: &str,
        epoch: i32,
        version: i16,
        mut partitions: impl Iterator<Item = &'a PartitionId>,
    ) -> Result<(), ResponseError> {
        if self.profiles().get(member_id).ok_or(UnknownMemberId)?.classic.is_none() && version < 9 {
            return Err(UnsupportedVersion);
        }
        let progress = self.progress(member_id);
        let was_held = |partition| {
            let since = progress.assigned.get(partition).or(progress.revoking.get(partition));
            since.is_some_and(|&since| since <= epoch)
        };
        if epoch < progress.epoch && partitions.all(was_held) {
            return Ok(());
        }
        self.check_fetch(member_id, epoch)
    }

    pub fn check_fetch(&self, member_id: &str, epoch: i32) -> Result<(), ResponseError> {
        match self.profiles().get(member_id).ok_or(UnknownMemberId)?.classic {
            _ if epoch == self.progress(member_id).epoch => Ok(()),
            Some(_) => Err(IllegalGeneration),
            None => Err(StaleMemberEpoch),
        }
    }
}
