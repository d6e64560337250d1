//! Changing the settings of topics, and with them what their partitions must hold to.
//!
//! The caller knows which settings there are. Its revision runs inside the decision, so that two
//! clients who edit one topic cannot undo each other.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::ResponseError::{InvalidConfig, PolicyViolation};

use super::changes::Changes;
use super::draft::Rules;
use super::topic_name::{named_twice, repeated_names};
use super::{
    ClusterDefaults, Command, Decision, Image, Record, Refusal, Topic, check_topic_name,
    is_reserved_topic_name,
};
use crate::limits::MAX_ALTERED_TOPICS;

/// Makes a topic's new settings from its present ones, or says what would be wrong with them.
pub type Revision =
    Box<dyn FnOnce(&BTreeMap<String, String>) -> Result<BTreeMap<String, String>, String> + Send>;

/// Revises each named topic. The answer has one result for each, in the same order.
pub struct AlterSettings(pub Vec<(String, Revision)>);

impl Command for AlterSettings {
    type Answer = Vec<Result<Arc<Topic>, Refusal>>;

    fn decide(self, image: &Image) -> Decision<Self::Answer> {
        let mut changes = Changes::to(image);
        if self.0.len() > MAX_ALTERED_TOPICS {
            let message = format!("One request may alter at most {MAX_ALTERED_TOPICS} topics.");
            let answer = vec![Err(Refusal::new(PolicyViolation, message)); self.0.len()];
            return Decision::only(answer);
        }
        let repeated = repeated_names(self.0.iter().map(|(name, _)| name));
        let alter = |(name, revise): (String, Revision)| {
            if repeated.contains(&name) {
                return Err(named_twice());
            }
            check_topic_name(&name)?;
            // As in Kafka, a bad value outranks a missing topic.
            let (topic, none) = (image.existing_topic(&name), BTreeMap::new());
            let settings = revise(topic.as_ref().map_or(&none, |topic| &topic.settings))
                .map_err(|problem| Refusal::new(InvalidConfig, problem))?;
            let topic = topic?;
            // Retention would remove the only copy of old commits, or of a transaction.
            if is_reserved_topic_name(&name)
                && settings.get("cleanup.policy").is_none_or(|policy| policy != "compact")
            {
                let message = format!("{name} must keep cleanup.policy=compact.");
                return Err(Refusal::new(InvalidConfig, message));
            }
            if settings != topic.settings {
                let settings = settings.clone();
                let rules = Rules::of(image, &settings);
                changes.record(Record::SettingsChanged { topic: topic.id, settings });
                if rules != Rules::of(image, &topic.settings) {
                    topic.identified().for_each(|(id, _)| changes.settle(id));
                }
            }
            Ok(Arc::new(Topic { settings, ..Topic::clone(topic) }))
        };
        let answer = self.0.into_iter().map(alter).collect();
        changes.decide(answer)
    }
}

/// Puts the controller's own defaults in the log, and applies them to every partition.
#[derive(Clone, Copy, Debug)]
pub struct SetDefaults(pub ClusterDefaults);

impl Command for SetDefaults {
    type Answer = ();

    fn decide(self, image: &Image) -> Decision<()> {
        let mut changes = Changes::to(image);
        if self.0 != image.defaults() {
            changes.record(Record::DefaultsChanged(self.0));
            image.partitions().for_each(|(id, _)| changes.settle(id));
        }
        changes.decide(())
    }
}
