//! Draws the random ids that the controller, being deterministic, cannot.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use corelog_wire::TopicId;
use uuid::Uuid;

pub fn new_topic_id() -> TopicId {
    TopicId(draw())
}

pub(super) fn random() -> u64 {
    Uuid::new_v4().as_u64_pair().1
}

/// Kafka's tools show ids in base64, and would take one that begins with '-' for a flag.
fn draw() -> Uuid {
    loop {
        let id = Uuid::new_v4();
        if !URL_SAFE_NO_PAD.encode(id).starts_with('-') {
            return id;
        }
    }
}
