//! A group's committed offsets: reading them, setting them, and how far they are from the end.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetFetchRequest};

use super::{Admin, Offsets, by_topic, check_group};
use crate::cluster::{EndAt, Target, string};
use crate::{Error, ErrorKind, Position, TopicPartition};

/// How far a group has come in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// A partition that the group has committed in, or that a member owns.
    pub partition: TopicPartition,
    /// The next offset to read. `None` if the group has not committed one.
    pub committed: Option<i64>,
    /// The partition's end. `None` if it has been deleted or has no leader.
    pub end: Option<i64>,
    /// The offsets that are still to read, not counting those before the partition's start.
    pub lag: Option<i64>,
    /// The id of the member that owns the partition.
    pub member: Option<String>,
}

impl Admin {
    /// What a group has committed. A group that does not exist has committed nothing.
    pub async fn group_offsets(&self, group: &str) -> Result<Offsets, Error> {
        let request =
            OffsetFetchRequest::default().with_group_id(string(group).into()).with_topics(None);
        self.ask(Target::Group(group), 2..=7, self.cluster.deadline(), request, |response| {
            check_group(response.error_code, None, group)?;
            let mut offsets = Offsets::new();
            for topic in &response.topics {
                for told in &topic.partitions {
                    check_group(told.error_code, None, group)?;
                    if told.committed_offset >= 0 {
                        let partition = TopicPartition::new(&**topic.name, told.partition_index);
                        offsets.insert(partition, told.committed_offset);
                    }
                }
            }
            Ok(offsets)
        })
        .await
    }

    /// A group's progress and lag, in the order of the partitions.
    pub async fn group_lag(&self, group: &str) -> Result<Vec<Progress>, Error> {
        let (info, commits) =
            tokio::try_join!(self.describe_group(group), self.group_offsets(group))?;
        let mut owners: BTreeMap<_, _> = commits.keys().map(|key| (key.clone(), None)).collect();
        for member in &info.members {
            owners.extend(member.partitions.iter().map(|owned| (owned.clone(), Some(&member.id))));
        }

        // A partition without a leader must not hold up the report on the others.
        let led = self.led_partitions(owners.keys().collect()).await?;
        let deadline = self.cluster.deadline();
        let edge = async |position| {
            let wanted: Vec<_> = led.iter().map(|led| (led.clone(), position)).collect();
            let found = self.cluster.offsets(&wanted, EndAt::HighWatermark, deadline).await;
            let offsets = led.iter().zip(found).filter_map(|(partition, found)| match found {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                found => Some(found.map(|found| (partition.clone(), found.offset))),
            });
            offsets.collect::<Result<Offsets, Error>>()
        };
        let (starts, ends) = tokio::try_join!(edge(Position::Start), edge(Position::End))?;

        let progress = owners.into_iter().map(|(partition, member)| {
            let [committed, start, end] =
                [&commits, &starts, &ends].map(|offsets| offsets.get(&partition).copied());
            let next = committed.map(|committed| committed.max(start.unwrap_or(0)));
            let lag = next.zip(end).map(|(next, end)| (end - next).max(0));
            Progress { partition, committed, end, lag, member: member.cloned() }
        });
        Ok(progress.collect())
    }

    /// Commits these positions for a group, which is made if it does not exist, and returns their
    /// offsets. The broker refuses while the group has members. Nothing is committed if a partition
    /// does not exist, or an offset is beyond its end.
    ///
    /// ```
    /// # tokio::runtime::Runtime::new().unwrap().block_on(async {
    /// # let address = corelog_testbed::shared(corelog_testbed::Kind::Corelog).address();
    /// # let admin = corelog_client::Client::connect(address).await?.admin();
    /// # admin.create_topic(corelog_client::admin::NewTopic::new("clicks")).await?;
    /// use corelog_client::{Position, TopicPartition};
    ///
    /// let partition = TopicPartition::new("clicks", 0);
    /// admin.set_group_offsets("billing", [(partition, Position::End)]).await?;
    /// assert_eq!(admin.group_lag("billing").await?[0].lag, Some(0));
    /// # Ok::<(), corelog_client::Error>(()) }).unwrap();
    /// ```
    pub async fn set_group_offsets(
        &self,
        group: &str,
        positions: impl IntoIterator<Item = (TopicPartition, Position)>,
    ) -> Result<Offsets, Error> {
        let deadline = self.cluster.deadline();
        let offsets = self.resolve_within_log(positions.into_iter().collect(), deadline).await?;
        let topics = by_topic(offsets.iter().map(|(partition, &offset)| {
            let commit = OffsetCommitRequestPartition::default()
                .with_partition_index(partition.partition)
                .with_committed_offset(offset);
            (partition, commit)
        }));
        let topics = topics.map(|(name, commits)| {
            OffsetCommitRequestTopic::default().with_name(name).with_partitions(commits)
        });
        let request = OffsetCommitRequest::default()
            .with_group_id(string(group).into())
            .with_topics(topics.collect());
        let committed = self.ask(Target::Group(group), 2..=9, deadline, request, |response| {
            let mut answers = response.topics.iter().flat_map(|topic| &topic.partitions);
            answers.try_for_each(|told| match ResponseError::try_from_code(told.error_code) {
                // How a coordinator refuses an outsider while the group is in use.
                Some(ResponseError::UnknownMemberId | ResponseError::RebalanceInProgress) => {
                    check_group(ResponseError::NonEmptyGroup.code(), None, group)
                }
                _ => check_group(told.error_code, None, group),
            })
        });
        committed.await?;
        Ok(offsets)
    }
}
