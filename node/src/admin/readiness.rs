//! Tells the health probes and the service manager whether the node is ready.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;

use crate::control::Lease;
use crate::host::service;

/// Whether the node serves clients: it has started, is not stopping, and holds a lease.
#[derive(Clone, Debug, Default)]
pub struct Readiness(Arc<Mutex<Option<Lease>>>);

impl Readiness {
    pub fn set_ready(&self, lease: Lease) {
        *self.lease() = Some(lease);
        service::ready();
    }

    pub fn set_stopping(&self) {
        *self.lease() = None;
        service::stopping();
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
        self.lease().as_ref().is_some_and(Lease::is_held)
    }

    fn lease(&self) -> MutexGuard<'_, Option<Lease>> {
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
