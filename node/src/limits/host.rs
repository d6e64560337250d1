//! What the node takes of its machine: cores, memory, descriptors and disk.

use std::time::Duration;

use super::{CONSOLE_DESCRIPTORS, KIB, MAX_ADMIN_CONNECTIONS, MIB};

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

/// How often a busy shard looks at the process's resident memory. A look takes microseconds.
pub const RESIDENT_CHECK_INTERVAL: Duration = Duration::from_millis(2);

/// Above the budget, freed memory is given back each time the process has grown by this fraction
/// of the budget. So a node whose groups and partitions keep it there does not purge all the time.
pub const PURGE_STEP_DIVISOR: u64 = 32;

/// A killed node holds its lock until its last write has landed, which takes a moment.
pub const LOCK_PATIENCE: Duration = Duration::from_secs(3);

/// Short enough that a restart after a kill is not noticeably delayed.
pub const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// Descriptors that no shard or connection may take: the logs, the listeners, the metadata, and
/// the connections of the admin listener and its console.
pub const NODE_DESCRIPTORS: usize = 28 + MAX_ADMIN_CONNECTIONS + CONSOLE_DESCRIPTORS;

/// A node with a peer port keeps this fraction of its descriptors from clients and files, for links.
pub const PEER_DESCRIPTORS_DIVISOR: u64 = 8;

/// With fewer, a shard would have no room for files and connections beside its own rings.
pub const MIN_DESCRIPTORS_PER_SHARD: usize = 48;

/// The journals take at most this fraction of the disk, and their reserves as much again.
pub const JOURNALS_DISK_DIVISOR: u64 = 8;

/// How much larger a flush the journal takes while the disk is idle. With the default crossover
/// this covers the largest request of a default client.
pub const IDLE_CROSSOVER_FACTOR: usize = 4;

/// The least that `journal.bytes` allows.
pub const MIN_JOURNAL_BYTES: u64 = MIB as u64;

/// What a start is expected to read for one partition beside its journal entries: both copies of
/// its checkpoint, once for the replay and once for its owner. Very many producers or segments in
/// one partition make a checkpoint larger.
pub const CHECKPOINT_READ_BYTES: u64 = 64 * KIB as u64;
