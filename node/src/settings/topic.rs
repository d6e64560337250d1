//! A topic's settings: its own values, laid over the node's defaults.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::str::FromStr;

use corelog_coordination::metadata::Topic;
use corelog_shard::{Compaction, Retention};
use corelog_wire::batch::Encoding;
use corelog_wire::compression::Compression;
use tracing::warn;

use super::kind::items;
use super::setting::{Setting, nearest};
use super::topic_table::FOR_TOPICS;
use super::{EARLY_ACKNOWLEDGEMENT, Settings, excerpt};
use crate::limits::MAX_MESSAGE_BYTES;

/// What the data path needs to know about a topic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TopicSettings {
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub flush_messages: u64,
    pub max_message_bytes: usize,
    pub log_append_time: bool,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub compacted: bool,
    /// Whether `cleanup.policy` has `delete`. Without it, `retention` keeps everything.
    pub deleted: bool,
    pub retention: Retention,
    pub compaction: Option<Compaction>,
    pub min_insync_replicas: usize,
    /// `None` keeps each batch as its producer sent it.
    pub encoding: Option<Encoding>,
}

/// Where a topic's value comes from. The numbers are those of Kafka's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueSource {
    Topic = 1,
    /// A client set it for one node.
    RunningNode = 2,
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
        let encoding = |codec, level: Option<i32>| Some(Encoding { codec, level });
        let has_policy = |policy| items(value("cleanup.policy")).any(|item| item == policy);
        let limit =
            |name| Some(number::<i64>(value(name))).filter(|&n| n >= 0 && has_policy("delete"));
        TopicSettings {
            segment_bytes: number(value("segment.bytes")),
            segment_ms: number(value("segment.ms")),
            flush_messages: number(value("flush.messages")),
            max_message_bytes: number::<usize>(value("max.message.bytes")).min(MAX_MESSAGE_BYTES),
            log_append_time: value("message.timestamp.type") == "LogAppendTime",
            timestamp_before_max_ms: number(value("message.timestamp.before.max.ms")),
            timestamp_after_max_ms: number(value("message.timestamp.after.max.ms")),
            compacted: has_policy("compact"),
            deleted: has_policy("delete"),
            retention: Retention {
                max_age_ms: limit("retention.ms"),
                max_bytes: limit("retention.bytes").map(i64::unsigned_abs),
            },
            compaction: has_policy("compact").then(|| Compaction {
                min_lag_ms: number(value("min.compaction.lag.ms")),
                max_lag_ms: number(value("max.compaction.lag.ms")),
                tombstone_ms: number(value("delete.retention.ms")),
                min_dirty_ratio: number(value("min.cleanable.dirty.ratio")),
                segment_bytes: number(value("segment.bytes")),
            }),
            min_insync_replicas: number(value("min.insync.replicas")),
            encoding: match value("compression.type") {
                "uncompressed" => encoding(Compression::None, None),
                "gzip" => {
                    let level = Some(number(value("compression.gzip.level")));
                    encoding(Compression::Gzip, level.filter(|level| *level != -1))
                }
                "snappy" => encoding(Compression::Snappy, None),
                "lz4" => encoding(Compression::Lz4, None),
                "zstd" => {
                    encoding(Compression::Zstd, Some(number(value("compression.zstd.level"))))
                }
                _ => None,
            },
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
        let setting = topic_row(name)?;
        let value = value.ok_or_else(|| format!("{name} cannot be null."))?;
        match setting.check(value) {
            Ok(value) => Ok((name.to_owned(), value)),
            Err(problem) => Err(format!("{name} cannot be {:?}: {problem}.", excerpt(value))),
        }
    };
    let settings: BTreeMap<_, _> = given.into_iter().map(check).collect::<Result<_, _>>()?;
    let lag = |name| settings.get(name).and_then(|text| text.parse::<i64>().ok());
    match (lag("min.compaction.lag.ms"), lag("max.compaction.lag.ms")) {
        (Some(min), Some(max)) if min > max => {
            Err("min.compaction.lag.ms cannot be above max.compaction.lag.ms.".to_owned())
        }
        _ => Ok(settings),
    }
}

/// Logs one line if any of these topics relaxes syncing.
pub fn warn_about_topics<'a>(topics: impl Iterator<Item = &'a Topic>) {
    let mut relaxed =
        topics.filter(|topic| topic.settings.get("flush.messages").is_some_and(|n| n != "1"));
    if let Some(first) = relaxed.next() {
        let count = relaxed.count();
        let others = if count > 0 { format!(" and {count} more") } else { String::new() };
        warn!("{EARLY_ACKNOWLEDGEMENT}: flush.messages of topic {}{others}", first.name);
    }
}

/// The topic setting of this name, or a message for the client that named it.
pub(super) fn topic_row(name: &str) -> Result<&'static Setting, String> {
    topic_rows().find(|setting| setting.name == name).ok_or_else(|| {
        let (_, nearest) = nearest(name, topic_rows().map(|setting| setting.name));
        format!("{} is not a topic setting; the nearest is {nearest}.", excerpt(name))
    })
}

pub(super) fn topic_rows() -> impl Iterator<Item = &'static Setting> {
    FOR_TOPICS.iter()
}
