//! The metadata log and the thread that writes it.
//!
//! A change is synced, then applied, then published to the shards, and only then answered.

mod error;
mod format;
mod handle;
mod ids;
mod inspect;
mod log;
mod quorum;
mod recovery;
mod store;
#[cfg(test)]
mod tests;
mod thread;

pub use error::MetadataError;
pub use handle::{Control, Forwarded};
pub use ids::new_topic_id;
pub use inspect::{is_in, read_image};
pub use log::MetadataLog;
pub use thread::Intent;

/// The log's place in the data directory.
const DIRECTORY: &str = "metadata";
