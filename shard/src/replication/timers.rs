//! Calls each replica at its deadline. An idle one has none, so an idle shard sleeps.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use corelog_wire::PartitionId;
use futures_lite::FutureExt;
use tokio::sync::Notify;

use super::{Replicas, Slot, Turn};
use crate::AppendError;

#[derive(Default)]
pub(super) struct Timers {
    /// At most one for each slot. A deadline that moves on keeps its entry, and is called early.
    due: RefCell<BTreeSet<(Duration, PartitionId)>>,
    wake: Notify,
}

impl Timers {
    pub fn arm(&self, slot: &Slot, deadline: Option<Duration>) {
        let Some(at) = deadline.filter(|&at| slot.timer.get().is_none_or(|set| at < set)) else {
            return;
        };
        let mut due = self.due.borrow_mut();
        if due.first().is_none_or(|&(first, _)| at < first) {
            self.wake.notify_one();
        }
        if let Some(later) = slot.timer.replace(Some(at)) {
            due.remove(&(later, slot.id));
        }
        due.insert((at, slot.id));
    }

    fn first(&self) -> Option<(Duration, PartitionId)> {
        self.due.borrow().first().copied()
    }
}

impl Replicas {
    #[cfg(test)]
    pub(crate) fn has_timers(&self) -> bool {
        self.timers.first().is_some()
    }

    pub(super) async fn tick_for_ever(self: Rc<Self>) {
        let (timers, scheduler) = (&self.timers, self.store.scheduler());
        loop {
            let now = self.now();
            match timers.first() {
                Some((at, id)) if at <= now => {
                    timers.due.borrow_mut().pop_first();
                    self.tick(id, now);
                    scheduler.yield_if_needed().await;
                }
                next => {
                    self.send_reports();
                    match next {
                        Some((at, _)) => timers.wake.notified().or(scheduler.sleep(at - now)).await,
                        None => timers.wake.notified().await,
                    }
                }
            }
        }
    }

    fn tick(self: &Rc<Self>, id: PartitionId, now: Duration) {
        let Some(slot) = self.slot(id) else { return };
        slot.timer.set(None);
        self.drive(&slot, now, |replica, Turn { now, log, actions }| {
            replica.tick(now, log, actions)
        });
        // A leader that is cut off hears of no successor, and its clients should go and find one.
        if slot.leads.get().is_some()
            && now.saturating_sub(self.host.lease()) > self.config.settings.retry
        {
            self.store.fail_unreplicated(id, AppendError::NotLeader);
        }
    }
}
