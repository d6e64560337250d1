//! The controller's view of which nodes are alive. It is in memory only, so heartbeats cost no write.
//!
//! A lease is granted only for a heartbeat that renewed a session, and a session outlasts it. An
//! earlier controller's leases are for heartbeats that were sent before this one was elected, so a
//! full session from taking office outlasts those too.

use std::collections::BTreeMap;
use std::time::Duration;

use corelog_wire::peer::{Heartbeat, InSyncRefused};
use corelog_wire::{NodeEpoch, NodeId};

use super::context::Context;
use crate::guard::Guard;
use crate::metadata::{Node, NodeState};

pub struct Sessions {
    by_node: BTreeMap<NodeId, Session>,
    /// No session counts from before this: the controller took office or woke from a pause.
    floor: Duration,
    awake_at: Duration,
}

#[derive(Default)]
pub struct Session {
    epoch: NodeEpoch,
    heard_at: Duration,
    /// The index that the node is to apply next, and when the controller had applied it.
    target: Option<(u64, Duration)>,
    /// Its latest heartbeat showed it caught up, and not stopping.
    is_ready: bool,
    /// The entry that last fenced it, which may not be committed yet.
    pub fenced_at: u64,
    /// The number of its latest request, and what was refused of it once that is decided.
    pub request: (u64, Option<Vec<InSyncRefused>>),
}

impl Sessions {
    pub fn new(now: Duration) -> Sessions {
        let floor = if Guard::FullSessionInOffice.holds() { now } else { Duration::ZERO };
        Sessions { by_node: BTreeMap::new(), floor, awake_at: now }
    }

    /// A controller that was not running could not hear anybody.
    pub fn notice_pause(&mut self, context: &Context) {
        if context.now > self.awake_at + context.config.timings.heartbeat * 3 {
            self.floor = context.now;
        }
        self.awake_at = context.now;
    }

    pub fn of(&mut self, node: &Node) -> &mut Session {
        let session = self.by_node.entry(node.id).or_default();
        if session.epoch != node.epoch {
            *session = Session { epoch: node.epoch, ..Session::default() };
        }
        session
    }

    /// Returns whether the session is renewed. It is not for a node that stays behind in the log,
    /// since that one could use no lease.
    pub fn renew(&mut self, context: &Context, node: &Node, heartbeat: Heartbeat) -> bool {
        let (now, timings) = (context.now, context.config.timings);
        let session = self.of(node);
        let present = (context.quorum.applied(), now);
        let (index, since) = *session.target.get_or_insert(present);
        let has_reached = heartbeat.applied >= index;
        if has_reached {
            session.target = Some(present);
        } else if now >= since + timings.slow_io {
            return false;
        }
        session.heard_at = now;
        session.is_ready = has_reached && now < since + timings.session && !heartbeat.stopping;
        true
    }

    /// The nodes whose sessions had run out at `confirmed`, when the quorum still followed this
    /// controller. So one that is cut off itself fences nobody.
    pub fn expired(&mut self, context: &Context, confirmed: Duration) -> Vec<(NodeId, NodeEpoch)> {
        self.by_node.retain(|id, _| context.image.node(*id).is_some());
        let (floor, timeout) = (self.floor, context.config.timings.session);
        let unfenced = context.image.nodes().filter(|node| node.state != NodeState::Fenced);
        let expired = unfenced.filter(|node| {
            let silence = confirmed.saturating_sub(self.of(node).heard_at.max(floor));
            silence >= timeout.max(node.session)
        });
        expired.map(|node| (node.id, node.epoch)).collect()
    }

    pub fn fence(&mut self, nodes: &[(NodeId, NodeEpoch)], index: u64) {
        for (id, _) in nodes {
            let session = self.by_node.get_mut(id).expect("its session has expired");
            (session.fenced_at, session.is_ready, session.target) = (index, false, None);
        }
    }

    /// A fenced node that is back and has caught up.
    pub fn ready(&mut self, context: &Context) -> Option<(NodeId, NodeEpoch)> {
        let mut fenced = context.image.nodes().filter(|node| node.state == NodeState::Fenced);
        let node = fenced.find(|node| {
            let session = self.of(node);
            session.is_ready && context.now < session.heard_at + context.config.timings.lease
        })?;
        Some((node.id, node.epoch))
    }
}
