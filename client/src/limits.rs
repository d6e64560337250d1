//! The client's bounds, and the defaults of its timeouts.

use std::time::Duration;

/// For resolving a name, connecting, and agreeing on versions.
pub const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// As Java's `request.timeout.ms`.
pub const DEFAULT_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Longer timeouts are lowered to this, the most that the protocol's milliseconds can express.
pub const MAX_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);

/// The pause before a first retry. Each further one doubles it, up to [`MAX_BACKOFF`].
pub const MIN_BACKOFF: Duration = Duration::from_millis(20);

/// Short enough that a failover of under a second is not slept through twice.
pub const MAX_BACKOFF: Duration = Duration::from_millis(500);

/// How long an admin call waits for every broker to learn of its change. It takes milliseconds,
/// unless a broker hangs.
pub const MAX_SETTLING: Duration = Duration::from_secs(10);

/// The partitions or topics in one request of an admin call. Kafka's controller takes up to 10,000.
pub const MAX_ADMIN_ITEMS: usize = 1000;

/// The head start that an address gets before the next one is tried beside it.
pub const CONNECT_STAGGER: Duration = Duration::from_millis(100);

/// After this much silence from a broker, another is asked too. Far above a healthy broker's time
/// for metadata, and about as long as a quick failover.
pub const SUSPECT_AFTER: Duration = Duration::from_secs(1);

/// Above any fetch that a broker's defaults allow (55 MiB, or one batch of up to 100 MiB).
pub const MAX_RESPONSE_BYTES: usize = 512 << 20;

/// What one read asks for while the size of the next response is unknown.
pub const READ_BYTES: usize = 16 << 10;

/// The buffers of large responses that a connection keeps for reuse: fresh pages cost more than the
/// copy into them.
pub const POOLED_BUFFERS: usize = 4;

/// A larger buffer is not kept.
pub const MAX_POOLED_BUFFER_BYTES: usize = 32 << 20;

/// The pieces of queued requests that go into one write.
pub const MAX_WRITE_PIECES: usize = 128;

/// The share of a login's session after which the client logs in again, as Kafka's own do.
pub const SESSION_USED: f64 = 0.85;

/// What a TLS connection reads from its socket at once. rustls holds back as much of what is written.
pub const TLS_BUFFER_BYTES: usize = 64 << 10;

/// A file or a response with keys or settings. A system's whole list of authorities is a fifth of it.
#[cfg(feature = "tls")]
pub const MAX_STORE_BYTES: u64 = 1 << 20;

/// For a token or a key set. Logins wait for it.
#[cfg(feature = "internals")]
pub const IDENTITY_PROVIDER_TIMEOUT: Duration = Duration::from_secs(5);

/// A tool uses one token for the logins within this time, which is far less than any token lasts.
#[cfg(feature = "internals")]
pub const TOKEN_REUSE: Duration = Duration::from_secs(1);
