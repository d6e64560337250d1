//! Incremental fetch sessions: only what has changed is sent, in either direction.

use kafka_protocol::messages::fetch_request::ForgottenTopic;
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use crate::support::*;

/// Opens a session on `positions` and returns its id.
pub fn open(client: &mut Connection, version: i16, topic: &Topic, positions: &[(i32, i64)]) -> i32 {
    let response = client.call_in(version, &topic.fetch(positions).with_session_epoch(0));
    assert_eq!(error(response.error_code), None);
    assert_eq!(response.responses[0].partitions.len(), positions.len());
    assert_ne!(response.session_id, 0);
    response.session_id
}

pub fn unchanged(session_id: i32, epoch: i32) -> FetchRequest {
    FetchRequest::default().with_session_id(session_id).with_session_epoch(epoch)
}

/// Each partition in the response, with the offsets of its records.
fn contents(response: &FetchResponse) -> Vec<(i32, Vec<i64>)> {
    assert_eq!(error(response.error_code), None);
    let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
    partitions.map(|partition| (partition.partition_index, offsets_in(partition))).collect()
}

#[test]
fn in_every_version_a_session_reports_only_partitions_with_news() {
    let node = TestNode::start();
    for version in versions::<FetchRequest>().filter(|&version| version >= 7) {
        let mut client = node.connect();
        let topic = client.create_topic(3, &[]);
        let id = open(&mut client, version, &topic, &[(0, 0), (1, 0), (2, 0)]);
        let idle = client.call_in(version, &unchanged(id, 1));
        assert_eq!((idle.session_id, contents(&idle)), (id, vec![]));

        client.append(&topic, 1, batch(&["a"]));
        assert_eq!(contents(&client.call_in(version, &unchanged(id, 2))), [(1, vec![0])]);
        // The position is the client's to move, so until it does the records come again.
        assert_eq!(contents(&client.call_in(version, &unchanged(id, 3))), [(1, vec![0])]);
        let moved = unchanged(id, 4).with_topics(topic.fetch(&[(1, 1)]).topics);
        assert_eq!(contents(&client.call_in(version, &moved)), []);
    }
}

#[test]
fn partitions_can_be_added_and_forgotten() {
    let node = TestNode::start();
    for version in [7, 18] {
        let mut client = node.connect();
        let topic = client.create_topic(2, &[]);
        let id = open(&mut client, version, &topic, &[(0, 0)]);
        let forgotten = ForgottenTopic::default()
            .with_topic(topic.name.clone())
            .with_topic_id(topic.id)
            .with_partitions(vec![0]);
        let swap = unchanged(id, 1)
            .with_topics(topic.fetch(&[(1, 0)]).topics)
            .with_forgotten_topics_data(vec![forgotten]);
        // A new partition is reported once even without records, for its watermarks.
        assert_eq!(contents(&client.call_in(version, &swap)), [(1, vec![])]);
        client.append(&topic, 0, batch(&["a"]));
        client.append(&topic, 1, batch(&["b"]));
        assert_eq!(contents(&client.call_in(version, &unchanged(id, 2))), [(1, vec![0])]);
    }
}

#[test]
fn an_append_wakes_a_session_that_names_no_partition() {
    let node = TestNode::start();
    let (mut producer, mut consumer) = (node.connect(), node.connect());
    let topic = producer.create_topic(2, &[]);
    let id = open(&mut consumer, 18, &topic, &[(0, 0), (1, 0)]);
    let pending = consumer.send(&unchanged(id, 1).with_min_bytes(1).with_max_wait_ms(FOREVER_MS));
    assert!(consumer.is_waiting());
    producer.append(&topic, 1, batch(&["a"]));
    assert_eq!(contents(&consumer.receive(pending)), [(1, vec![0])]);
}

#[test]
fn partitions_take_turns_when_the_limit_is_too_small_for_all() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(3, &[]);
    let id = open(&mut client, 18, &topic, &[(0, 0), (1, 0), (2, 0)]);
    for partition in 0..3 {
        client.append(&topic, partition, filled(0, 1000));
    }
    let mut served = Vec::new();
    for epoch in 1..=3 {
        let reported = contents(&client.call(&unchanged(id, epoch).with_max_bytes(1)));
        served.extend(
            reported.into_iter().filter(|(_, offsets)| !offsets.is_empty()).map(|(index, _)| index),
        );
    }
    served.sort();
    assert_eq!(served, [0, 1, 2]);
}

#[test]
fn a_partition_in_error_is_reported_every_time() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let id = open(&mut client, 18, &topic, &[(0, 5)]);
    for epoch in 1..=2 {
        let response = client.call(&unchanged(id, epoch));
        assert_eq!(error(response.responses[0].partitions[0].error_code), Some(OffsetOutOfRange));
    }
}

#[test]
fn a_wrong_id_or_epoch_is_refused_and_leaves_the_session_alone() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let id = open(&mut client, 18, &topic, &[(0, 0)]);
    for (request, code) in [
        (unchanged(id ^ 0x5555, 1), FetchSessionIdNotFound),
        (unchanged(id, 2), InvalidFetchSessionEpoch),
    ] {
        let response = client.call(&request);
        assert_eq!(
            (error(response.error_code), response.session_id, response.responses.len()),
            (Some(code), 0, 0)
        );
    }
    assert_eq!(contents(&client.call(&unchanged(id, 1))), []);
}

#[test]
fn a_session_cannot_change_from_ids_to_names() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let id = open(&mut client, 13, &topic, &[(0, 0)]);
    assert_eq!(
        error(client.call_in(12, &unchanged(id, 1)).error_code),
        Some(FetchSessionTopicIdError)
    );
}

#[test]
fn epoch_minus_one_closes_the_session_with_a_full_fetch() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let id = open(&mut client, 18, &topic, &[(0, 0)]);
    let last = client.call(&topic.fetch(&[(0, 0)]).with_session_id(id).with_session_epoch(-1));
    assert_eq!((last.session_id, contents(&last)), (0, vec![(0, vec![])]));
    assert_eq!(error(client.call(&unchanged(id, 1)).error_code), Some(FetchSessionIdNotFound));
}
