//! The APIs for quotas on bytes.

pub mod alter;
pub mod describe;

use corelog_coordination::metadata::security::{Entity, Part};

/// Kafka's names for the parts of an entity.
const PART_NAMES: [&str; 2] = ["user", "client-id"];

/// The parts that it has, each with its name or `None` for the default.
fn parts(entity: &Entity) -> impl Iterator<Item = (&'static str, Option<&str>)> {
    PART_NAMES.into_iter().zip([&entity.user, &entity.client_id]).filter_map(|(kind, part)| {
        match part {
            Part::Absent => None,
            Part::Default => Some((kind, None)),
            Part::Named(name) => Some((kind, Some(name.as_str()))),
        }
    })
}
