//! The asker's end of a request: it finds the controller, asks again across an election, and holds
//! the answer back until this node's metadata has the change.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use corelog_coordination::control::Timings;
use corelog_coordination::metadata::Refusal;
use corelog_wire::DirectoryId;
use corelog_wire::peer::Member;
use kafka_protocol::ResponseError::{NotController, RequestTimedOut};
use tokio::sync::oneshot;

use super::request::{Response, decode};
use crate::limits::{FORWARD_SESSIONS, FORWARD_TIMEOUT, MAX_OPEN_REQUESTS};

pub type Outcome = Result<Vec<u8>, Refusal>;

pub struct Call {
    pub letter: Bytes,
    pub asked_at: Duration,
    pub reply: oneshot::Sender<Outcome>,
}

pub struct Forwarder {
    timings: Timings,
    last_id: u64,
    open: BTreeMap<u64, Open>,
}

struct Open {
    call: Call,
    /// The controller that has it, and has not turned it away.
    sent_to: Option<DirectoryId>,
    send_at: Duration,
    /// An earlier controller may have made the change.
    is_in_doubt: bool,
    response: Option<Response>,
}

pub enum Step {
    Send {
        to: Member,
        id: u64,
        letter: Bytes,
    },
    /// After the images given so far.
    Answer(oneshot::Sender<Outcome>, Outcome),
}

impl Forwarder {
    /// Ids count up from `incarnation`, so that no response to an earlier start is taken for one.
    pub fn new(timings: Timings, incarnation: u64) -> Forwarder {
        Forwarder { timings, last_id: incarnation >> 1, open: BTreeMap::new() }
    }

    pub fn has_room(&self) -> bool {
        self.open.len() < MAX_OPEN_REQUESTS
    }

    pub fn add(&mut self, call: Call) {
        self.last_id += 1;
        let send_at = Duration::ZERO;
        let open = Open { call, sent_to: None, send_at, is_in_doubt: false, response: None };
        self.open.insert(self.last_id, open);
    }

    pub fn on_response(
        &mut self,
        now: Duration,
        from: DirectoryId,
        id: u64,
        response: Option<Bytes>,
    ) {
        let Some(open) = self.open.get_mut(&id).filter(|open| open.response.is_none()) else {
            return;
        };
        let unreadable = |refusal| Response { index: 0, answer: Err(refusal) };
        match response.map(|bytes| decode(&bytes).unwrap_or_else(unreadable)) {
            Some(Response { answer: Err(Refusal { error: RequestTimedOut, .. }), .. }) => {
                open.is_in_doubt = true;
            }
            response => open.response = response,
        }
        if open.sent_to.take_if(|controller| *controller == from).is_some() {
            open.send_at = now + self.timings.heartbeat / 2;
        }
    }

    pub fn work(&mut self, now: Duration, controller: Option<&Member>, applied: u64) -> Vec<Step> {
        let (mut steps, mut finished) = (Vec::new(), Vec::new());
        let patience = self.timings.session * FORWARD_SESSIONS;
        for (&id, open) in &mut self.open {
            let is_gone = |to: &mut DirectoryId| controller.is_none_or(|it| it.directory != *to);
            if open.sent_to.take_if(is_gone).is_some() {
                (open.is_in_doubt, open.send_at) = (true, now);
            }
            let is_under_way = open.sent_to.is_some() || open.response.is_some();
            let limit = if is_under_way { patience.max(FORWARD_TIMEOUT) } else { patience };
            if let Some(response) = open.response.take_if(|response| response.index <= applied) {
                finished.push((id, response.answer));
            } else if now >= open.call.asked_at + limit {
                finished.push((id, Err(give_up(is_under_way || open.is_in_doubt))));
            } else if let Some(to) = controller.filter(|_| open.response.is_none())
                && now >= open.send_at
            {
                // A link may drop it.
                (open.sent_to, open.send_at) = (Some(to.directory), now + self.timings.session);
                steps.push(Step::Send { to: to.clone(), id, letter: open.call.letter.clone() });
            }
        }
        for (id, outcome) in finished {
            let open = self.open.remove(&id).expect("it was just seen");
            steps.push(Step::Answer(open.call.reply, outcome));
        }
        steps
    }
}

fn give_up(is_in_doubt: bool) -> Refusal {
    if is_in_doubt {
        let message = "The controller did not answer. The change may or may not have been made.";
        Refusal::new(RequestTimedOut, message)
    } else {
        let message = "The cluster has no controller. A majority of its voters must be running.";
        Refusal::new(NotController, message)
    }
}

#[cfg(test)]
mod tests {
    use corelog_wire::NodeId;
    use corelog_wire::peer::Role;

    use super::*;
    use crate::control::request::encode;

    fn forwarder() -> Forwarder {
        let mut forwarder = Forwarder::new(Timings::default(), 0);
        let (letter, asked_at) = (Bytes::new(), Duration::ZERO);
        forwarder.add(Call { letter, asked_at, reply: oneshot::channel().0 });
        forwarder
    }

    /// What it does at this time, with this node as the controller, and the log applied so far.
    fn step(forwarder: &mut Forwarder, ms: u64, controller: Option<i32>, applied: u64) -> String {
        let controller = controller.map(|id| {
            let (node, directory) = (NodeId(id), DirectoryId(id as u64));
            Member { node, directory, address: String::new(), role: Role::Voter }
        });
        let steps = forwarder.work(Duration::from_millis(ms), controller.as_ref(), applied);
        String::from_iter(steps.into_iter().map(|step| match step {
            Step::Send { to, .. } => format!("ask {}", to.node),
            Step::Answer(_, outcome) => format!("{:?}", outcome.map_err(|refusal| refusal.error)),
        }))
    }

    #[test]
    fn a_request_follows_the_controller_and_its_answer_waits_for_the_log() {
        let forwarder = &mut forwarder();
        assert_eq!(step(forwarder, 0, Some(1), 0), "ask 1");
        assert_eq!(step(forwarder, 600, Some(1), 0), "");
        assert_eq!(step(forwarder, 700, Some(1), 0), "ask 1");
        assert_eq!(step(forwarder, 701, Some(2), 0), "ask 2");
        let response = encode(&Response { index: 9, answer: Ok(vec![7]) });
        forwarder.on_response(Duration::ZERO, DirectoryId(2), 1, Some(response.into()));
        assert_eq!(step(forwarder, 5_000, Some(3), 8), "");
        assert_eq!(step(forwarder, 5_001, Some(3), 9), "Ok([7])");
    }

    #[test]
    fn a_failure_says_whether_the_change_may_have_been_made() {
        for (is_turned_away, failure) in [(true, "NotController"), (false, "RequestTimedOut")] {
            let forwarder = &mut forwarder();
            assert_eq!(step(forwarder, 0, Some(1), 0), "ask 1");
            if is_turned_away {
                forwarder.on_response(Duration::ZERO, DirectoryId(1), 1, None);
            }
            assert_eq!(step(forwarder, 3_499, None, 0), "");
            assert_eq!(step(forwarder, 3_500, None, 0), format!("Err({failure})"));
        }
    }
}
