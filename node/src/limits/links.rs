//! The links between nodes.

use std::time::Duration;

use super::{KIB, MIB};

// Control links

/// The links in each direction: two for every member.
pub const MAX_PEER_LINKS: usize = 2 * corelog_coordination::limits::MAX_MEMBERS;

/// Connections to the peer port that have not said who they are. Further ones wait in the backlog.
pub const MAX_PEER_HANDSHAKES: usize = 64;

/// The least time for a connection and its Hellos, however short the session.
pub const MIN_PEER_PATIENCE: Duration = Duration::from_millis(500);

/// A link with nothing to send for this long is closed.
pub const PEER_IDLE: Duration = Duration::from_secs(30);

/// What waits for one link: twice the entries that Raft keeps in flight. More is dropped.
pub const PEER_QUEUE_BYTES: usize = 8 * MIB;

/// The least that a waiting message counts as.
pub const PEER_MESSAGE_BYTES: usize = 2 * KIB;

/// Far above a charter of the most voters. It is all that a node of another cluster can send.
pub const MAX_LIVENESS_FRAME_BYTES: usize = 256 * KIB;

/// The messages of each kind of link that wait for the machine.
pub const MAX_QUEUED_ARRIVALS: usize = 64;

// Data links

/// The links from peers that one shard takes: one from each shard of each peer, shared out.
pub const MAX_DATA_LINKS: usize = 1024;

/// A link's frames of up to this size are received together. Larger ones get their own buffers.
pub const LINK_INBOX_BYTES: usize = 16 * KIB;

/// A link on which bytes wait for this long is given up. TCP's own retries grow so far apart that
/// it would stay silent long after the network had healed.
pub const LINK_PATIENCE: Duration = Duration::from_secs(5);

/// How long a peer may take to accept a data link, and again to answer its Hello.
pub const DIAL_PATIENCE: Duration = Duration::from_secs(1);

/// The pause before a data link is tried again, doubling to the second figure.
pub const DIAL_BACKOFF: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(1));

/// After this long, what a peer has not taken of a frame is copied. Its slices would keep whole
/// requests and their memory, and a frozen follower would hold up producers.
pub const LINK_COPY_AFTER: Duration = Duration::from_millis(50);
