//! OffsetForLeaderEpoch and the fencing of clients, within a partition's first epoch.

use kafka_protocol::messages::OffsetForLeaderEpochRequest;

use crate::support::*;

/// The errors of Fetch, ListOffsets and OffsetForLeaderEpoch for a client that believes in `epoch`.
pub fn errors_at_epoch(
    client: &mut Connection,
    topic: &Topic,
    epoch: i32,
) -> [Option<ResponseError>; 3] {
    let mut fetch = topic.fetch(&[(0, 0)]);
    fetch.topics[0].partitions[0].current_leader_epoch = epoch;
    let mut list = topic.list_offsets(&[(0, LATEST)]);
    list.topics[0].partitions[0].current_leader_epoch = epoch;
    let mut end = topic.epoch_end(0);
    end.topics[0].partitions[0].current_leader_epoch = epoch;
    [
        client.call(&fetch).responses[0].partitions[0].error_code,
        client.call(&list).topics[0].partitions[0].error_code,
        client.call(&end).topics[0].partitions[0].error_code,
    ]
    .map(error)
}

#[test]
fn in_every_version_the_current_epoch_ends_at_the_log_end_and_others_are_undefined() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    for end_offset in [0, 2] {
        for version in versions::<OffsetForLeaderEpochRequest>() {
            for (epoch, expected) in [(0, (0, end_offset)), (1, (-1, -1)), (-1, (-1, -1))] {
                let end = client
                    .call_in(version, &topic.epoch_end(epoch))
                    .topics
                    .remove(0)
                    .partitions
                    .remove(0);
                assert_eq!(
                    (error(end.error_code), (end.leader_epoch, end.end_offset)),
                    (None, expected)
                );
            }
        }
        client.append(&topic, 0, batch(&["a", "b"]));
    }
}

#[test]
fn an_unknown_topic_has_no_epochs() {
    let node = TestNode::start();
    let end =
        node.connect().call(&Topic::missing().epoch_end(0)).topics.remove(0).partitions.remove(0);
    assert_eq!(
        (error(end.error_code), end.leader_epoch, end.end_offset),
        (Some(UnknownTopicOrPartition), -1, -1)
    );
}

#[test]
fn the_leader_writes_its_own_epoch_into_each_batch() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    client.append(&topic, 0, edited(&batch(&["a"]), |header, _| header.leader_epoch.0 = 99));
    assert_eq!(batches_in(&client.fetch(&topic, 0, 0))[0].header.leader_epoch.0, 0);
}

#[test]
fn an_epoch_from_the_future_is_unknown_and_minus_one_is_not_checked() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    for (epoch, code) in [(-1, None), (0, None), (1, Some(UnknownLeaderEpoch))] {
        assert_eq!(errors_at_epoch(&mut client, &topic, epoch), [code; 3]);
    }
}

#[test]
fn a_fetch_past_the_end_of_its_last_epoch_is_told_at_once_where_the_logs_diverge() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    client.append(&topic, 0, batch(&["a", "b"]));
    let mut fetch_after = |last_fetched_epoch, offset| {
        let mut request = topic.poll(&[(0, offset)]);
        request.topics[0].partitions[0].last_fetched_epoch = last_fetched_epoch;
        let fetched = client.call(&request).responses.remove(0).partitions.remove(0);
        (
            error(fetched.error_code),
            fetched.diverging_epoch.epoch,
            fetched.diverging_epoch.end_offset,
        )
    };
    assert_eq!(fetch_after(0, 1), (None, -1, -1));
    assert_eq!(fetch_after(0, 5), (None, 0, 2));
    assert_eq!(fetch_after(3, 1), (Some(OffsetOutOfRange), -1, -1));
}
