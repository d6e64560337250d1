//! Creating, growing, altering and deleting topics.

use kafka_protocol::ResponseError::*;

use super::*;
use crate::limits::{MAX_PARTITIONS_PER_NODE, MAX_PARTITIONS_PER_REQUEST};

fn by_name(name: &str) -> TopicRef {
    TopicRef::Name(name.to_owned())
}

#[test]
fn a_bad_topic_gets_kafkas_error_and_changes_nothing() {
    let mut cluster = Cluster::of(2);
    assert_eq!(cluster.create(vec![named("a.b"), named(&"x".repeat(249))]), [None, None]);
    let before = cluster.image().clone();
    let bad_settings = |topic| NewTopic { settings: Err("bad".into()), ..topic };
    for (topic, error) in [
        (named(""), InvalidTopicException),
        (named("."), InvalidTopicException),
        (named(".."), InvalidTopicException),
        (named("../up"), InvalidTopicException),
        (named("é"), InvalidTopicException),
        (named(&"x".repeat(250)), InvalidTopicException),
        (named("a_b"), InvalidTopicException),
        (named("__cluster_metadata"), InvalidRequest),
        (named("__consumer.offsets"), InvalidRequest),
        (bad_settings(named("a.b")), TopicAlreadyExists),
        (bad_settings(sized("t", 0, 1)), InvalidConfig),
        (sized("t", 0, 1), InvalidPartitions),
        (sized("t", -2, 1), InvalidPartitions),
        (sized("t", 0, 0), InvalidReplicationFactor),
        (sized("t", 1, 3), InvalidReplicationFactor),
        (sized("t", i32::MAX, 1), PolicyViolation),
        (NewTopic { partitions: 1, ..assigned("t", &[(0, &[1])]) }, InvalidRequest),
        (assigned("t", &[(1, &[1])]), InvalidReplicaAssignment),
        (assigned("t", &[(0, &[1]), (0, &[1])]), InvalidReplicaAssignment),
        (assigned("t", &[(0, &[])]), InvalidReplicaAssignment),
        (assigned("t", &[(0, &[7])]), InvalidReplicaAssignment),
        (assigned("t", &[(0, &[1, 1])]), InvalidReplicaAssignment),
        (assigned("t", &[(0, &[1]), (1, &[1, 2])]), InvalidReplicaAssignment),
    ] {
        assert_eq!(cluster.create(vec![topic.clone()]), [Some(error)], "{topic:?}");
    }
    assert_eq!(cluster.image(), &before);
}

#[test]
fn topics_of_one_request_are_checked_against_each_other() {
    let topics = ["twice", "a.b", "twice", "a_b"].map(named).to_vec();
    assert_eq!(
        Cluster::of(1).create(topics),
        [Some(InvalidRequest), None, Some(InvalidRequest), Some(InvalidTopicException)]
    );
}

#[test]
fn validating_answers_without_records() {
    let command = CreateTopics {
        topics: vec![named("t")],
        defaults: DEFAULTS,
        mode: CreateMode::ValidateOnly,
    };
    let decision = Cluster::of(1).controller.decide(command);
    assert_eq!(decision.records, []);
    assert_eq!(decision.answer[0].as_ref().unwrap().partitions.len(), 3);
}

#[test]
fn a_full_node_takes_topics_again_after_a_delete() {
    let mut cluster = Cluster::of(1);
    for n in 0..MAX_PARTITIONS_PER_NODE / MAX_PARTITIONS_PER_REQUEST {
        let topic = sized(&format!("t{n}"), MAX_PARTITIONS_PER_REQUEST as i32, 1);
        assert_eq!(cluster.create(vec![topic]), [None]);
    }
    assert_eq!(cluster.create(vec![sized("more", 1, 1)]), [Some(PolicyViolation)]);
    cluster.run(DeleteTopics(vec![by_name("t0")]));
    assert_eq!(cluster.create(vec![sized("more", 1, 1)]), [None]);
}

#[test]
fn a_deleted_topic_frees_its_name_and_is_listed_for_each_holder_until_that_one_purges_it() {
    let mut cluster = Cluster::of(3);
    cluster.create(vec![assigned("a.b", &[(0, &[1, 2])])]);
    let old = cluster.topic("a.b").id;
    assert_eq!(errors(cluster.run(DeleteTopics(vec![TopicRef::Id(old)]))), [None]);
    assert_eq!(cluster.create(vec![named("a_b")]), [None]);
    assert_eq!(cluster.image().topic_by_id(old), None);
    let listed = |cluster: &Cluster| {
        [1, 2, 3].map(|node| Vec::from_iter(cluster.image().removals(NodeId(node))))
    };
    let gone = Removal::Topic(old);
    assert_eq!(listed(&cluster), [vec![gone], vec![gone], vec![]]);

    let removals = [old, cluster.topic("a_b").id].map(Removal::Topic).to_vec();
    let purge = |node| Purge { node: NodeId(node), removals: removals.clone() };
    cluster.run(purge(1));
    assert_eq!(listed(&cluster), [vec![], vec![gone], vec![]]);
    [1, 3, 9].into_iter().for_each(|node| cluster.assert_idle(purge(node)));
    cluster.run(purge(2));
    assert!(!cluster.image().is_deleted(old));
}

#[test]
fn deleting_refuses_unknown_topics_and_those_named_twice() {
    let mut cluster = Cluster::of(1);
    cluster.create(vec![named("t")]);
    let ids = [cluster.topic("t").id, TopicId(Uuid::max())].map(TopicRef::Id);
    let topics = [[by_name("t"), by_name("absent")], ids].concat();
    assert_eq!(
        errors(cluster.run(DeleteTopics(topics))),
        [InvalidRequest, UnknownTopicOrPartition, InvalidRequest, UnknownTopicId].map(Some)
    );
    assert!(cluster.image().topic("t").is_some());
}

#[test]
fn producer_ids_go_on_after_a_snapshot() {
    let mut cluster = Cluster::of(1);
    let block = cluster.run(AllocateProducerIds);
    assert_eq!(cluster.restored().decide(AllocateProducerIds).answer.start, block.end);
}

fn growth(topic: &str, count: i32, assignments: Option<&[&[i32]]>) -> Growth {
    let nodes = |nodes: &&[i32]| ids(nodes);
    let assignments = assignments.map(|all| all.iter().map(nodes).collect());
    Growth { topic: topic.to_owned(), count, assignments }
}

#[test]
fn a_grown_topic_keeps_its_partitions_and_its_replication_factor() {
    let mut cluster = Cluster::of(2);
    cluster.create(vec![sized("t", 1, 2)]);
    cluster.restart(1);
    let first = cluster.topic("t").partitions[0].clone();
    for growth in [growth("t", 2, None), growth("t", 3, Some(&[&[2, 1]]))] {
        assert_eq!(errors(cluster.run(CreatePartitions(vec![growth]))), [None]);
    }
    let [kept, dealt, chosen] = &cluster.topic("t").partitions[..] else { panic!() };
    assert_eq!((kept, dealt.replicas.len(), chosen.leader), (&first, 2, Some(NodeId(2))));
}

#[test]
fn bad_growth_gets_kafkas_error_and_changes_nothing() {
    let mut cluster = Cluster::of(2);
    cluster.create(vec![sized("t", 2, 1)]);
    let internal = Topic { name: "__consumer_offsets".into(), ..Topic::clone(&cluster.topic("t")) };
    cluster
        .controller
        .apply(Record::TopicCreated(Topic { id: TopicId(Uuid::max()), ..internal }.into()));
    let before = cluster.image().clone();
    for (growth, error) in [
        (growth("absent", 3, None), UnknownTopicOrPartition),
        (growth("__consumer_offsets", 3, None), InvalidRequest),
        (growth("t", 2, None), InvalidPartitions),
        (growth("t", -1, None), InvalidPartitions),
        (growth("t", i32::MAX, None), PolicyViolation),
        (growth("t", 4, Some(&[&[1]])), InvalidReplicaAssignment),
        (growth("t", 3, Some(&[&[7]])), InvalidReplicaAssignment),
        (growth("t", 3, Some(&[&[1, 2]])), InvalidReplicaAssignment),
    ] {
        assert_eq!(errors(cluster.run(CreatePartitions(vec![growth]))), [Some(error)]);
    }
    let twice = CreatePartitions(vec![growth("t", 3, None); 2]);
    assert_eq!(errors(cluster.run(twice)), [Some(InvalidRequest); 2]);
    assert_eq!(cluster.image(), &before);
}

#[test]
fn a_revision_sees_the_present_settings_and_yields_a_record_only_if_it_changes_them() {
    let mut cluster = Cluster::of(1);
    cluster.create(vec![named("t")]);
    let adding = |topic: &str, name: &'static str| {
        let revision: Revision = Box::new(move |present| {
            let mut settings = present.clone();
            settings.insert(name.to_owned(), "1".to_owned());
            if name == "bad" { Err("bad".to_owned()) } else { Ok(settings) }
        });
        AlterSettings(vec![(topic.to_owned(), revision)])
    };
    for (topic, name, error) in [
        ("t", "a", None),
        ("t", "bad", Some(InvalidConfig)),
        ("t", "b", None),
        ("absent", "a", Some(UnknownTopicOrPartition)),
    ] {
        assert_eq!(errors(cluster.run(adding(topic, name))), [error]);
    }
    assert_eq!(Vec::from_iter(cluster.topic("t").settings.keys()), ["a", "b"]);
    assert_eq!(cluster.controller.decide(adding("t", "a")).records, []);
}

#[test]
fn the_offsets_topic_stays_compacted_only() {
    let mut cluster = Cluster::of(1);
    cluster.create(vec![named("t")]);
    let internal = Topic {
        name: OFFSETS_TOPIC.into(),
        id: TopicId(Uuid::max()),
        ..Topic::clone(&cluster.topic("t"))
    };
    cluster.controller.apply(Record::TopicCreated(internal.into()));
    for (policy, error) in [
        (None, Some(InvalidConfig)),
        (Some("compact,delete"), Some(InvalidConfig)),
        (Some("compact"), None),
    ] {
        let settings = policy.map(|policy| ("cleanup.policy".to_owned(), policy.to_owned()));
        let revision: Revision = Box::new(move |_| Ok(settings.into_iter().collect()));
        assert_eq!(
            errors(cluster.run(AlterSettings(vec![(OFFSETS_TOPIC.to_owned(), revision)]))),
            [error]
        );
    }
}
