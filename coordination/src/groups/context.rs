//! What one group may see and do during one call.

use uuid::Uuid;

use super::pending::Pending;
use super::timers::{Timer, Timers};
use super::{Config, Effects, Name, Reply, Ticket};
use crate::metadata::Image;

pub struct Context<'a> {
    pub group_id: &'a Name,
    pub config: &'a Config,
    pub image: &'a Image,
    /// Rises whenever a topic or an ACL changes. Never 0.
    pub image_version: u64,
    pub now_ms: i64,
    /// By how much the group may grow, as of the start of the call.
    pub room: Usage,
    pub effects: &'a mut Effects,
    pub pending: &'a mut Pending,
    pub timers: &'a mut Timers,
    pub random: &'a mut fastrand::Rng,
}

/// Bytes, as they count against the bounds of a coordinator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub membership: usize,
    pub offsets: usize,
}

impl Context<'_> {
    pub fn reply(&mut self, ticket: Ticket, reply: Reply) {
        self.effects.replies.push((ticket, reply));
    }

    pub fn start_timer(&mut self, timer: Timer, delay_ms: i32) {
        self.timers.set(self.group_id, timer, self.now_ms + i64::from(delay_ms.max(0)));
    }

    pub fn start_timer_unless_running(&mut self, timer: Timer, delay_ms: i32) {
        if !self.timers.is_set(self.group_id, timer.clone()) {
            self.start_timer(timer, delay_ms);
        }
    }

    pub fn cancel_timer(&mut self, timer: Timer) {
        self.timers.cancel(self.group_id, timer);
    }

    pub fn cancel_all_timers(&mut self) {
        self.timers.cancel_all(self.group_id);
    }

    pub fn random_uuid(&mut self) -> Uuid {
        uuid::Builder::from_random_bytes(self.random.u128(..).to_be_bytes()).into_uuid()
    }

    /// Whether something of the membership may go from `old_bytes` to `new_bytes`.
    pub fn has_room(&self, old_bytes: usize, new_bytes: usize) -> bool {
        new_bytes.saturating_sub(old_bytes) <= self.room.membership
    }
}
