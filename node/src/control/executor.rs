//! The controller's end of a request: it queues it with the machine, and words the response.
//!
//! An asker repeats a request until it hears back, and one controller decides it only once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use corelog_coordination::control::{Answer, Control as Machine, Ticket};
use corelog_coordination::metadata::Refusal;
use corelog_wire::peer::Identity;
use kafka_protocol::ResponseError::{
    KafkaStorageError, NotController, PolicyViolation, RequestTimedOut,
};
use tracing::error;

use super::log::{MetadataError, Room, Writer};
use super::request::{Job, Letter, Request, Response, TopicResults, Verdict, decode, encode};
use crate::limits::{REMEMBERED_REQUESTS, REMEMBERED_RESPONSE_BYTES};
use crate::settings::Settings;

pub struct Executor {
    settings: Arc<Settings>,
    room: Arc<Room>,
    /// Bounded by the machine's open commands.
    open: BTreeMap<Ticket, Open>,
    /// The latest requests that were taken on, and not turned away since.
    taken: VecDeque<Taken>,
    replies: Vec<Reply>,
    /// Clients retry a refused command many times, and the log should say so once.
    last_failure: String,
}

struct Taken {
    from: Identity,
    id: u64,
    /// For a repeat, since a link may have dropped it.
    response: Option<Bytes>,
}

struct Open {
    reply: Reply,
    letter: Bytes,
    stage: Stage,
}

enum Stage {
    Deciding,
    ChangingVoters,
    /// With the answer that it would get if there were room.
    Reserving(Vec<u8>),
}

pub struct Reply {
    pub to: Identity,
    pub address: String,
    pub id: u64,
    /// `None` if this node is not the controller, and so has changed nothing.
    pub response: Option<Bytes>,
}

impl Executor {
    pub fn new(settings: Arc<Settings>, room: Arc<Room>) -> Executor {
        Executor {
            settings,
            room,
            open: BTreeMap::new(),
            taken: VecDeque::new(),
            replies: Vec::new(),
            last_failure: String::new(),
        }
    }

    pub fn next_reply(&mut self) -> Option<Reply> {
        self.replies.pop()
    }

    pub fn take(
        &mut self,
        now: Duration,
        machine: &mut Machine,
        from: Identity,
        id: u64,
        letter: Bytes,
    ) {
        // The address comes first, so it can be read even from another version's letter.
        let Ok(address) = decode(&letter) else { return };
        if let Some(taken) = self.taken.iter().find(|it| (it.id, &it.from) == (id, &from)) {
            if let response @ Some(_) = taken.response.clone() {
                self.replies.push(Reply { to: from, address, id, response });
            }
            return;
        }
        if self.taken.len() == REMEMBERED_REQUESTS {
            self.taken.pop_front();
        }
        self.taken.push_back(Taken { from: from.clone(), id, response: None });
        self.submit(now, machine, Reply { to: from, address, id, response: None }, letter);
    }

    fn submit(&mut self, now: Duration, machine: &mut Machine, reply: Reply, letter: Bytes) {
        let (ticket, stage) = match decode::<Letter>(&letter).map(|letter| letter.request) {
            Ok(Request::Decide(order, intent)) => {
                let (settings, room) = (self.settings.clone(), self.room.clone());
                (machine.submit(now, Job { order, intent, settings, room }), Stage::Deciding)
            }
            Ok(Request::ChangeVoters(change)) => {
                (machine.change_voters(now, change), Stage::ChangingVoters)
            }
            Ok(Request::DescribeQuorum) => {
                let status = machine.describe_quorum().map(|status| encode(&(now, status)));
                return self.answer(machine, reply, status.ok_or(Refusal::new(NotController, "")));
            }
            Err(refusal) => return self.answer(machine, reply, Err(refusal)),
        };
        match ticket {
            Ok(ticket) => drop(self.open.insert(ticket, Open { reply, letter, stage })),
            Err(refusal) => self.answer(machine, reply, Err(refusal)),
        }
    }

    pub fn on_answer(
        &mut self,
        machine: &Machine,
        writer: &Writer,
        ticket: Ticket,
        answer: Result<Answer, Refusal>,
    ) {
        let open = self.open.remove(&ticket).expect("a ticket is answered once");
        let verdict = answer.map(|answer| match open.stage {
            Stage::ChangingVoters => Verdict { answer: encode(&()), lacking_bytes: None },
            _ => answer.take(),
        });
        match verdict {
            Ok(Verdict { answer, lacking_bytes: Some(state_bytes) }) => {
                writer.reserve(ticket, state_bytes);
                self.open.insert(ticket, Open { stage: Stage::Reserving(answer), ..open });
            }
            verdict => self.answer(machine, open.reply, verdict.map(|verdict| verdict.answer)),
        }
    }

    pub fn on_reserved(
        &mut self,
        now: Duration,
        machine: &mut Machine,
        ticket: Ticket,
        outcome: Result<(), MetadataError>,
    ) {
        let Some(Open { reply, letter, stage: Stage::Reserving(answer) }) =
            self.open.remove(&ticket)
        else {
            unreachable!("only an open request asks for room")
        };
        let Err(error) = outcome else {
            self.last_failure.clear();
            return self.submit(now, machine, reply, letter);
        };
        let message = error.to_string();
        if message != self.last_failure {
            error!("a change to the metadata was refused: {message}");
            self.last_failure.clone_from(&message);
        }
        let is_too_large = matches!(error, MetadataError::TooLarge);
        let refusal =
            Refusal::new(if is_too_large { PolicyViolation } else { KafkaStorageError }, message);
        if !decode::<Letter>(&letter).is_ok_and(|letter| letter.request.is_about_topics()) {
            return self.answer(machine, reply, Err(refusal));
        }
        // A topic that was refused anyway keeps its own reason.
        let results = decode::<TopicResults>(&answer).expect("it was encoded here");
        let results = results.into_iter().map(|result| result.and(Err(refusal.clone())));
        self.answer(machine, reply, Ok(encode(&TopicResults::from_iter(results))));
    }

    fn answer(&mut self, machine: &Machine, mut reply: Reply, answer: Result<Vec<u8>, Refusal>) {
        let error = answer.as_ref().err().map(|refusal| refusal.error);
        if error != Some(NotController) {
            reply.response = Some(encode(&Response { index: machine.applied(), answer }).into());
        }
        if let Some(at) =
            self.taken.iter().position(|it| (it.id, &it.from) == (reply.id, &reply.to))
        {
            if matches!(error, Some(NotController | RequestTimedOut)) {
                self.taken.remove(at);
            } else {
                let is_small = |response: &Bytes| response.len() <= REMEMBERED_RESPONSE_BYTES;
                self.taken[at].response = reply.response.clone().filter(is_small);
            }
        }
        self.replies.push(reply);
    }
}
