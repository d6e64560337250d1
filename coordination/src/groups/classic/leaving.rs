//! How members go: by asking to, or by falling silent.

use kafka_protocol::ResponseError::{self, *};

use super::{ClassicGroup, Member, Phase};
use crate::groups::Name;
use crate::groups::context::Context;
use crate::groups::routing::{Sender, sync_refusal};
use crate::groups::timers::Timer;

impl Member {
    /// Refuses the requests that wait.
    pub(super) fn turn_away(&mut self, cx: &mut Context, id: &str, error: ResponseError) {
        if let Some(joiner) = self.joiner.take() {
            joiner.refuse(cx, id, error);
        }
        if let Some(ticket) = self.syncer.take() {
            cx.reply(ticket, sync_refusal(error));
        }
    }
}

impl ClassicGroup {
    pub fn leave(
        &mut self,
        cx: &mut Context,
        senders: &[Sender],
    ) -> Vec<Result<(), ResponseError>> {
        let size = self.members.len();
        let results = senders.iter().map(|&sender| self.leave_one(cx, sender)).collect();
        if self.members.len() < size || self.phase == Phase::Joining {
            self.rebalance(cx);
        }
        results
    }

    fn leave_one(&mut self, cx: &mut Context, sender: Sender) -> Result<(), ResponseError> {
        let id = match sender {
            // An operator removes a static member by its instance id alone.
            Sender { member_id: "", instance_id: Some(instance_id) } => {
                self.by_instance.get(instance_id).ok_or(UnknownMemberId)?.clone()
            }
            _ if self.stop_expecting(cx, sender.member_id) => return Ok(()),
            _ => self.identify(sender)?,
        };
        self.remove(cx, &id);
        Ok(())
    }

    pub fn on_session_timeout(&mut self, cx: &mut Context, id: &Name) {
        if self.stop_expecting(cx, id) {
            if self.phase == Phase::Joining {
                self.rebalance(cx);
            }
            return;
        }
        // A member cannot send heartbeats while it waits for an answer.
        let member = &self.members[id];
        if !member.is_new && (member.joiner.is_some() || member.syncer.is_some()) {
            return self.renew_session(cx, id);
        }
        self.remove(cx, id);
        self.rebalance(cx);
    }

    /// Says how many were removed.
    pub(super) fn remove_where(
        &mut self,
        cx: &mut Context,
        is_doomed: impl Fn(&Member) -> bool,
    ) -> usize {
        let doomed = self.members.iter().filter(|(_, member)| is_doomed(member));
        let ids: Vec<Name> = doomed.map(|(id, _)| id.clone()).collect();
        ids.iter().for_each(|id| self.remove(cx, id));
        ids.len()
    }

    fn remove(&mut self, cx: &mut Context, id: &Name) {
        self.take(id).expect("the member is known").turn_away(cx, "", UnknownMemberId);
        cx.cancel_timer(Timer::Session(id.clone()));
    }
}
