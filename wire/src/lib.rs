//! Bytes to values and back: Kafka frames, record batches, compression and typed ids. No I/O.

#![forbid(unsafe_code)]

mod ids;

pub use ids::{LeaderEpoch, NodeId, Offset, PartitionId, ProducerId, TopicId};
