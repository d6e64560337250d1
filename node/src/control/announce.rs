//! Tells the operator's log what happens in the cluster, and what this node is waiting for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use corelog_coordination::control::{Control as Machine, Health, Timings};
use corelog_coordination::metadata::{Image, NodeState, loss_warnings};
use corelog_wire::peer::Identity;
use corelog_wire::{FormatRange, FormatVersion, NodeId};
use tracing::{error, info, warn};

use crate::limits::{REPEAT_WARNING_AFTER, WAITING_NOTICE_INTERVALS};

pub struct Announcer {
    node: NodeId,
    controller: Option<NodeId>,
    image: Option<Arc<Image>>,
    /// The one in force, and which nodes support what.
    formats: (FormatVersion, BTreeMap<FormatRange, Vec<NodeId>>),
    next_notice: Option<Duration>,
    next_rival_warning: Duration,
    is_stuck: bool,
}

impl Announcer {
    pub fn new(node: NodeId) -> Announcer {
        let formats = Default::default();
        Announcer {
            node,
            controller: None,
            image: None,
            formats,
            next_notice: None,
            next_rival_warning: Duration::ZERO,
            is_stuck: false,
        }
    }

    pub fn controller(&mut self, controller: Option<NodeId>) {
        match (std::mem::replace(&mut self.controller, controller), controller) {
            (earlier, later) if earlier == later => {}
            (_, Some(node)) if node == self.node => info!("node {node} became the controller"),
            (_, Some(node)) => info!("following node {node} as the controller"),
            (Some(node), None) => warn!("node {node} is no longer known to be the controller"),
            (None, None) => {}
        }
    }

    pub fn identity(&self, earlier: &Identity) {
        if earlier.cluster.is_some() {
            warn!("node {} is joining the recovered quorum, and takes its metadata", self.node);
        }
    }

    /// `node` has pinged this one as the controller of another cluster.
    pub fn rival(&mut self, now: Duration, node: NodeId) {
        if now >= self.next_rival_warning {
            self.next_rival_warning = now + REPEAT_WARNING_AFTER;
            error!(
                "node {node} is the controller of another cluster, which takes this node for a \
                 member. If a quorum was recovered while its voters still run, clients may be \
                 writing to both clusters: stop one of them"
            );
        }
    }

    pub fn image(&mut self, image: &Arc<Image>) {
        let earlier = self.image.replace(image.clone());
        for warning in loss_warnings(earlier.as_deref().unwrap_or(&Image::default()), image) {
            warn!("{warning}");
        }
        let Some(earlier) = earlier else { return };
        for node in image.nodes() {
            let id = node.id;
            let known = earlier.node_in_epoch(id, node.epoch).map(|known| known.state);
            if known.is_none() {
                let is_new = earlier.node(id).is_some_and(|it| it.directory != node.directory);
                let directory = if is_new { " with a new data directory" } else { "" };
                info!("node {id} registered at {}{directory}", node.client_address);
            }
            match node.state {
                state if state == known.unwrap_or(NodeState::Fenced) => {}
                NodeState::Active => info!("node {id} is active"),
                NodeState::Stopping => info!("node {id} has handed over its partitions"),
                NodeState::Fenced if known == Some(NodeState::Stopping) => {
                    info!("node {id} has stopped")
                }
                NodeState::Fenced => warn!("node {id} is fenced: its heartbeats have stopped"),
            }
        }
        for node in earlier.nodes().filter(|node| image.node(node.id).is_none()) {
            info!("node {} was removed from the cluster", node.id);
        }
    }

    pub fn formats(&mut self, image: &Image) {
        let mut now = (image.format(), BTreeMap::<_, Vec<_>>::new());
        image.nodes().for_each(|node| now.1.entry(node.formats).or_default().push(node.id));
        if now == self.formats {
            return;
        }
        let ranges = now.1.iter().map(|(range, nodes)| {
            let nodes = Vec::from_iter(nodes.iter().map(NodeId::to_string)).join(",");
            format!("{range} on node {nodes}")
        });
        info!("format {} is in force; supported: {}", now.0, Vec::from_iter(ranges).join("; "));
        self.formats = now;
    }

    pub fn waiting(&mut self, now: Duration, machine: &Machine) {
        let (first, later) = WAITING_NOTICE_INTERVALS;
        let Some(reason) = machine.waiting_for() else { return self.next_notice = None };
        if now >= *self.next_notice.get_or_insert(now + first) {
            self.next_notice = Some(now + later);
            warn!("{reason}");
        }
    }

    pub fn health(&mut self, now: Duration, health: Health, timings: Timings) {
        let overdue = |since: Option<Duration>, limit| {
            since.map(|since| now.saturating_sub(since)).filter(|waited| *waited >= limit)
        };
        let shard =
            overdue(health.shard_silent_since, timings.stuck_shard).map(|it| ("a shard", it));
        let disk = overdue(health.io_pending_since, timings.slow_io).map(|it| ("the disk", it));
        match (shard.or(disk), self.is_stuck) {
            (Some((what, waited)), false) => {
                warn!(
                    "sending no heartbeats: {what} has not answered for {} ms",
                    waited.as_millis()
                );
            }
            (None, true) => info!("sending heartbeats again"),
            _ => {}
        }
        self.is_stuck = shard.or(disk).is_some();
    }
}
