//! Every bound of this crate, with its reason.

/// Kafka's limit, so that a topic can be mirrored in either direction.
pub const MAX_TOPIC_NAME_BYTES: usize = 249;

/// Kafka's limit. One request becomes one entry of the metadata log, which this keeps small.
pub const MAX_PARTITIONS_PER_REQUEST: usize = 10_000;

/// Every replica costs memory on its node, and a share of every full Metadata answer.
pub const MAX_PARTITIONS_PER_NODE: usize = 100_000;

/// One synced write serves this many new producers. A restart wastes at most one block.
pub const PRODUCER_ID_BLOCK: i64 = 1_000;
