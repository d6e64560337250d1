//! Clients' connections, and the frames on them.

use std::time::Duration;

use super::{KIB, MIB};

/// What a connection borrows while it has bytes to read. It holds many small requests, and larger
/// ones pass it by.
pub const INBOX_BYTES: usize = 32 * KIB;

/// A shard lends this many. Only connections that are held back keep theirs for long.
pub const MAX_LENT_INBOXES: usize = 64;

/// A connection makes do with this while all are lent.
pub const SMALL_INBOX_BYTES: usize = KIB;

/// Frames up to this size cover default clients, and fit a socket's buffer in the kernel.
pub const LARGE_FRAME_BYTES: usize = 2 * MIB;

/// The largest request other than a produce. It fits a fetch of 100,000 partitions.
pub const MAX_CONTROL_FRAME_BYTES: usize = 4 * MIB;

/// Unanswered produces and offset commits on one connection. librdkafka sends a produce for each
/// partition.
pub const MAX_PRODUCES_IN_FLIGHT: usize = 1024;

/// The partitions of those requests together, which bounds the memory for their answers.
pub const MAX_PARTITIONS_IN_FLIGHT: usize = 16 * MAX_PRODUCES_IN_FLIGHT;

/// What one of those requests is counted as until it is answered, and each of its partitions. It
/// covers the answer and the places in line, which can be many times the size of the frame.
pub const IN_FLIGHT_BYTES: (usize, usize) = (1536, 512);

/// A response that holds no more than this is part of what any connection costs.
pub const SMALL_RESPONSE_BYTES: usize = 2 * KIB;

/// Records that a response has let go of are read again this much at a time, or one batch. It is the
/// least that the store reads from disk.
pub const REREAD_BYTES: usize = 256 * KIB;

/// How long a client may take over one frame or response while others lack memory.
pub const STALL_LIMIT: Duration = Duration::from_secs(10);

/// How often such a client is looked at.
pub const STALL_CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// About what one send copies. The shard can do nothing else meanwhile.
pub const SEND_BYTES: usize = 512 * KIB;

/// The most slices that Linux takes in one send.
pub const MAX_SEND_SLICES: usize = 1024;

/// A shard's pipes. Each can hold 1 MiB, and a user's pipes get 64 MiB by default.
pub const MAX_PIPES: usize = 16;

/// One TLS record with its framing, and what a shard takes from a socket at once.
pub const TLS_RECORD_BYTES: usize = 16 * KIB + 256;
pub const TLS_RECEIVE_BYTES: usize = 128 * KIB;
