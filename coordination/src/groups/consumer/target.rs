//! Keeps the group epoch in step with the topics, and the target assignment with the group epoch.

use std::collections::{BTreeMap, BTreeSet};

use super::assignors::{self, Subscriber};
use super::pattern::Pattern;
use super::{ConsumerGroup, names_bytes};
use crate::groups::Caller;
use crate::groups::context::Context;
use crate::groups::record::{ConsumerRecord, GroupEpoch};
use crate::groups::{Assignor, Config, Name};
use crate::limits::{ASSIGNED_PARTITION_BYTES, ASSIGNMENT_WORK_PER_MS, FREE_ASSIGNMENT_WORK};
use crate::metadata::{Image, Topic};

/// How soon to try again an assignment for which the coordinator had no memory.
const RETRY_MS: i64 = 1_000;

impl ConsumerGroup {
    /// The one that most members ask for.
    pub(super) fn assignor(&self, config: &Config) -> Assignor {
        let wanted = self.stored.assignors.most_common().and_then(|name| Assignor::from_name(name));
        wanted.or(config.consumer_assignors.first().copied()).unwrap_or(Assignor::Uniform)
    }

    pub fn raise_epoch(&mut self, cx: &mut Context) {
        let epoch = self.epoch().saturating_add(1);
        let topics_hash = self.topics_hash(cx.image);
        self.write(cx, ConsumerRecord::GroupEpoch(Some(GroupEpoch { epoch, topics_hash })));
    }

    /// Raises the epoch if a subscribed topic came, went or grew. It looks once per change.
    pub(super) fn refresh_topics(&mut self, cx: &mut Context) {
        if self.topics_checked != cx.image_version {
            self.topics_checked = cx.image_version;
            let hash = self.topics_hash(cx.image);
            if self.stored.epoch.is_none_or(|epoch| epoch.topics_hash != hash) {
                self.raise_epoch(cx);
            }
        }
    }

    /// It is stored, so it must not depend on the process or the release.
    fn topics_hash(&self, image: &Image) -> i64 {
        let topics = self.subscribed_topics().filter_map(|name| image.topic(name));
        let words = topics.flat_map(|topic| {
            let (high, low) = topic.id.0.as_u64_pair();
            [high, low, topic.partitions.len() as u64]
        });
        let mix = |hash: u64, word: u64| {
            (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(31)
        };
        words.fold(0, mix) as i64
    }

    /// Says whether the topics that `regex` matches have changed. It looks once per change, and
    /// as in Kafka with the rights of the member whose heartbeat comes first.
    pub(super) fn refresh_matches(
        &mut self,
        cx: &mut Context,
        regex: Name,
        compiled: Option<Pattern>,
        caller: &Caller,
    ) -> bool {
        if self.regexes_checked.insert(regex.clone(), cx.image_version) == Some(cx.image_version) {
            return false;
        }
        let Some(pattern) = compiled.or_else(|| Pattern::compile(&regex).ok()) else {
            return false;
        };
        let names = cx.image.topics().map(|topic| topic.name.as_str());
        let topics: BTreeSet<Name> = names
            .filter(|name| pattern.matches(name) && caller.may_describe(cx.image, name))
            .map(Name::from)
            .collect();
        let old = self.stored.matches.get(&regex);
        if old == Some(&topics) {
            return false;
        }
        if !cx.has_room(old.map_or(0, names_bytes), names_bytes(&topics)) {
            self.regexes_checked.remove(&regex);
            return false;
        }
        self.write(cx, ConsumerRecord::Matches(regex, Some(topics)));
        true
    }

    pub(super) fn forget_unused_regex(&mut self, cx: &mut Context, regex: Option<Name>) {
        if let Some(regex) = regex.filter(|regex| self.stored.regexes.of(regex) == 0) {
            self.regexes_checked.remove(&regex);
            self.write(cx, ConsumerRecord::Matches(regex, None));
        }
    }

    /// Assigns anew if the group epoch has risen. A large group pauses between assignments, so
    /// that a wave of joins costs a few of them and not one each.
    pub(super) fn refresh_targets(&mut self, cx: &mut Context) {
        if self.assignment_epoch() >= self.epoch() || cx.now_ms < self.no_assignment_before_ms {
            return;
        }
        let image = cx.image;
        let mut work = 0;
        let mut subscriptions: Vec<Vec<&Topic>> = Vec::new();
        let mut known = BTreeMap::new();
        let mut subscribers = Vec::with_capacity(self.profiles().len());
        for (id, profile) in self.profiles() {
            let subscription =
                *known.entry((&profile.topics, &profile.regex)).or_insert_with(|| {
                    let matches =
                        profile.regex.as_ref().and_then(|key| self.stored.matches.get(key));
                    let names: BTreeSet<_> =
                        profile.topics.iter().chain(matches.into_iter().flatten()).collect();
                    work += names.len();
                    let topics = names.into_iter().filter_map(|name| Some(&**image.topic(name)?));
                    subscriptions.push(topics.collect());
                    subscriptions.len() - 1
                });
            work += 1 + profile.topics.len();
            subscribers.push(Subscriber { subscription, previous: self.target(id) });
        }
        let targets = assignors::assign(self.assignor(cx.config), &subscriptions, &subscribers);

        let old_count: usize = subscribers.iter().map(|member| member.previous.len()).sum();
        let count: usize = targets.iter().map(BTreeSet::len).sum();
        work += count;
        let pause_ms = (work.saturating_sub(FREE_ASSIGNMENT_WORK) / ASSIGNMENT_WORK_PER_MS) as i64;
        // Each partition is counted in a target, and again once it is held.
        let bytes = |count| 2 * count * ASSIGNED_PARTITION_BYTES;
        let held_count = self.stored.progress.values().map(|progress| progress.held().count());
        if !cx.has_room(bytes(old_count.max(held_count.sum())), bytes(count)) {
            self.no_assignment_before_ms = cx.now_ms + pause_ms.max(RETRY_MS);
            return;
        }
        let changed: Vec<_> = (self.profiles().keys().zip(targets))
            .filter(|(id, target)| self.stored.targets.get(*id) != Some(target))
            .map(|(id, target)| ConsumerRecord::Target(id.clone(), Some(target)))
            .collect();
        changed.into_iter().for_each(|record| self.write(cx, record));
        self.write(cx, ConsumerRecord::AssignmentEpoch(Some(self.epoch())));
        self.no_assignment_before_ms = if pause_ms > 0 { cx.now_ms + pause_ms } else { 0 };
    }
}
