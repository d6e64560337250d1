use std::sync::Arc;

use corelog_wire::{LeaderEpoch, NodeId, TopicId};
use kafka_protocol::ResponseError::{self, *};
use uuid::Uuid;

use super::*;
use crate::limits::{MAX_PARTITIONS_PER_NODE, MAX_PARTITIONS_PER_REQUEST};

const DEFAULTS: TopicDefaults = TopicDefaults { partitions: 3, replication_factor: 1 };

struct Cluster {
    controller: Controller,
    last_id: u128,
}

impl Cluster {
    fn of(nodes: i32) -> Cluster {
        let mut cluster = Cluster { controller: Controller::default(), last_id: 0 };
        cluster.controller.apply(Record::ClusterFounded(ClusterId("test".into())));
        (1..=nodes).for_each(|node| cluster.run(StartNode(NodeId(node))));
        cluster
    }

    fn run<C: Command>(&mut self, command: C) -> C::Answer {
        let Decision { records, answer } = self.controller.decide(command);
        records.into_iter().for_each(|record| self.controller.apply(record));
        answer
    }

    fn create(&mut self, mut topics: Vec<NewTopic>) -> Vec<Option<ResponseError>> {
        for topic in &mut topics {
            self.last_id += 1;
            topic.id = TopicId(Uuid::from_u128(self.last_id));
        }
        errors(self.run(CreateTopics { topics, defaults: DEFAULTS, mode: CreateMode::Create }))
    }

    fn topic(&self, name: &str) -> Arc<Topic> {
        self.controller.image().topic(name).unwrap().clone()
    }
}

fn errors(results: Vec<Result<Arc<Topic>, Refusal>>) -> Vec<Option<ResponseError>> {
    results.into_iter().map(|result| result.err().map(|refusal| refusal.error)).collect()
}

fn named(name: &str) -> NewTopic {
    NewTopic::new(TopicId::default(), name.to_owned())
}

fn sized(name: &str, partitions: i32, replication_factor: i16) -> NewTopic {
    NewTopic { partitions, replication_factor, ..named(name) }
}

fn assigned(name: &str, assignments: &[(i32, &[i32])]) -> NewTopic {
    let assignment = |&(partition, nodes): &(i32, &[i32])| Assignment {
        partition,
        replicas: nodes.iter().copied().map(NodeId).collect(),
    };
    NewTopic { assignments: assignments.iter().map(assignment).collect(), ..named(name) }
}

fn by_name(name: &str) -> TopicRef {
    TopicRef::Name(name.to_owned())
}

#[test]
fn a_bad_topic_gets_kafkas_error_and_changes_nothing() {
    let mut cluster = Cluster::of(2);
    assert_eq!(cluster.create(vec![named("a.b"), named(&"x".repeat(249))]), [None, None]);
    let before = cluster.controller.image().clone();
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
    assert_eq!(cluster.controller.image(), &before);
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
fn replicas_go_where_they_are_assigned_or_else_round_the_nodes() {
    let mut cluster = Cluster::of(3);
    cluster.create(vec![assigned("chosen", &[(1, &[2]), (0, &[1])]), sized("dealt", -1, 2)]);
    let placement = |name| -> Vec<Vec<i32>> {
        let nodes = |partition: &Partition| partition.replicas.iter().map(|node| node.0).collect();
        cluster.topic(name).partitions.iter().map(nodes).collect()
    };
    assert_eq!(placement("chosen"), [[1], [2]]);
    assert_eq!(placement("dealt"), [[3, 1], [1, 2], [2, 3]]);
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
fn a_deleted_topic_frees_its_name_and_is_listed_until_it_is_purged() {
    let mut cluster = Cluster::of(1);
    cluster.create(vec![named("a.b")]);
    let old = cluster.topic("a.b").id;
    assert_eq!(errors(cluster.run(DeleteTopics(vec![TopicRef::Id(old)]))), [None]);
    assert_eq!(cluster.create(vec![named("a_b")]), [None]);
    assert_eq!(cluster.controller.image().topic_by_id(old), None);
    assert_eq!(Vec::from_iter(cluster.controller.image().deleted_topics()), [old]);

    let purge = || PurgeTopics(vec![old, old, cluster.topic("a_b").id]);
    assert_eq!(cluster.controller.decide(purge()).records, [Record::TopicPurged(old)]);
    cluster.run(purge());
    assert_eq!(cluster.controller.image().deleted_topics().count(), 0);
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
    assert!(cluster.controller.image().topic("t").is_some());
}

#[test]
fn a_start_raises_the_epochs_that_the_node_leads_and_shares_the_other_topics() {
    let mut cluster = Cluster::of(2);
    let mixed = assigned("mixed", &[(0, &[1, 2]), (1, &[2, 1])]);
    cluster.create(vec![mixed, assigned("other", &[(0, &[2])])]);
    let other = cluster.topic("other");
    cluster.run(StartNode(NodeId(1)));
    let mixed = cluster.topic("mixed");
    let epochs = Vec::from_iter(mixed.partitions.iter().map(|partition| partition.leader_epoch));
    assert_eq!(epochs, [LeaderEpoch(1), LeaderEpoch(0)]);
    assert_eq!(cluster.controller.image().topic_by_id(mixed.id), Some(&mixed));
    assert!(Arc::ptr_eq(&other, &cluster.topic("other")));
}

#[test]
fn a_snapshot_replays_to_the_same_image() {
    let mut cluster = Cluster::of(2);
    cluster.create(vec![named("kept"), named("gone")]);
    cluster.run(DeleteTopics(vec![by_name("gone")]));
    cluster.run(StartNode(NodeId(1)));
    let block = cluster.run(AllocateProducerIds);

    let mut restored = Controller::default();
    cluster.controller.image().snapshot().into_iter().for_each(|record| restored.apply(record));
    assert_eq!(restored.image(), cluster.controller.image());
    assert_eq!(restored.decide(AllocateProducerIds).answer.start, block.end);
}

fn growth(topic: &str, count: i32, assignments: Option<&[&[i32]]>) -> Growth {
    let nodes = |nodes: &&[i32]| nodes.iter().copied().map(NodeId).collect();
    let assignments = assignments.map(|all| all.iter().map(nodes).collect());
    Growth { topic: topic.to_owned(), count, assignments }
}

#[test]
fn a_grown_topic_keeps_its_partitions_and_its_replication_factor() {
    let mut cluster = Cluster::of(2);
    cluster.create(vec![sized("t", 1, 2)]);
    cluster.run(StartNode(NodeId(1)));
    let first = cluster.topic("t").partitions[0].clone();
    for growth in [growth("t", 2, None), growth("t", 3, Some(&[&[2, 1]]))] {
        assert_eq!(errors(cluster.run(CreatePartitions(vec![growth]))), [None]);
    }
    let [kept, dealt, chosen] = &cluster.topic("t").partitions[..] else { panic!() };
    assert_eq!((kept, dealt.replicas.len(), chosen.leader), (&first, 2, NodeId(2)));

    let mut restored = Controller::default();
    cluster.controller.image().snapshot().into_iter().for_each(|record| restored.apply(record));
    assert_eq!(restored.image(), cluster.controller.image());
}

#[test]
fn bad_growth_gets_kafkas_error_and_changes_nothing() {
    let mut cluster = Cluster::of(2);
    cluster.create(vec![sized("t", 2, 1)]);
    let internal = Topic { name: "__consumer_offsets".into(), ..Topic::clone(&cluster.topic("t")) };
    cluster
        .controller
        .apply(Record::TopicCreated(Topic { id: TopicId(Uuid::max()), ..internal }.into()));
    let before = cluster.controller.image().clone();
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
    assert_eq!(cluster.controller.image(), &before);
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
