//! The APIs that name topics. Each is also asked about a topic that does not exist.

use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::*;

use super::*;
use Operation::*;

pub fn find(api: ApiKey) -> Option<Script> {
    Some(match api {
        ApiKey::Produce => produce,
        ApiKey::Fetch => fetch,
        ApiKey::ListOffsets => |s| each(s, Describe, |topic| topic.list_offsets(&[(0, -1)])),
        ApiKey::OffsetForLeaderEpoch => |s| {
            each(s, Describe, |topic| topic.epoch_end(0));
            let topic = s.topic("copied", 1, &[]);
            trial(s, "a replica", &[on_cluster(ClusterAction)], &topic.epoch_end(0));
        },
        ApiKey::Metadata => metadata,
        ApiKey::DescribeTopicPartitions => |s| {
            each(s, Describe, |topic| page_request(&[&topic.name], 10, None));
            let topic = s.topic("listed", 1, &[]);
            trial(s, "all", &[on_topic(Describe, &topic)], &page_request(&[], 10, None));
        },
        ApiKey::DescribeProducers => |s| {
            each(s, Read, |topic| {
                let asked = describe_producers_request::TopicRequest::default()
                    .with_name(topic.name.clone());
                DescribeProducersRequest::default()
                    .with_topics(vec![asked.with_partition_indexes(vec![0])])
            });
        },
        ApiKey::DeleteRecords => |s| {
            each(s, Delete, |topic| {
                let asked = DeleteRecordsTopic::default().with_name(topic.name.clone());
                let asked = asked.with_partitions(vec![DeleteRecordsPartition::default()]);
                DeleteRecordsRequest::default().with_timeout_ms(TIMEOUT_MS).with_topics(vec![asked])
            });
        },
        ApiKey::CreateTopics => create,
        ApiKey::CreatePartitions => |s| each(s, Alter, |topic| topic.grow_to(2)),
        ApiKey::DeleteTopics => delete,
        ApiKey::DescribeConfigs => |s| {
            each(s, DescribeConfigs, |topic| {
                describe_configs_request(topic.resource(), &["segment.ms"])
            });
            let group = Group(s.name("g"));
            let request = describe_configs_request((GROUP_RESOURCE, &group.0), &["nothing"]);
            trial(s, "a group", &[on_group(DescribeConfigs, &group)], &request);
            let request = describe_configs_request((NODE_RESOURCE, "1"), &["nothing"]);
            trial(s, "a node", &[on_cluster(DescribeConfigs)], &request);
        },
        ApiKey::AlterConfigs => |s| {
            each(s, AlterConfigs, |topic| {
                replace_configs_request(topic.resource(), &[("retention.ms", "-1")])
            });
            let request =
                replace_configs_request((NODE_RESOURCE, "1"), &[]).with_validate_only(true);
            trial(s, "the nodes", &[on_cluster(AlterConfigs)], &request);
        },
        ApiKey::IncrementalAlterConfigs => |s| {
            each(s, AlterConfigs, |topic| {
                edit_configs_request(topic.resource(), &[(SET, "retention.ms", "-1")])
            });
            let request = edit_configs_request((NODE_RESOURCE, ""), &[]).with_validate_only(true);
            trial(s, "the nodes", &[on_cluster(AlterConfigs)], &request);
        },
        _ => return None,
    })
}

fn each<R: Request<Response: Debug + Default>>(
    s: &mut Session,
    needed: Operation,
    request: impl Fn(&Topic) -> R,
) {
    for (label, topic) in [("a topic", s.topic("t", 1, &[])), ("no topic", s.missing_topic())] {
        trial(s, label, &[on_topic(needed, &topic)], &request(&topic));
    }
}

fn produce(s: &mut Session) {
    let batch = timed(Compression::None, &[s.now_ms]);
    if s.version >= 3 {
        each(s, Write, |topic| topic.produce([(0, batch.clone())]));
        transactions::produce(s);
    } else {
        s.ask_without_body("only listed", s.version);
    }
}

fn fetch(s: &mut Session) {
    each(s, Read, |topic| topic.fetch(&[(0, 0)]));
}

fn metadata(s: &mut Session) {
    let (version, topic) = (s.version, s.topic("listed", 1, &[]));
    let asking = |request: MetadataRequest| {
        request
            .with_include_topic_authorized_operations(version >= 8)
            .with_include_cluster_authorized_operations((8..=10).contains(&version))
    };
    let all = asking(MetadataRequest::default().with_topics((version == 0).then(Vec::new)));
    trial(s, "all", &[on_topic(Write, &topic), on_cluster(Alter)], &all);
    if version >= 4 {
        each(s, Describe, |topic| {
            asking(metadata_request(&topic.name)).with_allow_auto_topic_creation(false)
        });
    }
    if version >= 12 {
        let by_id = MetadataRequestTopic::default().with_name(None).with_topic_id(topic.id);
        trial(s, "by id", &[on_topic(Describe, &topic)], &all.with_topics(Some(vec![by_id])));
    }
    let new = Topic { name: s.name("new"), ..topic };
    trial(
        s,
        "first use",
        &[on_topic(Describe, &new), on_topic(Create, &new)],
        &metadata_request(&new.name),
    );
    s.differs("created-at-once", &["topics"]);
}

fn create(s: &mut Session) {
    let creating = |topic: &Topic| create_request(vec![creatable(&topic.name, 1, &[])]);
    each(s, Create, creating);
    let new = Topic { name: s.name("new"), ..s.missing_topic() };
    trial(s, "by the cluster", &[on_cluster(Create)], &creating(&new));
}

fn delete(s: &mut Session) {
    let version = s.version;
    let deleting = |topic: &Topic| {
        let request = DeleteTopicsRequest::default().with_timeout_ms(TIMEOUT_MS);
        match version {
            ..6 => request.with_topic_names(vec![topic.name.clone()]),
            _ => request
                .with_topics(vec![DeleteTopicState::default().with_name(Some(topic.name.clone()))]),
        }
    };
    each(s, Delete, deleting);
    let topic = s.topic("any", 1, &[]);
    trial(s, "by the cluster", &[on_cluster(Delete)], &deleting(&topic));
    if version >= 6 {
        let topic = s.topic("identified", 1, &[]);
        let by_id = DeleteTopicState::default().with_topic_id(topic.id);
        trial(s, "by id", &[on_topic(Delete, &topic)], &deleting(&topic).with_topics(vec![by_id]));
    }
}
