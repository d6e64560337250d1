//! When a shard applies retention and compacts.

use std::time::Duration;

/// The partitions of a shard whose log start one round or request moves at a time. Each writes a
/// checkpoint, and the rest of the disk's queue stays free for produces.
pub const CONCURRENT_RETENTIONS: usize = 8;

/// As in Kafka. A node that restarts often must still get to apply retention.
pub const FIRST_RETENTION_WITHIN: Duration = Duration::from_secs(30);

/// The least pause between two looks for cleaning to do, so that no setting makes a shard spin.
pub const MIN_CLEANING_PAUSE: Duration = Duration::from_millis(10);
