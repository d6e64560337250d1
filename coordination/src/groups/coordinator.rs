//! The groups of one partition of `__consumer_offsets`, their timers and their share of memory.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use corelog_wire::batch::Marker;
use kafka_protocol::messages::OffsetCommitRequest;

use super::administration;
use super::context::{Context, Usage};
use super::group::Group;
use super::pending::{self, Pending};
use super::record::{OffsetRecord, Record};
use super::sweep::{self, Goal, Sweep};
use super::timers::Timers;
use super::{Caller, Config, Effects, Name, ReplayError, Reply, Request, Ticket};
use crate::limits::{MAX_SWEEP_WORK_PER_CALL, MAX_TIMERS_PER_CALL};
use crate::metadata::{Image, TopicChange};
use crate::transactions::TransactionId;

/// Replay the log into a new one, call [`Coordinator::on_loaded`], and then it serves.
pub struct Coordinator {
    config: Config,
    pub(super) groups: BTreeMap<Name, Group>,
    pub(super) usage: Usage,
    pending: Pending,
    timers: Timers,
    random: fastrand::Rng,
    /// The metadata as of the last `on_metadata`.
    image: Image,
    image_version: u64,
    orphans: Sweep,
    expiry: Sweep,
}

impl Coordinator {
    /// Member ids come from `seed`, so every load needs a new one.
    pub fn new(config: Config, seed: u64) -> Coordinator {
        Coordinator {
            config,
            groups: BTreeMap::new(),
            usage: Usage::default(),
            pending: Pending::default(),
            timers: Timers::default(),
            random: fastrand::Rng::with_seed(seed),
            image: Image::default(),
            image_version: 1,
            orphans: Sweep::default(),
            expiry: Sweep::default(),
        }
    }

    /// Takes the log's records, oldest first. The bounds do not apply: what was stored is loaded.
    pub fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), ReplayError> {
        if let Some(key) = key.strip_prefix(&pending::RECORD_TYPE.to_be_bytes()) {
            return self.pending.replay(key, value);
        }
        let (id, record) = Record::decode(key, value)?;
        let id = self.name_of(id);
        let group = self.groups.entry(id.clone()).or_default();
        let before = group.usage(&id);
        group.apply(record);
        self.account(&id, before);
        Ok(())
    }

    pub fn on_loaded(&mut self, image: &Image, now_ms: i64, effects: &mut Effects) {
        self.image = image.clone();
        for id in self.groups.keys().cloned().collect::<Vec<_>>() {
            self.with_group(&id, image, now_ms, effects, Group::on_loaded);
        }
        // Topics may have been deleted while nobody served this partition.
        self.drop_orphans(image, now_ms, effects);
    }

    /// The request's records are applied when this returns. Its reply may come from a later call.
    #[expect(clippy::too_many_arguments, reason = "a request, its sender, and the world")]
    pub fn handle(
        &mut self,
        ticket: Ticket,
        caller: &Caller,
        version: i16,
        request: Request,
        image: &Image,
        now_ms: i64,
        effects: &mut Effects,
    ) {
        let reply = match request {
            Request::ListGroups(request) => {
                Reply::ListGroups(administration::list(&self.groups, &request))
            }
            Request::TxnOffsetCommit(request, transaction) => {
                self.commit_later(&request, transaction, image, now_ms, effects)
            }
            Request::Marker(marker) => self.end_transaction(marker, image, now_ms, effects),
            request => {
                let id = self.name_of(request.group_id().expect("the others name a group"));
                let must_be_stable = matches!(request, Request::StableOffsetFetch(_));
                let handle = |group: &mut Group, cx: &mut Context| {
                    group.handle(cx, ticket, caller, version, request)
                };
                let Some(mut reply) = self.with_group(&id, image, now_ms, effects, handle) else {
                    return;
                };
                match &mut reply {
                    Reply::OffsetFetch(row) if must_be_stable => {
                        self.pending.refuse_unstable(&id, row);
                    }
                    Reply::OffsetCommit(_) | Reply::OffsetDelete(_) | Reply::DeleteGroup(_) => {
                        self.pending.yield_to(&id, &reply, effects);
                    }
                    _ => {}
                }
                reply
            }
        };
        effects.replies.push((ticket, reply));
    }

    fn commit_later(
        &mut self,
        request: &OffsetCommitRequest,
        transaction: TransactionId,
        image: &Image,
        now_ms: i64,
        effects: &mut Effects,
    ) -> Reply {
        let id = self.name_of(&request.group_id);
        let is_full = self.groups.len() + self.pending.groups() >= self.config.max_groups;
        let response = self.with_group(&id, image, now_ms, effects, |group, cx| {
            Group::answer_commit(cx, request, |cx, commits| {
                group.check_producer(cx, request, &commits)?;
                let room = if is_full && !group.exists() { 0 } else { cx.room.offsets };
                cx.pending.add(transaction, (&id, commits), room, cx.effects)
            })
        });
        Reply::OffsetCommit(response)
    }

    fn end_transaction(
        &mut self,
        marker: Marker,
        image: &Image,
        now_ms: i64,
        effects: &mut Effects,
    ) -> Reply {
        for (id, offsets) in self.pending.end(marker, now_ms, effects) {
            self.with_group(&id, image, now_ms, effects, |group, cx| {
                for ((topic, partition), (_, committed)) in offsets {
                    let committed = Some(committed);
                    group.offsets.write(cx, OffsetRecord { topic, partition, committed });
                }
            });
        }
        Reply::Marked
    }

    /// Each consumer group looks at the new topics when its next heartbeat comes.
    pub fn on_metadata(&mut self, image: &Image, now_ms: i64, effects: &mut Effects) {
        let mut any_changed = !Arc::ptr_eq(&image.security().acls, &self.image.security().acls);
        let mut any_deleted = false;
        for change in image.changes_since(&self.image) {
            any_changed = true;
            any_deleted |= matches!(change, TopicChange::Deleted(_));
        }
        self.image = image.clone();
        self.image_version += u64::from(any_changed);
        if any_deleted {
            self.drop_orphans(image, now_ms, effects);
        }
    }

    /// Does a bounded amount of work. If more is due, the next deadline is in the past.
    pub fn on_timer(&mut self, image: &Image, now_ms: i64, effects: &mut Effects) {
        for _ in 0..MAX_TIMERS_PER_CALL {
            let Some((id, timer)) = self.timers.pop_due(now_ms) else { break };
            self.with_group(&id, image, now_ms, effects, |group, cx| group.on_timer(cx, timer));
        }
        self.pending.expire(now_ms, effects);
        self.continue_sweep(Goal::Orphans, image, now_ms, effects);
        self.continue_sweep(Goal::Expiry, image, now_ms, effects);
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        let deadlines = [self.timers.next_deadline_ms(), self.orphans.due_ms, self.expiry.due_ms];
        deadlines.into_iter().flatten().chain(self.pending.next_deadline_ms()).min()
    }

    fn name_of(&self, id: &str) -> Name {
        self.groups.get_key_value(id).map_or_else(|| id.into(), |(id, _)| id.clone())
    }

    /// A group that does not exist is a blank one, and is kept only if `act` leaves something.
    fn with_group<T>(
        &mut self,
        id: &Name,
        image: &Image,
        now_ms: i64,
        effects: &mut Effects,
        act: impl FnOnce(&mut Group, &mut Context) -> T,
    ) -> T {
        let is_full = self.groups.len() >= self.config.max_groups;
        let group = self.groups.entry(id.clone()).or_default();
        let before = group.usage(id);
        let mut room = Usage {
            membership: self.config.max_membership_bytes.saturating_sub(self.usage.membership),
            offsets: self
                .config
                .max_offsets_bytes
                .saturating_sub(self.usage.offsets + self.pending.bytes),
        };
        if !group.exists() && (is_full || room.membership < id.len()) {
            room = Usage::default();
        }
        let mut cx = Context {
            group_id: id,
            config: &self.config,
            image,
            image_version: self.image_version,
            now_ms,
            room,
            effects,
            pending: &mut self.pending,
            timers: &mut self.timers,
            random: &mut self.random,
        };
        let outcome = act(group, &mut cx);
        self.account(id, before);
        self.schedule_expiry(now_ms);
        outcome
    }

    fn account(&mut self, id: &Name, before: Usage) {
        let group = &self.groups[id];
        let after = group.usage(id);
        self.usage.membership = self.usage.membership + after.membership - before.membership;
        self.usage.offsets = self.usage.offsets + after.offsets - before.offsets;
        if !group.exists() {
            self.groups.remove(id);
        }
    }

    /// A coordinator with no groups has no deadline, and lets its shard sleep.
    fn schedule_expiry(&mut self, now_ms: i64) {
        if self.groups.is_empty() {
            self.expiry = Sweep::default();
        } else if self.expiry.due_ms.is_none() {
            let interval_ms = self.config.offsets_retention_check_interval_ms.max(1);
            self.expiry.due_ms = Some(now_ms.saturating_add(interval_ms));
        }
    }

    fn drop_orphans(&mut self, image: &Image, now_ms: i64, effects: &mut Effects) {
        self.orphans = Sweep { due_ms: Some(now_ms), done_through: None };
        self.continue_sweep(Goal::Orphans, image, now_ms, effects);
    }

    fn sweep(&mut self, goal: Goal) -> &mut Sweep {
        match goal {
            Goal::Orphans => &mut self.orphans,
            Goal::Expiry => &mut self.expiry,
        }
    }

    fn continue_sweep(&mut self, goal: Goal, image: &Image, now_ms: i64, effects: &mut Effects) {
        if self.sweep(goal).due_ms.is_none_or(|due_ms| due_ms > now_ms) {
            return;
        }
        let mut done_through = self.sweep(goal).done_through.take();
        let mut work = 0;
        while work < MAX_SWEEP_WORK_PER_CALL {
            let after = done_through.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
            let Some((id, _)) = self.groups.range::<Name, _>((after, Bound::Unbounded)).next()
            else {
                *self.sweep(goal) = Sweep::default();
                return self.schedule_expiry(now_ms);
            };
            let id = id.clone();
            let visit = self
                .with_group(&id, image, now_ms, effects, |group, cx| sweep::visit(group, cx, goal));
            work += visit.work;
            if visit.is_done {
                done_through = Some(id);
            }
        }
        *self.sweep(goal) = Sweep { due_ms: Some(now_ms + 1), done_through };
    }
}
