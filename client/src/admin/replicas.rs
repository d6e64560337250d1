//! Moving replicas and leaders between brokers.
//!
//! Each partition of a call stands alone: after an error, the others may have taken effect.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError::{self, ElectionNotNeeded, NoReassignmentInProgress};
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, BrokerId, ElectLeadersRequest,
    ListPartitionReassignmentsRequest,
};

use super::{Admin, by_topic};
use crate::cluster::{ANY_VERSION, Target};
use crate::limits::MAX_ADMIN_ITEMS;
use crate::{Error, TopicPartition};

/// A partition's move between brokers, which has begun and is not complete.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reassignment {
    /// The replicas that it will have, the preferred leader first.
    pub target: Vec<i32>,
    /// The brokers that are getting a copy.
    pub adding: Vec<i32>,
    /// The brokers that drop theirs when the new ones are in sync.
    pub removing: Vec<i32>,
}

/// Whether a reassignment may change how many replicas a partition has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReplicaCount {
    /// A target with more or fewer is refused. Kafka can do this from version 4.1.
    Kept,
    /// A target may have any number.
    MayChange,
}

/// Which replica an election makes the leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Election {
    /// The first, once it is in sync.
    Preferred,
    /// Any that runs, if there is no leader. Acknowledged records may be lost.
    Unclean,
}

impl Admin {
    /// Starts to move each partition to these brokers, the preferred leader first. It replaces a
    /// move that is under way.
    pub async fn reassign(
        &self,
        targets: &[(TopicPartition, Vec<i32>)],
        count: ReplicaCount,
    ) -> Result<(), Error> {
        let changes = targets.iter().map(|(partition, target)| (partition, Some(&target[..])));
        self.alter_reassignments(&Vec::from_iter(changes), count).await
    }

    /// Has those of the partitions that are moving go back to their earlier brokers.
    pub async fn cancel_reassignments(&self, partitions: &[TopicPartition]) -> Result<(), Error> {
        let changes = Vec::from_iter(partitions.iter().map(|partition| (partition, None)));
        self.alter_reassignments(&changes, ReplicaCount::MayChange).await
    }

    /// Every partition that is moving.
    pub async fn list_reassignments(
        &self,
    ) -> Result<BTreeMap<TopicPartition, Reassignment>, Error> {
        let request = ListPartitionReassignmentsRequest::default()
            .with_topics(None)
            .with_timeout_ms(self.timeout_ms());
        self.ask(Target::Controller, ANY_VERSION, self.cluster.deadline(), request, |response| {
            Error::check(response.error_code, response.error_message.as_deref(), "the cluster")?;
            let ids = |brokers: &[BrokerId]| Vec::from_iter(brokers.iter().map(|broker| broker.0));
            let mut moving = BTreeMap::new();
            for topic in &response.topics {
                for told in &topic.partitions {
                    let [mut target, adding, removing] =
                        [&told.replicas, &told.adding_replicas, &told.removing_replicas]
                            .map(|brokers| ids(brokers));
                    target.retain(|broker| !removing.contains(broker));
                    let partition = TopicPartition::new(&**topic.name, told.partition_index);
                    moving.insert(partition, Reassignment { target, adding, removing });
                }
            }
            Ok(moving)
        })
        .await
    }

    /// Holds an election in those of the partitions that need one.
    pub async fn elect_leaders(
        &self,
        election: Election,
        partitions: &[TopicPartition],
    ) -> Result<(), Error> {
        for partitions in partitions.chunks(MAX_ADMIN_ITEMS) {
            let topics = by_topic(partitions.iter().map(|it| (it, it.partition)));
            let topics = topics.map(|(name, indexes)| {
                TopicPartitions::default().with_topic(name).with_partitions(indexes)
            });
            let request = ElectLeadersRequest::default()
                .with_election_type(i8::from(election == Election::Unclean))
                .with_topic_partitions(Some(topics.collect()))
                .with_timeout_ms(self.timeout_ms());
            let deadline = self.cluster.deadline();
            let elected = self.ask(Target::Controller, 1..=i16::MAX, deadline, request, |told| {
                Error::check(told.error_code, None, "the election")?;
                for topic in &told.replica_election_results {
                    for row in &topic.partition_result {
                        let (code, message) = (row.error_code, row.error_message.as_deref());
                        check(code, message, &topic.topic, row.partition_id, ElectionNotNeeded)?;
                    }
                }
                Ok(())
            });
            elected.await?;
        }
        Ok(())
    }

    async fn alter_reassignments(
        &self,
        changes: &[(&TopicPartition, Option<&[i32]>)],
        count: ReplicaCount,
    ) -> Result<(), Error> {
        for changes in changes.chunks(MAX_ADMIN_ITEMS) {
            let topics = by_topic(changes.iter().map(|&(partition, target)| {
                let replicas = target.map(|ids| ids.iter().copied().map(BrokerId).collect());
                let row = ReassignablePartition::default().with_replicas(replicas);
                (partition, row.with_partition_index(partition.partition))
            }));
            let topics = topics.map(|(name, rows)| {
                ReassignableTopic::default().with_name(name).with_partitions(rows)
            });
            let request = AlterPartitionReassignmentsRequest::default()
                .with_allow_replication_factor_change(count == ReplicaCount::MayChange)
                .with_topics(topics.collect())
                .with_timeout_ms(self.timeout_ms());
            let versions = i16::from(count == ReplicaCount::Kept)..=i16::MAX;
            let deadline = self.cluster.deadline();
            let altered = self.ask(Target::Controller, versions, deadline, request, |told| {
                Error::check(told.error_code, told.error_message.as_deref(), "the reassignment")?;
                for topic in &told.responses {
                    for row in &topic.partitions {
                        let (code, message) = (row.error_code, row.error_message.as_deref());
                        let index = row.partition_index;
                        check(code, message, &topic.name, index, NoReassignmentInProgress)?;
                    }
                }
                Ok(())
            });
            altered.await?;
        }
        Ok(())
    }
}

/// `needless` is the error that says that there was nothing to do.
fn check(
    code: i16,
    message: Option<&str>,
    topic: &str,
    index: i32,
    needless: ResponseError,
) -> Result<(), Error> {
    if code == needless.code() {
        return Ok(());
    }
    Error::check(code, message, format_args!("partition {topic}-{index}"))
}
