//! Frames that were damaged on the way, or that a faulty node made.

use std::fmt::Debug;

use bytes::Bytes;
use corelog_wire::peer::{DataFrame, Hello, PeerError, PeerFrame};
use fastrand::Rng;

use super::by_hand::Builder;
use super::{CONTROL, DATA, HELLO, decode, header_and_payload, samples, sent};
use crate::hostile::{arbitrary, for_seeds, mutate};

#[test]
fn every_flipped_bit_and_every_cut_is_refused() {
    fn check<T: PeerFrame + Debug>(message: T) {
        let frame = sent(&message);
        for bit in 0..frame.len() * 8 {
            let mut damaged = frame.to_vec();
            damaged[bit / 8] ^= 1 << (bit % 8);
            let expected = match bit / 8 {
                0..4 => PeerError::NotAPeer,
                4..24 => PeerError::Damaged { part: "prefix" },
                _ => PeerError::Damaged { part: "body" },
            };
            assert_eq!(T::decode(&damaged.into()).unwrap_err(), expected);
        }
        let longer = Bytes::from([&frame[..], &[0]].concat());
        for wrong in (0..frame.len()).map(|length| frame.slice(..length)).chain([longer]) {
            assert!(matches!(T::decode(&wrong), Err(PeerError::WrongLength { .. })));
        }
    }
    for_seeds(50, |rng| {
        check(samples::hello(rng));
        check(samples::control(rng));
        check(samples::data(rng));
    });
}

#[test]
fn a_bad_header_under_good_checksums_never_panics_or_takes_much_memory() {
    /// Returns how many of the changed frames were accepted.
    fn check<T: PeerFrame + PartialEq + Debug>(rng: &mut Rng, kind: u32, message: T) -> usize {
        let (header, payload) = header_and_payload(&message);
        let mut overwritten = header.clone();
        overwritten[rng.usize(..header.len())] = rng.u8(..64);
        let cut = header[..rng.usize(..header.len())].to_vec();
        [overwritten, cut, mutate(rng, &header), arbitrary(rng, 64)]
            .iter()
            .filter_map(|header| decode::<T>(kind, header, &payload).ok())
            .inspect(|accepted| super::round_trip(kind, accepted))
            .count()
    }
    let mut accepted = 0;
    for_seeds(20_000, |rng| {
        let messages = (samples::hello(rng), samples::control(rng), samples::data(rng));
        accepted += check(rng, HELLO, messages.0);
        accepted += check(rng, CONTROL, messages.1);
        accepted += check(rng, DATA, messages.2);
    });
    assert!(accepted > 10_000, "only {accepted} frames got past the verifier");
}

#[test]
fn a_payload_must_be_exactly_as_long_as_the_header_says() {
    let data =
        DataFrame { messages: vec![samples::records(vec!["four".into()]); 2], calls: Vec::new() };
    let (header, _) = header_and_payload(&data);
    for length in [0, 7, 9] {
        let result = decode::<DataFrame>(DATA, &header, &vec![0; length]);
        assert_eq!(result, Err(PeerError::PayloadMismatch));
    }
}

#[test]
fn a_kafka_client_or_a_frame_out_of_turn_is_refused_by_its_prefix() {
    let api_versions = b"\0\0\0\x14\0\x12\0\0\0\0\0\x01\0\x0aconsumer-1";
    assert_eq!(Hello::frame_bytes(api_versions), Err(PeerError::NotAPeer));
    let data = sent(&DataFrame::default());
    let error = Hello::frame_bytes(data.first_chunk().unwrap()).unwrap_err();
    assert_eq!(error.to_string(), "a peer sent a frame of kind 3 where a hello frame belongs");
}

#[test]
fn a_header_that_refers_to_one_text_or_table_many_times_is_refused() {
    let malformed = |reason: &str| Err(PeerError::Malformed(reason.into()));
    let long = "a".repeat(4_000);
    assert!(Builder::new().decode_founders(2, &long).is_ok());
    assert_eq!(Builder::new().decode_founders(500, &long), malformed("Apparent size too large."));
    assert_eq!(Builder::new().decode_founders(100_000, ""), malformed("Too many tables."));
}

#[test]
fn an_unknown_variant_is_named() {
    for number in [0, 200] {
        let mut builder = Builder::new();
        let text = builder.0.create_string("of a later version");
        let value = builder.table(0, text);
        let error = builder.decode_quorum(number, value).unwrap_err();
        assert_eq!(error, PeerError::UnknownVariant { name: "QuorumMessage", number });
    }
}
