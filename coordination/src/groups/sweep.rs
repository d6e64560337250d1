//! Removes the offsets and groups that are of no more use, a few groups at a time.

use super::Name;
use super::context::Context;
use super::group::{Group, InUse, topics_in_use};
use super::offsets::is_orphan;
use super::record::Committed;
use crate::limits::MAX_SWEEP_WORK_PER_CALL;

/// Writing a tombstone costs about as much as looking at this many offsets.
const TOMBSTONE_WORK: usize = 8;
const MAX_TOMBSTONES: usize = MAX_SWEEP_WORK_PER_CALL / TOMBSTONE_WORK;

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// The offsets of deleted topics.
    Orphans,
    /// Those, the offsets past their retention, and the groups that have nothing left.
    Expiry,
}

/// One walk over the groups, in the order of their ids.
#[derive(Default)]
pub struct Sweep {
    pub due_ms: Option<i64>,
    pub done_through: Option<Name>,
}

pub struct Visit {
    pub work: usize,
    /// If not, the group has more to remove.
    pub is_done: bool,
}

pub fn visit(group: &mut Group, cx: &mut Context, goal: Goal) -> Visit {
    let (image, now_ms, retention_ms) = (cx.image, cx.now_ms, cx.config.offsets_retention_ms);
    let in_use = match goal {
        Goal::Orphans => InUse::Unknown,
        Goal::Expiry if group.classic.is_rebalancing() => InUse::Unknown,
        Goal::Expiry => topics_in_use(&group.classic, &group.consumer, image),
    };
    let empty_since_ms = group.classic.empty_since_ms().unwrap_or(i64::MIN);
    let is_expired = |committed: &Committed| {
        let idle_since_ms = committed.commit_ms.max(empty_since_ms);
        now_ms >= committed.expiry_ms.unwrap_or(idle_since_ms.saturating_add(retention_ms))
    };
    let looked_at = group.offsets.len();
    let deleted = group.offsets.delete_where(cx, MAX_TOMBSTONES, |topic, committed| {
        is_orphan(topic, committed, image) || (is_expired(committed) && !in_use.includes(topic))
    });
    group.lingers |= deleted > 0;
    let is_unused = !group.has_members() && !group.classic.expects_members();
    if goal == Goal::Expiry && is_unused && group.offsets.is_empty() {
        group.delete(cx);
    }
    Visit { work: looked_at + (1 + deleted) * TOMBSTONE_WORK, is_done: deleted < MAX_TOMBSTONES }
}
