//! The node's metrics: as Prometheus's text, and a few of them for the console's plots.
//!
//! Each shard counts in memory that is its own, and is asked for a copy. Adding up and encoding
//! happen on a thread that sleeps between scrapes. Nothing is done unless somebody asks.

mod cluster;
mod groups;
mod pace;
mod page;
mod probes;
mod process;
mod pulse;
mod room;
mod scraper;
mod shards;
mod tally;
mod topics;
mod traffic;
mod vitals;

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytes::Bytes;
use prometheus_client::encoding::prometheus_text;
use tokio::sync::{Mutex, mpsc, oneshot};

pub use self::pulse::*;
pub use self::tally::Tally;
use crate::control::Control;
use crate::server::Server;
use crate::server::shards::Mailboxes;
use crate::settings::Settings;

pub const CONTENT_TYPE: &str = prometheus_text::CONTENT_TYPE;

#[derive(Clone)]
pub struct Metrics {
    started: Instant,
    node: Arc<OnceLock<Node>>,
    pulser: Arc<OnceLock<Mutex<Pulser>>>,
    scrapes: mpsc::Sender<oneshot::Sender<Bytes>>,
}

/// What there is to look at once the shards run.
struct Node {
    mailboxes: Mailboxes,
    control: Control,
    cores: Vec<usize>,
    max_connections: usize,
}

impl Metrics {
    /// It starts a thread, which ends with the last clone. Stop signals must be blocked by then.
    pub fn new(settings: Arc<Settings>) -> Metrics {
        let node = Arc::new(OnceLock::new());
        let scrapes = scraper::start(settings, node.clone());
        Metrics { started: Instant::now(), node, pulser: Arc::default(), scrapes }
    }

    /// Until this call there are only the metrics of the process.
    pub fn attach(&self, server: &Server) {
        let node = self.node.get_or_init(|| Node {
            mailboxes: server.mailboxes.clone(),
            control: server.control.clone(),
            cores: server.plan.cores.clone(),
            max_connections: server.plan.max_connections,
        });
        self.pulser.get_or_init(|| Mutex::new(Pulser::new(node, self.started)));
    }

    /// The caller only waits. Scrapes at about the same time get the same text.
    pub async fn scrape(&self) -> Bytes {
        let (reply, text) = oneshot::channel();
        self.scrapes.send(reply).await.expect("the thread outlives every sender");
        text.await.expect("every scrape is answered")
    }

    /// `None` until the shards run. It needs a tokio runtime with timers.
    pub async fn pulse(&self) -> Option<Pulse> {
        let mut pulser = self.pulser.get()?.lock().await;
        Some(pulser.take().await)
    }
}
