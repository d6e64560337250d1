//! What the node has to tell the controller, sent one request at a time until it is answered.
//!
//! Each table holds a partition once, so none outgrows the node's partitions. A request gets a new
//! number for each controller, so no copy of it is decided after the answer that counts.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;
use std::time::Duration;

use corelog_wire::peer::{ControlMessage, InSyncChange, InSyncRefused, NodeRequest, Registration};
use corelog_wire::{LeaderEpoch, NodeEpoch, PartitionId};

use super::Output;
use super::context::Context;
use crate::limits::MAX_PARTITIONS_PER_REPORT;
use crate::metadata::Removal;

#[derive(Default)]
pub struct Reports {
    pub losses: BTreeSet<PartitionId>,
    pub resignations: BTreeMap<PartitionId, LeaderEpoch>,
    pub in_sync: BTreeMap<PartitionId, InSyncChange>,
    pub removed: BTreeSet<Removal>,
    pub wants_stop: bool,
    open: Option<Open>,
    number: u64,
    next_registration: Duration,
}

struct Open {
    request: NodeRequest,
    /// The term of the controller that it was last sent to, and when to send it again.
    sent: Option<(u64, Duration)>,
    /// It takes effect once the node has applied the index.
    reply: Option<(u64, Vec<InSyncRefused>)>,
}

impl Reports {
    pub fn has_losses(&self) -> bool {
        !self.losses.is_empty()
            || matches!(self.open, Some(Open { request: NodeRequest::ReportLoss { .. }, .. }))
    }

    pub fn on_reply(&mut self, number: u64, index: u64, refused: Vec<InSyncRefused>) {
        if let Some(open) = self.open.as_mut().filter(|_| number == self.number) {
            open.reply = Some((index, refused));
        }
    }

    pub fn work(&mut self, context: &mut Context, node_epoch: Option<NodeEpoch>) {
        self.finish(context);
        let Some(controller) = context.quorum.leader() else { return };
        if controller.directory == context.config.directory && !context.quorum.is_in_office() {
            // The request would be dropped, and a lone node would start a heartbeat later.
            return;
        }
        if self.open.is_none() {
            let request = match node_epoch {
                Some(node_epoch) => self.next_report(node_epoch),
                None => self.registration(context),
            };
            self.open = request.map(|request| Open { request, sent: None, reply: None });
        }
        let Some(open) = self.open.as_mut().filter(|open| open.reply.is_none()) else { return };
        let term = context.quorum.term();
        match open.sent {
            Some((sent_in, again)) if sent_in == term && context.now < again => return,
            Some((sent_in, _)) if sent_in == term => {}
            _ => self.number += 1,
        }
        open.sent = Some((term, context.now + context.config.timings.heartbeat));
        let (incarnation, number) = (context.config.incarnation, self.number);
        let request = open.request.clone();
        let message = ControlMessage::Request { incarnation, number, term, request };
        context.send(controller.directory, message);
    }

    fn finish(&mut self, context: &mut Context) {
        let applied = context.quorum.applied();
        let is_done = |open: &mut Open| open.reply.as_ref().is_some_and(|it| it.0 <= applied);
        let Some(Open { request, reply: Some((_, refused)), .. }) = self.open.take_if(is_done)
        else {
            return;
        };
        match request {
            NodeRequest::ReportLoss { mut partitions, .. } => {
                // One that was reported again meanwhile is not done with.
                partitions.retain(|partition| !self.losses.contains(partition));
                context.emit(Output::LossRecorded(partitions));
            }
            _ if !refused.is_empty() => context.emit(Output::InSyncRefused(refused)),
            _ => {}
        }
    }

    fn registration(&mut self, context: &Context) -> Option<NodeRequest> {
        let config = context.config;
        if context.now < self.next_registration {
            return None;
        }
        self.next_registration = context.now + config.timings.heartbeat;
        Some(NodeRequest::Register(Registration {
            node: config.node,
            directory: config.directory,
            incarnation: config.incarnation,
            replaces: context.image.node(config.node).map(|node| node.epoch),
            client_address: config.client_address.clone(),
            peer_address: config.peer_address.clone(),
            rack: config.rack.clone(),
            session: config.timings.session,
            lost: config.lost.clone(),
            formats: context.formats,
        }))
    }

    /// The most urgent first.
    fn next_report(&mut self, node_epoch: NodeEpoch) -> Option<NodeRequest> {
        Some(if !self.losses.is_empty() {
            NodeRequest::ReportLoss { node_epoch, partitions: batch(|| self.losses.pop_first()) }
        } else if self.wants_stop {
            NodeRequest::Stop { node_epoch }
        } else if !self.resignations.is_empty() {
            NodeRequest::Resign { node_epoch, partitions: batch(|| self.resignations.pop_first()) }
        } else if !self.in_sync.is_empty() {
            let changes = batch(|| self.in_sync.pop_first().map(|(_, change)| change));
            NodeRequest::ChangeInSync { node_epoch, changes }
        } else if !self.removed.is_empty() {
            let (mut topics, mut partitions) = (Vec::new(), Vec::new());
            for removal in batch(|| self.removed.pop_first()) {
                match removal {
                    Removal::Topic(id) => topics.push(id),
                    Removal::Replica(id, epoch) => partitions.push((id, epoch)),
                }
            }
            NodeRequest::ConfirmRemoved { node_epoch, topics, partitions }
        } else {
            return None;
        })
    }
}

fn batch<T>(next: impl FnMut() -> Option<T>) -> Vec<T> {
    iter::from_fn(next).take(MAX_PARTITIONS_PER_REPORT).collect()
}
