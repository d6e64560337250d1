//! Every bound of this crate, with its reason.

use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

// Settings

/// Far above any real properties file. It stops `--config` from reading a device for ever.
pub const MAX_CONFIG_FILE_BYTES: usize = MIB;

/// Fits the longest path. Topic settings are kept in memory and in every metadata snapshot.
pub const MAX_SETTING_VALUE_BYTES: usize = 4 * KIB;

/// How much of a bad name or value a message repeats.
pub const MAX_QUOTED_CHARS: usize = 200;

/// The longest name that DNS allows.
pub const MAX_HOST_NAME_BYTES: usize = 253;

/// Stands for "never", and can still be added to an `Instant`.
pub const MAX_IDLE: Duration = Duration::from_secs(i32::MAX as u64);

// The host

/// As many CPUs as an affinity mask can name.
pub const MAX_SHARDS: usize = 1024;

/// A shard's rings and registered buffers count against the limit on locked memory.
pub const LOCKED_BYTES_PER_SHARD: u64 = MIB as u64;

/// The default budget is this fraction of memory. The rest is for the page cache, which splice
/// reads through, and for whatever else the machine runs.
pub const DEFAULT_MEMORY_DIVISOR: u64 = 4;

/// More buffers than this do not make a shard faster.
pub const MAX_DEFAULT_MEMORY_BYTES_PER_SHARD: u64 = 512 * MIB as u64;

/// With less, the largest requests of default clients could not be served.
pub const MIN_MEMORY_BYTES: u64 = 32 * MIB as u64;

/// A killed node holds its lock until its last write has landed, which takes a moment.
pub const LOCK_PATIENCE: Duration = Duration::from_secs(3);

/// Short enough that a restart after a kill is not noticeably delayed.
pub const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(20);

// The admin listener

/// Enough for several probes at once. Each takes a descriptor that a client could have had.
pub const MAX_ADMIN_CONNECTIONS: usize = 16;

/// How long one admin connection may hold its place.
pub const ADMIN_CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);

/// The most that is buffered for one admin request.
pub const MAX_ADMIN_REQUEST_BYTES: usize = 16 * KIB;

/// An accept fails at once while descriptors are short, so it must not be retried at once.
pub const ADMIN_ACCEPT_PAUSE: Duration = Duration::from_millis(100);

// The metadata log

/// Commands that wait for the control thread. At the bound, their senders wait.
pub const MAX_QUEUED_COMMANDS: usize = 64;

/// The entries that a small snapshot may gather behind it, and the room kept for them. A larger
/// snapshot may gather its own size, so that rewriting it stays a bounded share of the writes.
pub const METADATA_ENTRIES_BYTES: u64 = MIB as u64;

/// The log's files grow by this much at a time, so that most creates allocate nothing.
pub const METADATA_GROWTH_BYTES: u64 = 256 * KIB as u64;

/// The most that a snapshot may hold, which bounds what a start reads. It is several times what
/// the most partitions take when each is a topic with the longest name.
pub const MAX_METADATA_BYTES: u64 = 128 * MIB as u64;
