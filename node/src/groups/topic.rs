//! Makes `__consumer_offsets` on first use. It is never deleted and never grows, since a group's
//! partition follows from the number of partitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use corelog_coordination::metadata::{
    CreateMode, CreateTopics, NewTopic, OFFSETS_TOPIC, Refusal, Topic, TopicDefaults,
};

use crate::api::context::Context;
use crate::control::new_topic_id;

/// Returns once every shard has the topic.
pub async fn find_or_create(context: &Context) -> Result<Arc<Topic>, Refusal> {
    let find = || context.image().topic(OFFSETS_TOPIC).cloned();
    if let Some(topic) = find() {
        return Ok(topic);
    }
    let groups = &context.settings.groups;
    let mut settings = BTreeMap::from([
        ("cleanup.policy".to_owned(), "compact".to_owned()),
        ("compression.type".to_owned(), "producer".to_owned()),
        ("segment.bytes".to_owned(), groups.topic_segment_bytes.to_string()),
    ]);
    // Coordinators sync whatever this says. It keeps the topic's description true.
    if context.settings.topic(&settings).flush_messages > 1 {
        settings.insert("flush.messages".to_owned(), "1".to_owned());
    }
    let topic = NewTopic::new(new_topic_id(), OFFSETS_TOPIC.to_owned());
    let command = CreateTopics {
        topics: vec![NewTopic { settings: Ok(settings), ..topic }],
        defaults: TopicDefaults {
            partitions: groups.topic_partitions,
            replication_factor: context.settings.offsets_replication_factor(&context.image()),
        },
        mode: CreateMode::CreateInternal,
    };
    // Another request may have created it first.
    context.control.create_topics(command).await.remove(0).or_else(|refusal| find().ok_or(refusal))
}
