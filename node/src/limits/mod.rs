//! Every bound of this crate, with its reason.

mod admin;
mod metrics;

use std::time::Duration;

pub use self::admin::*;
pub use self::metrics::*;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

// Settings

/// Far above any real properties file. It stops `--config` from reading a device for ever.
pub const MAX_CONFIG_FILE_BYTES: usize = MIB;

/// Fits the longest path. Topic settings are kept in memory and in every metadata snapshot.
pub const MAX_SETTING_VALUE_BYTES: usize = 4 * KIB;

/// How much of a bad name or value a message repeats.
pub const MAX_QUOTED_CHARS: usize = 200;

/// The longest name that DNS allows.
pub const MAX_HOST_NAME_BYTES: usize = 253;

/// Stands for "never", and can still be added to an `Instant`.
pub const MAX_IDLE: Duration = Duration::from_secs(i32::MAX as u64);

/// The most that `max.message.bytes` counts as. A batch must fit one frame between nodes.
pub const MAX_MESSAGE_BYTES: usize = corelog_wire::limits::MAX_PEER_PAYLOAD_BYTES / 2;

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

// The host

/// As many CPUs as an affinity mask can name.
pub const MAX_SHARDS: usize = 1024;

/// A shard's rings and registered buffers count against the limit on locked memory.
pub const LOCKED_BYTES_PER_SHARD: u64 = MIB as u64;

/// The default budget is this fraction of memory. The rest is for the page cache, which splice
/// reads through, and for whatever else the machine runs.
pub const DEFAULT_MEMORY_DIVISOR: u64 = 4;

/// More buffers than this do not make a shard faster.
pub const MAX_DEFAULT_MEMORY_BYTES_PER_SHARD: u64 = 512 * MIB as u64;

/// With less, the largest requests of default clients could not be served.
pub const MIN_MEMORY_BYTES: u64 = 32 * MIB as u64;

/// How often a busy shard looks at the process's resident memory. A look takes microseconds.
pub const RESIDENT_CHECK_INTERVAL: Duration = Duration::from_millis(2);

/// Above the budget, freed memory is given back each time the process has grown by this fraction
/// of the budget. So a node whose groups and partitions keep it there does not purge all the time.
pub const PURGE_STEP_DIVISOR: u64 = 32;

/// A killed node holds its lock until its last write has landed, which takes a moment.
pub const LOCK_PATIENCE: Duration = Duration::from_secs(3);

/// Short enough that a restart after a kill is not noticeably delayed.
pub const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// Descriptors that no shard or connection may take: the logs, the listeners, the metadata, and
/// the connections of the admin listener and its console.
pub const NODE_DESCRIPTORS: usize = 28 + MAX_ADMIN_CONNECTIONS + CONSOLE_DESCRIPTORS;

/// A node with a peer port keeps this fraction of its descriptors from clients and files, for links.
pub const PEER_DESCRIPTORS_DIVISOR: u64 = 8;

/// With fewer, a shard would have no room for files and connections beside its own rings.
pub const MIN_DESCRIPTORS_PER_SHARD: usize = 48;

/// The journals take at most this fraction of the disk, and their reserves as much again.
pub const JOURNALS_DISK_DIVISOR: u64 = 8;

/// How much larger a flush the journal takes while the disk is idle. With the default crossover
/// this covers the largest request of a default client.
pub const IDLE_CROSSOVER_FACTOR: usize = 4;

/// The least that `journal.bytes` allows.
pub const MIN_JOURNAL_BYTES: u64 = MIB as u64;

/// What a start is expected to read for one partition beside its journal entries: both copies of
/// its checkpoint, once for the replay and once for its owner. Very many producers or segments in
/// one partition make a checkpoint larger.
pub const CHECKPOINT_READ_BYTES: u64 = 64 * KIB as u64;

// Connections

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

/// A warning about a state that lasts is not logged more often.
pub const REPEAT_WARNING_AFTER: Duration = Duration::from_secs(60);

// Requests

/// A batch that decompresses to more leaves the shard. This much takes gzip about 3 ms.
pub const MAX_INLINE_DECOMPRESSED_BYTES: usize = MIB;

/// A batch with more is recompressed off the shard. This much takes gzip about 2 ms.
pub const MAX_INLINE_RECOMPRESSED_BYTES: usize = 64 * KIB;

/// A shard's recompressed batches that are not in the log yet: several of the default maximum.
pub const RECOMPRESSED_BYTES: usize = 8 * MIB;

/// The memory for one answer to DescribeConfigs. It fits about 10,000 topics.
pub const MAX_DESCRIBED_SETTINGS_BYTES: usize = 64 * MIB;

/// The records in one fetch response: the first figure when memory is short, and at most the
/// second. A client that asked for more fetches again.
pub const FETCH_RESPONSE_BYTES: (usize, usize) = (256 * KIB, 16 * MIB);

/// However many owners a fetch has, each may read this much: a default client's limit for a partition.
pub const FETCH_SHARE_BYTES: usize = MIB;

/// An owner that has this much for a fetch stops at the first batch that does not fit. With less it
/// looks for smaller ones in the other partitions, as Kafka does.
pub const NEARLY_FULL_FETCH_BYTES: usize = 128 * KIB;

/// What a fetch may read however many others are reading: a batch of the default maximum.
pub const READ_TURN_BYTES: usize = MIB;

/// So many fetches of a shard may read at once, however small the budget or large the batches.
pub const MIN_READ_TURNS: usize = 2;

/// What a partition of a fetch is counted as, against the shard's memory for sessions.
pub const SESSION_PARTITION_BYTES: usize = 256;

/// The pause between two looks at a replica for which something rare waits, doubling to the second
/// figure: a deletion of records, or a coordinator that cannot load or answer yet.
pub const REPLICA_POLL_BACKOFF: (Duration, Duration) =
    (Duration::from_millis(1), Duration::from_millis(50));

/// The reassignments or elections of one request that the controller decides at a time. It sends
/// no heartbeat meanwhile.
pub const MAX_ITEMS_PER_COMMAND: usize = 1000;

/// The longest that AddRaftVoter waits for the node to catch up, whatever the request allows.
pub const MAX_PROMOTION_WAIT: Duration = Duration::from_secs(60);

/// How often a change of voters asks the controller who has answered, and who votes.
pub const QUORUM_CHECK_INTERVAL: Duration = Duration::from_millis(50);

// Groups

/// The least that a partition takes in an offset commit. A commit is counted by its size.
pub const COMMIT_BYTES_PER_PARTITION: usize = 14;

/// The groups of one request that are with their coordinators at once: enough to share a sync.
pub const MAX_QUESTIONS_IN_FLIGHT: usize = 256;

/// The states and types in one ListGroups. Every coordinator gets a copy, and there are about ten.
pub const MAX_GROUP_FILTERS: usize = 256;

/// A coordinator takes no requests while this much waits for its next write. It is below the
/// smallest segment and consumers' default fetch, so its batches are ordinary ones.
pub const COORDINATOR_BATCH_BYTES: usize = 512 * KIB;

/// The coordinators that a shard loads at once, each with one read's memory.
pub const CONCURRENT_COORDINATOR_LOADS: usize = 4;

/// One read of a load. It is as much as the store reads ahead.
pub const COORDINATOR_LOAD_READ_BYTES: usize = MIB;

/// Requests wait this long for a load before they are refused. Most loads end sooner than a client
/// would retry.
pub const COORDINATOR_LOAD_PATIENCE: Duration = Duration::from_secs(1);

/// A coordinator whose lease has run out keeps its state, and lets requests wait, for this long.
/// So a late renewal costs no load.
pub const COORDINATOR_LEASE_PATIENCE: Duration = Duration::from_millis(500);

/// How long a coordinator's write may wait for its replicas: Kafka's `offsets.commit.timeout.ms`.
pub const COORDINATOR_WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// The pause before a coordinator that failed is loaded again, doubling to the second figure.
pub const COORDINATOR_RELOAD_BACKOFF: (Duration, Duration) =
    (Duration::from_millis(100), Duration::from_secs(10));

/// The producers after which a shard refuses the other partitions of one DescribeProducers: eight
/// partitions that are as full as can be.
pub const MAX_DESCRIBED_PRODUCERS: usize = 1 << 16;

// Cleaning

/// The partitions of a shard whose log start one round or request moves at a time. Each writes a
/// checkpoint, and the rest of the disk's queue stays free for produces.
pub const CONCURRENT_RETENTIONS: usize = 8;

/// As in Kafka. A node that restarts often must still get to apply retention.
pub const FIRST_RETENTION_WITHIN: Duration = Duration::from_secs(30);

/// The least pause between two looks for cleaning to do, so that no setting makes a shard spin.
pub const MIN_CLEANING_PAUSE: Duration = Duration::from_millis(10);

/// An accept fails at once while descriptors are short, so it must not be retried at once.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

// The control thread

/// Commands that wait for the control thread. At the bound, their senders wait.
pub const MAX_QUEUED_COMMANDS: usize = 64;

/// A node's commands that are with the controller, or wait for one.
pub const MAX_OPEN_REQUESTS: usize = 64;

/// A command waits this many sessions for a controller, which covers a few elections.
pub const FORWARD_SESSIONS: u32 = 5;

/// How long a controller that stays in office may take over a command. Clients wait as long.
pub const FORWARD_TIMEOUT: Duration = Duration::from_secs(30);

/// The commands whose repeats a controller knows as such. It is as many as may be open there.
pub const REMEMBERED_REQUESTS: usize = corelog_coordination::limits::MAX_OPEN_COMMANDS;

/// A response up to this size is kept for a repeat. If a larger one is lost, its request times out.
pub const REMEMBERED_RESPONSE_BYTES: usize = 4 * KIB;

/// A node with no peer port keeps its timers for this many heartbeats after an input, and then
/// sleeps. Anything that needs no write is done within a few.
pub const LONE_TICKS: u32 = 32;

/// A node says what it waits for after the first figure, and then at the second's intervals.
pub const WAITING_NOTICE_INTERVALS: (Duration, Duration) =
    (Duration::from_secs(2), Duration::from_secs(10));

/// After its handover a node answers for this long. It covers a client's pause before a retry.
pub const STOP_LINGER: Duration = Duration::from_millis(250);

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

// The metadata log

/// The entries that a small snapshot may gather behind it. A larger one may gather its own size, so
/// that writing snapshots stays a bounded share of the writes.
pub const METADATA_TRIM_BYTES: usize = 256 * KIB;

/// Likewise for the frames behind a file's base, each of which takes whole blocks. This much room is
/// kept for them.
pub const METADATA_FRAMES_BYTES: u64 = MIB as u64;

/// Set aside for each partition beyond its first size, so that a start never needs more room. Its
/// two epochs can grow by four bytes each, and the entry of a start adds its index.
pub const METADATA_PARTITION_SLACK_BYTES: u64 = 10;

/// The log's files grow by this much at a time, so that most creates allocate nothing.
pub const METADATA_GROWTH_BYTES: u64 = 256 * KIB as u64;

/// The most that a snapshot may hold, which bounds what a start reads. It is several times what
/// the most partitions take when each is a topic with the longest name.
pub const MAX_METADATA_BYTES: u64 = 128 * MIB as u64;

// The doctor

/// The most that is read of a file in /proc or /sys. It fits the mounts of a busy container host.
pub const MAX_KERNEL_FILE_BYTES: u64 = 16 * MIB as u64;

/// Far more than a partition under RAID under encryption under LVM.
pub const MAX_DEVICE_LAYERS: usize = 16;

/// The most that sysfs gives or takes.
pub const MAX_KNOB_VALUE_BYTES: usize = 4 * KIB;

/// Several times the earlier values of every knob on the most CPUs.
pub const MAX_UNDO_FILE_BYTES: u64 = 16 * MIB as u64;

/// The commands that are printed for one item. Its JSON has all of them.
pub const MAX_LISTED_KNOBS: usize = 4;

/// The file in which the disk is measured: a third of a second for a fast one.
pub const MEASURED_FILE_BYTES: u64 = 1024 * MIB as u64;

/// What stays free beside that file and `disk.reserve.bytes`, for a node that is writing meanwhile.
pub const MEASUREMENT_SPARE_BYTES: u64 = 1024 * MIB as u64;

/// No write, read or sync begins later than this after the first of its kind.
pub const MEASUREMENT_PHASE: Duration = Duration::from_secs(1);

/// The size of a write or read for the rates: a large flush, or the store's read-ahead.
pub const MEASURED_TRANSFER_BYTES: usize = MIB;

/// As many as `scripts/compare` keeps in flight for the machine's limits.
pub const MEASURED_TRANSFERS_AT_ONCE: usize = 8;

/// Enough to put 40 above the p99. Their blocks make whole transfers.
pub const MAX_MEASURED_SYNCS: usize = 4096;

// The command line

/// One read of standard input: what a pipe holds.
pub const INPUT_READ_BYTES: usize = 64 * KIB;

/// The largest record that `produce` sends unless it is told otherwise: about what topics allow.
pub const DEFAULT_RECORD_BYTES: u32 = MIB as u32;

/// The most that it can be told. A request has at most 100 MiB.
pub const MAX_RECORD_BYTES: u32 = 64 * MIB as u32;

/// The memory for records that await their acknowledgement, besides room for the largest.
pub const PRODUCER_BYTES: usize = 32 * MIB;

/// The lines that go from the reading thread to the producer at a time.
pub const MAX_CHUNK_LINES: usize = 1024;

/// The chunks that are read ahead of the producer.
pub const MAX_CHUNKS_READ_AHEAD: usize = 4;

/// The chunks whose records may await their acknowledgement: enough to keep many brokers busy.
pub const MAX_CHUNKS_IN_FLIGHT: usize = 256;

/// Output is written when this much has gathered, or no more records are at hand.
pub const OUTPUT_BYTES: usize = 256 * KIB;

/// How long a write may go on after Ctrl-C. Its reader may have stopped reading.
pub const INTERRUPTED_WRITE_GRACE: Duration = Duration::from_secs(1);

/// The partitions that `rebalance` and `decommission` copy at once, unless they are told otherwise.
/// More would share the same rate, and each would be done later.
pub const DEFAULT_MOVES_AT_ONCE: u16 = 8;

/// How often they look for what has finished. It bounds how fast empty partitions move.
pub const MOVE_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// How often `decommission` looks whether the node has stopped, which may take hours.
pub const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// How often they measure their progress, and print it if it has changed.
pub const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// How long a node's metadata may be taken to lag. A move that is missing for longer was cancelled.
pub const METADATA_LAG: Duration = Duration::from_secs(3);

/// How long a command waits for what it can do without: sizes, or the quorum of a `status`.
pub const DETAIL_PATIENCE: Duration = Duration::from_secs(3);

/// A member that the controller has not heard for this long is taken to have stopped. It is many
/// times the pause between two pings, corelog's or Kafka's.
pub const MAX_MEMBER_SILENCE: Duration = Duration::from_secs(2);

/// The troubled partitions that `status` lists for people. Its JSON has all of them.
pub const MAX_LISTED_PARTITIONS: usize = 50;

/// Every node's listeners are in the metadata, within `MAX_NODE_STRING_BYTES`.
pub const MAX_LISTENERS: usize = 6;
pub const MAX_LISTENER_NAME_BYTES: usize = 64;

/// Threads for handshakes and logins. With two, one may wait for an identity provider.
pub const MIN_LOGIN_THREADS: usize = 2;
pub const SHARDS_PER_LOGIN_THREAD: usize = 4;

/// Those threads share the shards' CPUs, and get about a quarter of a busy one.
pub const LOGIN_NICENESS: i32 = 5;

/// Tokens that name unknown keys cause at most one request to the identity provider in this time.
pub const KEY_SET_PAUSE: Duration = Duration::from_secs(5);

/// Of a client's text in one line of the audit log. It fits any topic's name.
pub const MAX_AUDITED_CHARS: usize = 256;

/// For each thread. Clients must not be able to fill the disk with denials.
pub const MAX_AUDITED_REFUSALS_PER_SECOND: u32 = 100;

/// What a cached decision takes beside its name, and what a shard's may take before it starts anew.
pub const DECISION_BYTES: usize = 48;
pub const MAX_DECISIONS_BYTES: usize = 4 << 20;

/// Each filter of a DeleteAcls is compared with every ACL.
pub const MAX_ACL_FILTERS: usize = 1_000;

/// Kafka's tools draw 26.
pub const MAX_SALT_BYTES: usize = 256;

/// Clients choose their ids freely. Further ones share a bucket with all that have the same rate.
pub const MAX_QUOTA_BUCKETS: usize = 100_000;

/// Between sweeps for the buckets that nobody uses and that owe nothing.
pub const QUOTA_SWEEP_PAUSE: Duration = Duration::from_secs(10);

/// One TLS record with its framing, and what a shard takes from a socket at once.
pub const TLS_RECORD_BYTES: usize = (16 << 10) + 256;
pub const TLS_RECEIVE_BYTES: usize = 128 << 10;

/// How soon a paused connection sees that the quotas have changed.
pub const QUOTA_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// For a shard's frames of logins that are larger than an inbox. Strangers can use up only this.
pub const LOGIN_FRAME_BYTES: usize = 1 << 20;

/// How long such a frame may take while others wait for that memory.
pub const LOGIN_STALL_LIMIT: Duration = Duration::from_secs(1);

/// How long a node waits for another's answer about a transaction. It is above a coordinator's wait
/// for markers.
pub const CALL_PATIENCE: Duration = Duration::from_secs(2);

/// How soon it sees that the other has been fenced.
pub const CALL_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// The pause before markers that have not arrived are sent again, doubling to the second figure.
pub const MARKER_BACKOFF: (Duration, Duration) =
    (Duration::from_millis(10), Duration::from_millis(250));

/// The markers in one WriteTxnMarkers. Tools send one.
pub const MAX_MARKERS_PER_REQUEST: usize = 100;

/// What the pattern of a ListTransactions may compile to.
pub const MAX_ID_PATTERN_BYTES: usize = 16 * KIB;
