//! The rows of the table that each topic may have its own value for.

use super::kind::Kind::{Bool, Int, IntOrMinusOne, ListOf, OneOf, Ratio, Replicas};
use super::setting::Effect::{Applied, DefaultOnly, Meaningless};
use super::setting::{HOUR_MS, INT, LONG, MIB, MINUTE_MS, Name, Setting, topic};

pub static FOR_TOPICS: &[Setting] = &[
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
