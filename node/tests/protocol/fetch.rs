//! Fetch without waiting: offsets, byte limits and errors.

use kafka_protocol::messages::FetchRequest;

use crate::support::*;

#[test]
fn every_version_returns_records_and_watermarks_at_both_isolation_levels() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(2, &[]);
    client.append(&topic, 0, batch(&["a", "b"]));
    client.append(&topic, 0, batch(&["c"]));
    for version in versions::<FetchRequest>() {
        for isolation_level in [0, 1] {
            let request = topic.fetch(&[(0, 0), (1, 0)]).with_isolation_level(isolation_level);
            let response = client.call_in(version, &request);
            assert_eq!((error(response.error_code), response.session_id), (None, 0));
            let [answered] = &response.responses[..] else { panic!("{response:?}") };
            assert!(if version >= 13 {
                answered.topic_id == topic.id
            } else {
                answered.topic == topic.name
            });
            let [full, empty] = &answered.partitions[..] else { panic!("{answered:?}") };
            assert_eq!(values_of(&records_in(full)), ["a", "b", "c"]);
            assert_eq!(empty.records.as_deref(), Some(&[][..]));
            for (partition, index, end) in [(full, 0, 3), (empty, 1, 0)] {
                assert_eq!(
                    (
                        partition.partition_index,
                        partition.high_watermark,
                        partition.last_stable_offset
                    ),
                    (index, end, end)
                );
                assert_eq!(partition.log_start_offset, if version >= 5 { 0 } else { -1 });
                assert_eq!(partition.preferred_read_replica.0, -1);
                assert!(partition.aborted_transactions.as_ref().is_none_or(Vec::is_empty));
            }
        }
    }
}

#[test]
fn an_offset_inside_a_batch_returns_the_whole_batch() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    for codec in Compression::ALL {
        client.append(&topic, 0, timed(codec, &[now_ms(); 3]));
    }
    for offset in 0..15 {
        let expected: Vec<_> = (offset - offset % 3..15).collect();
        assert_eq!(offsets_in(&client.fetch(&topic, 0, offset)), expected);
    }
}

#[test]
fn only_offsets_outside_the_log_are_out_of_range() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    client.append(&topic, 0, batch(&["a", "b"]));
    assert_eq!(offsets_in(&client.fetch(&topic, 0, 2)), [0; 0]);
    for offset in [3, -1, i64::MAX, i64::MIN] {
        let fetched = client.fetch(&topic, 0, offset);
        assert_eq!(error(fetched.error_code), Some(OffsetOutOfRange), "{offset}");
        assert_eq!(fetched.records.as_deref(), Some(&[][..]));
    }
}

#[test]
fn unknown_topics_and_partitions_fail_alone() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    client.append(&topic, 0, batch(&["a"]));
    let mut request = topic.fetch(&[(0, 0), (7, 0)]);
    request.topics.extend(Topic::missing().fetch(&[(9, 0)]).topics);
    for (version, unknown_topic) in
        [(4, UnknownTopicOrPartition), (12, UnknownTopicOrPartition), (13, UnknownTopicId)]
    {
        let response = client.call_in(version, &request);
        let partition = |index| {
            response
                .responses
                .iter()
                .flat_map(|topic| &topic.partitions)
                .find(|partition| partition.partition_index == index)
                .unwrap()
        };
        assert_eq!(offsets_in(partition(0)), [0]);
        for (index, code) in [(7, UnknownTopicOrPartition), (9, unknown_topic)] {
            assert_eq!(
                (error(partition(index).error_code), partition(index).high_watermark),
                (Some(code), -1)
            );
            assert_eq!(partition(index).records.as_deref(), Some(&[][..]));
        }
    }
}

/// Fetches with the given limits, and counts the whole batches of each partition.
fn batch_counts(
    client: &mut Connection,
    mut request: FetchRequest,
    max_bytes: usize,
    partition_max_bytes: usize,
) -> Vec<usize> {
    for partition in &mut request.topics[0].partitions {
        partition.partition_max_bytes = partition_max_bytes as i32;
    }
    let partitions =
        client.call(&request.with_max_bytes(max_bytes as i32)).responses.remove(0).partitions;
    let counts: Vec<_> = partitions.iter().map(|partition| batches_in(partition).len()).collect();
    if counts.iter().sum::<usize>() > 1 {
        let sizes = partitions.iter().map(|partition| partition.records.as_ref().unwrap().len());
        assert!(
            sizes.clone().sum::<usize>() <= max_bytes
                && sizes.max().unwrap() <= partition_max_bytes
        );
    }
    counts
}

#[test]
fn only_the_first_partition_with_data_exceeds_the_limits() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(4, &[]);
    for partition in [1, 2, 3, 1, 2, 3] {
        client.append(&topic, partition, filled(0, 5000));
    }
    for order in [[0, 1, 2, 3], [0, 3, 2, 1], [0, 2, 1, 3]] {
        for (max_bytes, partition_max_bytes) in [(100, 1 << 20), (1 << 20, 100), (0, 0)] {
            let request = topic.fetch(&order.map(|partition| (partition, 0)));
            assert_eq!(
                batch_counts(&mut client, request, max_bytes, partition_max_bytes),
                [0, 1, 0, 0]
            );
        }
    }
}

#[test]
fn the_limits_are_filled_in_the_order_of_the_request() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(3, &[]);
    let size = filled(0, 5000).len();
    for partition in (0..3).cycle().take(12) {
        client.append(&topic, partition, filled(0, 5000));
    }
    let request = || topic.fetch(&[(2, 0), (0, 0), (1, 0)]);
    assert_eq!(batch_counts(&mut client, request(), 1 << 20, 2 * size), [2, 2, 2]);
    assert_eq!(batch_counts(&mut client, request(), 1 << 20, 3 * size - 1), [2, 2, 2]);
    assert_eq!(batch_counts(&mut client, request(), 5 * size, 1 << 20), [4, 1, 0]);
}
