//! The node's settings, under Kafka's names and in Kafka's file format.
//!
//! A [`Settings`] exists only if every value is valid, and none asks for a protection that the
//! node cannot give.

mod address;
mod cluster;
mod coordinator_table;
mod describe;
mod edit;
mod foreign;
mod groups;
mod kind;
mod listeners;
#[cfg(test)]
mod manual;
mod network;
mod security;
mod security_table;
mod setting;
mod sources;
mod table;
#[cfg(test)]
mod tests;
mod topic;
mod topic_table;
mod transactions;
mod values;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use corelog_wire::NodeId;

pub use address::Address;
pub use describe::{Description, Synonym, ValueType};
pub use edit::{Edit, Operation, Others, TopicEdits};
pub use listeners::Listener;
pub use network::Peers;
pub use security::{AccessSettings, ClientAuth, SaslSettings, TlsSettings, TokenSettings};
pub use sources::{Given, Origin, read_file};
pub use topic::{TopicSettings, ValueSource, check_topic_settings, warn_about_topics};

use crate::limits::{MAX_IDLE, MAX_QUOTED_CHARS, MAX_SHARDS, MIN_CLEANING_PAUSE};
use groups::GroupSettings;
use network::Network;
use transactions::TransactionSettings;
use values::Values;

const EARLY_ACKNOWLEDGEMENT: &str = "records may be acknowledged before they are synced, and a \
                                     crash can lose them, until this is set to 1";

/// The table in `table.rs` says what each field means.
#[derive(Debug)]
pub struct Settings {
    pub node_id: NodeId,
    pub data_dir: PathBuf,
    /// Those for clients. There is at least one.
    pub listeners: Vec<Listener>,
    pub access: AccessSettings,
    /// `None` on a lone node that opens no port for others.
    pub peers: Option<Peers>,
    pub session_timeout: Duration,
    pub replica_max_lag: Duration,
    pub catch_up_bytes_per_second: u64,
    pub cores: Option<Vec<usize>>,
    pub admin_listen: AdminListen,
    /// `None` unless the admin port has TLS.
    pub admin_tls: Option<TlsSettings>,
    pub console_enable: bool,
    pub rack: Option<String>,
    pub auto_create_topics: bool,
    pub num_partitions: i32,
    pub delete_topic_enable: bool,
    pub socket_request_max_bytes: usize,
    pub fetch_max_bytes: usize,
    pub max_described_partitions: i32,
    pub max_connections: usize,
    pub connections_max_idle: Duration,
    pub producer_id_expiration: Duration,
    pub memory_bytes: Option<u64>,
    pub tail_cache_bytes: Option<u64>,
    pub journal_bytes: u64,
    pub journal_crossover_bytes: usize,
    pub fetch_splice: bool,
    pub disk_reserve_bytes: u64,
    pub retention_check_interval: Duration,
    pub cleaner_backoff: Duration,
    pub scrub_bytes_per_second: u64,
    pub scrub_interval: Duration,
    pub groups: GroupSettings,
    pub transactions: TransactionSettings,
    /// What the operator should be told once, at the start.
    pub warnings: Vec<String>,
    values: Values,
}

/// The address of the admin listener, and whether the operator chose it.
#[derive(Debug, PartialEq, Eq)]
pub enum AdminListen {
    Default(Address),
    Chosen(Address),
}

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("cannot read the settings in {path}: {cause}; give --config a Java properties file")]
    File { path: PathBuf, cause: String },
    #[error("{name} cannot be {value:?} ({origin}): {problem}")]
    Invalid { name: String, value: String, origin: String, problem: String },
    /// Leaves the value out, since it may be a password.
    #[error(
        "{name} ({origin}) asks for {feature}, which corelog does not implement; \
         remove the setting to run without it"
    )]
    Unsupported { name: String, origin: String, feature: &'static str },
    #[error("{name} ({origin}) would have no effect: {problem}")]
    Misnamed { name: String, origin: String, problem: String },
}

impl Settings {
    /// Flags beat `--set`, which beats the file. Within one source the last value wins.
    pub fn new(given: Vec<Given>) -> Result<Settings, SettingsError> {
        let mut warnings = Vec::new();
        let values = Values::settle(given, &mut warnings)?;
        let Network { listeners, peers } = Network::read(&values, &mut warnings)?;
        let admin = values.parse("admin.listen", str::parse)?;
        let admin_tls =
            values.get::<bool>("admin.ssl.enable").then(|| TlsSettings::read(&values, false));
        let unless_minus_one = |name| u64::try_from(values.get::<i64>(name)).ok();
        let pause =
            |name| Duration::from_millis(values.get(name)).clamp(MIN_CLEANING_PAUSE, MAX_IDLE);
        let mut settings = Settings {
            node_id: NodeId(values.get("node.id")),
            data_dir: values.parse("log.dirs", parse_directory)?,
            listeners,
            access: AccessSettings::read(&values, &mut warnings)?,
            peers,
            session_timeout: Duration::from_millis(values.get("broker.session.timeout.ms")),
            replica_max_lag: Duration::from_millis(values.get("replica.lag.time.max.ms")),
            catch_up_bytes_per_second: values.get("replica.catch.up.bytes.per.second"),
            cores: values.parse("cores", parse_cores)?,
            admin_listen: if values.is_given("admin.listen") {
                AdminListen::Chosen(admin)
            } else {
                AdminListen::Default(admin)
            },
            admin_tls: admin_tls.transpose()?,
            console_enable: values.get("console.enable"),
            rack: Some(values.text("broker.rack").to_owned()).filter(|rack| !rack.is_empty()),
            auto_create_topics: values.get("auto.create.topics.enable"),
            num_partitions: values.get("num.partitions"),
            delete_topic_enable: values.get("delete.topic.enable"),
            socket_request_max_bytes: values.get("socket.request.max.bytes"),
            fetch_max_bytes: values.get("fetch.max.bytes"),
            max_described_partitions: values.get("max.request.partition.size.limit"),
            max_connections: values.get("max.connections"),
            connections_max_idle: unless_minus_one("connections.max.idle.ms")
                .map_or(MAX_IDLE, |ms| Duration::from_millis(ms).min(MAX_IDLE)),
            producer_id_expiration: Duration::from_millis(values.get("producer.id.expiration.ms")),
            memory_bytes: unless_minus_one("memory.bytes"),
            tail_cache_bytes: unless_minus_one("tail.cache.bytes"),
            journal_bytes: values.get("journal.bytes"),
            journal_crossover_bytes: values.get("journal.crossover.bytes"),
            fetch_splice: values.get("fetch.splice.enable"),
            disk_reserve_bytes: values.get("disk.reserve.bytes"),
            retention_check_interval: pause("log.retention.check.interval.ms"),
            cleaner_backoff: pause("log.cleaner.backoff.ms"),
            scrub_bytes_per_second: values.get("log.scrub.bytes.per.second"),
            scrub_interval: pause("log.scrub.interval.ms"),
            groups: GroupSettings::read(&values)?,
            transactions: TransactionSettings::read(&values),
            warnings,
            values,
        };
        settings.warn_about_defaults();
        Ok(settings)
    }

    fn warn_about_defaults(&mut self) {
        if self.topic(&BTreeMap::new()).flush_messages > 1 {
            self.warnings.push(format!("{EARLY_ACKNOWLEDGEMENT}: log.flush.interval.messages"));
        }
        if self.peers.is_none() && self.topic_defaults().replication_factor > 1 {
            let warning = "default.replication.factor is above 1, so this lone node will refuse \
                           every topic that does not ask for a factor of 1";
            self.warnings.push(warning.to_owned());
        }
    }
}

#[cfg(test)]
impl Settings {
    /// The settings that these `--set` pairs give.
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Result<Settings, SettingsError> {
        let given = |&(name, value): &(&str, &str)| Given {
            name: name.to_owned(),
            value: value.to_owned(),
            origin: Origin::Set,
        };
        Settings::new(pairs.iter().map(given).collect())
    }
}

fn parse_directory(text: &str) -> Result<PathBuf, String> {
    match Vec::from_iter(kind::items(text))[..] {
        [directory] => Ok(directory.into()),
        _ => Err("corelog uses exactly one directory, so name one".to_owned()),
    }
}

fn parse_cores(text: &str) -> Result<Option<Vec<usize>>, String> {
    let mut cores = Vec::new();
    for item in kind::items(text) {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        match (first.trim().parse::<usize>(), last.trim().parse::<usize>()) {
            (Ok(first), Ok(last)) if first <= last => {
                cores.extend((first..=last).take(MAX_SHARDS + 1));
            }
            _ => return Err(format!("{item:?} is not a CPU, or a range such as 0-3")),
        }
        if cores.len() > MAX_SHARDS {
            return Err(format!("a node runs at most {MAX_SHARDS} shards"));
        }
    }
    Ok(Some(cores).filter(|cores| !cores.is_empty()))
}

/// As much of someone's text as a message repeats.
fn excerpt(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
