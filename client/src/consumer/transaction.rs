//! A consumer's half of a commit in a producer's transaction.
//!
//! The partitions and the member's epoch are read under one lock, so the coordinator refuses the
//! commit if the partitions have changed hands since.

use kafka_protocol::messages::TxnOffsetCommitRequest;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};

use super::{Commit, Consumer, by_topic, commits, invalid};
use crate::cluster::{string, topic_name};
use crate::{Error, Position};

impl Consumer {
    /// The request, without the producer's ids and epoch.
    pub(crate) fn commit_in_transaction(
        &self,
        offsets: impl IntoIterator<Item: Into<Commit>>,
    ) -> Result<TxnOffsetCommitRequest, Error> {
        let (shared, places) = (&self.poller.shared, commits::places(offsets));
        let group = shared.group()?;
        if shared.settings.commit_interval().is_some() {
            return Err(invalid("a consumer needs Commits::Manual to commit in a transaction"));
        }
        let mut request = TxnOffsetCommitRequest::default().with_group_id(string(group).into());
        let mut state = shared.lock();
        state.listener_failure().cloned().map_or(Ok(()), Err)?;
        if !state.group.topics.is_empty() && !places.is_empty() {
            let (generation, member_id) = state.group.identity.clone().ok_or_else(commits::lost)?;
            request.generation_id = generation;
            request.member_id = string(&member_id);
            request.group_instance_id = shared.settings.instance_id.as_deref().map(string);
            for partition in places.keys() {
                state.owned(partition)?;
            }
        }
        drop(state);

        let mut rows = Vec::new();
        for (partition, place) in &places {
            shared.check_position(partition, Position::Offset(place.offset))?;
            let row = TxnOffsetCommitRequestPartition::default()
                .with_partition_index(partition.partition)
                .with_committed_offset(place.offset)
                .with_committed_leader_epoch(place.epoch.0);
            rows.push((partition.topic(), row));
        }
        let topics = by_topic(rows).into_iter().map(|(name, rows)| {
            TxnOffsetCommitRequestTopic::default().with_name(topic_name(name)).with_partitions(rows)
        });
        Ok(request.with_topics(topics.collect()))
    }
}
