//! Frames: valid requests come through the guard unchanged, and no other takes much memory.

use std::fmt::Debug;

use bytes::Bytes;
use corelog_wire::frame::{
    FrameError, decode_body, decode_header, decode_response, encode_request, encode_response,
    peek_api,
};
use corelog_wire::limits::{MAX_HEADER_FIELDS, MAX_REQUEST_FIELDS};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Encodable, Request};

use crate::hostile::{arbitrary, for_seeds, mutate, within_memory};
use crate::requests::{self, Fields};

/// For a frame of a few hundred bytes: three nested arrays of the length that is believed.
const SMALL_FRAME_CAP_BYTES: usize = 384 << 10;
/// For any request at all: nested arrays that each claim the most fields.
const ANY_FRAME_CAP_BYTES: usize = 200 * MAX_REQUEST_FIELDS;

fn body_of(request: &impl Encodable, version: i16) -> Bytes {
    let mut body = Vec::new();
    request.encode(&mut body, version).unwrap();
    body.into()
}

fn valid_requests_round_trip<R: Request + PartialEq + Debug>(make: fn(&mut Fields) -> R) {
    for version in R::VERSIONS.min..=R::VERSIONS.max {
        let flexible = R::header_version(version) == 2;
        for_seeds(40, |rng| {
            let request = make(&mut Fields { rng, version, flexible, long_ones: 2 });
            let mut frame = encode_request(i32::MAX, "test", version, &request).unwrap();
            let length = frame.split_to(4);
            assert_eq!(length[..], (frame.len() as u32).to_be_bytes());
            assert_eq!(peek_api(&frame[..4]), Ok((R::KEY.try_into().unwrap(), version)));
            let header = decode_header(&mut frame).unwrap();
            assert_eq!(
                (header.correlation_id, header.client_id.as_deref()),
                (i32::MAX, Some("test"))
            );
            assert!(decode_body::<R>(frame, version).unwrap() == request, "version {version}");
        });
    }
}

fn hostile_requests_stay_small<R: Request + PartialEq + Debug>(make: fn(&mut Fields) -> R) {
    for version in R::VERSIONS.min..=R::VERSIONS.max {
        let flexible = R::header_version(version) == 2;
        for_seeds(1000, |rng| {
            let valid =
                body_of(&make(&mut Fields { rng, version, flexible, long_ones: 0 }), version);
            let body = Bytes::from(if rng.u8(..4) == 0 {
                arbitrary(rng, 100)
            } else {
                mutate(rng, &valid)
            });
            let decoded = within_memory(SMALL_FRAME_CAP_BYTES, || decode_body::<R>(body, version));
            if let Ok(request) = decoded {
                assert_eq!(decode_body(body_of(&request, version), version), Ok(request));
            }
        });
    }
}

macro_rules! in_every_version {
    ($($api:ident)*) => {$(
        mod $api {
            #[test]
            fn valid_requests_round_trip() {
                super::valid_requests_round_trip(super::requests::$api);
            }

            #[test]
            fn hostile_requests_stay_small() {
                super::hostile_requests_stay_small(super::requests::$api);
            }
        }
    )*};
}

in_every_version! {
    api_versions metadata produce fetch list_offsets init_producer_id offset_for_leader_epoch
    create_topics delete_topics describe_cluster
}

#[test]
fn hostile_headers_stay_small() {
    let valid = encode_request(1, "test", 12, &MetadataRequest::default()).unwrap().slice(4..);
    for_seeds(20_000, |rng| {
        let mut frame =
            Bytes::from(if rng.bool() { arbitrary(rng, 24) } else { mutate(rng, &valid) });
        let api = peek_api(&frame);
        if let Ok(header) = within_memory(64 << 10, || decode_header(&mut frame)) {
            let (key, version) = api.unwrap();
            assert_eq!((header.request_api_key, header.request_api_version), (key as i16, version));
        }
    });
}

#[test]
fn bad_headers_are_named() {
    let decode = |bytes: &[u8]| decode_header(&mut Bytes::copy_from_slice(bytes));
    assert_eq!(decode(&[0]), Err(FrameError::TooShort(1)));
    assert_eq!(decode(&[0x7f, 0xff, 0, 0]), Err(FrameError::UnknownApi(i16::MAX)));
    let endless_tags = [&[0, 3, 0, 12, 0, 0, 0, 1, 0, 0, 0xff, 0x7f][..], &[0; 40_000]].concat();
    assert_eq!(decode(&endless_tags), Err(FrameError::TooManyFields(MAX_HEADER_FIELDS)));
}

#[test]
fn the_header_of_a_future_api_versions_request_is_read() {
    let mut frame = Bytes::from_static(&[0, 18, 0, 99, 0, 0, 0, 7, 0xff, 0xff, 0, 42]);
    assert_eq!(decode_header(&mut frame).unwrap().correlation_id, 7);
    assert_eq!(frame[..], [42]);
}

#[test]
fn bytes_after_the_last_field_are_ignored() {
    let request: MetadataRequest =
        decode_body(Bytes::from_static(&[0, 1, 1, 0, 9, 9]), 12).unwrap();
    assert!(request.allow_auto_topic_creation && request.include_topic_authorized_operations);
}

#[test]
fn an_unknown_field_with_a_high_tag_does_not_disturb_the_rest() {
    let request = ApiVersionsRequest::default()
        .with_client_software_name("name".into())
        .with_unknown_tagged_field(10_000, "x".into());
    let decoded: ApiVersionsRequest = decode_body(body_of(&request, 3), 3).unwrap();
    assert_eq!(decoded.client_software_name, request.client_software_name);
    assert!(decoded.unknown_tagged_fields.values().eq(["x"]));
}

#[test]
fn neither_a_lying_count_nor_millions_of_real_elements_take_gigabytes() {
    let too_many = Some(FrameError::TooManyFields(MAX_REQUEST_FIELDS));
    let frame = |start: &[u8], element: &[u8]| {
        Bytes::from([start, &element.repeat((24 << 20) / element.len())].concat())
    };
    let produce = |body, version| {
        within_memory(ANY_FRAME_CAP_BYTES, || decode_body::<ProduceRequest>(body, version).err())
    };
    let metadata = |body, version| {
        within_memory(ANY_FRAME_CAP_BYTES, || decode_body::<MetadataRequest>(body, version).err())
    };

    // 2^31 - 1 topics, of which the first has as many partitions.
    let lie = [0x7f, 0xff, 0xff, 0xff];
    assert_eq!(produce(frame(&[&[0; 8][..], &lie, &[0, 0], &lie].concat(), &[0]), 3), too_many);
    // Four million topics that are really there, without a name or partitions.
    assert_eq!(produce(frame(&[0, 0, 0, 0, 0, 0, 0, 0, 0, 0x40, 0, 0], &[0]), 3), too_many);
    assert_eq!(metadata(frame(&[0, 0xc0, 0, 0], &[0]), 1), too_many);
    // Each of these has a tagged field, which costs a whole tree node.
    assert_eq!(metadata(frame(&[0x80, 0x80, 0x80, 0x02], &[1, 1, 9, 0]), 9), too_many);
}

#[test]
fn the_largest_plausible_requests_are_taken() {
    let partitions = (0..130_000).map(|index| FetchPartition::default().with_partition(index));
    let fetch = FetchRequest::default()
        .with_topics(vec![FetchTopic::default().with_partitions(partitions.collect())]);
    assert!(decode_body(body_of(&fetch, 18), 18) == Ok(fetch));

    let produce = produce_of(200_000, 70);
    assert!(decode_body(body_of(&produce, 13), 13) == Ok(produce));
}

fn produce_of(partitions: i32, record_bytes: usize) -> ProduceRequest {
    let records = Bytes::from(vec![0xff; record_bytes]);
    let partitions = (0..partitions).map(|index| {
        PartitionProduceData::default().with_index(index).with_records(Some(records.clone()))
    });
    ProduceRequest::default().with_timeout_ms(30_000).with_topic_data(vec![
        TopicProduceData::default().with_partition_data(partitions.collect()),
    ])
}

#[test]
fn a_large_produce_is_decoded_in_one_pass_without_copying_records() {
    for version in [3, 13] {
        for (partitions, record_bytes) in [(300, 1 << 10), (2, 3 << 20)] {
            let request = produce_of(partitions, record_bytes);
            let body = body_of(&request, version);
            let shared = body.clone();
            let mut decoded = None;
            let memory = allocation_counter::measure(|| {
                decoded = decode_body::<ProduceRequest>(shared, version).ok()
            });
            assert_eq!(memory.count_total, 2, "one array of topics and one of partitions");
            assert!(decoded == Some(request));
        }
    }
}

#[test]
fn responses_round_trip_with_either_header() {
    let response = InitProducerIdResponse::default()
        .with_producer_id(7.into())
        .with_throttle_time_ms(i32::MAX);
    for (version, header_bytes) in [(0, 4), (5, 5)] {
        let frame = encode_response(-3, version, &response).unwrap();
        assert_eq!(frame[..4], (frame.len() as u32 - 4).to_be_bytes());
        assert_eq!(frame[4 + header_bytes..], body_of(&response, version));
        assert_eq!(decode_response(frame.slice(4..), version), Ok((-3, response.clone())));
    }
}
