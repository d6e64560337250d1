//! InitProducerId, and the sequences and epochs of idempotent producers.

use std::collections::HashSet;

use kafka_protocol::messages::InitProducerIdRequest;

use crate::support::*;

#[test]
fn every_version_gives_a_new_producer_id() {
    let node = TestNode::start();
    let mut client = node.connect();
    let first = client.new_producer().0;
    let mut seen = HashSet::from([first]);
    for version in versions::<InitProducerIdRequest>() {
        let mut request = InitProducerIdRequest::default().with_transactional_id(None);
        // Without a transactional id, even a producer that names its old id gets a new one.
        if version >= 4 {
            request = request.with_producer_id(first.into()).with_producer_epoch(0);
        }
        let response = node.connect().call_in(version, &request);
        assert_eq!((error(response.error_code), response.producer_epoch), (None, 0));
        assert!(response.producer_id.0 >= 0 && seen.insert(response.producer_id.0));
    }
}

#[test]
fn an_empty_transactional_id_or_half_an_identity_is_invalid() {
    let node = TestNode::start();
    let mut client = node.connect();
    let request = |id| InitProducerIdRequest::default().with_transactional_id(id);
    for bad in [request(Some(text(""))), request(None).with_producer_id(5.into())] {
        let response = client.call(&bad);
        assert_eq!(
            (error(response.error_code), response.producer_id.0),
            (Some(InvalidRequest), -1)
        );
    }
}

#[test]
fn a_retry_of_any_of_the_last_five_batches_gets_its_first_offset() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let producer = client.new_producer();
    let mut send = |number: i32| client.try_append(&topic, sequenced(producer, 0, 2 * number, 2));
    for number in (0..7).chain(2..7) {
        assert_eq!(send(number), Ok(2 * i64::from(number)));
    }
    assert_eq!(send(1), Err(OutOfOrderSequenceNumber));
    assert_eq!(client.end_offset(&topic), 14);
}

#[test]
fn a_retry_right_behind_its_original_is_answered_once_that_is_readable() {
    let node = TestNode::start();
    let (mut first, mut second) = (node.connect(), node.connect());
    let topic = first.create_topic(1, &[]);
    let producer = first.new_producer();
    for sequence in 0..50 {
        let sent = sequenced(producer, 0, sequence, 1);
        let pending = first.send(&topic.produce([(0, sent.clone())]));
        let offset = i64::from(sequence);
        assert_eq!(second.try_append(&topic, sent), Ok(offset));
        assert_eq!(second.end_offset(&topic), offset + 1);
        assert_eq!(first.receive(pending).responses[0].partition_responses[0].base_offset, offset);
    }
}

#[test]
fn a_gap_or_an_overlap_is_out_of_order() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let producer = client.new_producer();
    client.append(&topic, 0, sequenced(producer, 0, 0, 3));
    for (sequence, count) in [(4, 1), (2, 2), (0, 2), (1, 2)] {
        assert_eq!(
            client.try_append(&topic, sequenced(producer, 0, sequence, count)),
            Err(OutOfOrderSequenceNumber)
        );
    }
    assert_eq!(client.try_append(&topic, sequenced(producer, 0, 3, 1)), Ok(3));
}

#[test]
fn an_unknown_producer_may_start_at_any_sequence() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let late = sequenced(client.new_producer(), 0, 7, 1);
    client.append(&topic, 0, batch(&["a"]));
    assert_eq!(client.try_append(&topic, late), Ok(1));
}

#[test]
fn sequences_wrap_to_zero_between_batches_and_inside_one() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    client.append(&topic, 0, batch(&["a"]));
    for (count, next_sequence) in [(2, 0), (4, 2)] {
        let producer = client.new_producer();
        let wrapping = sequenced(producer, 0, i32::MAX - 1, count);
        let offset = client.append(&topic, 0, wrapping.clone());
        assert_eq!(
            client.try_append(&topic, sequenced(producer, 0, next_sequence + 1, 1)),
            Err(OutOfOrderSequenceNumber)
        );
        assert_eq!(
            client.try_append(&topic, sequenced(producer, 0, next_sequence, 1)),
            Ok(offset + count as i64)
        );
        assert_eq!(client.try_append(&topic, wrapping), Ok(offset));
    }
}

#[test]
fn a_new_epoch_starts_at_zero_and_fences_the_old_one() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let producer = client.new_producer();
    let mut send =
        |epoch, sequence| client.try_append(&topic, sequenced(producer, epoch, sequence, 1));
    assert_eq!(send(0, 0), Ok(0));
    assert_eq!(send(1, 1), Err(OutOfOrderSequenceNumber));
    assert_eq!(send(1, 0), Ok(1));
    assert_eq!(send(0, 1), Err(InvalidProducerEpoch));
    assert_eq!(send(0, 0), Err(InvalidProducerEpoch));
}

#[test]
fn each_producer_has_its_own_sequence_in_each_partition() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(2, &[]);
    for offset in 0..2 {
        let producer = client.new_producer();
        for partition in 0..2 {
            assert_eq!(client.append(&topic, partition, sequenced(producer, 0, 0, 1)), offset);
        }
    }
}
