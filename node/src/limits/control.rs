//! The control thread, and the metadata log.

use std::time::Duration;

use super::{KIB, MIB};

/// Commands that wait for the control thread. At the bound, their senders wait.
pub const MAX_QUEUED_COMMANDS: usize = 64;

/// A node's commands that are with the controller, or wait for one.
pub const MAX_OPEN_REQUESTS: usize = 64;

/// A command waits this many sessions for a controller, which covers a few elections.
pub const FORWARD_SESSIONS: u32 = 5;

/// How long a controller that stays in office may take over a command. Clients wait as long.
pub const FORWARD_TIMEOUT: Duration = Duration::from_secs(30);

/// The commands whose repeats a controller knows as such. It is as many as may be open there.
pub const REMEMBERED_REQUESTS: usize = corelog_coordination::limits::MAX_OPEN_COMMANDS;

/// A response up to this size is kept for a repeat. If a larger one is lost, its request times out.
pub const REMEMBERED_RESPONSE_BYTES: usize = 4 * KIB;

/// A node with no peer port keeps its timers for this many heartbeats after an input, and then
/// sleeps. Anything that needs no write is done within a few.
pub const LONE_TICKS: u32 = 32;

/// A node says what it waits for after the first figure, and then at the second's intervals.
pub const WAITING_NOTICE_INTERVALS: (Duration, Duration) =
    (Duration::from_secs(2), Duration::from_secs(10));

/// After its handover a node answers for this long. It covers a client's pause before a retry.
pub const STOP_LINGER: Duration = Duration::from_millis(250);

// The metadata log

/// The entries that a small snapshot may gather behind it. A larger one may gather its own size, so
/// that writing snapshots stays a bounded share of the writes.
pub const METADATA_TRIM_BYTES: usize = 256 * KIB;

/// Likewise for the frames behind a file's base, each of which takes whole blocks. This much room is
/// kept for them.
pub const METADATA_FRAMES_BYTES: u64 = MIB as u64;

/// Set aside for each partition beyond its first size, so that a start never needs more room. Its
/// two epochs can grow by four bytes each, and the entry of a start adds its index.
pub const METADATA_PARTITION_SLACK_BYTES: u64 = 10;

/// The log's files grow by this much at a time, so that most creates allocate nothing.
pub const METADATA_GROWTH_BYTES: u64 = 256 * KIB as u64;

/// The most that a snapshot may hold, which bounds what a start reads. It is several times what
/// the most partitions take when each is a topic with the longest name.
pub const MAX_METADATA_BYTES: u64 = 128 * MIB as u64;
