//! Every bound of this crate, with its reason. This file has those that several parts share.

mod admin;
mod cleaning;
mod cli;
mod connections;
mod control;
mod coordinators;
mod doctor;
mod host;
mod links;
mod metrics;
mod requests;
mod security;
mod settings;

use std::time::Duration;

pub use self::admin::*;
pub use self::cleaning::*;
pub use self::cli::*;
pub use self::connections::*;
pub use self::control::*;
pub use self::coordinators::*;
pub use self::doctor::*;
pub use self::host::*;
pub use self::links::*;
pub use self::metrics::*;
pub use self::requests::*;
pub use self::security::*;
pub use self::settings::*;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Stands for "never", and can still be added to an `Instant`.
pub const MAX_IDLE: Duration = Duration::from_secs(i32::MAX as u64);

/// A warning about a state that lasts is not logged more often.
pub const REPEAT_WARNING_AFTER: Duration = Duration::from_secs(60);

/// An accept fails at once while descriptors are short, so it must not be retried at once.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The pause between two looks at a replica for which something rare waits, doubling to the second
/// figure: a deletion of records, or a coordinator that cannot load or answer yet.
pub const REPLICA_POLL_BACKOFF: (Duration, Duration) =
    (Duration::from_millis(1), Duration::from_millis(50));
