//! Bytes to values and back: Kafka frames, record batches, compression and typed ids. No I/O.
//!
//! This crate is internal to corelog and is no public API: any release may change any item, but for
//! the four enums of [`acl`] that the SDK re-exports.

#![deny(unsafe_code)]

pub mod acl;
pub mod batch;
pub mod compression;
pub mod envelope;
mod formats;
pub mod frame;
mod ids;
pub mod limits;
pub mod peer;
pub mod sasl;
mod varint;

pub use formats::{FormatRange, FormatVersion, UnsupportedFormat};
pub use ids::{
    DirectoryId, LeaderEpoch, NodeEpoch, NodeId, Offset, PartitionEpoch, PartitionId, ProducerId,
    TopicId,
};
