//! ListOffsets: the ends of the log, and searches by time.

use kafka_protocol::messages::ListOffsetsRequest;

use crate::support::*;

const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;

#[test]
fn every_version_finds_both_ends_and_a_time() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let time = now_ms();
    client.append(&topic, 0, timed(Compression::None, &[time, time + 10, time + 20]));
    for version in versions::<ListOffsetsRequest>() {
        for (query, expected) in
            [(EARLIEST, (0, -1)), (LATEST, (3, -1)), (time + 1, (1, time + 10))]
        {
            let request =
                topic.list_offsets(&[(0, query)]).with_isolation_level(i8::from(version % 2 == 0));
            let found = client.call_in(version, &request).topics.remove(0).partitions.remove(0);
            assert_eq!(
                (error(found.error_code), (found.offset, found.timestamp)),
                (None, expected)
            );
            assert_eq!(found.leader_epoch, if version >= 4 { 0 } else { -1 });
        }
    }
}

#[test]
fn an_empty_partition_has_ends_but_no_times() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let found = [EARLIEST, LATEST, 0, MAX_TIMESTAMP].map(|query| client.find(&topic, query));
    assert_eq!(found, [(0, -1), (0, -1), (-1, -1), (-1, -1)]);
}

#[test]
fn the_first_record_at_or_after_a_time_is_found_in_every_codec_and_in_disorder() {
    let node = TestNode::start();
    let mut client = node.connect();
    let base = now_ms();
    let times = [20, 10, 40, 5, 30, 15, 35, 70, 50, 70, 60, 1].map(|delta| base + delta);
    for codec in Compression::ALL {
        let topic = client.create_topic(1, &[]);
        for timestamps in times.chunks(3) {
            client.append(&topic, 0, timed(codec, timestamps));
        }
        for query in (base..=base + 72).chain([0, i64::MAX]) {
            let expected = (0..).zip(times).find(|&(_, time)| time >= query).unwrap_or((-1, -1));
            assert_eq!(client.find(&topic, query), expected, "{codec:?} at {}", query - base);
        }
        assert_eq!(client.find(&topic, MAX_TIMESTAMP), (7, base + 70), "{codec:?}");
    }
}

#[test]
fn times_are_found_across_segments() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[("segment.bytes", "1048576")]);
    let base = now_ms();
    // A rising sawtooth whose peak is not in the last segment.
    let times: Vec<_> =
        (0..100).map(|n| base + if n < 70 { 3 * n - 20 * (n % 4) } else { n }).collect();
    for &time in &times {
        let mut builder = corelog_wire::batch::BatchBuilder::new(Compression::None);
        builder.push(time, None, Some(&[0; 40_000]), &[]);
        client.append(&topic, 0, builder.finish());
    }
    for query in (base..base + 220).step_by(3) {
        let expected = (0..).zip(times.iter().copied()).find(|&(_, time)| time >= query);
        assert_eq!(client.find(&topic, query), expected.unwrap_or((-1, -1)));
    }
    assert_eq!(client.find(&topic, MAX_TIMESTAMP), (68, base + 204));
}

#[test]
fn with_log_append_time_a_batch_is_found_by_its_first_record() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[("message.timestamp.type", "LogAppendTime")]);
    let time = client.produce(&topic, 0, timed(Compression::Gzip, &[5, 9, 7])).log_append_time_ms;
    let found = [8, time, MAX_TIMESTAMP, time + 1].map(|query| client.find(&topic, query));
    assert_eq!(found, [(0, time), (0, time), (0, time), (-1, -1)]);
}

#[test]
fn each_special_time_needs_its_version() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    client.append(&topic, 0, batch(&["a"]));
    let mut ask = |version, query| {
        let found = client
            .call_in(version, &topic.list_offsets(&[(0, query)]))
            .topics
            .remove(0)
            .partitions
            .remove(0);
        (error(found.error_code), found.offset)
    };
    for (query, since, offset) in
        [(MAX_TIMESTAMP, 7, 0), (EARLIEST_LOCAL, 8, 0), (LATEST_TIERED, 9, -1)]
    {
        assert_eq!(ask(since - 1, query), (Some(UnsupportedVersion), -1));
        assert_eq!(ask(since, query), (None, offset));
    }
    assert_eq!(ask(10, -99), (Some(UnsupportedVersion), -1));
}

#[test]
fn repeated_and_unknown_partitions_fail_alone() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(2, &[]);
    let request = topic.list_offsets(&[(0, LATEST), (1, LATEST), (0, EARLIEST), (2, LATEST)]);
    let partitions = client.call(&request).topics.remove(0).partitions;
    let mut outcomes: Vec<_> = partitions
        .iter()
        .map(|found| (found.partition_index, error(found.error_code), found.offset))
        .collect();
    outcomes.sort_by_key(|outcome| outcome.0);
    outcomes.dedup();
    assert_eq!(
        outcomes,
        [(0, Some(InvalidRequest), -1), (1, None, 0), (2, Some(UnknownTopicOrPartition), -1)]
    );
    assert_eq!(
        error(client.list_offset(&Topic::missing(), 0, LATEST).error_code),
        Some(UnknownTopicOrPartition)
    );
}
