//! CreateTopics: defaults, dry runs, and what is refused.

use kafka_protocol::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use kafka_protocol::messages::*;

use crate::support::*;

fn assigned(partitions: &[(i32, &[i32])]) -> CreatableTopic {
    let assignment = |&(index, brokers): &(i32, &[i32])| {
        CreatableReplicaAssignment::default()
            .with_partition_index(index)
            .with_broker_ids(brokers.iter().copied().map(BrokerId).collect())
    };
    creatable(&unique_name(), -1, &[])
        .with_replication_factor(-1)
        .with_assignments(partitions.iter().map(assignment).collect())
}

#[test]
fn every_version_creates_a_topic_once() {
    let node = TestNode::start();
    let mut client = node.connect();
    for version in versions::<CreateTopicsRequest>() {
        let name = unique_name();
        let request = create_request(vec![creatable(&name, 2, &[])]);
        let result = client.call_in(version, &request).topics.remove(0);
        assert_eq!((&result.name, error(result.error_code)), (&name, None));
        if version >= 5 {
            assert_eq!((result.num_partitions, result.replication_factor), (2, 1));
        }
        wait_until("the topic exists", || client.describe(&name).partitions.len() == 2);
        assert_eq!(result.topic_id == client.describe(&name).topic_id, version >= 7);
        assert_eq!(
            error(client.call_in(version, &request).topics[0].error_code),
            Some(TopicAlreadyExists)
        );
    }
}

#[test]
fn minus_one_means_the_default() {
    let node = TestNode::start();
    let result =
        node.connect().try_create(creatable(&unique_name(), -1, &[]).with_replication_factor(-1));
    assert_eq!(
        (error(result.error_code), result.num_partitions, result.replication_factor),
        (None, 1, 1)
    );
}

#[test]
fn the_reply_lists_the_settings_with_their_sources() {
    let node = TestNode::start();
    let result =
        node.connect().try_create(creatable(&unique_name(), 1, &[("max.message.bytes", "5000")]));
    let settings = result.configs.unwrap();
    let setting = |name| {
        let setting = settings.iter().find(|setting| setting.name.as_str() == name).unwrap();
        (setting.value.as_deref(), setting.config_source)
    };
    let (from_the_topic, by_default) = (1, 5);
    assert_eq!(setting("max.message.bytes"), (Some("5000"), from_the_topic));
    assert_eq!(setting("cleanup.policy"), (Some("delete"), by_default));
}

#[test]
fn validate_only_checks_and_changes_nothing() {
    let node = TestNode::start();
    let mut client = node.connect();
    let name = unique_name();
    for (partitions, code) in [(3, None), (0, Some(InvalidPartitions))] {
        let request =
            create_request(vec![creatable(&name, partitions, &[])]).with_validate_only(true);
        assert_eq!(error(client.call(&request).topics[0].error_code), code);
    }
    assert!(client.lacks(&name));
}

#[test]
fn replicas_can_be_assigned_by_hand() {
    let node = TestNode::start();
    let result = node.connect().try_create(assigned(&[(1, &[1]), (0, &[1])]));
    assert_eq!(
        (error(result.error_code), result.num_partitions, result.replication_factor),
        (None, 2, 1)
    );
}

#[test]
fn each_bad_topic_gets_its_own_error_beside_a_good_one() {
    let plain = |partitions| creatable(&unique_name(), partitions, &[]);
    let with_setting = |name, value| creatable(&unique_name(), 1, &[(name, value)]);
    let cases = [
        (plain(1), None),
        (plain(0), Some(InvalidPartitions)),
        (plain(-2), Some(InvalidPartitions)),
        (plain(1).with_replication_factor(0), Some(InvalidReplicationFactor)),
        (plain(1).with_replication_factor(2), Some(InvalidReplicationFactor)),
        (with_setting("no.such.setting", "1"), Some(InvalidConfig)),
        (with_setting("segment.bytes", "many"), Some(InvalidConfig)),
        (with_setting("cleanup.policy", "shred"), Some(InvalidConfig)),
        (assigned(&[(0, &[77])]), Some(InvalidReplicaAssignment)),
        (assigned(&[(0, &[1, 1])]), Some(InvalidReplicaAssignment)),
        (assigned(&[(0, &[])]), Some(InvalidReplicaAssignment)),
        (assigned(&[(1, &[1])]), Some(InvalidReplicaAssignment)),
        (assigned(&[(0, &[1])]).with_num_partitions(1), Some(InvalidRequest)),
    ];
    let node = TestNode::start();
    let response =
        node.connect().call(&create_request(cases.iter().map(|case| case.0.clone()).collect()));
    for (topic, code) in cases {
        let result = response.topics.iter().find(|result| result.name == topic.name).unwrap();
        assert_eq!(error(result.error_code), code, "{topic:?}");
        assert!(
            code.is_none()
                || result.error_message.as_ref().is_some_and(|message| !message.is_empty())
        );
    }
}

#[test]
fn two_billion_partitions_are_refused() {
    let node = TestNode::start();
    let mut client = node.connect();
    let name = unique_name();
    let result = client.try_create(creatable(&name, i32::MAX, &[]));
    assert!(
        matches!(error(result.error_code), Some(PolicyViolation | InvalidPartitions)),
        "{result:?}"
    );
    assert!(client.lacks(&name));
}

#[test]
fn a_topic_that_is_named_twice_is_not_created() {
    let node = TestNode::start();
    let mut client = node.connect();
    let name = unique_name();
    let response = client.call(&create_request(vec![creatable(&name, 1, &[]); 2]));
    let codes: Vec<_> = response.topics.iter().map(|result| error(result.error_code)).collect();
    assert_eq!(codes, [Some(InvalidRequest)]);
    assert!(client.lacks(&name));
}

#[test]
fn illegal_names_are_refused_on_request_and_on_first_use() {
    let node = TestNode::start();
    let mut client = node.connect();
    for name in
        ["", ".", "..", "../x", "a/b", "a b", "a\0b", "é", &"x".repeat(250)].map(text::<TopicName>)
    {
        let created = client.try_create(creatable(&name, 1, &[]));
        assert_eq!(error(created.error_code), Some(InvalidTopicException), "{name:?}");
        let used = client.call(&metadata_request(&name)).topics.remove(0);
        assert_eq!(error(used.error_code), Some(InvalidTopicException), "{name:?}");
    }
    let longest = client.create_named(&text(&format!("{:x<249}", unique_name().as_str())), 1, &[]);
    assert_eq!(client.append(&longest, 0, batch(&["a"])), 0);
}

#[test]
fn names_that_differ_only_in_dots_and_underscores_collide() {
    let node = TestNode::start();
    let mut client = node.connect();
    let stem = unique_name().0;
    client.create_named(&text(&format!("{stem}.a")), 1, &[]);
    let result = client.try_create(creatable(&text(&format!("{stem}_a")), 1, &[]));
    assert_eq!(error(result.error_code), Some(InvalidTopicException));
}
