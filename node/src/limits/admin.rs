//! The admin listener and its console.

use std::time::Duration;

use super::KIB;

/// Enough for several probes at once. Each takes a descriptor that a client could have had.
pub const MAX_ADMIN_CONNECTIONS: usize = 16;

/// How long one admin connection may hold its place.
pub const ADMIN_CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);

/// The most that is buffered for one admin request.
pub const MAX_ADMIN_REQUEST_BYTES: usize = 16 * KIB;
