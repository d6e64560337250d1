//! What clients are told about settings: each value, where it comes from, and what it overrides.

use std::collections::BTreeMap;

use super::Settings;
use super::kind::Kind;
use super::setting::{Name, Setting};
use super::table;
use super::topic::{ValueSource, topic_rows};

/// The settings that Kafka keeps for each group. Here every group has the node's, `group.NAME`.
const GROUP_SETTINGS: [&str; 2] = ["consumer.heartbeat.interval.ms", "consumer.session.timeout.ms"];

pub struct Description<'a> {
    pub name: &'static str,
    pub value: Option<&'a str>,
    pub source: ValueSource,
    pub value_type: ValueType,
    pub help: &'static str,
    /// Every value that the setting was given, under any name, the strongest first.
    pub synonyms: Vec<Synonym<'a>>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Synonym<'a> {
    pub name: &'static str,
    pub value: &'a str,
    pub source: ValueSource,
}

/// The numbers are those of Kafka's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueType {
    Boolean = 1,
    String = 2,
    Int = 3,
    Long = 5,
    Double = 6,
    List = 7,
    Password = 9,
}

impl Settings {
    pub fn topic_descriptions<'a>(
        &'a self,
        overrides: &'a BTreeMap<String, String>,
    ) -> impl Iterator<Item = Description<'a>> {
        topic_rows().map(|setting| {
            let mut description = self.description(setting, setting.name);
            if let Some(value) = overrides.get(setting.name) {
                let source = ValueSource::Topic;
                (description.value, description.source) = (Some(value.as_str()), source);
                description.synonyms.insert(0, Synonym { name: setting.name, value, source });
            }
            description
        })
    }

    /// One for each name that the node's file may hold. A name for a larger unit shows only
    /// what was given under it.
    pub fn node_descriptions(&self) -> impl Iterator<Item = Description<'_>> {
        let describe = |setting: &'static Setting, name: Name| {
            let mut description = self.description(setting, name.text);
            if name.scale > 1 {
                description.synonyms.retain(|synonym| synonym.name == name.text);
                let given = description.synonyms.first();
                description.value = given.map(|given| given.value);
                description.source = given.map_or(ValueSource::Default, |given| given.source);
                description.value_type = ValueType::Int;
            }
            if matches!(setting.kind, Kind::Text(_)) && description.value == Some("") {
                description.value = None;
            }
            description
        };
        table::rows().flat_map(move |row| row.node_names().map(move |name| describe(row, name)))
    }

    pub fn group_descriptions(&self) -> impl Iterator<Item = Description<'_>> {
        table::rows().filter_map(|setting| {
            let name = setting.name.strip_prefix("group.")?;
            GROUP_SETTINGS.contains(&name).then(|| self.description(setting, name))
        })
    }

    fn description(&self, setting: &'static Setting, name: &'static str) -> Description<'_> {
        let given = self.values.given_names(setting.name);
        let mut synonyms = Vec::from_iter(given.map(|(name, value)| Synonym {
            name,
            value,
            source: ValueSource::Node,
        }));
        let source = synonyms.first().map_or(ValueSource::Default, |given| given.source);
        // Kafka lists no default for a setting that has several names.
        if let [only] = Vec::from_iter(setting.node_names())[..]
            && !setting.default.is_empty()
        {
            let source = ValueSource::Default;
            synonyms.push(Synonym { name: only.text, value: setting.default, source });
        }
        let (value, value_type) = (Some(self.values.text(setting.name)), value_type(setting.kind));
        let value = value.filter(|_| value_type != ValueType::Password);
        synonyms.retain(|_| value.is_some());
        Description { name, value, source, value_type, help: setting.help, synonyms }
    }
}

fn value_type(kind: Kind) -> ValueType {
    match kind {
        Kind::Bool => ValueType::Boolean,
        Kind::Int(_, max) | Kind::IntOrMinusOne(_, max) if max > i32::MAX.into() => ValueType::Long,
        Kind::Int(..) | Kind::IntOrMinusOne(..) => ValueType::Int,
        Kind::Ratio => ValueType::Double,
        Kind::ListOf(_) | Kind::Replicas => ValueType::List,
        Kind::OneOf(_) | Kind::AnyCase(_) | Kind::Text(_) => ValueType::String,
        Kind::Secret => ValueType::Password,
    }
}

#[cfg(test)]
mod tests {
    use super::ValueSource::{Default, Node, Topic};
    use super::*;

    fn find<'a>(mut all: impl Iterator<Item = Description<'a>>, name: &str) -> Description<'a> {
        all.find(|description| description.name == name).unwrap()
    }

    #[test]
    fn synonyms_list_what_a_value_overrides() {
        let settings = Settings::from_pairs(&[("message.max.bytes", "5")]).unwrap();
        let overrides = BTreeMap::from([("max.message.bytes".to_owned(), "9".to_owned())]);
        let found = find(settings.topic_descriptions(&overrides), "max.message.bytes");
        assert_eq!(
            (found.value, found.source, found.value_type),
            (Some("9"), Topic, ValueType::Int)
        );
        assert_eq!(
            Vec::from_iter(found.synonyms.iter().map(|one| (one.name, one.value, one.source))),
            [
                ("max.message.bytes", "9", Topic),
                ("message.max.bytes", "5", Node),
                ("message.max.bytes", "1048588", Default)
            ]
        );
    }

    #[test]
    fn each_name_shows_its_own_unit() {
        let settings = Settings::from_pairs(&[("log.retention.hours", "1")]).unwrap();
        for (name, expected) in [
            ("log.retention.ms", (Some("3600000"), Node)),
            ("log.retention.minutes", (None, Default)),
            ("log.retention.hours", (Some("1"), Node)),
        ] {
            let found = find(settings.node_descriptions(), name);
            assert_eq!((found.value, found.source), expected, "{name}");
        }
    }
}
