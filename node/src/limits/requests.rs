//! What one request may cost.

use std::time::Duration;

use super::{KIB, MIB};

/// A batch that decompresses to more leaves the shard. This much takes gzip about 3 ms.
pub const MAX_INLINE_DECOMPRESSED_BYTES: usize = MIB;

/// A batch with more is recompressed off the shard. This much takes gzip about 2 ms.
pub const MAX_INLINE_RECOMPRESSED_BYTES: usize = 64 * KIB;

/// A shard's recompressed batches that are not in the log yet: several of the default maximum.
pub const RECOMPRESSED_BYTES: usize = 8 * MIB;

/// The memory for one answer to DescribeConfigs. It fits about 10,000 topics.
pub const MAX_DESCRIBED_SETTINGS_BYTES: usize = 64 * MIB;

/// The records in one fetch response: the first figure when memory is short, and at most the
/// second. A client that asked for more fetches again.
pub const FETCH_RESPONSE_BYTES: (usize, usize) = (256 * KIB, 16 * MIB);

/// However many owners a fetch has, each may read this much: a default client's limit for a partition.
pub const FETCH_SHARE_BYTES: usize = MIB;

/// An owner that has this much for a fetch stops at the first batch that does not fit. With less it
/// looks for smaller ones in the other partitions, as Kafka does.
pub const NEARLY_FULL_FETCH_BYTES: usize = 128 * KIB;

/// What a fetch may read however many others are reading: a batch of the default maximum.
pub const READ_TURN_BYTES: usize = MIB;

/// So many fetches of a shard may read at once, however small the budget or large the batches.
pub const MIN_READ_TURNS: usize = 2;

/// What a partition of a fetch is counted as, against the shard's memory for sessions.
pub const SESSION_PARTITION_BYTES: usize = 256;

/// The reassignments or elections of one request that the controller decides at a time. It sends
/// no heartbeat meanwhile.
pub const MAX_ITEMS_PER_COMMAND: usize = 1000;

/// The longest that AddRaftVoter waits for the node to catch up, whatever the request allows.
pub const MAX_PROMOTION_WAIT: Duration = Duration::from_secs(60);

/// How often a change of voters asks the controller who has answered, and who votes.
pub const QUORUM_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// The producers after which a shard refuses the other partitions of one DescribeProducers: eight
/// partitions that are as full as can be.
pub const MAX_DESCRIBED_PRODUCERS: usize = 1 << 16;
