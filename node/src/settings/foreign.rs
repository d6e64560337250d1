//! Kafka's broker settings that are not in the table: those that are harmless to pass over, and
//! those that an operator relies on for safety. A name that ends in '.' stands for a family.

/// Settings that stop the start, because running without them is not what the operator asked for.
pub struct Unsupported {
    /// What is not implemented.
    pub feature: &'static str,
    /// Each name, and the value, if there is one, that turns the feature off.
    pub names: &'static [(&'static str, Option<&'static str>)],
}

pub static UNSUPPORTED: &[Unsupported] = &[
    Unsupported {
        feature: "encryption and authentication",
        names: &[
            ("ssl.", None),
            ("sasl.", None),
            ("listener.name.", None),
            ("delegation.token.", None),
            ("security.inter.broker.protocol", Some("PLAINTEXT")),
            ("security.protocol", Some("PLAINTEXT")),
            ("security.providers", None),
            ("principal.builder.class", None),
        ],
    },
    Unsupported {
        feature: "authorization",
        names: &[
            ("authorizer.class.name", None),
            ("allow.everyone.if.no.acl.found", Some("true")),
            ("super.users", None),
        ],
    },
    Unsupported {
        feature: "Java plug-ins",
        names: &[
            ("alter.config.policy.class.name", None),
            ("create.topic.policy.class.name", None),
            ("client.quota.callback.class", None),
            ("config.providers", None),
        ],
    },
    Unsupported {
        feature: "connection limits by address or by rate",
        names: &[
            ("max.connections.per.ip", Some("2147483647")),
            ("max.connections.per.ip.overrides", None),
            ("max.connection.creation.rate", Some("2147483647")),
        ],
    },
    Unsupported {
        feature: "more than one directory",
        names: &[("metadata.log.dir", None), ("cordoned.log.dirs", None)],
    },
    Unsupported {
        feature: "tiered storage",
        names: &[("remote.log.storage.system.enable", Some("false"))],
    },
    Unsupported { feature: "joining a ZooKeeper cluster", names: &[("zookeeper.connect", None)] },
];

/// Settings that tune parts of Kafka that this node does not have.
pub static IGNORED: &[&str] = &[
    "add.partitions.to.txn.",
    "alter.log.dirs.",
    "auto.leader.rebalance.enable",
    "background.threads",
    "broker.heartbeat.interval.ms",
    "broker.id.generation.enable",
    "connection.failed.authentication.delay.ms",
    "connections.max.reauth.ms",
    "controlled.shutdown.",
    "controller.quorum.append.linger.ms",
    "controller.quorum.auto.join.enable",
    "controller.quorum.election.",
    "controller.quorum.fetch.",
    "controller.quorum.request.timeout.ms",
    "controller.quorum.retry.backoff.ms",
    "controller.quota.",
    "controller.socket.timeout.ms",
    "delete.records.purgatory.purge.interval.requests",
    "early.start.listeners",
    "errors.deadletterqueue.",
    "fetch.purgatory.purge.interval.requests",
    "follower.fetch.last.tiered.offset.enable",
    "group.consumer.assignment.interval.ms",
    "group.consumer.assignor.offload.enable",
    "group.consumer.max.assignment.interval.ms",
    "group.consumer.max.heartbeat.interval.ms",
    "group.consumer.max.session.timeout.ms",
    "group.consumer.min.",
    "group.consumer.regex.refresh.interval.ms",
    "group.coordinator.",
    "group.share.",
    "group.streams.",
    "initial.broker.registration.timeout.ms",
    "inter.broker.listener.name",
    "inter.broker.protocol.version",
    "kafka.metrics.",
    "leader.imbalance.",
    "log.cleaner.dedupe.buffer.size",
    "log.cleaner.enable",
    "log.cleaner.io.",
    "log.cleaner.threads",
    "log.dir.failure.timeout.ms",
    "log.flush.offset.checkpoint.interval.ms",
    "log.flush.start.offset.checkpoint.interval.ms",
    "log.message.downconversion.enable",
    "log.message.format.version",
    "max.incremental.fetch.session.cache.slots",
    "metadata.log.max.",
    "metadata.log.segment.",
    "metadata.max.",
    "metric.reporters",
    "metrics.",
    "num.io.threads",
    "num.network.threads",
    "num.recovery.threads.per.data.dir",
    "num.replica.",
    "offsets.commit.",
    "offsets.load.buffer.size",
    "offsets.topic.compression.codec",
    "producer.purgatory.purge.interval.requests",
    "queued.max.",
    "quota.window.",
    "remote.",
    "replica.",
    "replication.quota.",
    "request.timeout.ms",
    "reserved.broker.max.id",
    "share.",
    "socket.connection.setup.",
    "socket.listen.backlog.size",
    "socket.receive.buffer.bytes",
    "socket.send.buffer.bytes",
    "telemetry.max.bytes",
    "transaction.",
    "transactional.id.expiration.ms",
    "zookeeper.",
];

pub fn is_ignored(name: &str) -> bool {
    IGNORED.iter().any(|pattern| covers(pattern, name))
}

/// The unimplemented feature that this name and value ask for.
pub fn unsupported_feature(name: &str, value: &str) -> Option<&'static str> {
    let value = value.trim();
    let asks = |&(pattern, off): &(&str, Option<&str>)| {
        covers(pattern, name) && !off.is_some_and(|off| off.eq_ignore_ascii_case(value))
    };
    let group = UNSUPPORTED.iter().find(|group| group.names.iter().any(asks))?;
    (!value.is_empty()).then_some(group.feature)
}

pub fn unsupported_names() -> impl Iterator<Item = &'static str> {
    UNSUPPORTED.iter().flat_map(|group| group.names).map(|(name, _)| *name)
}

pub fn covers(pattern: &str, name: &str) -> bool {
    name == pattern || (pattern.ends_with('.') && name.starts_with(pattern))
}
