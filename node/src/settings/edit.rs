//! A client's changes to a topic's settings. What is stored has passed the same checks as the
//! settings of a new topic.

use std::collections::BTreeMap;
use std::sync::Arc;

use corelog_coordination::metadata::{AlterSettings, Revision};
use serde::{Deserialize, Serialize};

use super::kind::{Kind, items};
use super::topic::topic_row;
use super::{Settings, check_topic_settings};
use crate::limits::MAX_SETTING_VALUE_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Set,
    /// Goes back to the node's default.
    Delete,
    /// Adds items to a list that lacks them.
    Append,
    Subtract,
}

/// A change to a setting that exists.
#[derive(Debug, Serialize, Deserialize)]
pub struct Edit {
    name: String,
    operation: Operation,
    value: String,
}

/// What a request asks of one topic.
#[derive(Debug, Serialize, Deserialize)]
pub struct TopicEdits {
    pub topic: String,
    pub others: Others,
    pub edits: Vec<Edit>,
}

/// What becomes of the settings that no edit names.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Others {
    Kept,
    Deleted,
}

impl Edit {
    /// Returns `None` for a change that can have no effect, or else a message for the client.
    pub fn new(name: &str, operation: Operation, value: &str) -> Result<Option<Edit>, String> {
        let setting = match topic_row(name) {
            Err(_) if operation == Operation::Delete => return Ok(None),
            found => found?,
        };
        let is_list = matches!(setting.kind, Kind::ListOf(_) | Kind::Replicas);
        if matches!(operation, Operation::Append | Operation::Subtract) && !is_list {
            return Err(format!("{name} is not a list, so it can only be set or deleted."));
        }
        if value.len() > MAX_SETTING_VALUE_BYTES {
            return Err(format!("{name} must be at most {MAX_SETTING_VALUE_BYTES} bytes long."));
        }
        Ok(Some(Edit { name: name.to_owned(), operation, value: value.to_owned() }))
    }
}

impl Settings {
    pub fn alteration(self: &Arc<Self>, topics: Vec<TopicEdits>) -> AlterSettings {
        let revision = |TopicEdits { topic, others, edits }| {
            let settings = self.clone();
            let revise: Revision = Box::new(move |present| match others {
                Others::Kept => settings.edit_topic(present.clone(), edits),
                Others::Deleted => settings.edit_topic(BTreeMap::new(), edits),
            });
            (topic, revise)
        };
        AlterSettings(topics.into_iter().map(revision).collect())
    }

    /// A list that the topic has no value for starts from the node's default.
    fn edit_topic(
        &self,
        mut overrides: BTreeMap<String, String>,
        edits: Vec<Edit>,
    ) -> Result<BTreeMap<String, String>, String> {
        for Edit { name, operation, value } in edits {
            // The edit may have come from a node of another version.
            let name = topic_row(&name)?.name;
            let present = overrides.remove(name);
            let mut list =
                Vec::from_iter(items(present.as_deref().unwrap_or(self.values.text(name))));
            match operation {
                Operation::Delete => continue,
                Operation::Set => list = vec![&value],
                Operation::Append => items(&value).for_each(|item| {
                    if !list.contains(&item) {
                        list.push(item);
                    }
                }),
                Operation::Subtract => list.retain(|kept| items(&value).all(|item| item != *kept)),
            }
            overrides.insert(name.to_owned(), list.join(","));
        }
        check_topic_settings(overrides.iter().map(|(name, value)| (&**name, Some(&**value))))
    }
}

#[cfg(test)]
mod tests {
    use super::Operation::*;
    use super::*;

    #[test]
    fn a_list_is_edited_from_the_value_in_force() {
        let settings = Settings::from_pairs(&[("log.cleanup.policy", "compact")]).unwrap();
        let mut overrides = BTreeMap::new();
        for (operation, value, expected) in [
            (Append, "delete", Some("compact,delete")),
            (Append, "delete, compact", Some("compact,delete")),
            (Subtract, "compact,absent", Some("delete")),
            (Delete, "", None),
            (Set, " delete , compact", Some("delete,compact")),
        ] {
            let edits = Vec::from_iter(Edit::new("cleanup.policy", operation, value).unwrap());
            overrides = settings.edit_topic(overrides, edits).unwrap();
            assert_eq!(overrides.get("cleanup.policy").map(String::as_str), expected);
        }
    }

    #[test]
    fn an_edit_must_leave_valid_settings() {
        let settings = Settings::from_pairs(&[]).unwrap();
        let present = check_topic_settings([("max.compaction.lag.ms", Some("5"))]).unwrap();
        for (name, operation, value, hint) in [
            ("retention.m", Set, "1", "the nearest is retention.ms"),
            ("retention.ms", Set, "soon", "a whole number"),
            ("retention.ms", Append, "1", "not a list"),
            ("cleanup.policy", Append, "shred", "compact, delete"),
            ("min.compaction.lag.ms", Set, "6", "max.compaction.lag.ms"),
        ] {
            let problem = Edit::new(name, operation, value)
                .and_then(|edit| settings.edit_topic(present.clone(), Vec::from_iter(edit)))
                .unwrap_err();
            assert!(problem.contains(hint), "{problem}");
        }
    }
}
