//! Whether a partition has its leader and all of its replicas.

use std::collections::BTreeMap;

use corelog_client::admin::{PartitionInfo, Reassignment, TopicInfo};
use corelog_client::{Client, TopicPartition};
use corelog_coordination::metadata::is_under_replicated;
use maud::{Markup, Render, html};

use super::overview::check_may_watch;

/// Judges partitions by what is known of their moves.
#[derive(Default)]
pub struct Checkup {
    moving: BTreeMap<TopicPartition, Reassignment>,
}

impl Checkup {
    /// The moves take a controller, and Describe on the cluster. Without them, a replica that is
    /// being added looks like one that has fallen behind.
    pub async fn of(client: &Client, topics: &[TopicInfo]) -> Checkup {
        let mut checkup = Checkup::default();
        if checkup.count(Health::UnderReplicated, topics) > 0
            && check_may_watch(client).await.is_ok()
        {
            checkup.moving = client.admin().list_reassignments().await.unwrap_or_default();
        }
        checkup
    }

    pub fn health(&self, topic: &TopicInfo, info: &PartitionInfo) -> Health {
        let lacks = |adding: &[i32]| is_under_replicated(&info.replicas, &info.in_sync, adding);
        let moving = || self.moving.get(&TopicPartition::new(topic.name.as_str(), info.partition));
        if info.leader.is_none() {
            Health::Offline
        } else if lacks(&[]) && moving().is_none_or(|it| lacks(&it.adding)) {
            Health::UnderReplicated
        } else {
            Health::InSync
        }
    }

    pub fn count<'a>(
        &self,
        health: Health,
        topics: impl IntoIterator<Item = &'a TopicInfo>,
    ) -> usize {
        let within = |topic: &TopicInfo| {
            topic.partitions.iter().filter(|info| self.health(topic, info) == health).count()
        };
        topics.into_iter().map(within).sum()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health {
    InSync,
    UnderReplicated,
    Offline,
}

impl Health {
    /// The class of its colour.
    pub fn tone(self) -> &'static str {
        match self {
            Health::InSync => "good",
            Health::UnderReplicated => "warn",
            Health::Offline => "bad",
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Health::InSync => "in sync",
            Health::UnderReplicated => "under-replicated",
            Health::Offline => "offline",
        }
    }
}

impl Render for Health {
    fn render(&self) -> Markup {
        html! { span class={ "badge " (self.tone()) } { (self.words()) } }
    }
}
