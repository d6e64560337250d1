//! The admin listener and its console.

use std::time::Duration;

use super::{KIB, MIB};

/// Enough for several probes beside the console's share. Each takes a descriptor that a client
/// could have had.
pub const MAX_ADMIN_CONNECTIONS: usize = 24;

/// How long one admin connection may hold its place. It covers a request, a page and its sending.
pub const ADMIN_CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);

/// For a TLS handshake, for a request's head, and for its body. Browsers connect on a guess, and
/// may never send anything.
pub const ADMIN_REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// While others wait for a place, a connection that is not being worked for keeps its own this
/// long: a few round trips, and well below the second that Kubernetes gives a probe.
pub const ADMIN_CONNECTION_GRACE: Duration = Duration::from_millis(250);

/// The most that is buffered for one admin request.
pub const MAX_ADMIN_REQUEST_BYTES: usize = 16 * KIB;

// The console's work

/// The requests that are being answered or wait for a turn. The other places stay free for probes.
pub const MAX_CONSOLE_REQUESTS: usize = MAX_ADMIN_CONNECTIONS / 2;

/// The pages that are made at once. Each holds its own client, and that client's answers.
pub const CONSOLE_TURNS: usize = 2;

/// The console's runtime, and its clients' connections to this node. Those to other nodes fit in
/// the share for links.
pub const CONSOLE_DESCRIPTORS: usize = 4 + 2 * CONSOLE_TURNS;

/// For one page, with the wait for its turn.
pub const CONSOLE_PAGE_TIMEOUT: Duration = Duration::from_secs(10);

/// For one call of the SDK. A page outlasts a few that fail, and can say what is missing.
pub const CONSOLE_CALL_TIMEOUT: Duration = Duration::from_secs(3);

/// The console's thread shares the shards' CPUs, and gets about a tenth of a busy one.
pub const CONSOLE_NICENESS: i32 = 10;

/// The groups of a list whose lag is sought at once. Each is several requests.
pub const CONSOLE_LAGS_AT_ONCE: usize = 4;

// The console's logins

/// A login form with the longest user name and a long password, all of it percent-encoded.
pub const MAX_CONSOLE_FORM_BYTES: usize = 8 * KIB;

/// The logins that are checked or paused at once. Each must be from another address.
pub const MAX_CONSOLE_LOGINS: usize = 4;

/// A failed login keeps its place this long, which bounds how fast passwords can be guessed.
pub const CONSOLE_LOGIN_PAUSE: Duration = Duration::from_secs(1);

/// More than a node has operators. Each session holds a name and a password.
pub const MAX_CONSOLE_SESSIONS: usize = 256;

/// So that one user's logins do not push out the sessions of others.
pub const MAX_CONSOLE_SESSIONS_PER_USER: usize = 8;

/// A working day.
pub const CONSOLE_SESSION_LIFETIME: Duration = Duration::from_secs(8 * 3600);

/// The plots ask every second. Their visitor's password and rights are checked this often.
pub const CONSOLE_RECHECK_INTERVAL: Duration = Duration::from_secs(5);

// What the console shows

/// The rows of a list on one page.
pub const CONSOLE_ROWS: usize = 50;

/// The records on one page.
pub const CONSOLE_RECORDS: usize = 25;

/// What is shown of a name or a message. The longest topic name fits, and a message about it.
pub const CONSOLE_TEXT_BYTES: usize = 512;

/// A longer name gets no link, which would not fit [`MAX_ADMIN_REQUEST_BYTES`].
pub const MAX_CONSOLE_LINKED_BYTES: usize = 2 * KIB;

/// What a list shows of a record's key, of its value, and of all its headers. Marked-up bytes grow
/// up to twentyfold.
pub const CONSOLE_LISTED_FIELD_BYTES: usize = KIB;

/// The same for a record that is shown alone.
pub const CONSOLE_SINGLE_FIELD_BYTES: usize = 64 * KIB;

/// What a header counts as beside its bytes, so that empty ones are bounded too.
pub const CONSOLE_HEADER_BYTES: usize = 16;

/// Deeper JSON is indented no further, since the spaces would grow with the square of its size.
pub const MAX_CONSOLE_INDENTS: usize = 12;

/// What one fetch asks for. A larger batch still comes whole.
pub const CONSOLE_FETCH_BYTES: usize = MIB;

/// A batch of the default maximum size at a high ratio. A larger one is named, and not shown.
pub const MAX_CONSOLE_DECOMPRESSED_BYTES: usize = 16 * MIB;

/// What a page fetches and decompresses in all: enough for its records at the default maximum size.
pub const CONSOLE_SCAN_BYTES: usize = 32 * MIB;

/// How much further back each look goes for the records before an offset, where compaction has left
/// gaps. A million empty offsets take eight looks.
pub const CONSOLE_SCAN_GROWTH: i64 = 4;
