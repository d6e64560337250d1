//! OffsetCommit, OffsetFetch and OffsetDelete.

use std::collections::BTreeMap;

use corelog_wire::PartitionId;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartitions, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetDeleteRequest, OffsetDeleteResponse, TopicName,
};

use super::context::Context;
use super::group::{Group, topics_in_use};
use super::offsets::{is_orphan, offset_bytes};
use super::record::{Committed, OffsetRecord};
use super::routing::{Sender, check_group_id};
use super::{error_code, text};
use crate::limits::MAX_GROUP_STRING_BYTES;
use crate::metadata::Image;

/// By partition, so that a request which repeats one writes it once.
pub type Commits<'a> = BTreeMap<PartitionId, (&'a str, Committed)>;

fn find_partition(image: &Image, topic: &str, index: i32) -> Result<PartitionId, ResponseError> {
    let topic = image.topic(topic).filter(|topic| (index as usize) < topic.partitions.len());
    topic.map(|topic| PartitionId { topic: topic.id, index }).ok_or(UnknownTopicOrPartition)
}

impl Group {
    pub fn commit_offsets(
        &mut self,
        cx: &mut Context,
        version: i16,
        request: &OffsetCommitRequest,
    ) -> OffsetCommitResponse {
        Group::answer_commit(cx, request, |cx, commits| self.commit(cx, version, request, commits))
    }

    /// Gives `commit` the offsets that are valid.
    pub fn answer_commit(
        cx: &mut Context,
        request: &OffsetCommitRequest,
        commit: impl FnOnce(&mut Context, Commits) -> Result<(), ResponseError>,
    ) -> OffsetCommitResponse {
        let max_metadata_bytes = cx.config.offset_metadata_max_bytes.min(MAX_GROUP_STRING_BYTES);
        let retention_ms = Some(request.retention_time_ms).filter(|&ms| ms != -1);
        let mut commits = Commits::new();
        let mut topics = Vec::with_capacity(request.topics.len());
        for topic in &request.topics {
            let partitions = topic.partitions.iter().map(|partition| {
                let index = partition.partition_index;
                let result = find_partition(cx.image, &topic.name, index).and_then(|id| {
                    let metadata = partition.committed_metadata.as_deref().unwrap_or_default();
                    // Kafka measures it as Java does, in UTF-16 units.
                    if metadata.len() > MAX_GROUP_STRING_BYTES
                        || metadata.encode_utf16().count() > max_metadata_bytes
                    {
                        return Err(OffsetMetadataTooLarge);
                    }
                    let committed = Committed {
                        offset: partition.committed_offset,
                        leader_epoch: partition.committed_leader_epoch,
                        metadata: metadata.into(),
                        commit_ms: cx.now_ms,
                        expiry_ms: retention_ms.map(|ms| cx.now_ms.saturating_add(ms)),
                        topic_id: id.topic,
                    };
                    commits.insert(id, (topic.name.as_str(), committed));
                    Ok(())
                });
                OffsetCommitResponsePartition::default()
                    .with_partition_index(index)
                    .with_error_code(error_code(&result))
            });
            let response = OffsetCommitResponseTopic::default().with_name(topic.name.clone());
            topics.push(response.with_partitions(partitions.collect()));
        }
        if let Err(error) = commit(cx, commits) {
            (topics.iter_mut().flat_map(|topic| &mut topic.partitions))
                .filter(|partition| partition.error_code != UnknownTopicOrPartition.code())
                .for_each(|partition| partition.error_code = error.code());
        }
        OffsetCommitResponse::default().with_topics(topics)
    }

    fn check_committer(
        &self,
        cx: &mut Context,
        version: i16,
        request: &OffsetCommitRequest,
        commits: &Commits,
    ) -> Result<(), ResponseError> {
        // Old clients commit under the empty group id, and Kafka lets them.
        if !cx.group_id.is_empty() {
            check_group_id(cx.group_id)?;
        }
        let epoch = request.generation_id_or_member_epoch;
        let instance_id = request.group_instance_id.as_deref();
        let sender = Sender { member_id: &request.member_id, instance_id };
        if epoch < 0 && !self.has_members() {
            // A tool, or a consumer that assigns its own partitions.
        } else if !self.exists() {
            return Err(if version >= 9 { GroupIdNotFound } else { IllegalGeneration });
        } else if self.consumer.exists() {
            self.consumer.check_commit(sender.member_id, epoch, version, commits.keys())?;
        } else {
            self.classic.check_commit(cx, sender, epoch)?;
        }
        Ok(())
    }

    /// A producer need not name a member, and may commit during a rebalance.
    pub fn check_producer(
        &self,
        cx: &mut Context,
        request: &OffsetCommitRequest,
        commits: &Commits,
    ) -> Result<(), ResponseError> {
        check_group_id(cx.group_id)?;
        let names_nobody = request.generation_id_or_member_epoch < 0
            && request.member_id.is_empty()
            && request.group_instance_id.is_none();
        match self.check_committer(cx, 9, request, commits) {
            Err(UnknownMemberId) if names_nobody => Ok(()),
            Err(RebalanceInProgress) => Ok(()),
            Err(GroupIdNotFound | StaleMemberEpoch) => Err(IllegalGeneration),
            other => other,
        }
    }

    fn commit(
        &mut self,
        cx: &mut Context,
        version: i16,
        request: &OffsetCommitRequest,
        commits: Commits,
    ) -> Result<(), ResponseError> {
        self.check_committer(cx, version, request, &commits)?;
        let (mut added, mut freed) = (0, 0);
        for (partition, (topic, committed)) in &commits {
            let bytes = |committed| offset_bytes(topic, committed) + cx.group_id.len();
            added += bytes(committed);
            freed += self.offsets.get(topic, partition.index).map_or(0, bytes);
        }
        if added > freed + cx.room.offsets {
            return Err(InvalidCommitOffsetSize);
        }
        for (partition, (topic, committed)) in commits {
            let (topic, partition, committed) = (topic.into(), partition.index, Some(committed));
            self.offsets.write(cx, OffsetRecord { topic, partition, committed });
        }
        Ok(())
    }

    pub fn fetch_offsets(
        &self,
        cx: &Context,
        request: &OffsetFetchRequestGroup,
    ) -> OffsetFetchResponseGroup {
        let result = self.fetch(cx, request);
        OffsetFetchResponseGroup::default()
            .with_group_id(request.group_id.clone())
            .with_error_code(error_code(&result))
            .with_topics(result.unwrap_or_default())
    }

    fn fetch(
        &self,
        cx: &Context,
        request: &OffsetFetchRequestGroup,
    ) -> Result<Vec<OffsetFetchResponseTopics>, ResponseError> {
        if self.consumer.exists() && (request.member_id.is_some() || request.member_epoch >= 0) {
            let member_id = request.member_id.as_deref().unwrap_or_default();
            self.consumer.check_fetch(member_id, request.member_epoch)?;
        }
        let Some(topics) = &request.topics else {
            return Ok(self.fetch_all(cx.image));
        };
        // Only a request that repeats partitions can ask for more than the group holds.
        let mut allowed_bytes = self.offsets.bytes(cx.group_id).max(cx.config.max_offsets_bytes);
        let mut responses = Vec::with_capacity(topics.len());
        for topic in topics {
            let mut response = OffsetFetchResponseTopics::default().with_name(topic.name.clone());
            for &index in &topic.partition_indexes {
                let committed = (self.offsets.get(&topic.name, index))
                    .filter(|committed| !is_orphan(&topic.name, committed, cx.image));
                let bytes = committed.map_or(0, |committed| committed.metadata.len());
                allowed_bytes = allowed_bytes.checked_sub(bytes).ok_or(InvalidRequest)?;
                response.partitions.push(fetched(index, committed));
            }
            responses.push(response);
        }
        Ok(responses)
    }

    fn fetch_all(&self, image: &Image) -> Vec<OffsetFetchResponseTopics> {
        let topics = self.offsets.topics().map(|(topic, partitions)| {
            let partitions = (partitions.iter())
                .filter(|(_, committed)| !is_orphan(topic, committed, image))
                .map(|(&index, committed)| fetched(index, Some(committed)));
            OffsetFetchResponseTopics::default()
                .with_name(TopicName(text(topic)))
                .with_partitions(partitions.collect())
        });
        topics.filter(|topic| !topic.partitions.is_empty()).collect()
    }

    pub fn delete_offsets(
        &mut self,
        cx: &mut Context,
        request: &OffsetDeleteRequest,
    ) -> OffsetDeleteResponse {
        let refusal =
            |error: ResponseError| OffsetDeleteResponse::default().with_error_code(error.code());
        if let Err(error) = check_group_id(cx.group_id) {
            return refusal(error);
        } else if !self.exists() {
            return refusal(GroupIdNotFound);
        } else if self.classic.has_members() && !self.classic.is_of_consumers() {
            return refusal(NonEmptyGroup);
        }
        let in_use = topics_in_use(&self.classic, &self.consumer, cx.image);
        let mut topics = Vec::with_capacity(request.topics.len());
        for topic in &request.topics {
            let mut response = OffsetDeleteResponseTopic::default().with_name(topic.name.clone());
            for partition in topic.partitions.iter().map(|partition| partition.partition_index) {
                let mut result = find_partition(cx.image, &topic.name, partition);
                if result.is_ok() && in_use.includes(&topic.name) {
                    result = Err(GroupSubscribedToTopic);
                }
                if result.is_ok() && self.offsets.get(&topic.name, partition).is_some() {
                    let topic = topic.name.as_str().into();
                    self.offsets.write(cx, OffsetRecord { topic, partition, committed: None });
                    self.lingers = true;
                }
                response.partitions.push(
                    OffsetDeleteResponsePartition::default()
                        .with_partition_index(partition)
                        .with_error_code(error_code(&result)),
                );
            }
            topics.push(response);
        }
        OffsetDeleteResponse::default().with_topics(topics)
    }
}

pub fn fetched(index: i32, committed: Option<&Committed>) -> OffsetFetchResponsePartitions {
    let response = OffsetFetchResponsePartitions::default().with_partition_index(index);
    match committed {
        Some(committed) => response
            .with_committed_offset(committed.offset)
            .with_committed_leader_epoch(committed.leader_epoch)
            .with_metadata(Some(text(&committed.metadata))),
        None => response.with_committed_offset(-1),
    }
}
