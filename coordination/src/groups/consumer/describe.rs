//! A consumer group as tools see it.

use corelog_wire::PartitionId;
use kafka_protocol::messages::TopicName;
use kafka_protocol::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};

use super::ConsumerGroup;
use crate::groups::consumer_protocol::by_topic;
use crate::groups::context::Context;
use crate::groups::record::{Progress, Step};
use crate::groups::text;
use crate::metadata::Image;

impl ConsumerGroup {
    pub fn state(&self) -> &'static str {
        let is_settled = |progress: &Progress| {
            progress.step == Step::Stable && progress.epoch == self.assignment_epoch()
        };
        if !self.has_members() {
            "Empty"
        } else if self.assignment_epoch() < self.epoch() {
            "Assigning"
        } else if self.stored.progress.values().all(is_settled) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub fn describe(&self, cx: &Context) -> DescribedGroup {
        let members = self.profiles().iter().map(|(id, profile)| {
            let topics = profile.topics.iter().map(|topic| TopicName(text(topic)));
            Member::default()
                .with_member_id(text(id))
                .with_instance_id(profile.client.instance_id.as_deref().map(text))
                .with_rack_id(profile.rack_id.as_deref().map(text))
                .with_member_epoch(self.progress(id).epoch)
                .with_client_id(text(&profile.client.id))
                .with_client_host(text(&profile.client.host))
                .with_subscribed_topic_names(topics.collect())
                .with_subscribed_topic_regex(Some(text(profile.regex.as_deref().unwrap_or(""))))
                .with_assignment(assignment(self.progress(id).assigned.keys(), cx.image))
                .with_target_assignment(assignment(self.target(id), cx.image))
                .with_member_type(profile.classic.is_none().into())
        });
        DescribedGroup::default()
            .with_group_state(self.state().into())
            .with_group_epoch(self.epoch())
            // A group without members has nothing left to assign.
            .with_assignment_epoch(if self.profiles().is_empty() {
                self.epoch()
            } else {
                self.assignment_epoch()
            })
            .with_assignor_name(self.assignor(cx.config).name().into())
            .with_members(members.collect())
    }
}

fn assignment<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
    image: &Image,
) -> Assignment {
    let topics = by_topic(partitions).into_iter().filter_map(|(id, indexes)| {
        let name = TopicName(text(&image.topic_by_id(id)?.name));
        let topic = TopicPartitions::default().with_topic_id(id.0).with_topic_name(name);
        Some(topic.with_partitions(indexes))
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
