//! Changing a topic's settings, and what the change does to its records.

use corelog_wire::batch::BatchBuilder;
use kafka_protocol::messages::{AlterConfigsRequest, IncrementalAlterConfigsRequest};

use crate::support::*;

#[test]
fn alter_configs_replaces_all_settings_in_every_version() {
    let node = TestNode::start();
    let mut client = node.connect();
    for version in versions::<AlterConfigsRequest>() {
        let topic = client.create_topic(1, &[("segment.ms", "60000")]);
        let request = replace_configs_request(topic.resource(), &[("retention.ms", "5")]);
        for (validate_only, expected) in [(true, "segment.ms=60000"), (false, "retention.ms=5")] {
            let request = request.clone().with_validate_only(validate_only);
            assert_eq!(error(client.call_in(version, &request).responses[0].error_code), None);
            client.settle();
            assert_eq!(client.own_settings(&topic), [expected]);
        }
    }
}

#[test]
fn an_incremental_change_keeps_what_it_does_not_name_in_every_version() {
    let node = TestNode::start();
    let mut client = node.connect();
    for version in versions::<IncrementalAlterConfigsRequest>() {
        let topic = client.create_topic(1, &[("segment.ms", "60000"), ("retention.ms", "5")]);
        let edits = [(APPEND, "cleanup.policy", "compact"), (DELETE, "retention.ms", "")];
        client.call_in(version, &edit_configs_request(topic.resource(), &edits));
        client.settle();
        let expected = ["cleanup.policy=delete,compact", "segment.ms=60000"];
        assert_eq!(client.own_settings(&topic), expected);
        client.edit_topic(&topic, &[(SUBTRACT, "cleanup.policy", "delete")]);
        assert_eq!(client.own_settings(&topic)[0], "cleanup.policy=compact");
    }
}

#[test]
fn one_bad_edit_stops_the_others() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let edits = [(SET, "retention.ms", "5"), (SET, "segment.ms", "soon")];
    assert_eq!(client.edit_topic(&topic, &edits), Some(InvalidConfig));
    assert_eq!(client.own_settings(&topic), [""; 0]);
}

#[test]
fn a_changed_limit_applies_to_the_next_produce() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    client.edit_topic(&topic, &[(SET, "max.message.bytes", "500")]);
    assert_eq!(client.try_append(&topic, filled(0, 1000)), Err(MessageTooLarge));
    client.edit_topic(&topic, &[(DELETE, "max.message.bytes", "")]);
    assert_eq!(client.try_append(&topic, filled(0, 1000)), Ok(0));
}

fn compressed(codec: Compression, value: &[u8]) -> bytes::Bytes {
    let mut builder = BatchBuilder::new(codec);
    builder.push(now_ms(), None, Some(value), &[]);
    builder.finish()
}

#[test]
fn small_and_large_batches_are_stored_in_the_codec_that_the_topic_has_now() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let names = ["uncompressed", "gzip", "snappy", "lz4", "zstd"];
    for (stored, name) in Compression::ALL.into_iter().zip(names) {
        assert_eq!(client.edit_topic(&topic, &[(SET, "compression.type", name)]), None);
        for sent in Compression::ALL {
            for value in [vec![1; 10], vec![2; 300_000]] {
                let offset = client.append(&topic, 0, compressed(sent, &value));
                let batch = batches_in(&client.fetch(&topic, 0, offset)).remove(0);
                assert_eq!(batch.header.compression(), stored);
                assert_eq!(values_of(&batch.records().unwrap()), [value]);
            }
        }
    }
}

#[test]
fn a_batch_that_outgrows_the_limit_in_the_topics_codec_is_refused() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[("compression.type", "uncompressed")]);
    let growing = compressed(Compression::Zstd, &vec![0; 2 << 20]);
    assert_eq!(client.try_append(&topic, growing), Err(MessageTooLarge));
}

#[test]
fn one_request_may_grow_to_many_megabytes() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(24, &[("compression.type", "uncompressed")]);
    let growing = compressed(Compression::Zstd, &vec![0; 1_000_000]);
    let response = client.call(&topic.produce((0..24).map(|index| (index, growing.clone()))));
    let replies = &response.responses[0].partition_responses;
    assert_eq!(Vec::from_iter(replies.iter().map(|reply| reply.error_code)), [0; 24]);
}

#[test]
fn a_retry_of_a_recompressed_batch_is_recognised() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[("compression.type", "lz4")]);
    let sent = sequenced(client.new_producer(), 0, 0, 3);
    assert_eq!([0, 1].map(|_| client.try_append(&topic, sent.clone())), [Ok(0); 2]);
    assert_eq!(client.end_offset(&topic), 3);
}
