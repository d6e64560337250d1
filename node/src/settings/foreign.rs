//! Kafka's broker settings that are not in the table: those that are harmless to pass over, and
//! those that an operator relies on for safety. A name that ends in '.' stands for a family.

use corelog_client::internals::properties::jaas_options;

const DEFAULT_PRINCIPAL_BUILDER: &str =
    "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder";
const JAAS: &str = "sasl.jaas.config";
const HANDLER: &str = "sasl.server.callback.handler.class";
/// Kafka's check of a token against a key set, which is what this node does.
const TOKEN_VALIDATOR: &str = ".OAuthBearerValidatorCallbackHandler";

/// Settings that stop the start, because running without them is not what the operator asked for.
pub struct Unsupported {
    /// What is not implemented.
    pub feature: &'static str,
    /// Each name, and the value, if there is one, that turns the feature off.
    pub names: &'static [(&'static str, Option<&'static str>)],
}

pub static UNSUPPORTED: &[Unsupported] = &[
    Unsupported {
        feature: "a way to encrypt or authenticate",
        names: &[
            ("ssl.", None),
            ("sasl.", None),
            ("delegation.token.secret.key", None),
            ("security.protocol", Some("PLAINTEXT")),
        ],
    },
    Unsupported { feature: "a listener's own value", names: &[("listener.name.", None)] },
    Unsupported {
        feature: "Java plug-ins",
        names: &[
            ("alter.config.policy.class.name", None),
            ("create.topic.policy.class.name", None),
            ("client.quota.callback.class", None),
            ("config.providers", None),
            ("security.providers", None),
            ("principal.builder.class", Some(DEFAULT_PRINCIPAL_BUILDER)),
        ],
    },
    Unsupported {
        feature: "a limit on the rate of new connections",
        names: &[("max.connection.creation.rate", Some("2147483647"))],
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
    "controlled.shutdown.",
    "controller.quorum.append.linger.ms",
    "controller.quorum.auto.join.enable",
    "controller.quorum.election.",
    "controller.quorum.fetch.",
    "controller.quorum.request.timeout.ms",
    "controller.quorum.retry.backoff.ms",
    "controller.quota.",
    "controller.socket.timeout.ms",
    "delegation.token.",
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
    "remote.",
    "replica.",
    "replication.quota.",
    "request.timeout.ms",
    "reserved.broker.max.id",
    JAAS,
    "sasl.login.",
    "sasl.mechanism.",
    "sasl.oauthbearer.client.credentials.",
    "sasl.oauthbearer.jwks.endpoint.retry.",
    "sasl.oauthbearer.scope",
    "sasl.oauthbearer.scope.claim.name",
    "sasl.oauthbearer.token.endpoint.url",
    HANDLER,
    "share.",
    "socket.connection.setup.",
    "socket.listen.backlog.size",
    "socket.receive.buffer.bytes",
    "socket.send.buffer.bytes",
    "ssl.allow.dn.changes",
    "ssl.allow.san.changes",
    "ssl.keymanager.algorithm",
    "ssl.protocol",
    "ssl.secure.random.implementation",
    "ssl.trustmanager.algorithm",
    "telemetry.max.bytes",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms",
    "transaction.partition.verification.enable",
    "transaction.remove.expired.transaction.cleanup.interval.ms",
    "transaction.state.log.load.buffer.size",
    "transaction.two.phase.commit.enable",
    "zookeeper.",
];

pub fn is_ignored(name: &str) -> bool {
    IGNORED.iter().any(|pattern| covers(pattern, name))
}

/// The unimplemented feature that this name and value ask for.
pub fn unsupported_feature(name: &str, value: &str) -> Option<&'static str> {
    let value = value.trim();
    let is_checked_here =
        |option: &String| !option.starts_with("user_") && !option.starts_with("unsecuredV");
    match name {
        JAAS if !jaas_options(value).keys().all(is_checked_here) => {
            return Some("users or rules for tokens in a JAAS entry");
        }
        HANDLER if !value.is_empty() && !value.ends_with(TOKEN_VALIDATOR) => {
            return Some("Java plug-ins");
        }
        _ => {}
    }
    let asks = |&(pattern, off): &(&str, Option<&str>)| {
        let is_excepted = |ignored: &&str| ignored.len() > pattern.len() && covers(ignored, name);
        covers(pattern, name)
            && !IGNORED.iter().any(is_excepted)
            && !off.is_some_and(|off| off.eq_ignore_ascii_case(value))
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
