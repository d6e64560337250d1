//! A node in one call, a blocking connection to it, and the requests that most tests need.

mod admin;
mod batches;
mod calls;
mod connection;
mod groups;
mod node;
mod process;

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

pub use admin::*;
pub use batches::*;
pub use calls::*;
pub use connection::Connection;
pub use corelog_wire::compression::Compression;
pub use groups::*;
pub use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::protocol::Message;
pub use node::TestNode;
pub use process::Process;

/// How long anything may take before a test fails. Generous, for busy machines.
pub const DEADLINE: Duration = Duration::from_secs(30);

pub fn versions<M: Message>() -> RangeInclusive<i16> {
    M::VERSIONS.min..=M::VERSIONS.max
}

/// An error code by name, so that a failed comparison is readable.
pub fn error(code: i16) -> Option<ResponseError> {
    ResponseError::try_from_code(code)
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + DEADLINE;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
