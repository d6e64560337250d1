//! Making, growing, describing and deleting topics.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsAssignment;
use kafka_protocol::messages::create_topics_request::CreatableReplicaAssignment;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::*;
use uuid::Uuid;

use crate::session::Session;
use crate::support::*;

fn brokers(ids: &[i32]) -> Vec<BrokerId> {
    ids.iter().copied().map(BrokerId).collect()
}

pub fn metadata(s: &mut Session) {
    let (topic, version) = (s.topic("t", 2, &[]), s.version);
    let asking = |topics| MetadataRequest::default().with_topics(topics);
    let own = |s: &Session, answer: &mut MetadataResponse| {
        answer.topics.retain(|row| row.name.as_ref().is_some_and(|name| s.owns(name)));
    };
    s.ask("one topic", &metadata_request(&topic.name));
    s.ask("an internal topic", &metadata_request(&text(OFFSETS_TOPIC)));
    s.ask("a bad name", &metadata_request(&text("a/b")));
    s.ask_and_trim("an empty list", &asking(Some(vec![])), own);
    if version >= 1 {
        s.ask_and_trim("all topics", &asking(None), own);
    }
    let named = MetadataRequestTopic::default().with_name(Some(topic.name.clone()));
    s.ask("a topic twice", &asking(Some(vec![named; 2])));
    if version >= 4 {
        let request = metadata_request(&s.name("missing")).with_allow_auto_topic_creation(false);
        s.ask("a missing topic", &request);
    }
    if version >= 8 {
        let request = metadata_request(&topic.name)
            .with_include_topic_authorized_operations(true)
            .with_include_cluster_authorized_operations(version <= 10);
        s.ask("with operations", &request);
    }
    if version >= 10 {
        let by_id = |id| MetadataRequestTopic::default().with_name(None).with_topic_id(id);
        s.ask("by id", &asking(Some(vec![by_id(topic.id), by_id(Uuid::new_v4())])));
    }
    let new = s.name("new");
    s.ask("first use", &metadata_request(&new));
    s.differs("created-at-once", &["error_code", "partitions", "topic_id"]);
    wait_until("the topic is there", || s.client.describe(&new).error_code == 0);
    s.ask("second use", &metadata_request(&new));
}

pub fn create_topics(s: &mut Session) {
    let topic = |name: &str| creatable(&s.name(name), 1, &[]);
    let with = |name: &str, settings: &[(&str, &str)]| creatable(&s.name(name), 1, settings);
    let assigned = |name: &str, assignments: &[(i32, &[i32])]| {
        let assignments = assignments.iter().map(|&(index, ids)| {
            CreatableReplicaAssignment::default()
                .with_partition_index(index)
                .with_broker_ids(brokers(ids))
        });
        let topic = topic(name).with_num_partitions(-1).with_replication_factor(-1);
        topic.with_assignments(assignments.collect())
    };
    let good = vec![
        with("a.b", &[("retention.ms", "5000"), ("cleanup.policy", "compact,delete")]),
        topic("defaults").with_num_partitions(-1).with_replication_factor(-1),
        assigned("assigned", &[(1, &[1]), (0, &[1])]),
    ];
    let mut null_value = with("null-value", &[("retention.ms", "")]);
    null_value.configs[0].value = None;
    let bad = vec![
        topic("a.b"),
        topic("a_b"),
        topic("a/b"),
        topic(&"x".repeat(250)),
        creatable(&text(""), 1, &[]),
        creatable(&text(".."), 1, &[]),
        creatable(&text("__cluster_metadata"), 1, &[]),
        creatable(&text(OFFSETS_TOPIC), 1, &[]),
        topic("twice"),
        topic("twice"),
        topic("no-partitions").with_num_partitions(0),
        topic("no-replicas").with_replication_factor(0),
        topic("two-replicas").with_replication_factor(2),
        with("unknown-setting", &[("retention", "1")]),
        with("bad-number", &[("retention.ms", "soon")]),
        with("out-of-range", &[("segment.bytes", "1")]),
        with("bad-choice", &[("compression.type", "zip")]),
        with("crossed-lags", &[("min.compaction.lag.ms", "2"), ("max.compaction.lag.ms", "1")]),
        with("tiered", &[("remote.storage.enable", "true")]),
        null_value,
        assigned("gap", &[(1, &[1])]),
        assigned("unknown-node", &[(0, &[7])]),
        assigned("node-twice", &[(0, &[1, 1])]),
        assigned("no-node", &[(0, &[])]),
        assigned("count-too", &[(0, &[1])]).with_num_partitions(1),
    ];
    let huge = vec![topic("huge").with_num_partitions(10_001)];

    s.ask("validating", &create_request(good.clone()).with_validate_only(true));
    s.differs("synced-by-default", &["[flush.messages].value"]);
    s.differs("min-insync-source", &["[min.insync.replicas].config_source"]);
    s.ask("good topics", &create_request(good));
    s.differs("synced-by-default", &["[flush.messages].value"]);
    s.differs("min-insync-source", &["[min.insync.replicas].config_source"]);
    s.ask("bad topics", &create_request(bad));
    s.ask("too many partitions", &create_request(huge));
    s.ask("nothing", &create_request(vec![]));
}

pub fn delete_topics(s: &mut Session) {
    let (version, [first, second]) =
        (s.version, ["first", "second"].map(|name| s.topic(name, 1, &[])));
    let base = DeleteTopicsRequest::default().with_timeout_ms(TIMEOUT_MS);
    let state = |name: &TopicName| DeleteTopicState::default().with_name(Some(name.clone()));
    let by_name = |names: &[&TopicName]| match version {
        ..6 => base.clone().with_topic_names(names.iter().copied().cloned().collect()),
        _ => base.clone().with_topics(names.iter().copied().map(state).collect()),
    };
    s.ask("a topic twice", &by_name(&[&first.name, &first.name]));
    s.ask("by name", &by_name(&[&first.name, &s.name("missing"), &text("a/b")]));
    s.ask("again", &by_name(&[&first.name]));
    s.ask("nothing", &by_name(&[]));
    if version >= 6 {
        let by_id = |id| DeleteTopicState::default().with_name(None).with_topic_id(id);
        for (label, topics) in [
            ("neither name nor id", vec![by_id(Uuid::nil())]),
            ("name and id", vec![state(&second.name).with_topic_id(second.id)]),
        ] {
            s.ask(label, &base.clone().with_topics(topics));
        }
        let both = vec![state(&second.name), by_id(second.id)];
        s.ask("once by name and once by id", &base.clone().with_topics(both));
        s.differs("name-and-id", &["[<id of second>]", "topic_id"]);
        s.ask("by id", &base.with_topics(vec![by_id(second.id), by_id(Uuid::new_v4())]));
    }
}

pub fn create_partitions(s: &mut Session) {
    let topic = s.topic("t", 2, &[]);
    let assigning = |count, assignments: &[&[i32]]| {
        let one =
            |ids: &&[i32]| CreatePartitionsAssignment::default().with_broker_ids(brokers(ids));
        let mut request = topic.grow_to(count);
        request.topics[0].assignments = Some(assignments.iter().map(one).collect());
        request
    };
    let mut twice = topic.grow_to(3);
    twice.topics.push(twice.topics[0].clone());
    for (label, request) in [
        ("validating", topic.grow_to(9).with_validate_only(true)),
        ("as many", topic.grow_to(2)),
        ("fewer", topic.grow_to(1)),
        ("a negative count", topic.grow_to(-1)),
        ("a missing topic", s.missing_topic().grow_to(3)),
        ("a bad name", Topic { name: text("a/b"), ..topic }.grow_to(3)),
        ("a topic twice", twice),
        ("no assignments", assigning(3, &[])),
        ("too many assignments", assigning(3, &[&[1], &[1]])),
        ("an unknown node", assigning(3, &[&[7]])),
        ("no node", assigning(3, &[&[]])),
        ("a node twice", assigning(3, &[&[1, 1]])),
        ("placed", topic.grow_to(3)),
        ("assigned", assigning(5, &[&[1], &[1]])),
    ] {
        s.ask(label, &request);
    }
    let internal = Topic { name: text(OFFSETS_TOPIC), ..topic };
    s.ask("the offsets topic", &internal.grow_to(99).with_validate_only(true));
    s.differs("internal-topics", &["error_code"]);
    s.client.settle();
    s.ask("the result", &metadata_request(&topic.name));
}

pub fn describe_topic_partitions(s: &mut Session) {
    let [a, b, c] =
        [("a", 3), ("b", 1), ("c", 2)].map(|(name, count)| s.topic(name, count, &[]).name);
    let (all, missing) = ([&c, &a, &b], s.name("b-missing"));
    for (label, request) in [
        ("one page", page_request(&all, 100, None)),
        ("a topic twice", page_request(&[&b, &b], 100, None)),
        ("ending inside a topic", page_request(&all, 2, None)),
        ("ending with a topic", page_request(&all, 4, None)),
        ("ending with the last", page_request(&all, 6, None)),
        ("a limit of zero", page_request(&all, 0, None)),
        ("a negative limit", page_request(&all, -1, None)),
        ("from a cursor", page_request(&all, 2, Some((&a, 2)))),
        ("a cursor past the end", page_request(&all, 2, Some((&b, 5)))),
        ("a negative cursor", page_request(&all, 2, Some((&a, -1)))),
        ("a cursor outside the list", page_request(&[&a, &c], 2, Some((&b, 0)))),
        ("all topics", page_request(&[], 3, Some((&a, 1)))),
        ("all topics from a missing one", page_request(&[], 1, Some((&missing, 1)))),
        ("missing and bad names", page_request(&[&missing, &text("a/b"), &c], 9, None)),
        ("an internal topic", page_request(&[&text(OFFSETS_TOPIC)], 1, None)),
    ] {
        s.ask(label, &request);
    }
}
