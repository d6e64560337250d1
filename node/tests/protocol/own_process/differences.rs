//! Where corelog answers otherwise than Kafka 4 does, on purpose.

use corelog_wire::batch::HEADER_BYTES;

use crate::fetch_sessions::{open, unchanged};
use crate::support::*;

/// Kafka stores such a batch if it is uncompressed, and answers UNKNOWN_SERVER_ERROR if not.
#[test]
fn wrong_offset_deltas_are_refused_in_every_codec() {
    let node = Process::start(&[]);
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let first_record = timed(Compression::None, &[now_ms()]).slice(HEADER_BYTES..);
    let outcomes = Compression::ALL.map(|codec| {
        let bad = edited(&timed(codec, &[now_ms(); 2]), |_, body| {
            body.clear();
            codec.compress(&first_record.repeat(2), body);
        });
        client.try_append(&topic, bad)
    });
    assert_eq!(outcomes, [Err(InvalidRecord); 5]);
}

/// Kafka drops the bytes and acknowledges the rest.
#[test]
fn bytes_after_the_batch_are_refused() {
    let node = Process::start(&[]);
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let bad = [&batch(&["a"])[..], b"tail"].concat();
    assert_eq!(client.try_append(&topic, bad.into()), Err(InvalidRecord));
}

/// Kafka answers UNKNOWN_SERVER_ERROR.
#[test]
fn records_that_cannot_be_decompressed_are_invalid() {
    let node = Process::start(&[]);
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let outcomes = [1, 2, 3, 4, 5].map(|codec| {
        client.try_append(&topic, edited(&batch(&["plain"]), |header, _| header.attributes = codec))
    });
    assert_eq!(outcomes, [Err(InvalidRecord); 5]);
}

/// Kafka answers UNKNOWN_SERVER_ERROR.
#[test]
fn a_batch_whose_length_is_less_than_a_header_is_corrupt() {
    let node = Process::start(&[]);
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let mut bad = batch(&["a"])[..40].to_vec();
    bad[11] = 28;
    assert_eq!(client.try_append(&topic, bad.into()), Err(CorruptMessage));
}

/// Kafka 4.4.0 takes the second batch, and then refuses the retry of the first for good.
#[test]
fn a_partition_that_never_held_a_record_takes_only_sequence_0() {
    let node = Process::start(&[]);
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let producer = client.new_producer();
    let outcomes =
        [1, 0, 1].map(|sequence| client.try_append(&topic, sequenced(producer, 0, sequence, 1)));
    assert_eq!(outcomes, [Err(OutOfOrderSequenceNumber), Ok(0), Ok(1)]);
}

/// Kafka keeps sessions in one cache for the whole broker.
#[test]
fn a_fetch_session_belongs_to_its_connection_which_has_only_one() {
    let node = Process::start(&[]);
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let replaced = open(&mut client, 18, &topic, &[(0, 0)]);
    let id = open(&mut client, 18, &topic, &[(0, 0)]);
    assert_eq!(
        error(client.call(&unchanged(replaced, 1)).error_code),
        Some(FetchSessionIdNotFound)
    );
    assert_eq!(
        error(node.connect().call(&unchanged(id, 1)).error_code),
        Some(FetchSessionIdNotFound)
    );
    assert_eq!(error(client.call(&unchanged(id, 1)).error_code), None);
}

/// Kafka lowers the minimum to the number of replicas.
#[test]
fn acks_all_is_refused_while_min_insync_replicas_cannot_be_met() {
    let node = Process::start(&[]);
    let mut client = node.connect();
    let topic = client.create_topic(1, &[("min.insync.replicas", "2")]);
    for (acks, code) in [(-1, Some(NotEnoughReplicas)), (1, None)] {
        let response = client.call(&topic.produce([(0, batch(&["a"]))]).with_acks(acks));
        assert_eq!(error(response.responses[0].partition_responses[0].error_code), code);
    }
}
