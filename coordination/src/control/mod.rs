//! One node's part in running the cluster: its copy of the metadata, its lease and, while it leads
//! the quorum, the controller's work.
//!
//! No two nodes may lead a partition at once without either knowing: a node is fenced only after
//! every lease that any controller gave it has run out.
//!
//! # What the driver must do
//!
//! - Make the directory's id durable, read [`Stored`] back, and call [`Control::open`].
//! - After every call, [`Control::poll`] until it gives `None`, and act on each [`Output`] in order.
//!   Call [`Control::tick`] at [`Control::next_deadline`]. The clock must go on counting while the
//!   process or the machine is suspended.
//! - Write in the order given, each [`Write`] whole or not at all, on another thread than the
//!   machine's. Call [`Control::persisted`] once a write and all before it are synced. If a write
//!   fails, stop the node. If what was synced is found damaged, the directory needs a new id.
//! - Give each message the sender's [`Control::identity`] as of when it was sent, which changes
//!   with its cluster. Send by address: a node that is being refused has the id of another. Keep
//!   messages that are not [`ControlMessage::is_bulk`] from waiting behind those that are.
//! - Handle `Forward` and `Forwarded` itself, with [`Control::controller`] and [`Control::submit`].
//! - Call [`Control::set_health`] about once a heartbeat, counting these writes among the I/O.
//! - Remove what [`Image::removals`] lists for this node, durably, and then call
//!   [`Control::confirm_removed`]. Open no replica of a partition that is still listed.

mod agent;
mod config;
mod context;
mod interface;
mod jobs;
mod office;
mod reports;
mod sessions;
#[cfg(test)]
mod tests;

use std::time::Duration;

use corelog_wire::peer::{ControlMessage, Identity, InSyncChange, Member};
use corelog_wire::{FormatRange, LeaderEpoch, PartitionId};
use kafka_protocol::ResponseError::NotController;

use crate::metadata::{
    Command, Controller, Image, Refusal, Removal, decode_records, encode_records,
};
pub use crate::quorum::{
    Ballot, LogEntry, MemberStatus, QuorumStatus, Snapshot, Stored, VoterChange, Write,
};
use crate::quorum::{Event, Quorum};
use agent::Agent;
pub use config::{Config, Timings};
use context::{Context, Mail};
pub use interface::{Answer, Health, Output, Ticket};
use jobs::Task;
use office::Office;

pub struct Control {
    config: Config,
    formats: FormatRange,
    quorum: Quorum,
    /// Every committed record that this node knows of.
    metadata: Controller,
    agent: Agent,
    /// While this node is the controller.
    office: Option<Office>,
    mail: Mail,
    last_ticket: u64,
}

impl Control {
    pub fn open(config: Config, stored: Stored, now: Duration) -> Control {
        Control::open_supporting(FormatRange::SUPPORTED, config, stored, now)
    }

    fn open_supporting(
        formats: FormatRange,
        config: Config,
        stored: Stored,
        now: Duration,
    ) -> Control {
        assert!(config.timings.lease < config.timings.session, "a lease outlasts its session");
        let mut control = Control {
            quorum: Quorum::open(config.seat(), stored, now),
            config,
            formats,
            metadata: Controller::default(),
            agent: Agent::default(),
            office: None,
            mail: Mail::default(),
            last_ticket: 0,
        };
        control.tick(now);
        control
    }

    pub fn identity(&self) -> Identity {
        let cluster = self.quorum.joined().map(|quorum| quorum.charter().cluster.clone());
        Identity { cluster, node: self.config.node, directory: self.config.directory }
    }

    /// The controller, as far as this node knows. It may be this node.
    pub fn controller(&self) -> Option<Member> {
        self.quorum.joined()?.leader()
    }

    /// The index of the last entry that is applied. The images given so far hold all up to it.
    pub fn applied(&self) -> u64 {
        self.quorum.joined().map_or(0, |quorum| quorum.applied())
    }

    /// Only on the controller.
    pub fn describe_quorum(&self) -> Option<QuorumStatus> {
        self.quorum.joined()?.status()
    }

    /// What keeps the node from serving, for its log.
    pub fn waiting_for(&self) -> Option<String> {
        let reason = match &self.quorum {
            Quorum::Empty(founding) => return Some(founding.waiting_for()),
            _ if self.controller().is_none() => {
                "a controller, which takes a majority of the voters"
            }
            _ if self.agent.node_epoch().is_none() => "the controller to register this node",
            _ if !self.image().is_active(self.config.node) => "the controller to unfence this node",
            _ => return None,
        };
        Some(format!("Waiting for {reason}."))
    }

    pub fn receive(&mut self, now: Duration, from: Identity, message: ControlMessage) {
        if self.mail.is_closed || from.directory.0 == 0 || from.directory == self.config.directory {
            return;
        }
        self.deliver(now, &from, message);
        self.tick(now);
    }

    /// Does what is due. Every other call does so too.
    pub fn tick(&mut self, now: Duration) {
        while !self.mail.is_closed {
            self.quorum.advance(now);
            self.take_events();
            self.work(now);
            let applied = self.take_events();
            match self.mail.to_self.pop_front() {
                Some(message) => self.deliver(now, &self.identity(), message),
                None if applied => {}
                None => break,
            }
        }
    }

    /// `None` once the machine has halted.
    pub fn next_deadline(&self) -> Option<Duration> {
        let beat = self.quorum.joined().map_or(Duration::MAX, |_| self.agent.next_beat);
        (!self.mail.is_closed).then(|| self.quorum.next_deadline().min(beat))
    }

    /// The write with this number, and every earlier one, is durable.
    pub fn persisted(&mut self, now: Duration, number: u64) {
        if let Some(quorum) = self.quorum.joined_mut() {
            quorum.persisted(now, number);
        }
        self.tick(now);
    }

    pub fn set_health(&mut self, now: Duration, health: Health) {
        self.agent.health = health;
        self.tick(now);
    }

    /// Each change is repeated until it is decided, or a later one for its partition replaces it.
    pub fn change_in_sync(&mut self, now: Duration, changes: Vec<InSyncChange>) {
        self.agent.reports.in_sync.extend(changes.into_iter().map(|it| (it.partition, it)));
        self.tick(now);
    }

    /// The running node may have lost synced records of these. See [`Output::LossRecorded`].
    pub fn report_loss(&mut self, now: Duration, partitions: Vec<PartitionId>) {
        self.agent.reports.losses.extend(partitions);
        self.tick(now);
    }

    /// The node cannot serve these in these leader epochs. An image will show later epochs.
    pub fn resign(&mut self, now: Duration, partitions: Vec<(PartitionId, LeaderEpoch)>) {
        self.agent.reports.resignations.extend(partitions);
        self.tick(now);
    }

    /// The data of these deleted topics and dropped replicas is durably gone from this node.
    pub fn confirm_removed(&mut self, now: Duration, removals: Vec<Removal>) {
        self.agent.reports.removed.extend(removals);
        self.tick(now);
    }

    /// Queues an admin command. On any node but the controller it fails with `NotController`.
    pub fn submit<C>(&mut self, now: Duration, command: C) -> Result<Ticket, Refusal>
    where
        C: Command + Send + 'static,
        C::Answer: Send + 'static,
    {
        self.enqueue(now, Task::of(command))
    }

    /// Like `submit`. The answer is `()`.
    pub fn change_voters(&mut self, now: Duration, change: VoterChange) -> Result<Ticket, Refusal> {
        self.enqueue(now, Task::Voters(change))
    }

    /// Hands over the node's partitions, then the controller's role, and gives [`Output::MayStop`].
    pub fn stop(&mut self, now: Duration) {
        if self.agent.begin_stop(now + self.config.timings.stop) && self.quorum.joined().is_none() {
            self.mail.outputs.push_back(Output::MayStop);
            self.mail.is_closed = true;
        }
        self.tick(now);
    }

    pub fn poll(&mut self) -> Option<Output> {
        self.mail.outputs.pop_front()
    }

    fn image(&self) -> &Image {
        self.metadata.image()
    }

    fn enqueue(&mut self, now: Duration, task: Task) -> Result<Ticket, Refusal> {
        let Some(office) = self.office.as_mut().filter(|_| !self.mail.is_closed) else {
            let message = match self.controller().filter(|it| it.node != self.config.node) {
                Some(it) => format!("This node is not the controller. Try node {}.", it.node),
                None => "The cluster is electing a controller. Try again.".into(),
            };
            return Err(Refusal::new(NotController, message));
        };
        self.last_ticket += 1;
        let ticket = Ticket(self.last_ticket);
        office.enqueue(ticket, task)?;
        self.tick(now);
        Ok(ticket)
    }

    fn deliver(&mut self, now: Duration, from: &Identity, message: ControlMessage) {
        if let ControlMessage::Quorum(message) = message {
            return self.quorum.receive(now, from, message);
        }
        let Some(quorum) = self.quorum.joined_mut().filter(|it| it.is_own_cluster(from)) else {
            return;
        };
        let (config, image, mail) = (&self.config, self.metadata.image(), &mut self.mail);
        let context = &mut Context { now, config, formats: self.formats, image, quorum, mail };
        match (message, &mut self.office) {
            (ControlMessage::Heartbeat(heartbeat), Some(office)) => {
                office.on_heartbeat(context, from, heartbeat);
            }
            (ControlMessage::Request { incarnation, number, term, request }, Some(office))
                if term == office.term =>
            {
                office.on_request(context, from, (incarnation, number), request);
            }
            (ControlMessage::Lease { node_epoch, sent, index }, _) => {
                self.agent.on_lease(context, node_epoch, sent, index);
            }
            (ControlMessage::Reply { incarnation, number, index, refused }, _)
                if incarnation == config.incarnation =>
            {
                self.agent.reports.on_reply(number, index, refused);
            }
            _ => {}
        }
    }

    /// Lets the node's side and the controller's act on the metadata as it now is.
    fn work(&mut self, now: Duration) {
        let Some(quorum) = self.quorum.joined_mut().filter(|_| !self.mail.is_closed) else {
            return;
        };
        let (config, image, mail) = (&self.config, self.metadata.image(), &mut self.mail);
        if quorum.wants_snapshot() {
            quorum.trim(encode_records(image, &image.snapshot()).into());
        }
        let context = &mut Context { now, config, formats: self.formats, image, quorum, mail };
        // First, so that an image comes before the answers that rest on it.
        self.agent.work(context);
        let term = context.quorum.is_in_office().then(|| context.quorum.term());
        if let Some(office) = self.office.take_if(|office| Some(office.term) != term) {
            office.close(context);
        }
        if term.is_some() && !context.mail.is_closed {
            self.office.get_or_insert_with(|| Office::new(context)).work(context);
        }
    }

    /// Returns whether the metadata changed.
    fn take_events(&mut self) -> bool {
        let mut changed = false;
        while let Some(event) = self.quorum.next_event().filter(|_| !self.mail.is_closed) {
            match event {
                Event::Persist { number, write } => {
                    self.mail.outputs.push_back(Output::Persist { number, write });
                }
                Event::Send { to, address, message } => {
                    let message = ControlMessage::Quorum(message);
                    self.mail.outputs.push_back(Output::Send { to, address, message });
                }
                Event::Restore(data) => {
                    self.metadata = Controller::default();
                    changed |= self.replay(&data);
                }
                Event::Apply(data) => changed |= self.replay(&data),
                Event::Refused(reason) => self.mail.refuse(reason),
            }
        }
        changed
    }

    fn replay(&mut self, data: &[u8]) -> bool {
        match decode_records(self.formats, data) {
            // The charter's snapshot.
            Ok(records) if records.is_empty() => return false,
            Ok(records) => records.into_iter().for_each(|record| self.metadata.apply(record)),
            Err(error) => self.mail.refuse(error.to_string()),
        }
        self.agent.has_news = true;
        true
    }
}
