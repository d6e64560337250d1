//! Makes a coordinators' topic on first use. It is never deleted and never grows, since an id's
//! partition follows from the number of partitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use corelog_coordination::metadata::{
    CreateMode, CreateTopics, NewTopic, OFFSETS_TOPIC, Refusal, Topic, TopicDefaults,
};

use crate::api::context::Context;
use crate::control::new_topic_id;

/// Returns once every shard has the topic.
pub async fn find_or_create(context: &Context, name: &str) -> Result<Arc<Topic>, Refusal> {
    let find = || context.image().topic(name).cloned();
    if let Some(topic) = find() {
        return Ok(topic);
    }
    let shape = match name {
        OFFSETS_TOPIC => &context.settings.groups.topic,
        _ => &context.settings.transactions.topic,
    };
    let mut settings = BTreeMap::from([
        ("cleanup.policy".to_owned(), "compact".to_owned()),
        ("compression.type".to_owned(), "producer".to_owned()),
        ("segment.bytes".to_owned(), shape.segment_bytes.to_string()),
    ]);
    settings.extend(shape.min_in_sync.map(|it| ("min.insync.replicas".to_owned(), it.to_string())));
    // Coordinators sync whatever this says. It keeps the topic's description true.
    if context.settings.topic(&settings).flush_messages > 1 {
        settings.insert("flush.messages".to_owned(), "1".to_owned());
    }
    let topic = NewTopic::new(new_topic_id(), name.to_owned());
    let command = CreateTopics {
        topics: vec![NewTopic { settings: Ok(settings), ..topic }],
        defaults: TopicDefaults {
            partitions: shape.partitions,
            replication_factor: shape.replication_factor(&context.image()),
        },
        mode: CreateMode::CreateInternal,
    };
    // Another request may have created it first.
    context.control.create_topics(command).await.remove(0).or_else(|refusal| find().ok_or(refusal))
}
