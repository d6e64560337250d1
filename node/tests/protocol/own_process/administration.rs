//! Changes to topics that outlast the process, and the node's own settings.

use crate::support::*;

#[test]
fn added_partitions_and_changed_settings_survive_a_kill() {
    let mut node = Process::start(&[]);
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    client.grow_topic(&topic, 4);
    client.edit_topic(&topic, &[(SET, "max.message.bytes", "500")]);
    client.append(&topic, 3, batch(&["kept"]));
    node.kill();
    node.start_again();
    let mut client = node.connect();
    assert_eq!(values_of(&client.read_all(&topic, 3)), ["kept"]);
    assert_eq!(client.try_append(&topic, filled(0, 1000)), Err(MessageTooLarge));
}

#[test]
fn a_node_setting_shows_its_source_and_cannot_be_set() {
    let node = Process::start(&["message.max.bytes=5000"]);
    let mut client = node.connect();
    let edit = edit_configs_request((NODE_RESOURCE, "1"), &[(SET, "message.max.bytes", "1")]);
    assert_eq!(error(client.call(&edit).responses[0].error_code), Some(InvalidRequest));
    let request = describe_configs_request((NODE_RESOURCE, "1"), &["message.max.bytes"]);
    let found = client.call(&request).results.remove(0).configs.remove(0);
    assert_eq!(
        (found.value.as_deref(), found.config_source, found.read_only),
        (Some("5000"), 4, true)
    );
}

#[test]
fn an_answer_that_would_be_huge_is_cut_short() {
    let node = Process::start(&[]);
    let mut request =
        describe_configs_request((NODE_RESOURCE, "1"), &[]).with_include_synonyms(true);
    request.resources = vec![request.resources.remove(0); 20_000];
    let results = node.connect().call(&request).results;
    assert_eq!([0, 19_999].map(|at| error(results[at].error_code)), [None, Some(PolicyViolation)]);
}

#[test]
fn the_nodes_limit_caps_a_page_of_partitions() {
    let node = Process::start(&["max.request.partition.size.limit=2"]);
    let mut client = node.connect();
    client.create_topic(3, &[]);
    let page = client.call(&page_request(&[], 100, None));
    assert_eq!(
        (page.topics[0].partitions.len(), page.next_cursor.unwrap().partition_index),
        (2, 2)
    );
}

#[test]
fn a_zstd_topic_needs_version_10_of_fetch() {
    let node = Process::start(&[]);
    let mut client = node.connect();
    let request = client.create_topic(1, &[("compression.type", "zstd")]).fetch(&[(0, 0)]);
    let code =
        |version| error(client.call_in(version, &request).responses[0].partitions[0].error_code);
    assert_eq!([9, 10].map(code), [Some(UnsupportedCompressionType), None]);
}

#[test]
fn a_group_has_the_nodes_session_timeout() {
    let node = Process::start(&["group.consumer.session.timeout.ms=50000"]);
    let request = describe_configs_request((GROUP_RESOURCE, "g"), &["consumer.session.timeout.ms"]);
    let found = node.connect().call(&request).results.remove(0).configs.remove(0);
    assert_eq!((found.value.as_deref(), found.config_source), (Some("50000"), 4));
}

/// Kafka's controller fails on the first of these, and it answers neither of the others.
#[test]
fn requests_that_upset_kafka_are_refused() {
    let node = Process::start(&[]);
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    assert_eq!(client.edit_topic(&topic, &[(9, "retention.ms", "1")]), Some(InvalidRequest));
    let mut twice = replace_configs_request(topic.resource(), &[]);
    twice.resources.push(twice.resources[0].clone());
    assert_eq!(error(client.call(&twice).responses[1].error_code), Some(InvalidRequest));
    let mut null = topic.produce([(0, batch(&["a"]))]);
    null.topic_data[0].partition_data[0].records = None;
    let reply = client.call(&null).responses.remove(0).partition_responses.remove(0);
    assert_eq!(error(reply.error_code), Some(InvalidRecord));
}
