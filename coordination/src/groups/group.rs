//! Everything that is kept under one group id.
//!
//! Between calls at most one of the two protocols has any state. Offsets outlive a change of
//! protocol, and a group that has only offsets counts as an empty classic group.

use std::collections::BTreeSet;

use super::classic::ClassicGroup;
use super::consumer::ConsumerGroup;
use super::context::{Context, Usage};
use super::offsets::Offsets;
use super::record::Record;
use super::timers::Timer;
use crate::metadata::Image;

#[derive(Default)]
pub struct Group {
    pub offsets: Offsets,
    pub classic: ClassicGroup,
    pub consumer: ConsumerGroup,
    /// As in Kafka, a group that lost its last offset is listed until the next expiry check.
    pub lingers: bool,
}

/// The topics whose offsets a group's members rely on.
pub enum InUse<'a> {
    Topics(BTreeSet<&'a str>),
    /// The coordinator cannot read the subscriptions.
    Unknown,
}

impl InUse<'_> {
    pub fn includes(&self, topic: &str) -> bool {
        match self {
            InUse::Topics(topics) => topics.contains(topic),
            InUse::Unknown => true,
        }
    }
}

impl Group {
    pub fn exists(&self) -> bool {
        self.lingers || !self.offsets.is_empty() || self.classic.exists() || self.consumer.exists()
    }

    pub fn has_members(&self) -> bool {
        self.classic.has_members() || self.consumer.has_members()
    }

    pub fn usage(&self, id: &str) -> Usage {
        if !self.exists() {
            return Usage::default();
        }
        let membership = id.len() + self.classic.bytes() + self.consumer.bytes(id);
        Usage { membership, offsets: self.offsets.bytes(id) }
    }

    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Offset(record) => self.offsets.apply(record),
            Record::Classic(generation) => self.classic.apply(generation),
            Record::Consumer(record) => self.consumer.apply(record),
        }
    }

    /// Gives every member a whole session to find the coordinator again.
    pub fn on_loaded(&mut self, cx: &mut Context) {
        if self.consumer.exists() { self.consumer.resume(cx) } else { self.classic.resume(cx) }
    }

    pub fn on_timer(&mut self, cx: &mut Context, timer: Timer) {
        match timer {
            Timer::Session(id) | Timer::Rebalance(id) if self.consumer.exists() => {
                self.consumer.remove_member(cx, &id);
                self.downgrade_if_all_classic(cx);
            }
            Timer::Session(id) => self.classic.on_session_timeout(cx, &id),
            Timer::Phase => self.classic.on_phase_timeout(cx),
            Timer::Rebalance(_) => unreachable!("a group's timers end with its protocol"),
        }
    }

    /// Deletes a group that has no members.
    pub fn delete(&mut self, cx: &mut Context) {
        self.offsets.delete_where(cx, usize::MAX, |_, _| true);
        self.classic.dissolve(cx);
        self.consumer.dissolve(cx);
        self.lingers = false;
    }
}

/// It borrows only the protocols, so that the caller can go on to change the offsets.
pub fn topics_in_use<'a>(
    classic: &'a ClassicGroup,
    consumer: &'a ConsumerGroup,
    image: &Image,
) -> InUse<'a> {
    if consumer.exists() {
        InUse::Topics(consumer.subscribed_topics().map(|topic| &**topic).collect())
    } else {
        classic.subscribed_topics(image).map_or(InUse::Unknown, InUse::Topics)
    }
}
