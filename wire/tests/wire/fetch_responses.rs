//! A Fetch response that is cut around its records, against kafka-protocol's own encoding.

use bytes::Bytes;
use corelog_wire::frame::{FrameError, decode_response, encode_fetch_response, encode_response};
use fastrand::Rng;
use kafka_protocol::messages::FetchResponse;
use kafka_protocol::messages::fetch_response::*;
use kafka_protocol::protocol::StrBytes;

use crate::hostile::for_seeds;

/// Mostly small, and now and then where a compact length grows to two bytes.
fn count(rng: &mut Rng) -> usize {
    if rng.u8(..12) == 0 { rng.usize(126..129) } else { rng.usize(..3) }
}

fn partition(rng: &mut Rng, version: i16) -> PartitionData {
    let aborted = vec![AbortedTransaction::default().with_first_offset(5); count(rng)];
    let mut partition = PartitionData::default()
        .with_partition_index(rng.i32(..))
        .with_high_watermark(rng.i64(..))
        .with_aborted_transactions(rng.bool().then_some(aborted))
        .with_records(None);
    if version >= 12 && rng.bool() {
        partition.current_leader.leader_epoch = 3;
        partition.diverging_epoch.end_offset = 9;
    }
    partition
}

fn response(rng: &mut Rng, version: i16) -> FetchResponse {
    let mut response = FetchResponse::default();
    for _ in 0..count(rng) {
        let mut topic = FetchableTopicResponse::default();
        if version < 13 {
            topic.topic = StrBytes::from_string("t".repeat(count(rng))).into();
        }
        if version >= 12 && rng.bool() {
            topic.unknown_tagged_fields.insert(50, "tag".into());
        }
        topic.partitions = (0..count(rng)).map(|_| partition(rng, version)).collect();
        response.responses.push(topic);
    }
    if version >= 16 && rng.bool() {
        response.node_endpoints.push(NodeEndpoint::default());
    }
    response
}

#[test]
fn pieces_and_records_join_into_the_ordinary_frame() {
    for version in 4..=18 {
        for_seeds(50, |rng| {
            let bare = response(rng, version);
            let mut full = bare.clone();
            let mut records = Vec::new();
            for partition in full.responses.iter_mut().flat_map(|topic| &mut topic.partitions) {
                let length = rng.choice([0, 0, 1, 126, 127, 16_382, 16_383]).unwrap();
                partition.records = Some(Bytes::from(vec![rng.u8(..); length]));
                records.extend(partition.records.clone());
            }
            let lengths: Vec<_> = records.iter().map(Bytes::len).collect();
            records.retain(|records| !records.is_empty());

            let pieces = encode_fetch_response(7, version, &bare, &lengths).unwrap();
            assert_eq!(pieces.len(), records.len() + 1);
            let mut joined = pieces[0].to_vec();
            for (records, piece) in records.iter().zip(&pieces[1..]) {
                joined.extend_from_slice(records);
                joined.extend_from_slice(piece);
            }
            assert!(joined == encode_response(7, version, &full).unwrap(), "version {version}");
            assert!(decode_response(Bytes::from(joined).slice(4..), version) == Ok((7, full)));
        });
    }
}

#[test]
fn lengths_that_do_not_fit_the_response_are_errors() {
    let partitions = vec![PartitionData::default().with_records(None); 2];
    let response = FetchResponse::default()
        .with_responses(vec![FetchableTopicResponse::default().with_partitions(partitions)]);
    let encode = |lengths| encode_fetch_response(1, 12, &response, lengths);
    assert!(matches!(encode(&[1]), Err(FrameError::Unencodable(_))));
    assert!(matches!(encode(&[1 << 30, 1 << 30]), Err(FrameError::TooLong(_))));
}
