//! The coordinators of groups and of transactions.

use std::time::Duration;

use super::{KIB, MIB};

/// The groups of one request that are with their coordinators at once: enough to share a sync.
pub const MAX_QUESTIONS_IN_FLIGHT: usize = 256;

/// A coordinator takes no requests while this much waits for its next write. It is below the
/// smallest segment and consumers' default fetch, so its batches are ordinary ones.
pub const COORDINATOR_BATCH_BYTES: usize = 512 * KIB;

/// The coordinators that a shard loads at once, each with one read's memory.
pub const CONCURRENT_COORDINATOR_LOADS: usize = 4;

/// One read of a load. It is as much as the store reads ahead.
pub const COORDINATOR_LOAD_READ_BYTES: usize = MIB;

/// Requests wait this long for a load before they are refused. Most loads end sooner than a client
/// would retry.
pub const COORDINATOR_LOAD_PATIENCE: Duration = Duration::from_secs(1);

/// A coordinator whose lease has run out keeps its state, and lets requests wait, for this long.
/// So a late renewal costs no load.
pub const COORDINATOR_LEASE_PATIENCE: Duration = Duration::from_millis(500);

/// How long a coordinator's write may wait for its replicas: Kafka's `offsets.commit.timeout.ms`.
pub const COORDINATOR_WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// The pause before a coordinator that failed is loaded again, doubling to the second figure.
pub const COORDINATOR_RELOAD_BACKOFF: (Duration, Duration) =
    (Duration::from_millis(100), Duration::from_secs(10));

// Groups

/// The least that a partition takes in an offset commit. A commit is counted by its size.
pub const COMMIT_BYTES_PER_PARTITION: usize = 14;

/// The states and types in one ListGroups. Every coordinator gets a copy, and there are about ten.
pub const MAX_GROUP_FILTERS: usize = 256;

// Transactions

/// How long a node waits for another's answer about a transaction. It is above a coordinator's wait
/// for markers.
pub const CALL_PATIENCE: Duration = Duration::from_secs(2);

/// How soon it sees that the other has been fenced.
pub const CALL_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// The pause before markers that have not arrived are sent again, doubling to the second figure.
pub const MARKER_BACKOFF: (Duration, Duration) =
    (Duration::from_millis(10), Duration::from_millis(250));

/// The markers in one WriteTxnMarkers. Tools send one.
pub const MAX_MARKERS_PER_REQUEST: usize = 100;

/// What the pattern of a ListTransactions may compile to.
pub const MAX_ID_PATTERN_BYTES: usize = 16 * KIB;
