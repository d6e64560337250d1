//! Logins, rights and quotas.

use std::time::Duration;

use super::MIB;

// Logins

/// Threads for handshakes and logins. With two, one may wait for an identity provider.
pub const MIN_LOGIN_THREADS: usize = 2;
pub const SHARDS_PER_LOGIN_THREAD: usize = 4;

/// Those threads share the shards' CPUs, and get about a quarter of a busy one.
pub const LOGIN_NICENESS: i32 = 5;

/// For a shard's frames of logins that are larger than an inbox. Strangers can use up only this.
pub const LOGIN_FRAME_BYTES: usize = MIB;

/// How long such a frame may take while others wait for that memory.
pub const LOGIN_STALL_LIMIT: Duration = Duration::from_secs(1);

/// Tokens that name unknown keys cause at most one request to the identity provider in this time.
pub const KEY_SET_PAUSE: Duration = Duration::from_secs(5);

/// Kafka's tools draw 26.
pub const MAX_SALT_BYTES: usize = 256;

// Rights, and the audit log

/// What a cached decision takes beside its name, and what a shard's may take before it starts anew.
pub const DECISION_BYTES: usize = 48;
pub const MAX_DECISIONS_BYTES: usize = 4 * MIB;

/// Each filter of a DeleteAcls is compared with every ACL.
pub const MAX_ACL_FILTERS: usize = 1_000;

/// Of a client's text in one line of the audit log. It fits any topic's name.
pub const MAX_AUDITED_CHARS: usize = 256;

/// For each thread. Clients must not be able to fill the disk with denials.
pub const MAX_AUDITED_REFUSALS_PER_SECOND: u32 = 100;

// Quotas

/// Clients choose their ids freely. Further ones share a bucket with all that have the same rate.
pub const MAX_QUOTA_BUCKETS: usize = 100_000;

/// Between sweeps for the buckets that nobody uses and that owe nothing.
pub const QUOTA_SWEEP_PAUSE: Duration = Duration::from_secs(10);

/// How soon a paused connection sees that the quotas have changed.
pub const QUOTA_CHECK_INTERVAL: Duration = Duration::from_secs(1);
