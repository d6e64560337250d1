//! Each bound admits what it says, and one more is refused by the sender and by the receiver.

use bytes::Bytes;
use corelog_wire::limits::*;
use corelog_wire::peer::*;
use corelog_wire::{DirectoryId, NodeEpoch, NodeId};
use fastrand::Rng;

use super::by_hand::Builder;
use super::{CONTROL, DATA, HELLO, framed, prefix, round_trip, samples};
use crate::hostile::within_memory;

#[track_caller]
fn assert_over<T>(result: Result<T, PeerError>, bound: usize) {
    match result.map(drop) {
        Err(PeerError::TooLarge { found, limit, .. }) if limit == bound && found > bound => {}
        other => panic!("{other:?} is no refusal at {bound}"),
    }
}

#[test]
fn a_length_past_its_bound_is_refused_from_the_prefix_alone() {
    fn check<T: PeerFrame>(kind: u32, header: usize, payload: usize) {
        let ask = |header, payload| {
            let prefix = prefix(kind, header, payload, 0);
            within_memory(0, || T::frame_bytes(&prefix))
        };
        assert_eq!(ask(header, payload), Ok(PREFIX_BYTES + header + payload));
        assert_over(ask(header + 1, 0), header);
        assert_over(ask(0, payload + 1), payload);
        assert_over(ask(u32::MAX as usize, u32::MAX as usize), header);
    }
    check::<Hello>(HELLO, MAX_HELLO_HEADER_BYTES, 0);
    check::<ControlMessage>(CONTROL, MAX_CONTROL_HEADER_BYTES, MAX_PEER_PAYLOAD_BYTES);
    check::<DataFrame>(DATA, MAX_DATA_HEADER_BYTES, MAX_PEER_PAYLOAD_BYTES);
}

#[test]
fn a_frames_payloads_are_bounded_together() {
    let megabyte = Bytes::from(vec![0; 1 << 20]);
    let full = samples::records(vec![megabyte.clone(); MAX_PEER_PAYLOAD_BYTES >> 20]);
    let encode = |messages| DataFrame { messages, calls: Vec::new() }.encode();
    assert!(encode(vec![full.clone()]).is_ok());
    assert_over(encode(vec![full, samples::records(vec!["1".into()])]), MAX_PEER_PAYLOAD_BYTES);
    let past_32_bits = samples::records(vec![megabyte; 4 << 10]);
    assert_over(encode(vec![past_32_bits]), MAX_PEER_PAYLOAD_BYTES);
}

#[test]
fn a_data_frame_holds_the_most_messages_of_the_largest_kind() {
    let mut data = DataFrame {
        messages: vec![samples::records(vec!["r".into()]); MAX_DATA_MESSAGES],
        calls: Vec::new(),
    };
    round_trip(DATA, &data);
    data.messages.push(data.messages[0].clone());
    assert_over(data.encode(), MAX_DATA_MESSAGES);

    let mut builder = Builder::new();
    let messages: Vec<_> = data.messages.iter().map(|_| builder.invitation()).collect();
    let messages = builder.0.create_vector(&messages);
    let (calls, start) = (builder.0.create_vector::<u32>(&[]), builder.0.start_table());
    builder.0.push_slot_always(4, messages);
    builder.0.push_slot_always(6, calls);
    let root = builder.0.end_table(start);
    builder.0.finish_minimal(root);
    assert_over(
        DataFrame::decode(&framed(DATA, builder.0.finished_data(), &[])),
        MAX_DATA_MESSAGES,
    );
}

#[test]
fn a_text_is_bounded() {
    let mut hello = samples::hello(&mut Rng::with_seed(0));
    let text = "a".repeat(MAX_PEER_TEXT_BYTES + 1);
    hello.from.cluster = Some(text[1..].to_owned());
    round_trip(HELLO, &hello);
    assert_over(Builder::new().decode_founders(1, &text), MAX_PEER_TEXT_BYTES);
    hello.from.cluster = Some(text);
    assert_over(hello.encode(), MAX_PEER_TEXT_BYTES);
}

#[test]
fn a_list_is_bounded() {
    let empty = |voters| {
        ControlMessage::Quorum(QuorumMessage::Empty { ticket: 0, voters: vec![NodeId(1); voters] })
    };
    round_trip(CONTROL, &empty(MAX_PEER_LIST_ITEMS));
    assert_over(empty(MAX_PEER_LIST_ITEMS + 1).encode(), MAX_PEER_LIST_ITEMS);

    let mut builder = Builder::new();
    let voters = builder.0.create_vector(&vec![1; MAX_PEER_LIST_ITEMS + 1]);
    let empty = builder.table(1, voters);
    assert_over(builder.decode_quorum(2, empty), MAX_PEER_LIST_ITEMS);
}

fn change_in_sync(partitions: usize, in_sync: Vec<(NodeId, Option<NodeEpoch>)>) -> ControlMessage {
    let change = InSyncChange { in_sync, ..samples::change(&mut Rng::with_seed(0)) };
    let changes = vec![change; partitions];
    let request = NodeRequest::ChangeInSync { node_epoch: NodeEpoch(1), changes };
    ControlMessage::Request { incarnation: 1, number: 1, term: 1, request }
}

#[test]
fn a_control_header_fits_all_partitions_of_a_node_and_no_more_than_its_bound() {
    let member = (NodeId(1), Some(NodeEpoch(1)));
    round_trip(CONTROL, &change_in_sync(100_000, vec![member; 7]));
    assert_over(change_in_sync(100_000, vec![member; 20]).encode(), MAX_CONTROL_HEADER_BYTES);
}

#[test]
fn the_verifiers_limits_admit_the_densest_honest_headers() {
    round_trip(CONTROL, &change_in_sync(1, vec![(NodeId(0), None); 10_000]));
    let member = Member {
        node: NodeId(0),
        directory: DirectoryId(0),
        address: "".into(),
        role: Role::Learner,
    };
    for payload in [Payload::Data(Bytes::new()), Payload::Members(vec![member; 10])] {
        let entries = vec![Entry { term: 0, payload }; 1_000];
        let message = RaftMessage::Append { previous: EntryId::default(), entries, committed: 0 };
        let raft = QuorumMessage::Raft { to: DirectoryId(0), term: 0, message };
        round_trip(CONTROL, &ControlMessage::Quorum(raft));
    }
}
