//! Quotas on bytes. A slow machine makes pauses shorter, and a client no faster.

use std::time::{Duration, Instant};

use crate::support::*;

const BYTES_PER_SECOND: usize = 100_000;
const CLIENT: (&str, Option<&str>) = ("client-id", Some("protocol-test"));

fn start(quota: &str) -> (Process, Topic) {
    let node = Process::start(&["quota.window.num=1"]);
    let topic = node.connect().create_topic(1, &[]);
    node.connect().call(&quota_request(&[CLIENT], &[(quota, Some(BYTES_PER_SECOND as f64))]));
    (node, topic)
}

#[test]
fn a_producer_is_told_to_pause_and_is_not_read_meanwhile() {
    let (node, topic) = start("producer_byte_rate");
    let (request, began) = (topic.produce([(0, filled(1, BYTES_PER_SECOND))]), Instant::now());
    let [mut first, mut second] = [(); 2].map(|()| node.connect());
    assert!((900..1100).contains(&first.call(&request).throttle_time_ms));
    let shared = Duration::from_millis(second.call(&request).throttle_time_ms as u64);
    assert!(began.elapsed() + shared >= Duration::from_secs(2), "the connections share the quota");
    assert_eq!(first.end_offset(&topic), 2);
    assert!(began.elapsed() >= Duration::from_secs(1));

    first.call(&quota_request(&[CLIENT], &[("producer_byte_rate", None)]));
    assert_eq!(first.call(&request).throttle_time_ms, 0);
}

#[test]
fn a_producer_that_leaves_during_its_pause_loses_nothing_that_it_sent() {
    let (node, topic) = start("producer_byte_rate");
    let (request, mut leaver) =
        (topic.produce([(0, filled(1, 5_000))]).with_acks(0), node.connect());
    let (frame, _) = leaver.encode(9, &request);
    leaver.write(&frame.repeat(3));
    drop(leaver);
    let mut reader = node.connect();
    wait_until("all three are stored", || reader.end_offset(&topic) == 3);
}

#[test]
fn a_consumer_gains_nothing_by_new_connections() {
    let (node, topic) = start("consumer_byte_rate");
    let (mut producer, mut offset) = (node.connect(), 0);
    (0..4).for_each(|_| _ = producer.append(&topic, 0, filled(1, BYTES_PER_SECOND * 3 / 5)));
    let began = Instant::now();
    wait_until("all is read", || {
        let response = node.connect().call(&topic.fetch(&[(0, offset)]));
        assert!(response.throttle_time_ms > 0);
        offset +=
            response.responses.first().map_or(0, |it| records_in(&it.partitions[0]).len() as i64);
        offset == 4
    });
    assert!(began.elapsed() >= Duration::from_millis(1790));
}
