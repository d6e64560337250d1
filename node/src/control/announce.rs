//! Tells the operator's log what happens in the cluster, and what this node is waiting for.

use std::sync::Arc;
use std::time::Duration;

use corelog_coordination::control::{Control as Machine, Health, Timings};
use corelog_coordination::metadata::{Image, NodeState};
use corelog_wire::NodeId;
use tracing::{info, warn};

use crate::limits::WAITING_NOTICE_INTERVALS;

pub struct Announcer {
    node: NodeId,
    controller: Option<NodeId>,
    image: Option<Arc<Image>>,
    next_notice: Option<Duration>,
    is_stuck: bool,
}

impl Announcer {
    pub fn new(node: NodeId) -> Announcer {
        Announcer { node, controller: None, image: None, next_notice: None, is_stuck: false }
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

    pub fn image(&mut self, image: &Arc<Image>) {
        let Some(earlier) = self.image.replace(image.clone()) else { return };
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
