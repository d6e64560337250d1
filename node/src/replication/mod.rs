//! Joins a shard's replicas to the node: to its control thread, and to its peers by data links.
//!
//! A data link carries frames one way. Each shard dials the peers that it has something for, and
//! the shard that accepts a link hands each message to its partition's owner. So a partition's
//! messages to one peer keep their order, and no node knows another's shards.

mod dial;
mod inbound;
mod outbound;

use std::cell::Cell;
use std::io;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use corelog_coordination::replica;
use corelog_shard::replication::{Config, Host, Replicas, Report};
use corelog_shard::{Store, runtime};
use corelog_wire::peer::{HelloRefusal, PeerError};
use corelog_wire::{NodeId, PartitionId};
use tokio::sync::Notify;

pub use self::inbound::accept;
use crate::connection::inbox::Ended;
use crate::control::Control;
use crate::coordinators;
use crate::security::PeerTls;
use crate::server::budget::Budget;
use crate::server::{Plan, Shard};
use crate::settings::Settings;

/// What one shard's data links share.
pub struct Links {
    /// For frames from peers, until their batches have been copied into a write.
    frames: Budget,
    accepted: Cell<usize>,
    nodes_changed: Notify,
    tls: Option<Arc<PeerTls>>,
}

impl Links {
    pub fn new(frame_bytes: usize, tls: Option<Arc<PeerTls>>) -> Links {
        Links {
            frames: Budget::new(frame_bytes),
            accepted: 0.into(),
            nodes_changed: Notify::new(),
            tls,
        }
    }

    /// A peer may be back, so the links that are down are tried again at once.
    pub fn on_nodes_changed(&self) {
        self.nodes_changed.notify_waiters();
    }
}

#[derive(Debug, thiserror::Error)]
enum LinkError {
    #[error(transparent)]
    Ended(#[from] Ended),
    #[error("a frame stopped halfway")]
    Stalled,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Frame(#[from] PeerError),
    #[error(transparent)]
    Refused(#[from] HelloRefusal),
    #[error("another node than the registered one answers at that address")]
    Stranger,
}

pub fn start(
    shard: &Weak<Shard>,
    store: &Rc<Store>,
    control: &Control,
    settings: &Settings,
    plan: &Plan,
) -> Rc<Replicas> {
    let config = Config {
        node: settings.node_id,
        incarnation: control.incarnation(),
        settings: replica::Settings { max_lag: settings.replica_max_lag, ..Default::default() },
        catch_up_bytes_per_second: settings.catch_up_bytes_per_second / plan.cores.len() as u64,
    };
    Replicas::start(store.clone(), config, Box::new(Node(shard.clone())))
}

struct Node(Weak<Shard>);

impl Node {
    fn shard(&self) -> Rc<Shard> {
        self.0.upgrade().expect("shards run until the process ends")
    }
}

impl Host for Node {
    fn lease(&self) -> Duration {
        self.shard().context.lease.until()
    }

    fn report(&self, report: Report) {
        self.shard().context.control.report(report);
    }

    fn connect(&self, peer: NodeId) {
        runtime::spawn(outbound::keep_link(self.shard(), peer));
    }

    fn on_leadership(&self, partition: PartitionId) {
        let shard = self.shard();
        let routes = shard.routes();
        if routes.by_id(partition.topic.0).is_ok_and(|route| route.is_internal) {
            runtime::spawn(async move { coordinators::follow_metadata(&shard) });
        }
    }
}
