//! Every bound of this crate, with its reason.

/// Kafka's limit, so that a topic can be mirrored in either direction.
pub const MAX_TOPIC_NAME_BYTES: usize = 249;

/// Kafka's limit. One request becomes one entry of the metadata log, which this keeps small.
pub const MAX_PARTITIONS_PER_REQUEST: usize = 10_000;

/// Kafka's limit on the records of one request, which here too is one entry of the metadata log.
pub const MAX_ALTERED_TOPICS: usize = 10_000;

/// Every replica costs memory on its node, and a share of every full Metadata answer.
pub const MAX_PARTITIONS_PER_NODE: usize = 100_000;

/// Every node hears of every other, and placing a replica weighs them all.
pub const MAX_NODES: usize = 1_000;

/// Removed nodes whose pending removals are kept for their return. Most never return, so the
/// earliest make way.
pub const MAX_DEPARTED_NODES: usize = 100;

/// Those removals together, unless all are the latest node's: about 5 MB of every snapshot.
pub const MAX_DEPARTED_REMOVALS: usize = 2 * MAX_PARTITIONS_PER_NODE;

/// A node's addresses or rack. It fits several listeners with the longest host names.
pub const MAX_NODE_STRING_BYTES: usize = 2048;

/// Every node holds all of these in memory, and one answer may list them all.
pub const MAX_ACLS: usize = 200_000;
pub const MAX_USERS: usize = 100_000;
pub const MAX_QUOTAS: usize = 100_000;

/// Each login costs a hash for each. The tools that make credentials have a few between them.
pub const MAX_DECOY_SHAPES: usize = 32;

/// The name in an ACL. A longer group id is covered by an ACL for its beginning.
pub const MAX_RESOURCE_NAME_BYTES: usize = 1_024;

/// It fits the subject of a certificate.
pub const MAX_USER_NAME_BYTES: usize = 1_024;
pub const MAX_PRINCIPAL_BYTES: usize = "User:".len() + MAX_USER_NAME_BYTES;

/// With these two, a cluster of three nodes or more takes writes while one node is away, and loses
/// nothing with one disk.
pub const DEFAULT_REPLICAS: usize = 3;
pub const DEFAULT_MIN_IN_SYNC: usize = 2;

/// Each change of leader sends a partition's clients back to Metadata, so they return in batches.
pub const MAX_RETURNED_LEADERS: usize = 1_000;

/// The partitions that the log names for one change. A lost disk can strike all of a node's at once.
pub const MAX_LOSS_WARNINGS: usize = 20;

/// A rebalance is planned in passes over all partitions. Any pass's result is valid.
pub const MAX_REBALANCE_PASSES: usize = 8;

/// More voters make every decision slower, and survive nothing that is likely.
pub const MAX_VOTERS: usize = 9;

/// Every node, and a former self for each voter that is being replaced.
pub const MAX_MEMBERS: usize = MAX_NODES + MAX_VOTERS;

/// One piece of a snapshot, and one message of entries unless a single entry is larger.
pub const METADATA_CHUNK_BYTES: usize = 256 << 10;

/// Messages of entries on their way to one member.
pub const MAX_APPENDS_IN_FLIGHT: usize = 16;

/// What an entry of the metadata log costs beyond its data.
pub const ENTRY_OVERHEAD_BYTES: usize = 64;

/// An admin command's records, which must fit in one frame of the peer protocol.
pub const MAX_DECISION_BYTES: usize = 8 << 20;

/// A snapshot is put together in memory. This is many times that of a million partitions.
pub const MAX_SNAPSHOT_BYTES: u64 = 1 << 30;

/// A member whose disk is this many writes behind stops listening to Raft until it catches up.
pub const MAX_UNSYNCED_WRITES: u64 = 256;

/// Messages that wait for a write. Further ones are dropped, as the network might have.
pub const MAX_HELD_MESSAGES: usize = 1_024;

/// Admin commands that the controller has not answered. Further ones are refused.
pub const MAX_OPEN_COMMANDS: usize = 1_024;

/// Leases that wait for the quorum's word: every node's, for as long as a controller lasts without.
pub const MAX_UNCONFIRMED_LEASES: usize = 10 * MAX_NODES;

/// Leases that wait for a node's image. Older ones have run out.
pub const MAX_WAITING_LEASES: usize = 16;

/// The partitions in one request of a node to the controller. The rest go in the next.
pub const MAX_PARTITIONS_PER_REPORT: usize = 10_000;

/// One synced write serves this many new producers. A restart wastes at most one block.
pub const PRODUCER_ID_BLOCK: i64 = 1_000;

/// The groups of one coordinator. ListGroups walks them all in one call.
pub const MAX_GROUPS: usize = 10_000;

/// A rebalance touches every member in one call, and a classic generation is one record.
pub const MAX_GROUP_MEMBERS: usize = 10_000;

/// One coordinator's members, subscriptions and assignments. It fits a group of the most members,
/// or one that reads every partition of a full node.
pub const MAX_MEMBERSHIP_BYTES: usize = 32 << 20;

/// One coordinator's committed offsets: about 200,000 with names of ordinary length.
pub const MAX_OFFSETS_BYTES: usize = 32 << 20;

/// What a member costs beyond its strings: its entries in the tables, and its timers.
pub const MEMBER_OVERHEAD_BYTES: usize = 512;

/// What an offset costs beyond its strings, in a tree whose nodes are half full.
pub const OFFSET_OVERHEAD_BYTES: usize = 128;

/// What a subscribed topic costs beyond its name.
pub const TOPIC_NAME_OVERHEAD_BYTES: usize = 48;

/// What a partition costs in a member's target, and again while the member holds it.
pub const ASSIGNED_PARTITION_BYTES: usize = 64;

/// Record keys, and answers in old versions, give a string's length in 16 bits.
pub const MAX_GROUP_STRING_BYTES: usize = i16::MAX as usize;

/// Clients offer a handful. Each join compares them with one another.
pub const MAX_PROTOCOLS_PER_MEMBER: usize = 64;

/// A node cannot have more topics.
pub const MAX_SUBSCRIBED_TOPICS: usize = MAX_PARTITIONS_PER_NODE;

/// Kafka's limit on a new member's first join, which clears out those whose client gave up.
pub const NEW_MEMBER_TIMEOUT_MS: i32 = 5 * 60 * 1_000;

/// A member that waits for partitions asks this often, so that they do not lie idle for a whole
/// heartbeat interval after their last owner gave them up.
pub const WAITING_HEARTBEAT_INTERVAL_MS: i32 = 500;

/// Fits a list of a hundred topics.
pub const MAX_REGEX_BYTES: usize = 4 << 10;

/// The memory for compiling a regular expression, which also bounds the time.
pub const MAX_REGEX_BUILD_BYTES: usize = 256 << 10;

/// A compiled regular expression. It lives for one call.
pub const MAX_REGEX_TABLE_BYTES: usize = 2 << 20;

/// Members, topics and partitions that are assigned in about a millisecond, with no pause after.
pub const FREE_ASSIGNMENT_WORK: usize = 5_000;

/// Beyond that, a group pauses a millisecond for this many: about a twentieth of its shard.
pub const ASSIGNMENT_WORK_PER_MS: usize = 200;

/// Members with different subscriptions are evened out in rounds. Any round's result is valid.
pub const MAX_BALANCING_ROUNDS: usize = 10;

/// Pairs of a member and a set of topics that an assignor weighs. One regular expression can put
/// every member in every set. Beyond this the assignment is complete, but may be less even.
pub const MAX_POOL_MEMBERSHIPS: usize = 100_000;

/// Many sessions can end at once. The rest wait for the next call, so that the shard can yield.
pub const MAX_TIMERS_PER_CALL: usize = 256;

/// How many offsets one call looks at for expiry, in whole groups: about a millisecond's worth.
pub const MAX_SWEEP_WORK_PER_CALL: usize = 16_384;

/// What one partition may have on its way to a follower or unsynced there: 4 ms at 1 GB/s.
pub const REPLICA_CREDIT_BYTES: u32 = 4 << 20;

/// One read for a follower. Several fit in its credit, so that reading and syncing overlap.
pub const REPLICA_READ_BYTES: u32 = 1 << 20;

/// How often the wait for a silent replica doubles. More would slow the recovery from a loss.
pub const MAX_RETRY_DOUBLINGS: u8 = 3;

/// The offsets of one transaction at one group coordinator. They are one record.
pub const MAX_PENDING_OFFSETS_BYTES: usize = 1 << 20;

/// How long a group coordinator remembers that a transaction has ended. A commit that was let into
/// it is at most a few seconds behind.
pub const ENDED_OFFSETS_MS: i64 = 10 * 60_000;

/// The transactional ids of one coordinator, with their partitions.
pub const MAX_TRANSACTIONS_BYTES: usize = 32 << 20;

/// What an id, one of its topics, and one of its partitions take in memory beside their names.
pub const TRANSACTION_OVERHEAD_BYTES: (usize, usize, usize) = (512, 128, 16);

/// How long a request waits for the markers of its producer's last transaction. It then gets
/// `CONCURRENT_TRANSACTIONS`, which clients retry.
pub const MARKERS_PATIENCE_MS: i64 = 1_000;

/// A producer has one request at its coordinator, and one from each node that it writes to.
pub const MAX_WAITING_STEPS: usize = 256;

/// The transactions that may be open in one partition.
pub const MAX_OPEN_TRANSACTIONS: usize = 4_096;

/// The producers whose last marker a partition remembers. Every checkpoint stores them all.
pub const MAX_ENDED_PRODUCERS: usize = 8_192;

/// The aborted transactions in one partition, beyond which it takes no new transaction. Each takes
/// 32 bytes of memory, and about half as many in every checkpoint.
pub const MAX_ABORTED_TRANSACTIONS: usize = 1 << 20;

/// More changes of one partition, or starts of nodes, than a survivor can have missed. Epochs have
/// room for 2,000 such gaps, and a charter's name for far fewer recoveries.
pub(crate) const RECOVERY_EPOCH_GAP: i32 = 1_000_000;

/// The same for producer ids: a billion blocks of them.
pub(crate) const RECOVERY_PRODUCER_ID_GAP: i64 = 1_000_000_000_000;
