//! The health probes, and what they are told.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use corelog_shard::runtime::uptime;

/// Whether the node serves clients: it has started, is not stopping, and holds a lease.
#[derive(Clone, Debug, Default)]
pub struct Readiness(Arc<Mutex<Option<Arc<AtomicU64>>>>);

impl Readiness {
    pub fn set_ready(&self, lease: Arc<AtomicU64>) {
        *self.lease() = Some(lease);
    }

    pub fn set_stopping(&self) {
        *self.lease() = None;
    }

    /// Whether the node takes connections, with a lease or without.
    pub(super) fn is_listening(&self) -> bool {
        self.lease().is_some()
    }

    pub(super) fn routes(&self) -> Router {
        Router::new()
            .route("/health/live", get(async || "live\n"))
            .route("/health/ready", get(ready))
            .with_state(self.clone())
    }

    fn is_ready(&self) -> bool {
        let now = uptime().as_micros() as u64;
        self.lease().as_ref().is_some_and(|until| now < until.load(Ordering::Relaxed))
    }

    fn lease(&self) -> MutexGuard<'_, Option<Arc<AtomicU64>>> {
        self.0.lock().expect("nobody panics")
    }
}

async fn ready(State(readiness): State<Readiness>) -> (StatusCode, &'static str) {
    if readiness.is_ready() {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
    }
}
