//! Which names a topic may have. The rules are Kafka's.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;

use super::Refusal;
use crate::limits::MAX_TOPIC_NAME_BYTES;

/// Holds the groups and their offsets. Only the node creates it or writes to it.
pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// The same for the state of transactional ids.
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";

/// Refuses a name that no topic can have.
pub fn check_topic_name(name: &str) -> Result<(), Refusal> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let problem = if name.is_empty() {
        "A topic name cannot be empty.".to_owned()
    } else if name == "." || name == ".." {
        format!("A topic cannot be named '{name}'.")
    } else if !name.bytes().all(legal) {
        "A topic name may hold only ASCII letters and digits, '.', '_' and '-'.".to_owned()
    } else if name.len() > MAX_TOPIC_NAME_BYTES {
        format!("A topic name may have at most {MAX_TOPIC_NAME_BYTES} characters.")
    } else {
        return Ok(());
    };
    Err(Refusal::new(ResponseError::InvalidTopicException, problem))
}

/// Whether the name is, or collides with, that of one of Kafka's internal topics.
pub fn is_reserved_topic_name(name: &str) -> bool {
    matches!(
        collision_key(name).as_str(),
        "__cluster_metadata" | "__consumer_offsets" | "__share_group_state" | "__transaction_state"
    )
}

/// Metric names turn '.' into '_', so no two topics may have the same key.
pub(super) fn collision_key(name: &str) -> String {
    name.replace('.', "_")
}

/// The names that occur more than once.
pub(super) fn repeated_names<'a>(names: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
    let mut seen = BTreeSet::new();
    names.filter(|name| !seen.insert(*name)).cloned().collect()
}

pub(super) fn named_twice() -> Refusal {
    Refusal::new(ResponseError::InvalidRequest, "The request names this topic more than once.")
}
