//! CreatePartitions, and DescribeTopicPartitions, which pages through them.

use kafka_protocol::messages::{CreatePartitionsRequest, TopicName};

use crate::support::*;

#[test]
fn every_version_adds_partitions_that_take_records_and_keeps_the_old_ones() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    client.append(&topic, 0, batch(&["old"]));
    for version in versions::<CreatePartitionsRequest>() {
        let new = i32::from(version) + 1;
        let response = client.call_in(version, &topic.grow_to(new + 1));
        assert_eq!(error(response.results[0].error_code), None);
        client.settle();
        assert_eq!(client.append(&topic, new, batch(&["new"])), 0);
        assert_eq!(values_of(&client.read_all(&topic, new)), ["new"]);
    }
    assert_eq!(values_of(&client.read_all(&topic, 0)), ["old"]);
    client.delete_topic(&topic);
}

#[test]
fn a_refused_or_validated_request_adds_nothing() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(2, &[]);
    for (request, expected) in [
        (topic.grow_to(3).with_validate_only(true), None),
        (topic.grow_to(2), Some(InvalidPartitions)),
        (Topic::missing().grow_to(3), Some(UnknownTopicOrPartition)),
    ] {
        assert_eq!(error(client.call(&request).results[0].error_code), expected);
    }
    client.settle();
    assert_eq!(client.describe(&topic.name).partitions.len(), 2);
}

#[test]
fn the_cursor_visits_every_partition_once_and_in_order() {
    let node = TestNode::start();
    let mut client = node.connect();
    let stem = unique_name();
    let [a, b, c]: [TopicName; 3] = ["a", "b", "c"].map(|end| text(&format!("{}{end}", stem.0)));
    let mut expected = Vec::new();
    for (name, partitions) in [(&a, 3), (&b, 1), (&c, 2)] {
        client.create_named(name, partitions, &[]);
        expected.extend((0..partitions).map(|index| (name.clone(), index)));
    }
    for limit in 1..=7 {
        let (mut seen, mut cursor) = (Vec::new(), Some((a.clone(), 0)));
        while let Some((name, index)) = cursor {
            let page = client.call(&page_request(&[&c, &a, &b], limit, Some((&name, index))));
            let before = seen.len();
            for topic in page.topics {
                let name = topic.name.unwrap();
                seen.extend(topic.partitions.iter().map(|row| (name.clone(), row.partition_index)));
            }
            assert!((1..=limit as usize).contains(&(seen.len() - before)));
            cursor = page.next_cursor.map(|next| (next.topic_name, next.partition_index));
        }
        assert_eq!(seen, expected, "in pages of {limit}");
    }
}
