//! Moves one member towards its target: first it gives up, then it gets what others gave up.

use corelog_wire::PartitionId;

use super::ConsumerGroup;
use crate::groups::Name;
use crate::groups::context::Context;
use crate::groups::record::{ConsumerRecord, Held, Progress, Step};
use crate::groups::timers::Timer;

impl ConsumerGroup {
    /// `owned` is what the member says that it has, if it says so. Returns whether the member's
    /// assignment changed.
    pub(super) fn reconcile(
        &mut self,
        cx: &mut Context,
        id: &Name,
        owned: Option<&[PartitionId]>,
    ) -> bool {
        let Some(next) = self.next_progress(id, owned) else { return false };
        let has_changed = !next.assigned.keys().eq(self.progress(id).assigned.keys());
        let timer = Timer::Rebalance(id.clone());
        if next.step == Step::Revoking {
            cx.start_timer(timer, self.profiles()[id].client.rebalance_timeout_ms);
        } else {
            cx.cancel_timer(timer);
        }
        self.write(cx, ConsumerRecord::Progress(id.clone(), Some(next)));
        has_changed
    }

    fn next_progress(&self, id: &str, owned: Option<&[PartitionId]>) -> Option<Progress> {
        let (current, target, epoch) =
            (self.progress(id), self.target(id), self.assignment_epoch());
        let may_own_any = |held: &Held| {
            !held.is_empty()
                && owned.is_none_or(|owned| owned.iter().any(|owned| held.contains_key(owned)))
        };
        match current.step {
            Step::Stable if current.epoch == epoch => return None,
            Step::Revoking if may_own_any(&current.revoking) => return None,
            _ => {}
        }
        let previous_epoch = current.epoch;
        let (mut assigned, revoking): (Held, Held) =
            current.assigned.iter().partition(|(partition, _)| target.contains(partition));
        if may_own_any(&revoking) {
            let (epoch, step) = (current.epoch, Step::Revoking);
            return Some(Progress { epoch, previous_epoch, step, assigned, revoking });
        }
        let mut step = Step::Stable;
        for partition in target.iter().filter(|wanted| !current.assigned.contains_key(wanted)) {
            if self.is_held_by_another(partition, current) {
                step = Step::Waiting;
            } else {
                assigned.insert(*partition, epoch);
            }
        }
        let is_same = (epoch, step, &assigned) == (current.epoch, current.step, &current.assigned);
        let revoking = Held::new();
        (!is_same).then_some(Progress { epoch, previous_epoch, step, assigned, revoking })
    }

    /// For a partition that is not among the member's assigned ones.
    pub(super) fn is_held_by_another(&self, partition: &PartitionId, member: &Progress) -> bool {
        self.stored.holders.of(partition) > usize::from(member.revoking.contains_key(partition))
    }
}
