//! A topic's settings: its own values, laid over the node's defaults.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::str::FromStr;

use corelog_coordination::metadata::Topic;
use tracing::warn;

use super::kind::items;
use super::setting::{Effect, Scope, Setting, nearest};
use super::table::TABLE;
use super::{EARLY_ACKNOWLEDGEMENT, NOT_YET, Settings, excerpt};

/// What the data path needs to know about a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicSettings {
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub flush_messages: u64,
    pub max_message_bytes: usize,
    pub log_append_time: bool,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub compacted: bool,
    pub min_insync_replicas: usize,
}

/// Where a topic's value comes from. The numbers are those of Kafka's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueSource {
    Topic = 1,
    Node = 4,
    Default = 5,
}

impl Settings {
    /// `overrides` must have come from [`check_topic_settings`].
    pub fn topic(&self, overrides: &BTreeMap<String, String>) -> TopicSettings {
        fn number<T: FromStr<Err: Debug>>(text: &str) -> T {
            text.parse().expect("the table checked the value")
        }
        let value = |name| self.topic_value(name, overrides).0;
        TopicSettings {
            segment_bytes: number(value("segment.bytes")),
            segment_ms: number(value("segment.ms")),
            flush_messages: number(value("flush.messages")),
            max_message_bytes: number(value("max.message.bytes")),
            log_append_time: value("message.timestamp.type") == "LogAppendTime",
            timestamp_before_max_ms: number(value("message.timestamp.before.max.ms")),
            timestamp_after_max_ms: number(value("message.timestamp.after.max.ms")),
            compacted: items(value("cleanup.policy")).any(|policy| policy == "compact"),
            min_insync_replicas: number(value("min.insync.replicas")),
        }
    }

    /// The name, value and source of every topic setting.
    pub fn describe_topic<'a>(
        &'a self,
        overrides: &'a BTreeMap<String, String>,
    ) -> impl Iterator<Item = (&'static str, &'a str, ValueSource)> {
        topic_rows().map(|setting| {
            let (value, source) = self.topic_value(setting.name, overrides);
            (setting.name, value, source)
        })
    }

    fn topic_value<'a>(
        &'a self,
        name: &str,
        overrides: &'a BTreeMap<String, String>,
    ) -> (&'a str, ValueSource) {
        match overrides.get(name) {
            Some(value) => (value, ValueSource::Topic),
            None if self.values.is_given(name) => (self.values.text(name), ValueSource::Node),
            None => (self.values.text(name), ValueSource::Default),
        }
    }
}

/// Returns a client's settings for a topic as they are stored, or a message for that client.
pub fn check_topic_settings<'a>(
    given: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
) -> Result<BTreeMap<String, String>, String> {
    let check = |(name, value): (&str, Option<&str>)| {
        let Some(setting) = topic_rows().find(|setting| setting.name == name) else {
            let (_, nearest) = nearest(name, topic_rows().map(|setting| setting.name));
            let name = excerpt(name);
            return Err(format!("{name} is not a topic setting; the nearest is {nearest}."));
        };
        let value = value.ok_or_else(|| format!("{name} cannot be null."))?;
        match setting.check(value) {
            Ok(value) => Ok((name.to_owned(), value)),
            Err(problem) => Err(format!("{name} cannot be {:?}: {problem}.", excerpt(value))),
        }
    };
    given.into_iter().map(check).collect()
}

/// Logs one line for each setting of these topics that relaxes syncing or is not acted on.
pub fn warn_about_topics<'a>(topics: impl Iterator<Item = &'a Topic>) {
    let mut users = BTreeMap::<(&str, &str), (&str, usize)>::new();
    for topic in topics {
        for (name, value) in &topic.settings {
            let concern = if name == "flush.messages" && value != "1" {
                EARLY_ACKNOWLEDGEMENT
            } else if topic_rows().any(|row| row.name == name && row.effect == Effect::NotYet) {
                NOT_YET
            } else {
                continue;
            };
            users.entry((name, concern)).or_insert((&topic.name, 0)).1 += 1;
        }
    }
    for ((name, concern), (first, count)) in users {
        let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
        warn!("{concern}: {name} of topic {first}{others}");
    }
}

fn topic_rows() -> impl Iterator<Item = &'static Setting> {
    TABLE.iter().filter(|setting| setting.scope == Scope::Topic)
}
