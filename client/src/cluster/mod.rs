//! Finding brokers and asking them things: discovery, connections, retries and deadlines.
//!
//! Only the brokers' addresses are shared. Each producer and consumer keeps its own [`Topic`]s.

#![allow(missing_docs, reason = "public only to corelog's own tools")]

mod anyone;
mod backoff;
mod connection;
mod directory;
mod frames;
mod login;
mod offsets;
mod socket;
mod stream;
mod topic;

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use corelog_wire::NodeId;
use foldhash::HashMap;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    BrokerId, FindCoordinatorRequest, MetadataRequest, MetadataResponse,
};
use kafka_protocol::protocol::Request;
use tokio::time::{Instant, sleep};

pub use backoff::Backoff;
pub use connection::{ANY_VERSION, Connection, Reply};
use directory::Directory;
pub use offsets::EndAt;
#[cfg_attr(not(feature = "internals"), allow(unused_imports))]
pub use offsets::Found;
pub(crate) use offsets::{Answers, Share, leader_answer};
pub(crate) use topic::no_partition;
pub use topic::{Leader, Topic, string, topic_name};

use crate::{Error, ErrorKind, Sasl};

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub client_id: Arc<str>,
    pub connect_timeout: Duration,
    pub request_timeout: Duration,
    pub sasl: Option<Sasl>,
    #[cfg(feature = "tls")]
    pub tls: Option<Arc<rustls::ClientConfig>>,
}

/// Whom a request is for.
#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    /// Several may be asked, so the request must be harmless to repeat.
    Any,
    Node(NodeId),
    Controller,
    /// The coordinator of this group.
    Group(&'a str),
    /// The coordinator of this transactional id.
    Transaction(&'a str),
}

/// What a coordinator is sought for. The values are the protocol's.
#[derive(Clone, Copy)]
enum KeyType {
    Group = 0,
    Transaction = 1,
}

/// What asking for a topic that does not exist should do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfMissing {
    Report,
    /// Create it, if the broker's settings allow that.
    Create,
}

#[derive(Clone)]
pub struct Cluster(Arc<(Options, Mutex<Directory>)>);

impl Cluster {
    pub(crate) async fn connect(bootstrap: &str, options: Options) -> Result<Cluster, Error> {
        let cluster = Cluster(Arc::new((options, Mutex::new(Directory::new(bootstrap)?))));
        cluster.discover(cluster.deadline()).await?;
        Ok(cluster)
    }

    fn directory(&self) -> MutexGuard<'_, Directory> {
        self.0.1.lock().expect("nothing panics while it holds the directory")
    }

    pub fn request_timeout(&self) -> Duration {
        self.0.0.request_timeout
    }

    /// The deadline of a request that starts now.
    pub fn deadline(&self) -> Instant {
        Instant::now() + self.request_timeout()
    }

    /// The brokers of the latest metadata.
    pub fn nodes(&self) -> Vec<NodeId> {
        self.directory().nodes()
    }

    /// Notes an address that came with a new leader.
    pub fn learn_broker(&self, node: BrokerId, host: &str, port: i32) {
        self.directory().learn_broker(node, host, port);
    }

    /// One attempt at a connection that is the caller's alone.
    pub async fn open(&self, node: NodeId, deadline: Instant) -> Result<Connection, Error> {
        Connection::open(self.address(node)?, &self.0.0, deadline).await
    }

    fn address(&self, node: NodeId) -> Result<Arc<str>, Error> {
        self.directory().address(node).ok_or_else(|| {
            Error::new(ErrorKind::Connection, format_args!("broker {node} is not in the cluster"))
        })
    }

    /// Sends a quick request on a shared connection, and again after each retriable failure, `read`'s
    /// included, until the deadline. `request` is given the version.
    pub async fn ask<R: Request<Response: Default>, T>(
        &self,
        target: Target<'_>,
        versions: RangeInclusive<i16>,
        deadline: Instant,
        request: impl Fn(i16) -> R,
        read: impl Fn(R::Response) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let attempt = || async {
            if let Target::Any = target {
                return read(self.ask_anyone(versions.clone(), deadline, &request).await?);
            }
            let connection = self.route(target, deadline).await?;
            let version = connection.version::<R>(versions.clone())?;
            let reply = connection.send(version, &request(version), deadline.min(self.deadline()));
            read(reply.await?)
        };
        self.retry(deadline, attempt).await
    }

    /// Repeats `attempt`, with back-off and fresh addresses, while it fails in a retriable way and
    /// there is time. The error is the last attempt's.
    pub async fn retry<T, F: Future<Output = Result<T, Error>>>(
        &self,
        deadline: Instant,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, Error> {
        let mut backoff = Backoff::default();
        loop {
            let error = match attempt().await {
                Err(error) if error.is_retriable() => error,
                result => return result,
            };
            let pause = backoff.next_pause();
            // An attempt with no time left would only hide the cause behind a timeout.
            if Instant::now() + 2 * pause >= deadline {
                return Err(error);
            }
            tracing::debug!("retrying: {error}");
            self.seek_second_opinion();
            sleep(pause).await;
            _ = self.discover(deadline).await;
        }
    }

    /// One attempt at the metadata of these topics, or of all. It also updates the brokers.
    pub async fn metadata(
        &self,
        topics: Option<&[Arc<str>]>,
        if_missing: IfMissing,
        deadline: Instant,
    ) -> Result<MetadataResponse, Error> {
        let named =
            |name: &Arc<str>| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        let request = MetadataRequest::default()
            .with_topics(topics.map(|topics| topics.iter().map(named).collect()))
            .with_allow_auto_topic_creation(if_missing == IfMissing::Create);
        let response = self.ask_anyone(4..=i16::MAX, deadline, |_| request.clone()).await?;
        self.directory().learn(&response);
        Ok(response)
    }

    /// One attempt at the leaders of these topics. The results are in the order of `names`.
    pub async fn topics(
        &self,
        names: &[Arc<str>],
        if_missing: IfMissing,
        deadline: Instant,
    ) -> Result<Vec<Result<Topic, Error>>, Error> {
        let response = self.metadata(Some(names), if_missing, deadline).await?;
        let by_name: HashMap<&str, _> = (response.topics.iter())
            .filter_map(|topic| Some((topic.name.as_ref()?.as_str(), topic)))
            .collect();
        let find = |name: &Arc<str>| {
            let topic = by_name.get(&**name).ok_or_else(|| {
                Error::new(ErrorKind::Corrupt, format_args!("the metadata lacks topic {name:?}"))
            })?;
            Topic::from_response(name.clone(), topic)
        };
        Ok(names.iter().map(find).collect())
    }

    /// One attempt at finding a group's coordinator.
    pub async fn coordinator(&self, group: &str, deadline: Instant) -> Result<NodeId, Error> {
        self.find_coordinator(KeyType::Group, group, deadline).await
    }

    async fn find_coordinator(
        &self,
        key_type: KeyType,
        key: &str,
        deadline: Instant,
    ) -> Result<NodeId, Error> {
        let (noun, versions) = match key_type {
            KeyType::Group => ("group", 0..=3),
            KeyType::Transaction => ("transactional id", 1..=3),
        };
        let request = FindCoordinatorRequest::default().with_key_type(key_type as i8);
        let request = |_| request.clone().with_key(string(key));
        let found = self.ask_anyone(versions, deadline, request).await?;
        let message = found.error_message.as_deref();
        Error::check(found.error_code, message, format_args!("{noun} {key:?}"))?;
        self.learn_broker(found.node_id, &found.host, found.port);
        Ok(NodeId(found.node_id.0))
    }

    /// One attempt at a shared connection to `target`.
    pub async fn route(&self, target: Target<'_>, deadline: Instant) -> Result<Connection, Error> {
        let controller = self.directory().controller;
        let node = match (target, controller) {
            (Target::Any, _) | (Target::Controller, None) => return self.any(&[], deadline).await,
            (Target::Node(node), _) | (Target::Controller, Some(node)) => node,
            (Target::Group(group), _) => self.coordinator(group, deadline).await?,
            (Target::Transaction(id), _) => {
                self.find_coordinator(KeyType::Transaction, id, deadline).await?
            }
        };
        let address = self.address(node)?;
        let open =
            self.directory().shared().iter().find(|open| open.address() == &*address).cloned();
        if let Some(connection) = open {
            return Ok(connection);
        }
        let connection = Connection::open(address, &self.0.0, deadline).await?;
        self.directory().share(&connection);
        Ok(connection)
    }

    async fn discover(&self, deadline: Instant) -> Result<(), Error> {
        self.metadata(Some(&[]), IfMissing::Report, deadline).await.map(drop)
    }
}
