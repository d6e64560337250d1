//! A consumer's settings, checked before anything starts.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::limits::*;
use super::rebalance::{Listener, Rebalance};
use super::{Consumer, invalid};
use crate::cluster::EndAt;
use crate::limits::MAX_TIMEOUT;
use crate::{BoxError, Client, Error, Position};

/// Where to read a partition from when the group has no offset for it, or when the position lies
/// outside its log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StartAt {
    /// The oldest record that is still kept.
    Start,
    /// Just after the newest record.
    End,
    /// Nowhere: polls report an error until a seek says where.
    Fail,
}

impl StartAt {
    pub(super) fn position(self) -> Option<Position> {
        match self {
            StartAt::Start => Some(Position::Start),
            StartAt::End => Some(Position::End),
            StartAt::Fail => None,
        }
    }
}

/// Which records of transactions are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Isolation {
    /// All, also those of open and of aborted transactions.
    ReadUncommitted,
    /// Those of committed transactions. A partition ends where its first open transaction begins.
    ReadCommitted,
}

/// Who commits the group's offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Commits {
    /// The consumer does: this often, when partitions are revoked, and on closing. A record counts
    /// as processed once the application has been given it and has come back for more.
    Automatic(Duration),
    /// Only the application does.
    Manual,
}

/// How the members of a group agree on who reads what.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupProtocol {
    /// One of the members assigns the partitions. Every broker serves this.
    Classic,
    /// The broker assigns them (KIP-848). It needs corelog, or Kafka 4.
    Consumer,
}

/// How partitions are shared out among the members of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Assignor {
    /// Each topic is cut into consecutive ranges. In the classic protocol, every rebalance first
    /// revokes all partitions.
    Range,
    /// Evenly, and a rebalance revokes only the partitions that move. It is `cooperative-sticky` in
    /// the classic protocol and `uniform` in the consumer protocol.
    CooperativeSticky,
}

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub group: Option<Arc<str>>,
    pub protocol: GroupProtocol,
    pub assignor: Option<Assignor>,
    pub instance_id: Option<Arc<str>>,
    pub start_at: StartAt,
    pub if_out_of_range: Option<StartAt>,
    pub end_at: EndAt,
    pub commits: Commits,
    pub session_timeout: Duration,
    pub heartbeat_interval: Duration,
    pub max_poll_interval: Duration,
    pub topic_check_interval: Duration,
    pub max_poll_records: usize,
    pub prefetch_bytes: usize,
    pub partition_fetch_bytes: usize,
    pub min_fetch_bytes: usize,
    pub fetch_wait: Duration,
}

impl Settings {
    pub fn commit_interval(&self) -> Option<Duration> {
        match (&self.group, self.commits) {
            (Some(_), Commits::Automatic(interval)) => Some(bounded(interval)),
            _ => None,
        }
    }
}

/// The settings of a [`Consumer`].
#[must_use]
pub struct ConsumerBuilder {
    client: Client,
    settings: Settings,
    heartbeat_interval: Option<Duration>,
    listener: Option<Listener>,
}

impl Client {
    /// Begins to build a [`Consumer`].
    pub fn consumer(&self) -> ConsumerBuilder {
        let settings = Settings {
            group: None,
            protocol: GroupProtocol::Classic,
            assignor: None,
            instance_id: None,
            start_at: StartAt::Start,
            if_out_of_range: None,
            end_at: EndAt::HighWatermark,
            commits: Commits::Automatic(DEFAULT_COMMIT_INTERVAL),
            session_timeout: DEFAULT_SESSION_TIMEOUT,
            heartbeat_interval: DEFAULT_HEARTBEAT_INTERVAL,
            max_poll_interval: DEFAULT_MAX_POLL_INTERVAL,
            topic_check_interval: DEFAULT_TOPIC_CHECK_INTERVAL,
            max_poll_records: DEFAULT_MAX_POLL_RECORDS,
            prefetch_bytes: DEFAULT_PREFETCH_BYTES,
            partition_fetch_bytes: DEFAULT_PARTITION_FETCH_BYTES,
            min_fetch_bytes: 1,
            fetch_wait: DEFAULT_FETCH_WAIT,
        };
        ConsumerBuilder { client: self.clone(), settings, heartbeat_interval: None, listener: None }
    }
}

fn bounded(interval: Duration) -> Duration {
    interval.clamp(MIN_INTERVAL, MAX_TIMEOUT)
}

impl ConsumerBuilder {
    /// The group that keeps this consumer's offsets, and that [`Consumer::subscribe`] joins.
    pub fn group(mut self, group: &str) -> ConsumerBuilder {
        self.settings.group = Some(group.into());
        self
    }

    /// The default is [`GroupProtocol::Classic`].
    pub fn group_protocol(mut self, protocol: GroupProtocol) -> ConsumerBuilder {
        self.settings.protocol = protocol;
        self
    }

    /// The default is [`Assignor::Range`] in the classic protocol, where all members must have one
    /// in common, and the broker's choice in the consumer protocol.
    pub fn assignor(mut self, assignor: Assignor) -> ConsumerBuilder {
        self.settings.assignor = Some(assignor);
        self
    }

    /// Makes the member static: one that comes back under this id within the session timeout gets
    /// the same partitions, and the others notice nothing.
    pub fn instance_id(mut self, id: &str) -> ConsumerBuilder {
        self.settings.instance_id = Some(id.into());
        self
    }

    /// Where a partition starts if the group has no offset for it. The default is [`StartAt::Start`].
    pub fn start_at(mut self, start_at: StartAt) -> ConsumerBuilder {
        self.settings.start_at = start_at;
        self
    }

    /// Where to go on from a position outside the log, as when retention has deleted unread records.
    /// The default is the same as [`start_at`](Self::start_at).
    pub fn if_out_of_range(mut self, go_to: StartAt) -> ConsumerBuilder {
        self.settings.if_out_of_range = Some(go_to);
        self
    }

    /// The default is [`Isolation::ReadUncommitted`].
    pub fn isolation(mut self, isolation: Isolation) -> ConsumerBuilder {
        self.settings.end_at = match isolation {
            Isolation::ReadUncommitted => EndAt::HighWatermark,
            Isolation::ReadCommitted => EndAt::LastStable,
        };
        self
    }

    /// The default is [`Commits::Automatic`], every 5 s. Without a group nothing is committed.
    pub fn commits(mut self, commits: Commits) -> ConsumerBuilder {
        self.settings.commits = commits;
        self
    }

    /// Has `listener` told of each change of the partitions that the group gives this member.
    ///
    /// A poll starts it as a task, which runs on if that poll is cancelled. No record is delivered
    /// until it has finished. See [`Rebalance`] for an example.
    ///
    /// If it fails, the consumer reads and commits nothing more and leaves the group, and every poll
    /// reports [`ErrorKind::Listener`](crate::ErrorKind::Listener).
    pub fn on_rebalance<F: Future<Output = Result<(), BoxError>> + Send + 'static>(
        mut self,
        mut listener: impl FnMut(Rebalance) -> F + Send + 'static,
    ) -> ConsumerBuilder {
        self.listener = Some(Box::new(move |rebalance| Box::pin(listener(rebalance))));
        self
    }

    /// How long a member keeps its partitions without reaching the coordinator. The default is 45 s.
    /// In the consumer protocol the broker has its own setting, which this should not exceed.
    pub fn session_timeout(mut self, timeout: Duration) -> ConsumerBuilder {
        self.settings.session_timeout = bounded(timeout);
        self
    }

    /// How often a classic member sends a heartbeat, which is how it hears of a rebalance. The
    /// default is 3 s, or a third of the session timeout if that is less.
    pub fn heartbeat_interval(mut self, interval: Duration) -> ConsumerBuilder {
        self.heartbeat_interval = Some(bounded(interval));
        self
    }

    /// A member that is not polled for this long leaves the group, until its next poll. The default
    /// is 5 minutes.
    pub fn max_poll_interval(mut self, interval: Duration) -> ConsumerBuilder {
        self.settings.max_poll_interval = bounded(interval);
        self
    }

    /// How often a member checks whether its topics have new partitions. The default is 30 s.
    pub fn topic_check_interval(mut self, interval: Duration) -> ConsumerBuilder {
        self.settings.topic_check_interval = bounded(interval);
        self
    }

    /// The most records that one poll gives. The default is 500.
    pub fn max_poll_records(mut self, records: usize) -> ConsumerBuilder {
        self.settings.max_poll_records = records;
        self
    }

    /// The most that is fetched ahead of the application, from all brokers together. A batch that
    /// does not fit is fetched all the same, alone. The default is 48 MiB.
    pub fn prefetch_bytes(mut self, bytes: usize) -> ConsumerBuilder {
        self.settings.prefetch_bytes = bytes;
        self
    }

    /// The most that one partition delivers before the next has its turn. The default is 1 MiB.
    pub fn partition_fetch_bytes(mut self, bytes: usize) -> ConsumerBuilder {
        self.settings.partition_fetch_bytes = bytes.min(MAX_FETCH_BYTES);
        self
    }

    /// Has a broker hold back its answer until it has this much, or the fetch wait is over. The
    /// default is 1.
    pub fn min_fetch_bytes(mut self, bytes: usize) -> ConsumerBuilder {
        self.settings.min_fetch_bytes = bytes.min(MAX_FETCH_BYTES);
        self
    }

    /// How long a broker may wait for records before it answers a fetch. The default is 500 ms.
    pub fn fetch_wait(mut self, wait: Duration) -> ConsumerBuilder {
        self.settings.fetch_wait = bounded(wait);
        self
    }

    /// Checks the settings. It must be called within a tokio runtime, where the consumer's tasks run.
    pub fn build(self) -> Result<Consumer, Error> {
        let mut settings = self.settings;
        let usual = bounded(settings.heartbeat_interval.min(settings.session_timeout / 3));
        settings.heartbeat_interval = self.heartbeat_interval.unwrap_or(usual);
        if settings.heartbeat_interval >= settings.session_timeout {
            return Err(invalid("heartbeat_interval must be less than session_timeout"));
        }
        let sizes = [
            ("max_poll_records", settings.max_poll_records),
            ("prefetch_bytes", settings.prefetch_bytes),
            ("partition_fetch_bytes", settings.partition_fetch_bytes),
            ("min_fetch_bytes", settings.min_fetch_bytes),
        ];
        if let Some((name, _)) = sizes.iter().find(|(_, size)| *size == 0) {
            return Err(invalid(format_args!("{name} must be at least 1")));
        }
        for (name, id) in [("group", &settings.group), ("instance_id", &settings.instance_id)] {
            if id.as_ref().is_some_and(|id| id.is_empty() || i16::try_from(id.len()).is_err()) {
                return Err(invalid(format_args!("{name} must have 1 to {} bytes", i16::MAX)));
            }
        }
        let runtime = tokio::runtime::Handle::try_current().map_err(invalid)?;
        Ok(Consumer::start(self.client.cluster, settings, self.listener, runtime))
    }
}

impl fmt::Debug for ConsumerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConsumerBuilder").field("settings", &self.settings).finish_non_exhaustive()
    }
}
