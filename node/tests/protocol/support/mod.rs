//! A node in one call, a blocking connection to it, and the requests that most tests need.

mod admin;
mod batches;
mod calls;
mod connection;
mod groups;
mod isolation;
mod node;
mod process;
mod security;
mod transactions;

use std::ops::RangeInclusive;

pub use admin::*;
pub use batches::*;
pub use calls::*;
pub use connection::Connection;
pub use corelog_testbed::{Broker, DEADLINE, wait_until};
pub use corelog_wire::compression::Compression;
pub use groups::*;
pub use isolation::*;
pub use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::protocol::Message;
pub use node::TestNode;
pub use process::Process;
pub use security::*;
pub use transactions::*;

pub fn versions<M: Message>() -> RangeInclusive<i16> {
    M::VERSIONS.min..=M::VERSIONS.max
}

/// An error code by name, so that a failed comparison is readable.
pub fn error(code: i16) -> Option<ResponseError> {
    ResponseError::try_from_code(code)
}
