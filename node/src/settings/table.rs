//! The one table of settings. Validation, the answers to clients and the manual all come from it.

use corelog_coordination::limits::MAX_PARTITIONS_PER_REQUEST;

use super::kind::Kind::{Bool, Int, IntOrMinusOne, ListOf, OneOf, Ratio, Replicas, Text};
use super::setting::Effect::{Applied, DefaultOnly, Meaningless};
use super::setting::{Name, Setting, node, topic};
use crate::limits::MIN_MEMORY_BYTES;

const INT: i64 = i32::MAX as i64;
const LONG: i64 = i64::MAX;
const MIB: i64 = 1 << 20;
const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;
const RACK_AWARE: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";

pub fn rows() -> impl Iterator<Item = &'static Setting> {
    TABLE.iter().chain(super::security_table::rows())
}

pub static TABLE: &[Setting] = &[
    node(
        "node.id",
        Int(0, INT),
        "1",
        "This node's id. It is fixed at the first start of a data directory. Flag: `--node-id`.",
    )
    .with_synonyms(&[Name::of("broker.id")]),
    node(
        "log.dirs",
        Text("one directory"),
        "./corelog-data",
        "The data directory. It is made if it is missing. Flag: `--data-dir`.",
    )
    .with_synonyms(&[Name::of("log.dir")]),
    node(
        "listeners",
        Text("a list of NAME://HOST:PORT"),
        "PLAINTEXT://127.0.0.1:9092",
        "Where clients connect. NAME is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL, or is mapped to \
         one. An empty host is every IPv4 address, and port 0 is any free port. Flag: `--listen`.",
    ),
    node(
        "advertised.listeners",
        Text("a list of NAME://HOST:PORT"),
        "",
        "The address that each listener's clients are told. By default it is the bound address, or \
         the host name if that is a wildcard. Flag: `--advertise`.",
    ),
    node(
        "listener.security.protocol.map",
        Text("a list of NAME:PROTOCOL"),
        "",
        "The protocol of each listener that is not named after one.",
    ),
    node(
        "controller.listener.names",
        Text("a list of names"),
        "",
        "The listeners that are for other nodes. With voters, the first stands in for \
         `peer.listen`.",
    ),
    node(
        "process.roles",
        ListOf(&["broker", "controller"]),
        "broker,controller",
        "Every node is a broker. Without `controller`, it must not be among the voters.",
    ),
    node(
        "controller.quorum.voters",
        Text("a list of ID@HOST:PORT"),
        "",
        "The nodes that found the cluster, or through which to join it, with their peer addresses. \
         By default, this node alone. Flag: `--voters`.",
    ),
    node(
        "controller.quorum.bootstrap.servers",
        Text("a list of HOST:PORT"),
        "",
        "Without voters, it may name only this node's own controller listener.",
    ),
    node(
        "peer.listen",
        Text("HOST:PORT"),
        "",
        "The address for node-to-node traffic. By default, this node's entry among the voters. \
         With neither, no port is opened. Flag: `--peer-listen`.",
    ),
    node(
        "broker.session.timeout.ms",
        Int(70, 10 * MINUTE_MS),
        "700",
        "A node that is silent for this long is fenced. Heartbeats, leases and elections scale \
         with it. Give every node the same.",
    ),
    node(
        "replica.lag.time.max.ms",
        Int(1, INT),
        "30000",
        "A follower that has not caught up for this long leaves the in-sync set.",
    ),
    node(
        "replica.catch.up.bytes.per.second",
        Int(1, LONG),
        "104857600",
        "The most that a node sends to replicas that are not in sync.",
    ),
    node(
        "replica.selector.class",
        OneOf(&[RACK_AWARE]),
        RACK_AWARE,
        "A consumer that names its rack reads from an in-sync replica in that rack.",
    ),
    node(
        "admin.listen",
        Text("HOST:PORT"),
        "127.0.0.1:9644",
        "Serves `/health/live`, `/health/ready`, `/metrics` and the console. If the default \
         address is taken, the node warns and runs without it. Flag: `--admin-listen`.",
    ),
    node(
        "cores",
        Text("a list of CPUs and ranges, such as 0-3,8"),
        "",
        "One shard is pinned to each CPU listed, and a CPU may be listed twice. By default, as \
         many CPUs as the affinity mask and the cgroup's quota allow. Flag: `--cores`.",
    ),
    node(
        "broker.rack",
        Text("text"),
        "",
        "This node's rack. A partition's replicas are spread over racks.",
    ),
    node(
        "auto.create.topics.enable",
        Bool,
        "true",
        "Create a topic when a Metadata request asks for it.",
    ),
    node(
        "num.partitions",
        Int(1, MAX_PARTITIONS_PER_REQUEST as i64),
        "1",
        "The partitions of a topic that is created without a count.",
    ),
    node(
        "default.replication.factor",
        Int(1, i16::MAX as i64),
        "1",
        "The replicas of a topic that is created without a factor. Unless this is set, it is 3 \
         on a cluster of three nodes or more.",
    ),
    node("delete.topic.enable", Bool, "true", "Allow topics to be deleted."),
    node(
        "socket.request.max.bytes",
        Int(1, INT),
        "104857600",
        "The largest request. A larger one closes its connection.",
    ),
    node(
        "fetch.max.bytes",
        Int(1024, INT),
        "57671680",
        "The most record bytes in the answer to a fetch, unless its first batch is larger.",
    ),
    node(
        "max.request.partition.size.limit",
        Int(1, INT),
        "2000",
        "The most partitions in one answer to DescribeTopicPartitions.",
    ),
    node("max.connections", Int(0, INT), "2147483647", "The most client connections at one time."),
    node(
        "connections.max.idle.ms",
        IntOrMinusOne(1, LONG),
        "600000",
        "Close a connection that has been idle for this long. -1 is never.",
    ),
    node(
        "producer.id.expiration.ms",
        Int(1, INT),
        "86400000",
        "A partition forgets an idempotent producer that has not written to it for this long.",
    ),
    node(
        "memory.bytes",
        IntOrMinusOne(MIN_MEMORY_BYTES as i64, LONG),
        "-1",
        "The node's one budget for buffers. -1 is a quarter of the machine's or the cgroup's \
         memory, and at most 512 MiB per shard.",
    ),
    node(
        "tail.cache.bytes",
        IntOrMinusOne(0, LONG),
        "-1",
        "The recent records that each shard keeps in memory for fetches. -1 takes a share of \
         `memory.bytes`.",
    ),
    node("journal.bytes", Int(MIB, 1024 * MIB), "134217728", "The size of each shard's journal."),
    node(
        "journal.crossover.bytes",
        Int(4096, 2 * MIB),
        "131072",
        "A partition's flush of at least this size goes straight to its segment, and not \
         through the journal. While the disk is idle it must be four times this.",
    ),
    node(
        "fetch.splice.enable",
        Bool,
        "true",
        "Allow splice for records on disk. If false, they are always read with O_DIRECT and checked \
         before they are sent.",
    ),
    node(
        "disk.reserve.bytes",
        Int(0, LONG),
        "67108864",
        "The free space kept beyond what the journals' contents need. Produces are refused \
         below it.",
    ),
    node(
        "log.retention.check.interval.ms",
        Int(1, LONG),
        "300000",
        "How often expired segments and idle producers are looked for.",
    ),
    node(
        "log.cleaner.backoff.ms",
        Int(0, LONG),
        "15000",
        "How long a shard that has nothing to compact waits before it looks again.",
    ),
    node(
        "log.scrub.bytes.per.second",
        Int(0, LONG),
        "8388608",
        "How fast a node reads its logs in the background to find damage. 0 turns that off.",
    ),
    node(
        "log.scrub.interval.ms",
        Int(1, LONG),
        "86400000",
        "How often the logs are read through for damage.",
    ),
    node(
        "group.min.session.timeout.ms",
        Int(0, INT),
        "6000",
        "The shortest session that a member of a classic group may ask for.",
    ),
    node(
        "group.max.session.timeout.ms",
        Int(1, INT),
        "1800000",
        "The longest session that a member of a classic group may ask for.",
    ),
    node(
        "group.initial.rebalance.delay.ms",
        Int(0, INT),
        "3000",
        "How long an empty classic group waits for more members before its first rebalance.",
    ),
    node("group.max.size", Int(1, INT), "2147483647", "The most members in a classic group."),
    node(
        "group.consumer.session.timeout.ms",
        Int(1, INT),
        "45000",
        "Under the consumer protocol, a member that is silent for this long is removed.",
    ),
    node(
        "group.consumer.heartbeat.interval.ms",
        Int(1, INT),
        "5000",
        "How often such a member is told to send a heartbeat. It must be below the session.",
    ),
    node(
        "group.consumer.max.size",
        Int(1, INT),
        "2147483647",
        "The most members in a group of the consumer protocol.",
    ),
    node(
        "group.consumer.assignors",
        ListOf(&["uniform", "range"]),
        "uniform,range",
        "The assignors that members may ask for. The first is the default.",
    ),
    node(
        "group.consumer.migration.policy",
        Text("bidirectional, upgrade, downgrade or disabled"),
        "bidirectional",
        "Which way a group with members may change its protocol. Up is to the consumer protocol.",
    ),
    node(
        "offset.metadata.max.bytes",
        Int(0, INT),
        "4096",
        "The most metadata with one committed offset.",
    ),
    node(
        "offsets.retention.minutes",
        Int(1, INT),
        "10080",
        "How long offsets are kept once their group is empty or no longer reads their topic.",
    ),
    node(
        "offsets.retention.check.interval.ms",
        Int(1, LONG),
        "600000",
        "How often expired offsets are looked for.",
    ),
    node(
        "offsets.topic.num.partitions",
        Int(1, MAX_PARTITIONS_PER_REQUEST as i64),
        "50",
        "The partitions of `__consumer_offsets`. It counts only when the first group makes that topic.",
    ),
    node(
        "offsets.topic.replication.factor",
        Int(1, i16::MAX as i64),
        "3",
        "The replicas of `__consumer_offsets`. On a smaller cluster it has one on each node, and \
         gains more as nodes join.",
    ),
    node(
        "offsets.topic.segment.bytes",
        Int(MIB, INT),
        "104857600",
        "The `segment.bytes` that `__consumer_offsets` is made with.",
    ),
    node(
        "transaction.max.timeout.ms",
        Int(1, INT),
        "900000",
        "The longest timeout that a producer may choose for its transactions.",
    ),
    node(
        "transactional.id.expiration.ms",
        Int(1, INT),
        "604800000",
        "How long a transactional id is kept after its last transaction.",
    ),
    node(
        "transaction.state.log.num.partitions",
        Int(1, MAX_PARTITIONS_PER_REQUEST as i64),
        "50",
        "The partitions of `__transaction_state`. It counts only when the first producer makes that topic.",
    ),
    node(
        "transaction.state.log.replication.factor",
        Int(1, i16::MAX as i64),
        "3",
        "The replicas that `__transaction_state` is made with, or one on each node of a smaller \
         cluster. As nodes join, it gains as many as `offsets.topic.replication.factor` says.",
    ),
    node(
        "transaction.state.log.min.isr",
        Int(1, i16::MAX as i64),
        "2",
        "The `min.insync.replicas` that `__transaction_state` is made with. Unless it is given, that \
         topic has the same default as any other.",
    ),
    node(
        "transaction.state.log.segment.bytes",
        Int(MIB, INT),
        "104857600",
        "The `segment.bytes` that `__transaction_state` is made with.",
    ),
    topic(
        "flush.messages",
        Int(1, LONG),
        "1",
        Applied,
        "At 1, a produce is acknowledged only once it is synced. Above 1 it may be acknowledged \
         sooner, so a crash can lose acknowledged records; the node warns of that. Kafka's \
         default is never to sync.",
    )
    .with_synonyms(&[Name::of("log.flush.interval.messages")]),
    topic(
        "segment.bytes",
        Int(MIB, INT),
        "1073741824",
        Applied,
        "Begin a new segment at this size.",
    )
    .with_synonyms(&[Name::of("log.segment.bytes")]),
    topic("segment.ms", Int(1, LONG), "604800000", Applied, "Begin a new segment at this age.")
        .with_synonyms(&[Name::of("log.roll.ms"), Name::scaled("log.roll.hours", HOUR_MS)]),
    topic(
        "max.message.bytes",
        Int(0, INT),
        "1048588",
        Applied,
        "The largest batch, as it is sent. A value above 128 MiB counts as 128 MiB.",
    )
    .with_synonyms(&[Name::of("message.max.bytes")]),
    topic(
        "message.timestamp.type",
        OneOf(&["CreateTime", "LogAppendTime"]),
        "CreateTime",
        Applied,
        "Whether a record has the producer's time or the node's.",
    )
    .with_synonyms(&[Name::of("log.message.timestamp.type")]),
    topic(
        "message.timestamp.before.max.ms",
        Int(0, LONG),
        "9223372036854775807",
        Applied,
        "How far a producer's time may be behind the node's clock.",
    )
    .with_synonyms(&[Name::of("log.message.timestamp.before.max.ms")]),
    topic(
        "message.timestamp.after.max.ms",
        Int(0, LONG),
        "3600000",
        Applied,
        "How far a producer's time may be ahead of the node's clock.",
    )
    .with_synonyms(&[Name::of("log.message.timestamp.after.max.ms")]),
    topic(
        "min.insync.replicas",
        Int(1, INT),
        "1",
        Applied,
        "The in-sync replicas that a produce with `acks=all` needs. Unless this is set, it is 2 \
         with three replicas or more. The controller's default holds for the whole cluster.",
    )
    .with_synonyms(&[Name::of("min.insync.replicas")]),
    topic(
        "unclean.leader.election.enable",
        Bool,
        "false",
        Applied,
        "Let a replica that may lack acknowledged records lead when no other can. The \
         controller's default holds for the whole cluster.",
    )
    .with_synonyms(&[Name::of("unclean.leader.election.enable")]),
    topic(
        "cleanup.policy",
        ListOf(&["compact", "delete"]),
        "delete",
        Applied,
        "How old records go. With `compact`, a topic refuses records without a key.",
    )
    .with_synonyms(&[Name::of("log.cleanup.policy")]),
    topic(
        "retention.ms",
        Int(-1, LONG),
        "604800000",
        Applied,
        "The age at which records may be deleted. -1 is never.",
    )
    .with_synonyms(&[
        Name::of("log.retention.ms"),
        Name::scaled("log.retention.minutes", MINUTE_MS),
        Name::scaled("log.retention.hours", HOUR_MS),
    ]),
    topic(
        "retention.bytes",
        Int(i64::MIN, LONG),
        "-1",
        Applied,
        "The size above which a partition's oldest records may be deleted. -1 is no limit.",
    )
    .with_synonyms(&[Name::of("log.retention.bytes")]),
    topic(
        "delete.retention.ms",
        Int(0, LONG),
        "86400000",
        Applied,
        "How long compaction keeps a tombstone.",
    )
    .with_synonyms(&[Name::of("log.cleaner.delete.retention.ms")]),
    topic(
        "min.compaction.lag.ms",
        Int(0, LONG),
        "0",
        Applied,
        "The age below which a record is not compacted.",
    )
    .with_synonyms(&[Name::of("log.cleaner.min.compaction.lag.ms")]),
    topic(
        "max.compaction.lag.ms",
        Int(1, LONG),
        "9223372036854775807",
        Applied,
        "The age at which a record is due for compaction.",
    )
    .with_synonyms(&[Name::of("log.cleaner.max.compaction.lag.ms")]),
    topic(
        "min.cleanable.dirty.ratio",
        Ratio,
        "0.5",
        Applied,
        "The uncompacted share at which a partition is due for compaction.",
    )
    .with_synonyms(&[Name::of("log.cleaner.min.cleanable.ratio")]),
    topic(
        "compression.type",
        OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]),
        "producer",
        Applied,
        "The codec to store batches in. A batch in another is recompressed, and must fit \
         `max.message.bytes` both before and after.",
    )
    .with_synonyms(&[Name::of("compression.type")]),
    topic(
        "compression.gzip.level",
        IntOrMinusOne(1, 9),
        "-1",
        Applied,
        "The level for recompressing with gzip. -1 is 6, which is also the most for a batch \
         above 4 MiB.",
    )
    .with_synonyms(&[Name::of("compression.gzip.level")]),
    topic("compression.lz4.level", Int(1, 17), "9", Meaningless, "The node's lz4 has one level.")
        .with_synonyms(&[Name::of("compression.lz4.level")]),
    topic(
        "compression.zstd.level",
        Int(-131_072, 22),
        "3",
        Applied,
        "The level for recompressing with zstd. A batch above 4 MiB gets at most 3.",
    )
    .with_synonyms(&[Name::of("compression.zstd.level")]),
    topic(
        "flush.ms",
        Int(0, LONG),
        "9223372036854775807",
        Meaningless,
        "Every write starts at once.",
    )
    .with_synonyms(&[
        Name::of("log.flush.interval.ms"),
        Name::of("log.flush.scheduler.interval.ms"),
    ]),
    topic(
        "file.delete.delay.ms",
        Int(0, LONG),
        "60000",
        Meaningless,
        "A fetch keeps the file that it reads open.",
    )
    .with_synonyms(&[Name::of("log.segment.delete.delay.ms")]),
    topic(
        "index.interval.bytes",
        Int(0, INT),
        "4096",
        Meaningless,
        "The node spaces its own indexes.",
    )
    .with_synonyms(&[Name::of("log.index.interval.bytes")]),
    topic(
        "segment.index.bytes",
        Int(4, INT),
        "10485760",
        Meaningless,
        "The node sizes its own indexes.",
    )
    .with_synonyms(&[Name::of("log.index.size.max.bytes")]),
    topic("segment.jitter.ms", Int(0, LONG), "0", Meaningless, "Segments roll without jitter.")
        .with_synonyms(&[
            Name::of("log.roll.jitter.ms"),
            Name::scaled("log.roll.jitter.hours", HOUR_MS),
        ]),
    topic(
        "preallocate",
        Bool,
        "false",
        Meaningless,
        "The node decides how its files are allocated.",
    )
    .with_synonyms(&[Name::of("log.preallocate")]),
    topic(
        "leader.replication.throttled.replicas",
        Replicas,
        "",
        Meaningless,
        "`replica.catch.up.bytes.per.second` limits every replica that is not in sync.",
    ),
    topic(
        "follower.replication.throttled.replicas",
        Replicas,
        "",
        Meaningless,
        "`replica.catch.up.bytes.per.second` limits every replica that is not in sync.",
    ),
    topic("local.retention.ms", Int(-2, LONG), "-2", Meaningless, "There is no tiered storage.")
        .with_synonyms(&[Name::of("log.local.retention.ms")]),
    topic("local.retention.bytes", Int(-2, LONG), "-2", Meaningless, "There is no tiered storage.")
        .with_synonyms(&[Name::of("log.local.retention.bytes")]),
    topic("remote.copy.lag.ms", Int(-1, LONG), "0", Meaningless, "There is no tiered storage.")
        .with_synonyms(&[Name::of("log.remote.copy.lag.ms")]),
    topic("remote.copy.lag.bytes", Int(-1, LONG), "-1", Meaningless, "There is no tiered storage.")
        .with_synonyms(&[Name::of("log.remote.copy.lag.bytes")]),
    topic("remote.log.copy.disable", Bool, "false", Meaningless, "There is no tiered storage."),
    topic(
        "remote.log.delete.on.disable",
        Bool,
        "false",
        Meaningless,
        "There is no tiered storage.",
    ),
    topic(
        "errors.deadletterqueue.group.enable",
        Bool,
        "false",
        Meaningless,
        "There are no share groups.",
    ),
    topic("remote.storage.enable", Bool, "false", DefaultOnly, "There is no tiered storage."),
    topic(
        "max.decompressed.message.bytes",
        Int(1, 2_147_483_639),
        "2147483639",
        DefaultOnly,
        "The bound on decompression cannot be set.",
    )
    .with_synonyms(&[Name::of("max.decompressed.message.bytes")]),
];
