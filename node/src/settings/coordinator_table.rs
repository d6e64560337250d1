//! The rows of the table for groups and transactions.

use corelog_coordination::limits::MAX_PARTITIONS_PER_REQUEST;

use super::kind::Kind::{Int, ListOf, Text};
use super::setting::{INT, LONG, MIB, Setting, node};

pub static FOR_COORDINATORS: &[Setting] = &[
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
];
