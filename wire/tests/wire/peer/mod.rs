//! The peer protocol: round trips here, and bad input, bounds and the Hello in the modules.

mod bounds;
mod by_hand;
mod damage;
mod hello;
mod samples;

use std::fmt::Debug;

use bytes::Bytes;
use corelog_wire::peer::{DataFrame, PREFIX_BYTES, PeerError, PeerFrame, Replication};

use crate::hostile::{for_seeds, within_memory};

const HELLO: u32 = 1;
const CONTROL: u32 = 2;
const DATA: u32 = 3;

fn sent(message: &impl PeerFrame) -> Bytes {
    message.encode().unwrap().concat().into()
}

/// Written from docs/peer-protocol.md, and not with the crate's code.
fn prefix(kind: u32, header_bytes: usize, payload_bytes: usize, checksum: u32) -> [u8; 24] {
    let words = [kind, header_bytes as u32, payload_bytes as u32, checksum].map(u32::to_le_bytes);
    let checked = [b"CLOG", words.as_flattened()].concat();
    [&checked[..], &crc32fast::hash(&checked).to_le_bytes()].concat().try_into().unwrap()
}

/// A frame with the right lengths and checksums around anything at all.
fn framed(kind: u32, header: &[u8], payload: &[u8]) -> Bytes {
    let body = [header, payload].concat();
    let prefix = prefix(kind, header.len(), payload.len(), crc32fast::hash(&body));
    [&prefix[..], &body].concat().into()
}

/// Decodes under the memory cap that docs/peer-protocol.md promises.
fn decode<T: PeerFrame>(kind: u32, header: &[u8], payload: &[u8]) -> Result<T, PeerError> {
    let frame = framed(kind, header, payload);
    within_memory(16 * header.len() + (4 << 10), || T::decode(&frame))
}

fn header_and_payload(message: &impl PeerFrame) -> (Vec<u8>, Vec<u8>) {
    let pieces = message.encode().unwrap();
    (pieces[0][PREFIX_BYTES..].to_vec(), pieces[1..].concat())
}

#[track_caller]
fn round_trip<T: PeerFrame + PartialEq + Debug>(kind: u32, message: &T) {
    let frame = sent(message);
    assert_eq!(T::frame_bytes(frame.first_chunk().unwrap()), Ok(frame.len()));
    assert_eq!(T::decode(&frame).as_ref(), Ok(message));
    let (header, payload) = header_and_payload(message);
    assert_eq!(frame, framed(kind, &header, &payload));
}

#[test]
fn every_message_comes_back_as_it_was_sent() {
    for_seeds(5_000, |rng| {
        round_trip(HELLO, &samples::hello(rng));
        round_trip(CONTROL, &samples::control(rng));
        round_trip(DATA, &samples::data(rng));
    });
}

#[test]
fn records_are_copied_neither_on_the_way_out_nor_on_the_way_in() {
    let [a, b, c] = [1, 2, 3].map(|byte| Bytes::from(vec![byte; 1 << 20]));
    let cuts = [vec![a.clone(), Bytes::new(), b.clone()], vec![c.clone()]];
    let data = DataFrame { messages: cuts.map(samples::records).into(), calls: Vec::new() };

    let pieces = within_memory(4 << 10, || data.encode().unwrap());
    let places: Vec<_> = pieces[1..].iter().map(|piece| piece.as_ptr_range()).collect();
    assert_eq!(places, [&a, &b, &c].map(|piece| piece.as_ptr_range()));

    let frame = Bytes::from(pieces.concat());
    let received = within_memory(4 << 10, || DataFrame::decode(&frame).unwrap());
    let joined = [vec![[a, b].concat().into()], vec![c]];
    assert!(received.messages == joined.map(samples::records));
    for message in received.messages {
        let Replication::Records(records) = message.body else { unreachable!() };
        assert!(frame.as_ptr_range().contains(&records.batches.unwrap().pieces[0].as_ptr()));
    }
}
