//! Whether a partition has its leader and all of its replicas.

use corelog_client::admin::PartitionInfo;
use maud::{Markup, Render, html};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health {
    InSync,
    UnderReplicated,
    Offline,
}

impl Health {
    pub fn of(partition: &PartitionInfo) -> Health {
        match partition.leader {
            None => Health::Offline,
            Some(_) if partition.in_sync.len() < partition.replicas.len() => {
                Health::UnderReplicated
            }
            Some(_) => Health::InSync,
        }
    }

    pub fn count<'a>(self, partitions: impl IntoIterator<Item = &'a PartitionInfo>) -> usize {
        partitions.into_iter().filter(|partition| Health::of(partition) == self).count()
    }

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
