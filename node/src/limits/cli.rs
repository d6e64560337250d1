//! The commands that are clients of a cluster.

use std::time::Duration;

use super::{KIB, MIB};

/// One read of standard input: what a pipe holds.
pub const INPUT_READ_BYTES: usize = 64 * KIB;

/// The largest record that `produce` sends unless it is told otherwise: about what topics allow.
pub const DEFAULT_RECORD_BYTES: u32 = MIB as u32;

/// The most that it can be told. A request has at most 100 MiB.
pub const MAX_RECORD_BYTES: u32 = 64 * MIB as u32;

/// The memory for records that await their acknowledgement, besides room for the largest.
pub const PRODUCER_BYTES: usize = 32 * MIB;

/// The lines that go from the reading thread to the producer at a time.
pub const MAX_CHUNK_LINES: usize = 1024;

/// The chunks that are read ahead of the producer.
pub const MAX_CHUNKS_READ_AHEAD: usize = 4;

/// The chunks whose records may await their acknowledgement: enough to keep many brokers busy.
pub const MAX_CHUNKS_IN_FLIGHT: usize = 256;

/// Output is written when this much has gathered, or no more records are at hand.
pub const OUTPUT_BYTES: usize = 256 * KIB;

/// How long a write may go on after Ctrl-C. Its reader may have stopped reading.
pub const INTERRUPTED_WRITE_GRACE: Duration = Duration::from_secs(1);

/// The partitions that `rebalance` and `decommission` copy at once, unless they are told otherwise.
/// More would share the same rate, and each would be done later.
pub const DEFAULT_MOVES_AT_ONCE: u16 = 8;

/// How often they look for what has finished. It bounds how fast empty partitions move.
pub const MOVE_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// How often `decommission` looks whether the node has stopped, which may take hours.
pub const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// How often they measure their progress, and print it if it has changed.
pub const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// How long a node's metadata may be taken to lag. A move that is missing for longer was cancelled.
pub const METADATA_LAG: Duration = Duration::from_secs(3);

/// How long a command waits for what it can do without: sizes, or the quorum of a `status`.
pub const DETAIL_PATIENCE: Duration = Duration::from_secs(3);

/// A member that the controller has not heard for this long is taken to have stopped. It is many
/// times the pause between two pings, corelog's or Kafka's.
pub const MAX_MEMBER_SILENCE: Duration = Duration::from_secs(2);

/// The troubled partitions that `status` lists for people. Its JSON has all of them.
pub const MAX_LISTED_PARTITIONS: usize = 50;
