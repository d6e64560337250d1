//! Produce: what is stored, and the error for each bad batch.

use bytes::Bytes;
use corelog_wire::batch::{BatchBuilder, HEADER_BYTES, TimestampType};
use corelog_wire::{Offset, ProducerId};
use kafka_protocol::messages::ProduceRequest;

use crate::support::*;

#[test]
fn every_version_appends_with_either_acks() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let mut next_offset = 0;
    for version in versions::<ProduceRequest>() {
        for acks in [1, -1] {
            let response =
                client.call_in(version, &topic.produce([(0, batch(&["a", "b"]))]).with_acks(acks));
            let [answered] = &response.responses[..] else { panic!("{response:?}") };
            assert!(if version >= 13 {
                answered.topic_id == topic.id
            } else {
                answered.name == topic.name
            });
            let reply = &answered.partition_responses[0];
            assert_eq!((error(reply.error_code), reply.base_offset), (None, next_offset));
            assert_eq!(reply.log_append_time_ms, -1);
            assert_eq!(reply.log_start_offset, if version >= 5 { 0 } else { -1 });
            next_offset += 2;
        }
    }
    assert_eq!(client.read_all(&topic, 0).len() as i64, next_offset);
}

#[test]
fn one_request_reaches_many_partitions_of_several_topics() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topics = [client.create_topic(8, &[]), client.create_topic(8, &[])];
    let value = |topic: &Topic, partition| format!("{}/{partition}", topic.id);
    let [mut request, second] = topics.each_ref().map(|topic| {
        topic.produce((0..8).map(|partition| (partition, batch(&[value(topic, partition)]))))
    });
    request.topic_data.extend(second.topic_data);
    let response = client.call(&request);
    for topic in &topics {
        let answered =
            response.responses.iter().find(|answered| answered.topic_id == topic.id).unwrap();
        for partition in 0..8 {
            let reply =
                answered.partition_responses.iter().find(|reply| reply.index == partition).unwrap();
            assert_eq!((error(reply.error_code), reply.base_offset), (None, 0));
            assert_eq!(values_of(&client.read_all(topic, partition)), [value(topic, partition)]);
        }
    }
}

#[test]
fn null_and_empty_fields_come_back_unchanged_in_every_codec() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    for codec in Compression::ALL {
        let mut builder = BatchBuilder::new(codec);
        for field in [None, Some(&b""[..]), Some(b"x")] {
            builder.push(now_ms(), field, field, &[("", field), ("twice", None), ("twice", field)]);
        }
        let sent = builder.finish();
        let offset = client.append(&topic, 0, sent.clone());
        let fetched = client.fetch(&topic, 0, offset);
        assert_eq!(offsets_in(&fetched), [offset, offset + 1, offset + 2]);
        // Only the base offset and the leader epoch, in the first 16 bytes, are the log's to set.
        assert_eq!(fetched.records.unwrap()[16..], sent[16..], "{codec:?}");
    }
}

#[test]
fn a_bad_partition_does_not_fail_its_neighbours() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(3, &[("max.message.bytes", "1000")]);
    let request = topic.produce([
        (0, filled(0, 1000)),
        (1, batch(&["a"])),
        (2, "junk".into()),
        (3, batch(&["a"])),
        (-1, batch(&["a"])),
    ]);
    let mut replies = client.call(&request).responses.remove(0).partition_responses;
    replies.sort_by_key(|reply| reply.index);
    let outcomes: Vec<_> =
        replies.iter().map(|reply| (error(reply.error_code), reply.base_offset)).collect();
    let unknown = (Some(UnknownTopicOrPartition), -1);
    assert_eq!(
        outcomes,
        [unknown, (Some(MessageTooLarge), -1), (None, 0), (Some(InvalidRecord), -1), unknown]
    );
}

#[test]
fn the_size_limit_counts_the_whole_batch() {
    let node = TestNode::start();
    let mut client = node.connect();
    let limit = filled(0, 900).len().to_string();
    let topic = client.create_topic(1, &[("max.message.bytes", &limit)]);
    assert_eq!(client.try_append(&topic, filled(0, 901)), Err(MessageTooLarge));
    assert_eq!(client.try_append(&topic, filled(0, 900)), Ok(0));
}

#[test]
fn a_batch_larger_than_a_segment_is_refused() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic =
        client.create_topic(1, &[("segment.bytes", "1048576"), ("max.message.bytes", "3000000")]);
    assert_eq!(client.try_append(&topic, filled(0, 2 << 20)), Err(RecordListTooLarge));
}

#[test]
fn an_unknown_topic_is_not_created_by_a_produce() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = Topic::missing();
    for (version, code) in
        [(3, UnknownTopicOrPartition), (12, UnknownTopicOrPartition), (13, UnknownTopicId)]
    {
        let response = client.call_in(version, &topic.produce([(0, batch(&["a"]))]));
        assert_eq!(error(response.responses[0].partition_responses[0].error_code), Some(code));
    }
    assert!(client.lacks(&topic.name));
}

#[test]
fn other_acks_are_refused() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let response = client.call(&topic.produce([(0, batch(&["a"]))]).with_acks(2));
    assert_eq!(
        error(response.responses[0].partition_responses[0].error_code),
        Some(InvalidRequiredAcks)
    );
    assert_eq!(client.end_offset(&topic), 0);
}

#[test]
fn zstd_needs_version_7() {
    let node = TestNode::start();
    let mut client = node.connect();
    let request = client.create_topic(1, &[]).produce([(0, timed(Compression::Zstd, &[now_ms()]))]);
    for (version, code) in [(6, Some(UnsupportedCompressionType)), (7, None)] {
        assert_eq!(
            error(client.call_in(version, &request).responses[0].partition_responses[0].error_code),
            code
        );
    }
}

#[test]
fn each_bad_batch_gets_its_error_and_is_not_stored() {
    let good = batch(&["a", "b"]);
    let with_byte = |at: usize, byte| {
        let mut bytes = good.to_vec();
        bytes[at] = byte;
        Bytes::from(bytes)
    };
    let cases = [
        ("nothing", Bytes::new(), InvalidRecord),
        ("cut short", good.slice(..good.len() - 1), InvalidRecord),
        ("two batches", [&good[..], &good].concat().into(), InvalidRecord),
        ("no records", BatchBuilder::new(Compression::None).finish(), InvalidRecord),
        ("negative length", with_byte(8, 0xff), CorruptMessage),
        ("old format", with_byte(16, 1), InvalidRecord),
        ("unknown format", with_byte(16, 3), CorruptMessage),
        ("damage", with_byte(good.len() - 2, b'?'), CorruptMessage),
        ("base offset", edited(&good, |h, _| h.base_offset = Offset(5)), InvalidRecord),
        ("count", edited(&good, |h, _| h.record_count = 3), InvalidRecord),
        ("negative delta", edited(&good, |h, _| h.last_offset_delta = -1), InvalidRecord),
        ("control", edited(&good, |h, _| h.attributes = 0x20), InvalidRecord),
        ("no sequence", edited(&good, |h, _| h.producer_id = ProducerId(0)), InvalidRecord),
        ("record length", edited(&good, |_, body| body[0] += 2), InvalidRecord),
    ];
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    for (fault, bad, code) in cases {
        assert_eq!(client.try_append(&topic, bad), Err(code), "{fault}");
    }
    assert_eq!(client.try_append(&topic, good), Ok(0));
}

#[test]
fn the_record_count_is_checked_inside_every_codec() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    for codec in Compression::ALL {
        for declared in [1, 3] {
            let bad = edited(&timed(codec, &[now_ms(); 2]), |header, _| {
                header.record_count = declared;
                header.last_offset_delta = declared - 1;
            });
            assert_eq!(
                client.try_append(&topic, bad),
                Err(InvalidRecord),
                "{declared} in {codec:?}"
            );
        }
    }
}

#[test]
fn a_null_key_on_a_compacted_topic_is_named_by_its_index() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[("cleanup.policy", "compact")]);
    for codec in Compression::ALL {
        let mut builder = BatchBuilder::new(codec);
        builder.push(now_ms(), Some(b""), None, &[]);
        client.append(&topic, 0, builder.clone().finish());
        builder.push(now_ms(), None, Some(b"value"), &[]);
        let reply = client.produce(&topic, 0, builder.finish());
        assert_eq!(
            (error(reply.error_code), reply.record_errors[0].batch_index),
            (Some(InvalidRecord), 1)
        );
        assert!(reply.error_message.is_some());
    }
}

#[test]
fn timestamps_are_limited_by_default_to_an_hour_ahead() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[("message.timestamp.before.max.ms", "600000")]);
    let minutes = |count: i64| now_ms() + count * 60_000;
    for bad in [minutes(-15), minutes(65)] {
        let reply = client.produce(&topic, 0, timed(Compression::Lz4, &[now_ms(), bad]));
        assert_eq!(
            (error(reply.error_code), reply.record_errors[0].batch_index),
            (Some(InvalidTimestamp), 1)
        );
    }
    assert_eq!(
        client.try_append(&topic, timed(Compression::Lz4, &[minutes(-5), -1, minutes(55)])),
        Ok(0)
    );
}

#[test]
fn an_unset_max_timestamp_is_put_right() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    for codec in Compression::ALL {
        let time = now_ms() + 1000 * codec as i64;
        let sent = edited(&timed(codec, &[time - 2, time, time - 1]), |header, _| {
            header.max_timestamp = -1
        });
        let offset = client.append(&topic, 0, sent.clone());
        let stored = batches_in(&client.fetch(&topic, 0, offset)).remove(0);
        assert_eq!((stored.header.max_timestamp, stored.body), (time, sent.slice(HEADER_BYTES..)));
        assert_eq!(client.find(&topic, time), (offset + 1, time));
    }
}

#[test]
fn log_append_time_replaces_the_producers_timestamps() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[("message.timestamp.type", "LogAppendTime")]);
    for codec in Compression::ALL {
        let before = now_ms();
        let reply = client.produce(&topic, 0, timed(codec, &[5, i64::MAX]));
        assert!((before..=now_ms()).contains(&reply.log_append_time_ms), "{reply:?}");
        let header = batches_in(&client.fetch(&topic, 0, reply.base_offset))[0].header;
        assert_eq!(
            (header.timestamp_type(), header.max_timestamp),
            (TimestampType::LogAppendTime, reply.log_append_time_ms)
        );
    }
}

#[test]
fn a_producer_cannot_claim_log_append_time() {
    let node = TestNode::start();
    let mut client = node.connect();
    let claimed = edited(&batch(&["a"]), |header, _| header.attributes |= 0x08);
    let stamping = client.create_topic(1, &[("message.timestamp.type", "LogAppendTime")]);
    assert_eq!(client.try_append(&stamping, claimed.clone()), Err(InvalidTimestamp));
    let plain = client.create_topic(1, &[]);
    client.append(&plain, 0, claimed);
    assert_eq!(
        batches_in(&client.fetch(&plain, 0, 0))[0].header.timestamp_type(),
        TimestampType::CreateTime
    );
}
