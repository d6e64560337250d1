//! The deadlines of all groups. Each timer has at most one, so members bound their number.

use std::collections::{BTreeMap, BTreeSet};

use super::Name;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// Ends a classic group's wait for joins, or for syncs.
    Phase,
    Session(Name),
    /// A member of a consumer group must revoke, join or sync by then.
    Rebalance(Name),
}

#[derive(Default)]
pub struct Timers {
    deadlines: BTreeMap<(Name, Timer), i64>,
    queue: BTreeSet<(i64, (Name, Timer))>,
}

impl Timers {
    pub fn set(&mut self, group: &Name, timer: Timer, deadline_ms: i64) {
        let key = (group.clone(), timer);
        if let Some(earlier_ms) = self.deadlines.insert(key.clone(), deadline_ms) {
            self.queue.remove(&(earlier_ms, key.clone()));
        }
        self.queue.insert((deadline_ms, key));
    }

    pub fn is_set(&self, group: &Name, timer: Timer) -> bool {
        self.deadlines.contains_key(&(group.clone(), timer))
    }

    pub fn cancel(&mut self, group: &Name, timer: Timer) {
        if let Some((key, deadline_ms)) = self.deadlines.remove_entry(&(group.clone(), timer)) {
            self.queue.remove(&(deadline_ms, key));
        }
    }

    pub fn cancel_all(&mut self, group: &Name) {
        let first = (group.clone(), Timer::Phase);
        while let Some(((owner, timer), _)) = self.deadlines.range(&first..).next()
            && owner == group
        {
            self.cancel(group, timer.clone());
        }
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        self.queue.first().map(|&(deadline_ms, _)| deadline_ms)
    }

    pub fn pop_due(&mut self, now_ms: i64) -> Option<(Name, Timer)> {
        if self.next_deadline_ms()? > now_ms {
            return None;
        }
        let (_, key) = self.queue.pop_first()?;
        self.deadlines.remove(&key);
        Some(key)
    }
}
