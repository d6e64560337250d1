//! The one table of settings. Validation, the answers to clients and the manual all come from it.
//!
//! This file has the node's own rows, and joins the other parts to them.

use corelog_coordination::limits::MAX_PARTITIONS_PER_REQUEST;

use super::coordinator_table::FOR_COORDINATORS;
use super::kind::Kind::{Bool, Int, IntOrMinusOne, ListOf, OneOf, Text};
use super::security_table;
use super::setting::{INT, LONG, MIB, MINUTE_MS, Name, Setting, node};
use super::topic_table::FOR_TOPICS;
use crate::limits::MIN_MEMORY_BYTES;

const RACK_AWARE: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";

pub fn rows() -> impl Iterator<Item = &'static Setting> {
    GENERAL.iter().chain(FOR_COORDINATORS).chain(FOR_TOPICS).chain(security_table::rows())
}

pub static GENERAL: &[Setting] = &[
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
];
