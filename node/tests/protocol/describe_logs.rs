//! DescribeLogDirs and DescribeProducers.

use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::describe_producers_response::PartitionResponse;
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeProducersRequest, TopicName};

use crate::support::*;

#[test]
fn every_version_gives_the_sizes_of_all_partitions_or_of_the_known_among_those_named() {
    let node = TestNode::start();
    let mut client = node.connect();
    let (topic, sent) = (client.create_topic(3, &[]), filled(1, 1000));
    client.append(&topic, 1, sent.clone());
    let size = sent.len() as i64;
    let named = |name: &TopicName, partitions| {
        DescribableLogDirTopic::default().with_topic(name.clone()).with_partitions(partitions)
    };
    let some = vec![named(&topic.name, vec![1, 1, 7]), named(&unique_name(), vec![0])];
    for version in versions::<DescribeLogDirsRequest>() {
        for (topics, expected) in
            [(None, vec![(0, 0), (1, size), (2, 0)]), (Some(some.clone()), vec![(1, size)])]
        {
            let is_named = topics.is_some();
            let request = DescribeLogDirsRequest::default().with_topics(topics);
            let [directory] = &client.call_in(version, &request).results[..] else { panic!() };
            assert!(directory.error_code == 0 && directory.log_dir.starts_with('/'));
            assert_eq!(version >= 4, (1..directory.total_bytes).contains(&directory.usable_bytes));
            assert!(!is_named || directory.topics.len() == 1);
            let found = directory.topics.iter().find(|found| found.name == topic.name).unwrap();
            let mut sizes: Vec<_> =
                found.partitions.iter().map(|p| (p.partition_index, p.partition_size)).collect();
            sizes.sort();
            assert_eq!(sizes, expected);
        }
    }
}

pub fn producers_of(client: &mut Connection, name: &TopicName, index: i32) -> PartitionResponse {
    let topic = TopicRequest::default().with_name(name.clone()).with_partition_indexes(vec![index]);
    let request = DescribeProducersRequest::default().with_topics(vec![topic]);
    client.call(&request).topics.remove(0).partitions.remove(0)
}

#[test]
fn a_producer_is_described_by_its_last_batch() {
    let node = TestNode::start();
    let mut client = node.connect();
    let (topic, producer) = (client.create_topic(2, &[]), client.new_producer());
    client.append(&topic, 0, sequenced(producer, 3, 0, 2));
    client.append(&topic, 0, sequenced(producer, 3, 2, 5));
    client.append(&topic, 1, batch(&["not idempotent"]));
    let timestamp = batches_in(&client.fetch(&topic, 0, 2))[0].header.max_timestamp;
    let [state] = &producers_of(&mut client, &topic.name, 0).active_producers[..] else { panic!() };
    assert_eq!((state.producer_id.0, state.producer_epoch), (producer.0, 3));
    assert_eq!((state.last_sequence, state.last_timestamp), (6, timestamp));
    assert_eq!((state.coordinator_epoch, state.current_txn_start_offset), (-1, -1));

    for (name, index, expected) in [
        (topic.name.clone(), 1, None),
        (topic.name.clone(), 2, Some(UnknownTopicOrPartition)),
        (unique_name(), 0, Some(UnknownTopicOrPartition)),
        (text("not legal"), 0, Some(InvalidTopicException)),
    ] {
        let answer = producers_of(&mut client, &name, index);
        assert_eq!((error(answer.error_code), answer.active_producers.len()), (expected, 0));
    }
}
