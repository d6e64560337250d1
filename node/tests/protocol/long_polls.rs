//! Fetches that wait: what wakes them and what does not.

use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn an_append_to_any_partition_wakes_every_fetch_that_waits_on_it() {
    let node = TestNode::start();
    let mut producer = node.connect();
    let topic = producer.create_topic(4, &[]);
    let mut consumers = [node.connect(), node.connect()];
    let mut positions = [(0, 0), (1, 0), (2, 0), (3, 0)];
    for index in 0..4 {
        let pending = consumers.each_mut().map(|consumer| consumer.send(&topic.poll(&positions)));
        assert!(consumers[1].is_waiting());
        producer.append(&topic, index as i32, batch(&["a"]));
        for (consumer, pending) in consumers.iter_mut().zip(pending) {
            assert_eq!(offsets_in(&consumer.receive(pending).responses[0].partitions[index]), [0]);
        }
        positions[index].1 = 1;
    }
}

#[test]
fn no_wake_up_is_lost_when_fetch_and_append_race() {
    let node = TestNode::start();
    let (mut producer, mut consumer) = (node.connect(), node.connect());
    let topic = producer.create_topic(2, &[]);
    for round in 0..200 {
        let (partition, offset) = (round % 2, i64::from(round / 2));
        let produce = producer.send(&topic.produce([(partition, batch(&["a"]))]));
        let response = consumer.call(&topic.poll(&[(partition, offset)]));
        assert_eq!(offsets_in(&response.responses[0].partitions[0]), [offset]);
        producer.receive(produce);
    }
}

#[test]
fn min_bytes_is_summed_over_the_partitions() {
    let node = TestNode::start();
    let (mut producer, mut consumer) = (node.connect(), node.connect());
    let topic = producer.create_topic(2, &[]);
    producer.append(&topic, 0, filled(0, 1000));
    let pending = consumer.send(&topic.poll(&[(0, 0), (1, 0)]).with_min_bytes(3000));
    for partition in [1, 0] {
        assert!(consumer.is_waiting());
        producer.append(&topic, partition, filled(0, 1000));
    }
    let partitions = consumer.receive(pending).responses.remove(0).partitions;
    assert_eq!(partitions.iter().map(offsets_in).collect::<Vec<_>>(), [vec![0, 1], vec![0]]);
}

#[test]
fn when_the_wait_ends_the_fetch_returns_what_there_is() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    client.append(&topic, 0, batch(&["a"]));
    for (offset, expected) in [(0, vec![0]), (1, vec![])] {
        let started = Instant::now();
        let response =
            client.call(&topic.fetch(&[(0, offset)]).with_min_bytes(10_000).with_max_wait_ms(300));
        assert!(started.elapsed() >= Duration::from_millis(290), "{:?}", started.elapsed());
        assert_eq!(offsets_in(&response.responses[0].partitions[0]), expected);
    }
}

#[test]
fn a_fetch_that_wants_nothing_does_not_wait() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let poll = || topic.poll(&[(0, 0)]);
    for request in [poll().with_min_bytes(0), poll().with_max_wait_ms(-1)] {
        assert_eq!(offsets_in(&client.call(&request).responses[0].partitions[0]), [0; 0]);
    }
    assert_eq!(client.call(&poll().with_topics(Vec::new())).responses, []);
}

#[test]
fn a_fetch_with_an_error_is_answered_at_once() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(2, &[]);
    let response = client.call(&topic.poll(&[(0, 0), (1, 5)]));
    let codes: Vec<_> = response.responses[0]
        .partitions
        .iter()
        .map(|partition| error(partition.error_code))
        .collect();
    assert_eq!(codes, [None, Some(OffsetOutOfRange)]);
    let response = client.call(&Topic::missing().poll(&[(0, 0)]));
    assert_eq!(error(response.responses[0].partitions[0].error_code), Some(UnknownTopicId));
}
