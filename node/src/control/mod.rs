//! Runs the node's part in the cluster: the `Control` state machine, its log and its links.
//!
//! Three threads share the work, so that heartbeats wait for neither the disk nor the shards. One
//! runs the machine and the links, one writes the log, and one publishes to the shards. A change is
//! committed, then published on the node that was asked, and only then answered.

mod announce;
mod driver;
#[cfg(test)]
pub mod encodings;
mod executor;
mod forwarder;
mod handle;
mod health;
mod ids;
mod lease;
mod log;
mod publisher;
mod request;
mod start;
#[cfg(test)]
pub mod tests;

pub use handle::Control;
pub use ids::new_topic_id;
pub use lease::Lease;
pub use log::{
    MetadataError, MetadataLog, Standing, is_in, read_image, read_standing, recover_quorum,
};
pub use publisher::Update;
pub use request::Intent;
pub use start::{PeerPort, Starting, start};
