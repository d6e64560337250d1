//! DeleteRecords, and what the other APIs see below the log start.

use kafka_protocol::messages::DeleteRecordsRequest;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};

use crate::support::*;

/// Returns the low watermark.
pub fn delete_in(
    client: &mut Connection,
    version: i16,
    topic: &Topic,
    (index, offset): (i32, i64),
) -> Result<i64, ResponseError> {
    let partition =
        DeleteRecordsPartition::default().with_partition_index(index).with_offset(offset);
    let topic = DeleteRecordsTopic::default()
        .with_name(topic.name.clone())
        .with_partitions(vec![partition]);
    let request =
        DeleteRecordsRequest::default().with_timeout_ms(TIMEOUT_MS).with_topics(vec![topic]);
    let answer = client.call_in(version, &request).topics.remove(0).partitions.remove(0);
    assert_eq!(answer.low_watermark == -1, answer.error_code != 0);
    error(answer.error_code).map_or(Ok(answer.low_watermark), Err)
}

pub fn delete(client: &mut Connection, topic: &Topic, offset: i64) -> Result<i64, ResponseError> {
    delete_in(client, 2, topic, (0, offset))
}

#[test]
fn every_version_moves_the_log_start_and_never_back() {
    let node = TestNode::start();
    let mut client = node.connect();
    for version in versions::<DeleteRecordsRequest>() {
        let topic = client.create_topic(1, &[]);
        for _ in 0..3 {
            client.append(&topic, 0, batch(&["a", "b"]));
        }
        assert_eq!(delete_in(&mut client, version, &topic, (0, 3)), Ok(3));
        assert_eq!(delete_in(&mut client, version, &topic, (0, 1)), Ok(3));
        assert_eq!(client.find(&topic, EARLIEST).0, 3);
        assert_eq!(error(client.fetch(&topic, 0, 2).error_code), Some(OffsetOutOfRange));
        let fetched = client.fetch(&topic, 0, 3);
        assert_eq!((fetched.log_start_offset, offsets_in(&fetched)), (3, vec![2, 3, 4, 5]));

        assert_eq!(delete_in(&mut client, version, &topic, (0, -1)), Ok(6));
        let produced = client.produce(&topic, 0, batch(&["c"]));
        assert_eq!((produced.base_offset, produced.log_start_offset), (6, 6));
    }
}

#[test]
fn a_refusal_changes_nothing() {
    let node = TestNode::start();
    let mut client = node.connect();
    let [both, compacted] = ["compact,delete", "compact"].map(|policy| {
        let topic = client.create_topic(1, &[("cleanup.policy", policy)]);
        client.append(&topic, 0, timed(Compression::None, &[now_ms(); 2]));
        topic
    });
    assert_eq!(delete(&mut client, &both, 3), Err(OffsetOutOfRange));
    assert_eq!(delete(&mut client, &both, -2), Err(OffsetOutOfRange));
    assert_eq!(delete_in(&mut client, 2, &both, (1, 0)), Err(UnknownTopicOrPartition));
    assert_eq!(delete(&mut client, &Topic::missing(), 0), Err(UnknownTopicOrPartition));
    assert_eq!(delete(&mut client, &compacted, 1), Err(PolicyViolation));
    assert_eq!([&both, &compacted].map(|topic| client.find(topic, EARLIEST).0), [0, 0]);
    assert_eq!(delete(&mut client, &both, 1), Ok(1));
}

#[test]
fn a_search_by_time_begins_at_the_log_start() {
    let node = TestNode::start();
    let mut client = node.connect();
    let (topic, now) = (client.create_topic(1, &[]), now_ms());
    client.append(&topic, 0, timed(Compression::Zstd, &[now + 9, now + 1, now + 2]));
    client.append(&topic, 0, timed(Compression::None, &[now + 3, now + 5]));
    delete(&mut client, &topic, 2).unwrap();
    assert_eq!(client.find(&topic, 0), (2, now + 2));
    assert_eq!(client.find(&topic, now + 4), (4, now + 5));
    assert_eq!(client.find(&topic, now + 6), (-1, -1));
}
