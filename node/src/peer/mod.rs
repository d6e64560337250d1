//! The links between the nodes' control threads, and the door for the shards' data links.
//!
//! A link carries frames one way, and is a task of the control thread. Sending never waits: a message
//! that cannot go is dropped, as the network might have, and whoever needs it sends it again.

mod accept;
mod dial;
mod frames;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::io;
use std::net::TcpListener;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use corelog_coordination::control::Timings;
use corelog_wire::NodeId;
use corelog_wire::peer::{ControlMessage, Hello, Identity, Purpose};
use tokio::select;
use tokio::sync::{mpsc, watch};

use self::accept::Door;
use self::dial::Link;
use crate::limits::{MAX_PEER_LINKS, MAX_QUEUED_ARRIVALS, MIN_PEER_PATIENCE};
use crate::security::PeerTls;
use crate::server::shards::Mailboxes;

type Arrival = (Identity, ControlMessage);

pub struct Links {
    identity: watch::Receiver<Identity>,
    pace: Pace,
    tls: Option<Arc<PeerTls>>,
    /// By node, address, and whether it is for bulk.
    outbound: HashMap<(NodeId, String, bool), Link>,
    shards: Arc<OnceLock<Mailboxes>>,
}

/// What other nodes have sent. When these queues are full, their links are not read.
pub struct Arrivals {
    liveness: mpsc::Receiver<Arrival>,
    bulk: mpsc::Receiver<Arrival>,
}

#[derive(Clone, Copy)]
struct Pace {
    /// For a connection with its Hellos, and for the other end to take what was sent.
    patience: Duration,
    /// Between attempts to connect.
    pause: Duration,
}

impl Links {
    /// It must be called within the runtime that is to run the links.
    pub fn open(
        listener: Option<TcpListener>,
        tls: Option<Arc<PeerTls>>,
        identity: watch::Receiver<Identity>,
        timings: Timings,
    ) -> io::Result<(Links, Arrivals)> {
        let pace =
            Pace { patience: timings.session.max(MIN_PEER_PATIENCE), pause: timings.heartbeat / 2 };
        let [liveness, bulk] = [(); 2].map(|()| mpsc::channel(MAX_QUEUED_ARRIVALS));
        let shards = Arc::new(OnceLock::new());
        if let Some(listener) = listener {
            Door::new(identity.clone(), pace, tls.clone(), (liveness.0, bulk.0), shards.clone())
                .spawn(listener)?;
        }
        let links = Links { identity, pace, tls, outbound: HashMap::new(), shards };
        Ok((links, Arrivals { liveness: liveness.1, bulk: bulk.1 }))
    }

    pub fn send(&mut self, to: NodeId, address: String, message: &ControlMessage) {
        let key = (to, address, message.is_bulk());
        if !self.outbound.get(&key).is_some_and(Link::is_open) {
            self.outbound.retain(|_, link| link.is_open());
            if self.outbound.len() >= MAX_PEER_LINKS {
                return;
            }
            let purpose = if key.2 { Purpose::Control } else { Purpose::Liveness };
            let hello = Hello::new(self.identity.borrow().clone(), to, purpose);
            let link = Link::open(key.1.clone(), hello, self.pace, self.tls.clone());
            self.outbound.insert(key.clone(), link);
        }
        self.outbound[&key].send(message);
    }

    /// A link's Hello speaks for all its frames, so a new identity needs new links.
    pub fn reopen(&mut self) {
        self.outbound.clear();
    }

    /// Until now, data links were closed unanswered.
    pub fn serve_data(&self, shards: Mailboxes) {
        self.shards.get_or_init(|| shards);
    }
}

impl Arrivals {
    /// `None` on a node with no peer port.
    pub async fn next(&mut self) -> Option<Arrival> {
        select! {
            biased;
            Some(arrival) = self.liveness.recv() => Some(arrival),
            arrival = self.bulk.recv() => arrival,
        }
    }
}
