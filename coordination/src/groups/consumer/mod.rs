//! The consumer protocol (KIP-848), in which the coordinator makes the assignment.
//!
//! The group epoch rises when members, subscriptions or topics change. A target assignment follows,
//! and each member moves towards its target with its own heartbeats. A partition is given to a
//! member only while no other holds it.

pub(super) mod assignors;
mod classic_members;
mod describe;
mod heartbeat;
mod members;
mod pattern;
mod reconcile;
mod target;

use std::collections::{BTreeMap, BTreeSet};

use corelog_wire::PartitionId;

use super::context::Context;
use super::counts::Counts;
use super::join::{member_bytes, protocol_names};
use super::record::{ConsumerRecord, GroupEpoch, Profile, Progress, Protocol, Step};
use super::timers::Timer;
use super::{Name, Partitions};
use crate::limits::{ASSIGNED_PARTITION_BYTES, TOPIC_NAME_OVERHEAD_BYTES};

/// Both epochs of a new group. A member's 0 means that it is joining, so none may be given that.
const INITIAL_EPOCH: i32 = 1;

#[derive(Default)]
pub struct ConsumerGroup {
    pub(super) stored: Stored,
    /// The `image_version` at which the subscribed topics were last looked at.
    topics_checked: u64,
    /// The same for each regular expression.
    regexes_checked: BTreeMap<Name, u64>,
    no_assignment_before_ms: i64,
}

/// The last value of each record, and indexes over them. Only `apply` changes it.
#[derive(Debug, Default, PartialEq)]
pub struct Stored {
    epoch: Option<GroupEpoch>,
    assignment_epoch: Option<i32>,
    profiles: BTreeMap<Name, Profile>,
    targets: BTreeMap<Name, Partitions>,
    progress: BTreeMap<Name, Progress>,
    matches: BTreeMap<Name, BTreeSet<Name>>,

    by_instance: BTreeMap<Name, Name>,
    /// Counted, since a compacted log can show a new holder before the old one lets go.
    holders: Counts<PartitionId>,
    topics: Counts<Name>,
    regexes: Counts<Name>,
    assignors: Counts<Name>,
    classic_protocols: Counts<Name>,
    classic_members: usize,
    bytes: usize,
}

impl Profile {
    pub fn protocols(&self) -> &[Protocol] {
        self.classic.as_ref().map_or(&[], |classic| &classic.protocols)
    }

    pub fn bytes(&self, id: &str) -> usize {
        let strings = [&self.rack_id, &self.regex, &self.assignor].into_iter().flatten();
        member_bytes(id, &self.client, self.protocols())
            + names_bytes(&self.topics)
            + strings.map(|string| string.len()).sum::<usize>()
    }
}

impl Progress {
    pub fn held(&self) -> impl Iterator<Item = &PartitionId> {
        self.assigned.keys().chain(self.revoking.keys())
    }
}

fn names_bytes(names: &BTreeSet<Name>) -> usize {
    names.iter().map(|name| TOPIC_NAME_OVERHEAD_BYTES + name.len()).sum()
}

/// The keys of a member's three records each repeat the group id.
pub fn key_bytes(group_id: &str) -> usize {
    3 * group_id.len()
}

impl Stored {
    fn apply(&mut self, record: ConsumerRecord) {
        match record {
            ConsumerRecord::GroupEpoch(epoch) => self.epoch = epoch,
            ConsumerRecord::AssignmentEpoch(epoch) => self.assignment_epoch = epoch,
            ConsumerRecord::Profile(id, profile) => {
                self.remove_profile(&id);
                if let Some(profile) = profile {
                    self.add_profile(id, profile);
                }
            }
            ConsumerRecord::Target(id, target) => {
                let old = self.targets.remove(&id);
                self.bytes -= old.map_or(0, |old| old.len() * ASSIGNED_PARTITION_BYTES);
                if let Some(target) = target {
                    self.bytes += target.len() * ASSIGNED_PARTITION_BYTES;
                    self.targets.insert(id, target);
                }
            }
            ConsumerRecord::Progress(id, progress) => {
                if let Some(old) = self.progress.remove(&id) {
                    self.holders.remove(old.held());
                    self.bytes -= old.held().count() * ASSIGNED_PARTITION_BYTES;
                }
                if let Some(progress) = progress {
                    self.holders.add(progress.held());
                    self.bytes += progress.held().count() * ASSIGNED_PARTITION_BYTES;
                    self.progress.insert(id, progress);
                }
            }
            ConsumerRecord::Matches(regex, topics) => {
                if let Some(old) = self.matches.remove(&regex) {
                    self.topics.remove(&old);
                    self.bytes -= names_bytes(&old);
                }
                if let Some(topics) = topics {
                    self.topics.add(&topics);
                    self.bytes += names_bytes(&topics);
                    self.matches.insert(regex, topics);
                }
            }
        }
    }

    fn add_profile(&mut self, id: Name, profile: Profile) {
        self.topics.add(profile.topics.iter());
        self.regexes.add(&profile.regex);
        self.assignors.add(&profile.assignor);
        self.classic_protocols.add(protocol_names(profile.protocols()));
        self.classic_members += usize::from(profile.classic.is_some());
        self.bytes += profile.bytes(&id);
        if let Some(instance_id) = &profile.client.instance_id {
            self.by_instance.insert(instance_id.clone(), id.clone());
        }
        self.profiles.insert(id, profile);
    }

    fn remove_profile(&mut self, id: &Name) {
        let Some(profile) = self.profiles.remove(id) else { return };
        self.topics.remove(profile.topics.iter());
        self.regexes.remove(&profile.regex);
        self.assignors.remove(&profile.assignor);
        self.classic_protocols.remove(protocol_names(profile.protocols()));
        self.classic_members -= usize::from(profile.classic.is_some());
        self.bytes -= profile.bytes(id);
        if let Some(instance_id) = &profile.client.instance_id
            && self.by_instance.get(instance_id) == Some(id)
        {
            self.by_instance.remove(instance_id);
        }
    }
}

impl ConsumerGroup {
    /// While a compacted log is replayed, any one record may be all there is of the group.
    pub fn exists(&self) -> bool {
        let stored = &self.stored;
        stored.epoch.is_some()
            || stored.assignment_epoch.is_some()
            || !stored.profiles.is_empty()
            || !stored.targets.is_empty()
            || !stored.progress.is_empty()
            || !stored.matches.is_empty()
    }

    pub fn has_members(&self) -> bool {
        !self.stored.profiles.is_empty()
    }

    pub fn member_count(&self) -> usize {
        self.stored.profiles.len()
    }

    pub fn is_all_classic(&self) -> bool {
        self.has_members() && self.stored.classic_members == self.stored.profiles.len()
    }

    pub fn profiles(&self) -> &BTreeMap<Name, Profile> {
        &self.stored.profiles
    }

    pub fn progress(&self, id: &str) -> &Progress {
        static JOINING: Progress = Progress {
            epoch: 0,
            previous_epoch: 0,
            step: Step::Stable,
            assigned: BTreeMap::new(),
            revoking: BTreeMap::new(),
        };
        self.stored.progress.get(id).unwrap_or(&JOINING)
    }

    fn target(&self, id: &str) -> &Partitions {
        static NOTHING: Partitions = Partitions::new();
        self.stored.targets.get(id).unwrap_or(&NOTHING)
    }

    pub fn epoch(&self) -> i32 {
        self.stored.epoch.map_or(INITIAL_EPOCH, |epoch| epoch.epoch)
    }

    fn assignment_epoch(&self) -> i32 {
        self.stored.assignment_epoch.unwrap_or(INITIAL_EPOCH)
    }

    pub fn subscribed_topics(&self) -> impl Iterator<Item = &Name> {
        self.stored.topics.keys()
    }

    pub fn all_classic_members_support(&self, protocol: &str) -> bool {
        self.stored.classic_protocols.of(protocol) == self.stored.classic_members
    }

    pub fn bytes(&self, group_id: &str) -> usize {
        self.stored.bytes + self.stored.profiles.len() * key_bytes(group_id)
    }

    pub fn apply(&mut self, record: ConsumerRecord) {
        self.stored.apply(record);
    }

    pub fn write(&mut self, cx: &mut Context, record: ConsumerRecord) {
        cx.effects.records.push(record.encode(cx.group_id));
        self.apply(record);
    }

    /// Starts the timers of the stored members.
    pub fn resume(&self, cx: &mut Context) {
        for (id, profile) in &self.stored.profiles {
            self.renew_session(cx, id);
            if self.progress(id).step == Step::Revoking {
                cx.start_timer(Timer::Rebalance(id.clone()), profile.client.rebalance_timeout_ms);
            }
        }
    }

    /// Forgets the group.
    pub fn dissolve(&mut self, cx: &mut Context) {
        if !self.exists() {
            return;
        }
        for id in self.stored.profiles.keys().cloned().collect::<Vec<_>>() {
            self.erase_member(cx, &id);
        }
        for regex in self.stored.matches.keys().cloned().collect::<Vec<_>>() {
            self.write(cx, ConsumerRecord::Matches(regex, None));
        }
        self.write(cx, ConsumerRecord::AssignmentEpoch(None));
        self.write(cx, ConsumerRecord::GroupEpoch(None));
        *self = ConsumerGroup::default();
    }

    fn renew_session(&self, cx: &mut Context, id: &Name) {
        let timeout_ms = match &self.stored.profiles[id].classic {
            Some(classic) => classic.session_timeout_ms,
            None => cx.config.consumer_session_timeout_ms,
        };
        cx.start_timer(Timer::Session(id.clone()), timeout_ms);
    }
}
