//! A client for corelog and Apache Kafka, on tokio. Start with [`Client`].
//!
//! What this reference shows stays in later releases. They may add to it: methods, variants and fields
//! of `#[non_exhaustive]` types, and methods with defaults in traits. The texts of errors, `Debug`
//! output, hidden items and the feature `internals` are outside that promise.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod admin;
mod client;
mod cluster;
mod consumer;
mod error;
mod limits;
mod partition;
mod position;
mod producer;
mod security;
mod serialization;

pub use bytes::Bytes;
pub use client::{Client, ClientBuilder};
pub use consumer::{
    Assignor, Commit, Commits, Consumer, ConsumerBuilder, GroupProtocol, Isolation, Rebalance,
    RebalanceKind, Received, Records, StartAt,
};
pub use error::{Error, ErrorKind};
pub use partition::TopicPartition;
pub use position::Position;
pub use producer::{
    Acks, Compression, Delivery, Partitioner, Partitioning, Placement, Producer, ProducerBuilder,
    RawRecord, Record, SendError, Sent, TransactionalProducer,
};
#[cfg(feature = "tls")]
pub use security::Tls;
pub use security::{Sasl, Scram};
#[cfg(feature = "json")]
pub use serialization::Json;
pub use serialization::{BoxError, Decode, Encode, Header};

/// Connections, metadata and files of settings, for corelog's own tools. Any release may change it.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::cluster::*;
    pub use crate::security::{client_config, http, properties, server_name, stores};
}
