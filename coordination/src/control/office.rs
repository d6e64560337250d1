//! The controller's work during one term: one decision at a time, each on an image that holds all
//! earlier ones. Fencing and unfencing go before the queue.
//!
//! A deposed controller may not know it. So nothing is answered on its word alone: an answer waits
//! until its records are committed or, if there are none, until the quorum has confirmed a round
//! that began after it was decided.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use corelog_wire::NodeId;
use corelog_wire::peer::{ControlMessage, Heartbeat, Identity, NodeRequest, QuorumMessage};
use kafka_protocol::ResponseError::{
    NotController, PolicyViolation, RequestTimedOut, ThrottlingQuotaExceeded,
};

use super::context::Context;
use super::jobs::{Asker, Job, Outcome, Task};
use super::sessions::Sessions;
use super::{Answer, Output, Ticket};
use crate::guard::Guard;
use crate::limits::{MAX_DECISION_BYTES, MAX_OPEN_COMMANDS, MAX_UNCONFIRMED_LEASES};
use crate::metadata::{
    ClusterId, Command, Decision, FenceNodes, GrowInternalTopics, Record, Refusal, ReturnLeaders,
    SetDefaults, UnfenceNode, encode_records,
};

pub struct Office {
    pub term: u64,
    sessions: Sessions,
    queue: VecDeque<Job>,
    open_commands: usize,
    /// The decision that is being committed, and its index.
    committing: Option<(u64, Outcome)>,
    /// What waits for a round of pings, in the order of the rounds.
    unconfirmed: VecDeque<(u64, Outcome)>,
    /// The applied index and the confirmed round for which the controller's own duties are done.
    looked_at: (u64, u64),
    next_return: Duration,
    /// The nodes that became active since leaders last returned. They sit out one round: they may
    /// fail again, and librdkafka can lose track of a leader that leaves and is back at once.
    newly_active: BTreeSet<NodeId>,
    /// A node has become active since the internal topics were last looked at.
    may_grow: bool,
}

impl Office {
    pub fn new(context: &Context) -> Office {
        Office {
            term: context.quorum.term(),
            sessions: Sessions::new(context.now),
            queue: VecDeque::new(),
            open_commands: 0,
            committing: None,
            unconfirmed: VecDeque::new(),
            looked_at: (0, 0),
            next_return: context.now + context.config.timings.return_leaders,
            newly_active: BTreeSet::new(),
            may_grow: true,
        }
    }

    pub fn enqueue(&mut self, ticket: Ticket, task: Task) -> Result<(), Refusal> {
        if self.open_commands == MAX_OPEN_COMMANDS {
            let message = format!("The controller has {MAX_OPEN_COMMANDS} commands waiting.");
            return Err(Refusal::new(ThrottlingQuotaExceeded, message));
        }
        self.open_commands += 1;
        self.queue.push_back(Job::Admin(ticket, task));
        Ok(())
    }

    pub fn on_heartbeat(&mut self, context: &mut Context, from: &Identity, heartbeat: Heartbeat) {
        let node = context.image.node_in_epoch(from.node, heartbeat.node_epoch);
        let Some(node) = node.filter(|node| node.directory == from.directory) else { return };
        if !self.sessions.renew(context, node, heartbeat) {
            return;
        }
        let lease = Outcome::Lease(node.id, heartbeat);
        if !Guard::LeaseAfterConfirmation.holds() {
            self.conclude(context, lease);
        } else if self.unconfirmed.len() < MAX_UNCONFIRMED_LEASES {
            self.unconfirmed.push_back((context.quorum.next_round(), lease));
        }
    }

    pub fn on_request(
        &mut self,
        context: &mut Context,
        from: &Identity,
        (incarnation, number): (u64, u64),
        request: NodeRequest,
    ) {
        let Identity { node, directory, .. } = *from;
        let asker = Asker { node, directory, incarnation, number };
        let is_asker = |job: &Job| matches!(job, Job::Node(it, _) if it.directory == directory);
        if context.quorum.member(directory).is_none() || self.queue.iter().any(is_asker) {
            return;
        }
        if let NodeRequest::Register(registration) = &request {
            // Deciding it twice does no harm.
            if (registration.node, registration.directory) == (node, directory) {
                self.queue.push_back(Job::Node(asker, request));
            }
            return;
        }
        let Some(node) = asker.registered(context.image) else { return };
        let (latest, decided) = &mut self.sessions.of(node).request;
        if number > *latest {
            (*latest, *decided) = (number, None);
            self.queue.push_back(Job::Node(asker, request));
        } else if let Some(refused) = decided.clone().filter(|_| number == *latest) {
            self.conclude(context, Outcome::Reply(asker, refused));
        }
    }

    pub fn work(&mut self, context: &mut Context) {
        self.sessions.notice_pause(context);
        let applied = context.quorum.applied();
        let confirmed = context.quorum.confirmed().expect("the controller leads the quorum");
        if let Some((_, outcome)) = self.committing.take_if(|(index, _)| *index <= applied) {
            self.conclude(context, outcome);
        }
        while self.unconfirmed.front().is_some_and(|(round, _)| *round <= confirmed.number) {
            let (_, outcome) = self.unconfirmed.pop_front().expect("it was just seen");
            self.conclude(context, outcome);
        }
        if self.may_decide(context) && self.looked_at != (applied, confirmed.number) {
            let is_first = self.looked_at == (0, 0);
            self.looked_at = (applied, confirmed.number);
            if is_first {
                self.take_office(context);
            }
            self.do_duties(context, confirmed.began);
        }
        while self.may_decide(context) {
            match self.queue.pop_front() {
                Some(job @ Job::Admin(_, Task::Voters(_)))
                    if !context.quorum.may_change_members() =>
                {
                    self.queue.push_front(job);
                    break;
                }
                Some(Job::Admin(ticket, task)) => self.decide_task(context, ticket, task),
                Some(Job::Node(asker, request)) => {
                    let Decision { records, answer } = asker.decide(context.image, request);
                    self.commit(context, &records, answer);
                }
                None => break,
            }
        }
    }

    /// The term is over.
    pub fn close(self, context: &mut Context) {
        let mut fail = |ticket, error, message: &str| {
            context.emit(Output::Answer { ticket, answer: Err(Refusal::new(error, message)) });
        };
        if let Some((_, Outcome::Answer(ticket, _))) = self.committing {
            let message = "The controller changed. The change may or may not have been made.";
            fail(ticket, RequestTimedOut, message);
        }
        let unconfirmed = self.unconfirmed.iter().filter_map(|(_, outcome)| match outcome {
            Outcome::Answer(ticket, _) => Some(*ticket),
            _ => None,
        });
        let queued = self.queue.iter().filter_map(|job| match job {
            Job::Admin(ticket, _) => Some(*ticket),
            Job::Node(..) => None,
        });
        for ticket in unconfirmed.chain(queued) {
            fail(ticket, NotController, "This node is no longer the controller. Try again.");
        }
    }

    fn may_decide(&self, context: &Context) -> bool {
        self.committing.is_none() && context.quorum.may_propose()
    }

    fn take_office(&mut self, context: &mut Context) {
        let mut records = SetDefaults(context.config.defaults).decide(context.image).records;
        if context.image.cluster_id().is_empty() {
            let cluster = ClusterId(context.quorum.charter().cluster.clone());
            records.insert(0, Record::ClusterFounded(cluster));
            records.insert(1, Record::FormatChanged(context.formats.newest));
        }
        self.commit(context, &records, Outcome::Nothing);
    }

    /// Makes the most urgent decision that nobody asks for, if there is one.
    fn do_duties(&mut self, context: &mut Context, confirmed: Duration) {
        let (config, image) = (context.config, context.image);
        if self.committing.is_some() {
            return;
        }
        let expired = self.sessions.expired(context, confirmed);
        let records = if !expired.is_empty() {
            FenceNodes(expired.clone()).decide(image).records
        } else if let Some((node, epoch)) = self.sessions.ready(context) {
            self.may_grow = true;
            self.newly_active.insert(node);
            UnfenceNode(node, epoch).decide(image).records
        } else if mem::take(&mut self.may_grow) {
            GrowInternalTopics { replicas: config.internal_replicas }.decide(image).records
        } else if context.now >= self.next_return {
            self.next_return = context.now + config.timings.return_leaders;
            ReturnLeaders { not_to: mem::take(&mut self.newly_active) }.decide(image).records
        } else {
            Vec::new()
        };
        self.commit(context, &records, Outcome::Nothing);
        if let Some((index, _)) = self.committing {
            self.sessions.fence(&expired, index);
        }
        context.quorum.tend_members(|member| {
            image.node(member.node).is_some_and(|node| node.directory == member.directory)
        });
    }

    fn decide_task(&mut self, context: &mut Context, ticket: Ticket, task: Task) {
        let (index, answer) = match task {
            Task::Voters(change) => match context.quorum.change_voters(change) {
                Ok(index) => (index, Ok(Answer(Box::new(())))),
                Err(refusal) => (None, Err(refusal)),
            },
            Task::Command(decide) => {
                let Decision { records, answer } = decide(context.image);
                match encode_records(context.image, &records) {
                    _ if records.is_empty() => (None, Ok(answer)),
                    data if data.len() > MAX_DECISION_BYTES => {
                        let message = "This changes too much at once. Ask for it in parts.";
                        (None, Err(Refusal::new(PolicyViolation, message)))
                    }
                    data => (Some(context.quorum.propose(data)), Ok(answer)),
                }
            }
        };
        self.wait(context, index, Outcome::Answer(ticket, answer));
    }

    fn commit(&mut self, context: &mut Context, records: &[Record], outcome: Outcome) {
        let data = (!records.is_empty()).then(|| encode_records(context.image, records));
        let index = data.map(|data| context.quorum.propose(data));
        self.wait(context, index, outcome);
    }

    fn wait(&mut self, context: &mut Context, index: Option<u64>, outcome: Outcome) {
        match (index, outcome) {
            (Some(index), outcome) => self.committing = Some((index, outcome)),
            (None, Outcome::Nothing) => {}
            (None, outcome) => {
                self.unconfirmed.push_back((context.quorum.next_round(), outcome));
                context.quorum.hurry();
            }
        }
    }

    fn conclude(&mut self, context: &mut Context, outcome: Outcome) {
        let applied = context.quorum.applied();
        match outcome {
            Outcome::Nothing => {}
            Outcome::Answer(ticket, answer) => {
                self.open_commands -= 1;
                context.emit(Output::Answer { ticket, answer });
            }
            Outcome::Reply(asker, refused) => {
                let Asker { directory, incarnation, number, .. } = asker;
                if let Some(node) = asker.registered(context.image)
                    && let (latest, decided) = &mut self.sessions.of(node).request
                    && *latest == number
                {
                    *decided = Some(refused.clone());
                }
                let reply = ControlMessage::Reply { incarnation, number, index: applied, refused };
                context.send(directory, reply);
            }
            Outcome::Refuse(directory, reason) => {
                let refusal = QuorumMessage::Refused { directory, reason };
                context.send(directory, ControlMessage::Quorum(refusal));
            }
            Outcome::Lease(node, Heartbeat { node_epoch, sent, .. }) => {
                if let Some(node) = context.image.node_in_epoch(node, node_epoch) {
                    // Its heartbeat may have come just after the decision to fence it.
                    let index = applied.max(self.sessions.of(node).fenced_at);
                    context.send(node.directory, ControlMessage::Lease { node_epoch, sent, index });
                }
            }
        }
    }
}
