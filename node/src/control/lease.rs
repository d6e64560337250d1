//! Until when the node may lead, for every thread to read.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use corelog_shard::runtime::uptime;

/// Clones are the same lease. It is extended only after the shards have adopted the images that
/// came before. The default one has run out.
#[derive(Clone, Debug, Default)]
pub struct Lease {
    until_micros: Arc<AtomicU64>,
}

impl Lease {
    /// Of a node with no peer port, in whose place nobody can lead.
    pub fn endless() -> Lease {
        Lease { until_micros: Arc::new(AtomicU64::new(u64::MAX)) }
    }

    pub fn extend(&self, until: Duration) {
        self.until_micros.fetch_max(until.as_micros() as u64, Ordering::SeqCst);
    }

    /// By [`uptime`].
    pub fn until(&self) -> Duration {
        Duration::from_micros(self.until_micros.load(Ordering::Acquire))
    }

    /// Zero while the node is cut off from the controller. Others may then lead in its place.
    pub fn left(&self) -> Duration {
        self.until().saturating_sub(uptime())
    }

    pub fn is_held(&self) -> bool {
        !self.left().is_zero()
    }
}
