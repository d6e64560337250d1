//! The brokers as an operator sees them: running or not, open to new replicas or not, and how full.

use std::collections::BTreeMap;

use corelog_wire::NodeId;
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::{
    BrokerId, DescribeClusterRequest, DescribeLogDirsRequest, UnregisterBrokerRequest,
};

use super::settings::BROKER;
use super::{Admin, BrokerInfo, Changes, by_topic};
use crate::cluster::{ANY_VERSION, Target};
use crate::{Error, ErrorKind, TopicPartition};

const CORDON: &str = "cordoned.log.dirs";
const EVERY_DIRECTORY: &str = "*";

/// A broker that is registered with the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BrokerState {
    /// Its id, address and rack.
    pub info: BrokerInfo,
    /// False while it is starting, stopping or silent.
    pub running: bool,
    /// Whether it gets no new replicas. Kafka does not tell this of a broker that is not running.
    pub cordoned: bool,
}

impl Admin {
    /// Every registered broker, running or not, in the order of their ids.
    pub async fn list_brokers(&self) -> Result<Vec<BrokerState>, Error> {
        let request =
            |version| DescribeClusterRequest::default().with_include_fenced_brokers(version >= 2);
        let deadline = self.cluster.deadline();
        let told = self.cluster.ask(Target::Controller, ANY_VERSION, deadline, request, |told| {
            Error::check(told.error_code, told.error_message.as_deref(), "the cluster")?;
            Ok(told.brokers)
        });
        let told = told.await?;
        let names = Vec::from_iter(told.iter().map(|broker| broker.broker_id.0.to_string()));
        let mut cordons = self.one_setting(Target::Controller, BROKER, &names, CORDON).await?;

        let mut brokers = Vec::new();
        for (broker, name) in told.iter().zip(names) {
            let (id, running) = (broker.broker_id, !broker.is_fenced);
            // A Kafka broker speaks only for itself.
            if running && !cordons.contains_key(&name) {
                self.cluster.learn_broker(id, &broker.host, broker.port);
                let itself = Target::Node(NodeId(id.0));
                cordons.extend(self.one_setting(itself, BROKER, &[&name], CORDON).await?);
            }
            let cordoned = cordons.get(&name).is_some_and(|value| value == EVERY_DIRECTORY);
            let (host, rack) = (broker.host.to_string(), broker.rack.as_deref().map(str::to_owned));
            let info = BrokerInfo { id: id.0, host, port: broker.port, rack };
            brokers.push(BrokerState { info, running, cordoned });
        }
        brokers.sort_by_key(|broker| broker.info.id);
        Ok(brokers)
    }

    /// Keeps new replicas off a broker. It keeps those that it has. Kafka needs it to be running.
    pub async fn cordon_broker(&self, id: i32) -> Result<(), Error> {
        self.alter_broker(id, Changes::new().set(CORDON, EVERY_DIRECTORY)).await
    }

    /// Lets a broker take new replicas again.
    pub async fn uncordon_broker(&self, id: i32) -> Result<(), Error> {
        self.alter_broker(id, Changes::new().reset(CORDON)).await
    }

    async fn alter_broker(&self, id: i32, changes: Changes) -> Result<(), Error> {
        let check =
            |code, message: Option<&str>| Error::check(code, message, format_args!("broker {id}"));
        let (name, itself) = (id.to_string(), NodeId(id));
        match self.alter(Target::Controller, BROKER, &name, &changes, check).await {
            Err(error)
                if error.kind() == ErrorKind::InvalidInput
                    && self.cluster.nodes().contains(&itself) =>
            {
                self.alter(Target::Node(itself), BROKER, &name, &changes, check).await
            }
            outcome => outcome,
        }
    }

    /// Has the cluster forget a broker. corelog refuses one that runs, votes or has a replica.
    pub async fn unregister_broker(&self, id: i32) -> Result<(), Error> {
        let request = UnregisterBrokerRequest::default().with_broker_id(BrokerId(id));
        self.ask(Target::Controller, ANY_VERSION, self.cluster.deadline(), request, |told| {
            Error::check(
                told.error_code,
                told.error_message.as_deref(),
                format_args!("broker {id}"),
            )
        })
        .await
    }

    /// The bytes that a running broker holds of each of these partitions, or of all that it has.
    pub async fn replica_sizes(
        &self,
        broker: i32,
        partitions: Option<&[TopicPartition]>,
    ) -> Result<BTreeMap<TopicPartition, u64>, Error> {
        let topics = partitions.map(|partitions| {
            let topics = by_topic(partitions.iter().map(|it| (it, it.partition)));
            let named = |(name, indexes)| {
                DescribableLogDirTopic::default().with_topic(name).with_partitions(indexes)
            };
            topics.map(named).collect()
        });
        let request = DescribeLogDirsRequest::default().with_topics(topics);
        let target = Target::Node(NodeId(broker));
        self.ask(target, ANY_VERSION, self.cluster.deadline(), request, |response| {
            Error::check(response.error_code, None, format_args!("broker {broker}"))?;
            let mut sizes = BTreeMap::new();
            for topic in response.results.iter().flat_map(|directory| &directory.topics) {
                for replica in topic.partitions.iter().filter(|replica| !replica.is_future_key) {
                    let partition = TopicPartition::new(&**topic.name, replica.partition_index);
                    sizes.insert(partition, replica.partition_size.max(0) as u64);
                }
            }
            Ok(sizes)
        })
        .await
    }
}
