//! The control thread's loop: it gives the machine its inputs and the time, and carries out what the
//! machine says. Nothing here waits for a disk, a shard or a peer.

use std::future::pending;
use std::mem;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use corelog_coordination::control::{Control as Machine, Health, Output, Timings};
use corelog_shard::replication::{News, Report};
use corelog_shard::runtime::uptime;
use corelog_wire::NodeId;
use corelog_wire::peer::{ControlMessage, Identity, QuorumMessage, RaftMessage};
use tokio::sync::{mpsc, watch};
use tokio::{select, task, time};

use super::announce::Announcer;
use super::executor::{Executor, Reply};
use super::forwarder::{Call, Forwarder, Step};
use super::health::Pulse;
use super::log::{Done, Writer};
use super::publisher::{Publisher, Sequel};
use crate::events::{Event, Notifier};
use crate::limits::LONE_TICKS;
use crate::peer::{Arrivals, Links};
use crate::server::shards::Mailboxes;

/// Reports are bounded by the shards' partitions, and the rest by the writer's queue.
pub enum Input {
    Log(Done),
    Report(Report),
    Opened(Mailboxes),
    HandOver,
    Close,
}

pub struct Driver {
    pub machine: Machine,
    pub timings: Timings,
    /// It has no peer port.
    pub is_alone: bool,
    /// Its directory has lost its metadata. A cluster founded on it would hide that its topics exist.
    pub is_rejoining: bool,
    pub writer: Writer,
    pub links: Links,
    pub executor: Executor,
    pub forwarder: Forwarder,
    pub publisher: Arc<Publisher>,
    pub announcer: Announcer,
    pub notifier: Notifier,
    pub identity: watch::Sender<Identity>,
    pub controller: watch::Sender<Option<NodeId>>,
    pub progress: Progress,
}

#[derive(Default)]
pub struct Progress {
    is_registered: bool,
    pulse: Option<Pulse>,
    next_pulse: Duration,
    lease_until: Duration,
    is_handing_over: bool,
    may_stop: bool,
    /// Since anything last happened.
    idle_ticks: u32,
}

impl Driver {
    pub async fn run(
        mut self,
        mut inputs: mpsc::UnboundedReceiver<Input>,
        mut calls: mpsc::Receiver<Call>,
        mut arrivals: Arrivals,
    ) {
        let not_open = Health { shard_silent_since: Some(Duration::ZERO), io_pending_since: None };
        self.machine.set_health(uptime(), not_open);
        loop {
            self.settle();
            // With no peers, the machine has nothing to do once its last input has run its course.
            let is_asleep = self.is_alone && self.progress.idle_ticks >= LONE_TICKS;
            let deadline = self.machine.next_deadline().filter(|_| !is_asleep);
            let idle_ticks = mem::take(&mut self.progress.idle_ticks);
            select! {
                biased;
                Some((from, message)) = arrivals.next() => self.receive(from, message),
                Some(input) = inputs.recv() => if self.take(input).is_break() {
                    break;
                },
                Some(call) = calls.recv(), if self.forwarder.has_room() => self.forwarder.add(call),
                () = sleep_until(deadline) => {
                    self.progress.idle_ticks = idle_ticks.saturating_add(1);
                    self.machine.tick(uptime());
                }
            }
            // The links are tasks of this thread, and must not wait for a run of inputs to end.
            task::yield_now().await;
        }
        self.publisher.close();
        self.writer.close();
        // This tells `Control::close` that the files are closed, so it comes last.
        drop(inputs);
    }

    fn take(&mut self, input: Input) -> ControlFlow<()> {
        let (now, machine) = (uptime(), &mut self.machine);
        match input {
            Input::Log(Done::Persisted(number)) => {
                self.writer.on_persisted(number);
                machine.persisted(now, number);
            }
            Input::Log(Done::Reserved(ticket, outcome)) => {
                self.executor.on_reserved(now, machine, ticket, outcome);
            }
            Input::Log(Done::Failed(error)) => {
                self.notifier.fail(error);
                return ControlFlow::Break(());
            }
            Input::Report(Report::InSync(changes)) => machine.change_in_sync(now, changes),
            Input::Report(Report::Lost(partitions)) => machine.report_loss(now, partitions),
            Input::Report(Report::Resigned(partitions)) => machine.resign(now, partitions),
            Input::Report(Report::Removed(removals)) => machine.confirm_removed(now, removals),
            Input::Opened(mailboxes) => {
                machine.set_health(now, Health::default());
                if !self.is_alone {
                    self.links.serve_data(mailboxes.clone());
                    self.progress.pulse = Some(Pulse::new(mailboxes));
                }
            }
            Input::HandOver => {
                self.progress.is_handing_over = true;
                machine.stop(now);
            }
            Input::Close => return ControlFlow::Break(()),
        }
        ControlFlow::Continue(())
    }

    fn receive(&mut self, from: Identity, message: ControlMessage) {
        let now = uptime();
        let is_own = from.cluster.is_some() && from.cluster == self.identity.borrow().cluster;
        match message {
            ControlMessage::Forward { id, request } if is_own => {
                self.executor.take(now, &mut self.machine, from, id, request);
            }
            ControlMessage::Forwarded { id, response } if is_own => {
                self.forwarder.on_response(now, from.directory, id, response);
            }
            ControlMessage::Quorum(QuorumMessage::Raft {
                message: RaftMessage::Ping { .. },
                ..
            }) if !is_own && self.identity.borrow().cluster.is_some() => {
                self.announcer.rival(now, from.node);
            }
            message if self.is_rejoining && helps_to_found(&message) => {}
            message => self.machine.receive(now, from, message),
        }
    }

    /// Carries out all that follows from the last input.
    fn settle(&mut self) {
        let (now, identity) = (uptime(), self.machine.identity());
        if identity != *self.identity.borrow() {
            self.announcer.identity(&self.identity.send_replace(identity.clone()));
            self.links.reopen();
        }
        self.check_health(now);
        loop {
            while let Some(output) = self.machine.poll() {
                self.carry_out(now, output);
            }
            while let Some(Reply { to, address, id, response }) = self.executor.next_reply() {
                if to == identity {
                    self.forwarder.on_response(now, to.directory, id, response);
                } else {
                    self.links.send(to.node, address, &ControlMessage::Forwarded { id, response });
                }
            }
            let controller = self.machine.controller();
            let steps = self.forwarder.work(now, controller.as_ref(), self.machine.applied());
            if steps.is_empty() {
                break self.note_controller(now, controller.map(|member| member.node));
            }
            steps.into_iter().for_each(|step| self.follow(step, &identity));
        }
    }

    fn carry_out(&mut self, now: Duration, output: Output) {
        let tell = |news| self.publisher.push(Sequel::News(news));
        match output {
            Output::Persist { number, write } => self.writer.write(now, number, write),
            Output::Send { message, .. } if self.is_rejoining && helps_to_found(&message) => {}
            Output::Send { to, address, message } => self.links.send(to, address, &message),
            Output::Image(image) => {
                let image = Arc::new(image);
                self.announcer.formats(&image);
                if !self.is_alone {
                    self.announcer.image(&image);
                }
                self.publisher.set_image(image);
                if !mem::replace(&mut self.progress.is_registered, true) {
                    self.notifier.send(Event::Registered);
                }
            }
            Output::Lease { until, .. } => {
                if !self.is_alone || self.progress.lease_until.is_zero() {
                    self.publisher.set_lease(until);
                }
                self.progress.lease_until = until;
            }
            Output::InSyncRefused(refused) => tell(News::InSyncRefused(refused)),
            Output::LossRecorded(partitions) => tell(News::LossRecorded(partitions)),
            Output::Answer { ticket, answer } => {
                self.executor.on_answer(&self.machine, &self.writer, ticket, answer);
            }
            Output::MayStop => self.allow_stop(),
            Output::Refused(reason) => self.notifier.fail(reason),
        }
    }

    fn follow(&mut self, step: Step, identity: &Identity) {
        match step {
            Step::Send { to, id, letter } if to.directory == identity.directory => {
                self.executor.take(uptime(), &mut self.machine, identity.clone(), id, letter);
            }
            Step::Send { to, id, letter: request } => {
                self.links.send(to.node, to.address, &ControlMessage::Forward { id, request });
            }
            Step::Answer(reply, outcome) => self.publisher.push(Sequel::Answer(reply, outcome)),
        }
    }

    fn check_health(&mut self, now: Duration) {
        if self.is_alone || now < self.progress.next_pulse {
            return;
        }
        // A little early, so that it is due at every heartbeat.
        self.progress.next_pulse = now + self.timings.heartbeat * 9 / 10;
        let Some(pulse) = &mut self.progress.pulse else {
            if !self.progress.is_registered {
                self.announcer.waiting(now, &self.machine);
            }
            return;
        };
        let mut health = pulse.take(now);
        let pending = [health.io_pending_since, self.writer.pending_since()];
        health.io_pending_since = pending.into_iter().flatten().min();
        self.machine.set_health(now, health);
        self.announcer.health(now, health, self.timings);
        if !self.progress.is_handing_over {
            self.announcer.waiting(now, &self.machine);
        }
    }

    fn note_controller(&mut self, now: Duration, controller: Option<NodeId>) {
        if controller != *self.controller.borrow() {
            self.controller.send_replace(controller);
            if !self.is_alone {
                self.announcer.controller(controller);
            }
        }
        // With no lease the node leads nothing, and with no controller it has nobody to tell.
        if self.progress.is_handing_over && controller.is_none() && now >= self.progress.lease_until
        {
            self.allow_stop();
        }
    }

    fn allow_stop(&mut self) {
        if !mem::replace(&mut self.progress.may_stop, true) {
            self.publisher.push(Sequel::MayStop);
        }
    }
}

fn helps_to_found(message: &ControlMessage) -> bool {
    matches!(message, ControlMessage::Quorum(QuorumMessage::Empty { .. }))
}

async fn sleep_until(deadline: Option<Duration>) {
    let Some(deadline) = deadline else { return pending().await };
    time::sleep(deadline.saturating_sub(uptime())).await;
    // After a pause, what has arrived meanwhile counts before the time does.
    task::yield_now().await;
}
