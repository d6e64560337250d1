//! Why a connection is closed, in the words of the node's log.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use corelog_wire::frame::FrameError;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;

use crate::limits::STALL_LIMIT;

#[derive(Debug, thiserror::Error)]
pub enum Closing {
    #[error("the client left")]
    Left,
    #[error("it was idle for longer than connections.max.idle.ms")]
    Idle,
    #[error("the node is stopping")]
    Stopping,
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it ended in the middle of a frame")]
    Truncated,
    #[error("a frame of {bytes} bytes is outside the limit of {max_bytes} ({limit})")]
    FrameSize { bytes: i32, max_bytes: usize, limit: &'static str },
    #[error("{0}")]
    Frame(#[from] FrameError),
    #[error("{0:?} version {1} is not served")]
    NotServed(ApiKey, i16),
    #[error("a produce with acks=0 failed: {0}")]
    Unacknowledged(ResponseError),
    #[error("it held memory that others need, and stalled for {STALL_LIMIT:?}")]
    Stalled,
    #[error("it was slow to take a response, and the records have left the log or changed since")]
    Outdated,
    #[error(
        "it began a TLS handshake on a listener without TLS; set the client's security.protocol"
    )]
    UnexpectedTls,
    #[error("it sent {0:?} before it had logged in; set the client's security.protocol")]
    BeforeLogin(ApiKey),
    /// The audit log has the cause.
    #[error("its login failed")]
    LoginFailed,
    #[error("it did not log in within connection.authentication.timeout.ms")]
    SlowLogin,
    #[error("its session ended, and it did not log in again")]
    SessionEnded,
    #[error("cannot send from {path}: {error}")]
    Splice { path: PathBuf, error: io::Error },
}

impl Closing {
    /// Whether the operator need not be warned of it.
    pub(super) fn is_ordinary(&self) -> bool {
        match self {
            Closing::Io(error) => {
                matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
            }
            Closing::Left | Closing::Idle | Closing::Stopping | Closing::LoginFailed => true,
            _ => false,
        }
    }
}
