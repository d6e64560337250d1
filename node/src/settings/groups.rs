//! The settings of consumer groups and of their topic.

use corelog_coordination::groups::{Assignor, Config, MigrationPolicy};

use super::SettingsError;
use super::cluster::InternalTopic;
use super::kind::items;
use super::values::Values;

#[derive(Debug)]
pub struct GroupSettings {
    pub coordinator: Config,
    pub topic: InternalTopic,
}

impl GroupSettings {
    pub(super) fn read(values: &Values) -> Result<GroupSettings, SettingsError> {
        let (min_session, max_session) =
            ("group.min.session.timeout.ms", "group.max.session.timeout.ms");
        let (heartbeat, session) =
            ("group.consumer.heartbeat.interval.ms", "group.consumer.session.timeout.ms");
        check_order(values, min_session, max_session, ("at most", i32::le))?;
        check_order(values, heartbeat, session, ("below", i32::lt))?;
        let coordinator = Config {
            min_session_timeout_ms: values.get(min_session),
            max_session_timeout_ms: values.get(max_session),
            initial_rebalance_delay_ms: values.get("group.initial.rebalance.delay.ms"),
            max_size: values.get("group.max.size"),
            consumer_session_timeout_ms: values.get(session),
            consumer_heartbeat_interval_ms: values.get(heartbeat),
            consumer_max_size: values.get("group.consumer.max.size"),
            consumer_assignors: values.parse("group.consumer.assignors", parse_assignors)?,
            consumer_migration_policy: values.parse("group.consumer.migration.policy", |text| {
                let problem = "it must be bidirectional, upgrade, downgrade or disabled";
                MigrationPolicy::from_name(text).ok_or(problem.to_owned())
            })?,
            offset_metadata_max_bytes: values.get("offset.metadata.max.bytes"),
            offsets_retention_ms: values.get::<i64>("offsets.retention.minutes") * 60_000,
            offsets_retention_check_interval_ms: values.get("offsets.retention.check.interval.ms"),
            ..Config::default()
        };
        let topic = InternalTopic {
            partitions: values.get("offsets.topic.num.partitions"),
            replicas: values.get("offsets.topic.replication.factor"),
            min_in_sync: None,
            segment_bytes: values.get("offsets.topic.segment.bytes"),
        };
        Ok(GroupSettings { coordinator, topic })
    }
}

fn check_order(
    values: &Values,
    lower: &str,
    upper: &str,
    (relation, holds): (&str, fn(&i32, &i32) -> bool),
) -> Result<(), SettingsError> {
    let bound: i32 = values.get(upper);
    values.parse(lower, |_| {
        let problem = || format!("it must be {relation} {upper}, which is {bound}");
        holds(&values.get(lower), &bound).then_some(()).ok_or_else(problem)
    })
}

fn parse_assignors(text: &str) -> Result<Vec<Assignor>, String> {
    let assignors = Vec::from_iter(items(text).filter_map(Assignor::from_name));
    if assignors.is_empty() { Err("it must name an assignor".to_owned()) } else { Ok(assignors) }
}
