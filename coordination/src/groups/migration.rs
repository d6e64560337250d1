//! Moves a group that has members from one protocol to the other.
//!
//! The first member of the consumer protocol upgrades the group, and the last one to go downgrades
//! it. Both ways, whatever a member may still own stays recorded as its own.

use super::consumer::ConsumerGroup;
use super::consumer_protocol::{Assignment, PROTOCOL_TYPE, Subscription, encode_assignment};
use super::context::Context;
use super::group::Group;
use super::join::{metadata_for, protocol_names};
use super::record::{
    ClassicProfile, ConsumerRecord, Generation, GenerationMember, GroupEpoch, Held, Profile,
    Progress, Step,
};
use super::{Caller, Name, Partitions};

pub struct Upgrade {
    records: Vec<ConsumerRecord>,
    /// The group that the records make.
    pub preview: ConsumerGroup,
}

impl Group {
    /// `None` if no classic member is there to take along. The error is a sentence for the client.
    pub fn plan_upgrade(
        &self,
        cx: &Context,
        caller: &Caller,
    ) -> Result<Option<Upgrade>, &'static str> {
        const MALFORMED: &str = "The classic group has a malformed subscription or assignment.";
        let classic = &self.classic;
        if !classic.has_members() {
            return Ok(None);
        } else if !cx.config.consumer_migration_policy.allows_upgrade() {
            return Err("The group is classic, and the migration policy forbids an upgrade.");
        } else if !classic.is_of_consumers() {
            return Err("The group is classic, and its members are not consumers.");
        } else if classic.members().len() > cx.config.consumer_max_size {
            return Err("The classic group has more members than a consumer group may have.");
        }
        let epoch = classic.generation();
        // No topics have this hash, so the epoch rises whatever the newcomer subscribes to.
        let mut records = vec![
            ConsumerRecord::GroupEpoch(Some(GroupEpoch { epoch, topics_hash: -1 })),
            ConsumerRecord::AssignmentEpoch(Some(epoch)),
        ];
        for (id, member) in classic.members() {
            let subscription =
                Subscription::parse(classic.subscription(member), cx.image).ok_or(MALFORMED)?;
            // Their assignments would tell which of the topics exist.
            if !subscription.topics.iter().all(|topic| caller.may_describe(cx.image, topic)) {
                return Err("The classic group subscribes to topics that you may not describe.");
            }
            let assignment = classic.assignment(id);
            let assignment = Assignment::parse(&assignment, cx.image).ok_or(MALFORMED)?;
            if !assignment.user_data.is_empty() {
                return Err("The classic group's assignor sends data that an upgrade would lose.");
            }
            let target: Partitions = assignment.partitions.into_iter().collect();
            let assigned = target.iter().map(|&partition| (partition, epoch)).collect();
            // A cooperative member may not have heard yet that the last generation took these.
            let revoking: Held = (subscription.owned.iter())
                .filter(|partition| !target.contains(partition))
                .map(|&partition| (partition, epoch))
                .collect();
            let step = if revoking.is_empty() { Step::Stable } else { Step::Revoking };
            let progress = Progress { epoch, previous_epoch: epoch, step, assigned, revoking };
            let classic = ClassicProfile {
                session_timeout_ms: member.session_timeout_ms,
                protocols: member.protocols.clone(),
            };
            let profile = Profile::of_classic(member.client.clone(), classic, &subscription);
            records.extend([
                ConsumerRecord::Profile(id.clone(), Some(profile)),
                ConsumerRecord::Target(id.clone(), Some(target)),
                ConsumerRecord::Progress(id.clone(), Some(progress)),
            ]);
        }
        let mut preview = ConsumerGroup::default();
        records.iter().for_each(|record| preview.apply(record.clone()));
        if !cx.has_room(classic.bytes(), preview.bytes(cx.group_id)) {
            return Err("The group is classic, and its coordinator has no room to upgrade it.");
        }
        Ok(Some(Upgrade { records, preview }))
    }

    /// Follows the dissolving of the classic group.
    pub fn upgrade(&mut self, cx: &mut Context, upgrade: Upgrade) {
        upgrade.records.into_iter().for_each(|record| self.consumer.write(cx, record));
        self.consumer.resume(cx);
    }

    pub fn downgrade_if_all_classic(&mut self, cx: &mut Context) {
        let consumer = &self.consumer;
        if !consumer.is_all_classic()
            || !cx.config.consumer_migration_policy.allows_downgrade()
            || consumer.profiles().len() > cx.config.max_size
        {
            return;
        }
        let profiles = consumer.profiles().clone();
        let protocol: Option<Name> = (profiles.values().take(1))
            .flat_map(|profile| protocol_names(profile.protocols()))
            .find(|name| consumer.all_classic_members_support(name))
            .cloned();
        let members = profiles.iter().filter_map(|(id, profile)| {
            let held: Partitions = consumer.progress(id).held().copied().collect();
            let member = GenerationMember {
                client: profile.client.clone(),
                session_timeout_ms: profile.classic.as_ref()?.session_timeout_ms,
                subscription: metadata_for(profile.protocols(), protocol.as_ref()),
                assignment: encode_assignment(profile.subscription_version(cx), &held, cx.image),
            };
            Some((id.clone(), member))
        });
        let generation = Generation {
            protocol_type: PROTOCOL_TYPE.into(),
            // The members' latest epoch, so that those who were settled can still commit.
            id: profiles.keys().map(|id| consumer.progress(id).epoch).fold(0, i32::max),
            members: members.collect(),
            protocol,
            // No member knows that it leads, so the group must rebalance, after a restart too.
            leader: None,
            since_ms: cx.now_ms,
        };
        self.consumer.dissolve(cx);
        self.classic.write(cx, Some(generation));
        self.classic.resume(cx);
        for (id, profile) in profiles {
            self.classic.set_protocols(&id, profile.protocols().to_vec());
        }
    }
}
