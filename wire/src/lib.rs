//! Bytes to values and back: Kafka frames, record batches, compression and typed ids. No I/O.

#![forbid(unsafe_code)]

pub mod batch;
pub mod compression;
pub mod envelope;
pub mod frame;
mod ids;
pub mod limits;
mod varint;

pub use ids::{LeaderEpoch, NodeId, Offset, PartitionId, ProducerId, TopicId};
