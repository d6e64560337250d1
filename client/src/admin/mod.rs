//! Administration: topics, their settings and records, groups, transactions, users with their ACLs
//! and quotas, and the cluster with its brokers, replicas and voters.
//!
//! ```
//! # tokio::runtime::Runtime::new().unwrap().block_on(async {
//! # let address = corelog_testbed::shared(corelog_testbed::Kind::Corelog).address();
//! use corelog_client::admin::{Changes, NewTopic, Source};
//! use corelog_client::{Client, ErrorKind};
//!
//! let admin = Client::connect(address).await?.admin();
//! admin.create_topic(NewTopic::new("invoices").partitions(3)).await?;
//! assert_eq!(admin.describe_topic("invoices").await?.partitions.len(), 3);
//!
//! admin.alter_topic("invoices", Changes::new().set("retention.ms", "60000")).await?;
//! let mut settings = admin.topic_settings("invoices").await?;
//! settings.retain(|setting| setting.source == Source::Topic);
//! assert_eq!(settings[0].value.as_deref(), Some("60000"));
//!
//! admin.delete_topic("invoices").await?;
//! assert_eq!(admin.describe_topic("invoices").await.unwrap_err().kind(), ErrorKind::NotFound);
//! # Ok::<(), corelog_client::Error>(()) }).unwrap();
//! ```

mod acl;
mod acls;
mod brokers;
mod cluster;
mod commits;
mod groups;
mod quorum;
mod quotas;
mod records;
mod replicas;
mod settings;
mod topics;
mod transactions;
mod users;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use corelog_wire::NodeId;
use futures_util::future::{join_all, try_join_all};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::Request;
use tokio::time::Instant;

pub use acl::Acl;
pub use acls::AclFilter;
pub use brokers::BrokerState;
pub use cluster::{BrokerInfo, ClusterInfo, PartitionInfo, TopicInfo};
pub use commits::Progress;
pub use corelog_wire::acl::{Operation, PatternType, Permission, ResourceType};
pub use groups::{GroupInfo, GroupListing, MemberInfo};
pub use quorum::{QuorumInfo, QuorumMember};
pub use quotas::{Quota, QuotaEntity, QuotaName};
pub use records::Offsets;
pub use replicas::{Election, Reassignment, ReplicaCount};
pub use settings::{Changes, Setting, Source};
pub use topics::NewTopic;
pub use transactions::{TransactionInfo, TransactionListing};

use crate::cluster::{Cluster, Target, topic_name};
use crate::limits::MAX_SETTLING;
use crate::{Client, Error, ErrorKind, TopicPartition};

/// Administers one cluster. It is cheap to clone.
///
/// Each step of a call retries what is worth retrying for up to the client's
/// [`request_timeout`](crate::ClientBuilder::request_timeout). If a connection breaks after a
/// change was made, the retry finds the topic already there, or already gone, and says so.
#[derive(Clone)]
pub struct Admin {
    cluster: Cluster,
}

impl Client {
    /// An admin client, which shares this client's connections.
    pub fn admin(&self) -> Admin {
        Admin { cluster: self.cluster.clone() }
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin").finish_non_exhaustive()
    }
}

impl Admin {
    /// Sends a request that is the same in all of `versions`.
    async fn ask<R: Request<Response: Default> + Clone, T>(
        &self,
        target: Target<'_>,
        versions: RangeInclusive<i16>,
        deadline: Instant,
        request: R,
        read: impl Fn(R::Response) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.cluster.ask(target, versions, deadline, |_| request.clone(), read).await
    }

    /// What `list` finds on all running brokers, once for each name and in the order of the names.
    async fn list_everywhere<T, F: Future<Output = Result<Vec<T>, Error>>>(
        &self,
        list: impl Fn(NodeId, Instant) -> F,
        name: fn(&T) -> &str,
    ) -> Result<Vec<T>, Error> {
        let deadline = self.cluster.deadline();
        // One attempt covers all brokers: what one that fails has coordinated moves to the others.
        let attempt = || async {
            let brokers = self.describe_cluster().await?.brokers;
            let lists = Vec::from_iter(brokers.iter().map(|it| list(NodeId(it.id), deadline)));
            try_join_all(lists).await
        };
        let lists = self.cluster.retry(deadline, attempt).await?;
        let mut all: Vec<T> = lists.into_iter().flatten().collect();
        all.sort_by(|a, b| name(a).cmp(name(b)));
        all.dedup_by(|a, b| name(a) == name(b));
        Ok(all)
    }

    /// Waits until each broker's answer `shows` a change, since brokers learn of it one by one. The
    /// change has been made, so a broker that is down or slow is no failure.
    async fn settle<R: Request<Response: Default>>(
        &self,
        versions: RangeInclusive<i16>,
        deadline: Instant,
        request: R,
        shows: impl Fn(R::Response) -> bool,
    ) {
        let deadline = settling(deadline);
        let attempt = async |node| {
            let broker = self.cluster.route(Target::Node(node), deadline).await?;
            let version = broker.version::<R>(versions.clone())?;
            broker.send(version, &request, self.cluster.deadline()).await
        };
        let (attempt, shows) = (&attempt, &shows);
        let waits = self.cluster.nodes().into_iter().map(|node| {
            self.cluster.retry(deadline, move || async move {
                match attempt(node).await.map(shows) {
                    Ok(false) => Err(Error::new(ErrorKind::Timeout, "a broker is behind")),
                    Ok(true) | Err(_) => Ok(()),
                }
            })
        });
        _ = tokio::time::timeout_at(deadline, join_all(waits)).await;
    }

    /// How long a broker may work on a request.
    fn timeout_ms(&self) -> i32 {
        self.cluster.request_timeout().as_millis() as i32
    }
}

/// When to stop waiting for brokers to learn of a change that has just been made.
fn settling(deadline: Instant) -> Instant {
    deadline.min(Instant::now() + MAX_SETTLING)
}

/// The answer about the one thing that was asked about.
fn only<T>(answers: Vec<T>) -> Result<T, Error> {
    let empty = || Error::new(ErrorKind::Corrupt, "the broker's answer is empty");
    answers.into_iter().next().ok_or_else(empty)
}

/// The rows of a request, under the names of their topics.
fn by_topic<'a, T>(
    rows: impl Iterator<Item = (&'a TopicPartition, T)>,
) -> impl Iterator<Item = (TopicName, Vec<T>)> {
    let mut topics = BTreeMap::<_, Vec<T>>::new();
    rows.for_each(|(partition, row)| topics.entry(partition.topic()).or_default().push(row));
    topics.into_iter().map(|(name, rows)| (topic_name(name), rows))
}

fn check_topic(code: i16, message: Option<&str>, name: &str) -> Result<(), Error> {
    let message = match ResponseError::try_from_code(code) {
        Some(ResponseError::UnknownTopicOrPartition) => Some("it does not exist"),
        Some(ResponseError::TopicAlreadyExists) => Some("it exists already"),
        _ => message,
    };
    Error::check(code, message, format_args!("topic {name:?}"))
}

fn check_group(code: i16, message: Option<&str>, name: &str) -> Result<(), Error> {
    let message = match ResponseError::try_from_code(code) {
        Some(ResponseError::GroupIdNotFound) => Some("it does not exist"),
        Some(ResponseError::NonEmptyGroup) => Some("it has live members; stop them first"),
        _ => message,
    };
    Error::check(code, message, format_args!("group {name:?}"))
}
