//! The frames of clients, brokers, peers and journals.

use std::fmt::Debug;

use bytes::Bytes;
use corelog_wire::frame;
use corelog_wire::peer::{ControlMessage, DataFrame, Hello, PeerFrame};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Message, Request};

use crate::journal::{Body, FrameHeader, HEADER_BYTES};

macro_rules! by_api {
    ($check:ident($key:expr, $version:expr, $bytes:expr)) => {
        by_api!($check($key, $version, $bytes): ProduceRequest FetchRequest ListOffsetsRequest
            MetadataRequest ApiVersionsRequest CreateTopicsRequest
            DeleteTopicsRequest InitProducerIdRequest OffsetForLeaderEpochRequest
            DeleteRecordsRequest DescribeLogDirsRequest DescribeProducersRequest
            DescribeClusterRequest CreatePartitionsRequest DescribeConfigsRequest
            AlterConfigsRequest IncrementalAlterConfigsRequest DescribeTopicPartitionsRequest
            OffsetCommitRequest OffsetFetchRequest FindCoordinatorRequest
            JoinGroupRequest HeartbeatRequest LeaveGroupRequest
            SyncGroupRequest DescribeGroupsRequest ListGroupsRequest
            DeleteGroupsRequest OffsetDeleteRequest ConsumerGroupHeartbeatRequest
            ConsumerGroupDescribeRequest AlterPartitionReassignmentsRequest ListPartitionReassignmentsRequest
            ElectLeadersRequest DescribeQuorumRequest AddRaftVoterRequest
            RemoveRaftVoterRequest UnregisterBrokerRequest SaslHandshakeRequest
            SaslAuthenticateRequest DescribeAclsRequest CreateAclsRequest
            DeleteAclsRequest DescribeUserScramCredentialsRequest AlterUserScramCredentialsRequest
            DescribeClientQuotasRequest AlterClientQuotasRequest AddPartitionsToTxnRequest
            AddOffsetsToTxnRequest TxnOffsetCommitRequest EndTxnRequest WriteTxnMarkersRequest
            ListTransactionsRequest DescribeTransactionsRequest)
    };
    ($check:ident($key:expr, $version:expr, $bytes:expr): $($api:ty)*) => {$(
        if $key == <$api>::KEY && (<$api>::VERSIONS.min..=<$api>::VERSIONS.max).contains(&$version) {
            $check::<$api>($version, $bytes.clone());
        }
    )*};
}

pub fn request(input: &[u8]) {
    fn check<R: Request>(version: i16, body: Bytes) {
        _ = frame::decode_body::<R>(body, version);
    }
    let mut bytes = Bytes::copy_from_slice(input);
    if let Ok(header) = frame::decode_header(&mut bytes) {
        by_api!(check(header.request_api_key, header.request_api_version, bytes));
    }
}

pub fn response(input: &[u8]) {
    fn check<R: Request>(version: i16, bytes: Bytes) {
        _ = frame::decode_response::<R::Response>(bytes, version);
    }
    if let [key, version, rest @ ..] = input {
        by_api!(check(i16::from(*key), i16::from(*version), Bytes::copy_from_slice(rest)));
    }
}

/// What is accepted must come back the same through the encoder.
pub fn peer(input: &[u8]) {
    fn check<F: PeerFrame + PartialEq + Debug>(frame: &Bytes) {
        if let Ok(message) = F::decode(frame) {
            assert_eq!(F::decode(&message.encode().unwrap().concat().into()), Ok(message));
        }
    }
    let [kind, payload_bytes, body @ ..] = input else { return };
    let payload_bytes = body.len().min((*payload_bytes).into());
    let lengths = [body.len() - payload_bytes, payload_bytes].map(|it| it as u32);
    let words = [
        u32::from_le_bytes(*b"CLOG"),
        (*kind).into(),
        lengths[0],
        lengths[1],
        crc32fast::hash(body),
    ];
    let prefix = words.map(u32::to_le_bytes).concat();
    let frame = Bytes::from([&prefix, &crc32fast::hash(&prefix).to_le_bytes()[..], body].concat());
    check::<Hello>(&frame);
    check::<ControlMessage>(&frame);
    check::<DataFrame>(&frame);
}

pub fn journal(input: &[u8]) {
    FrameHeader::decode(0, input);
    let [witnesses, body @ ..] = input else { return };
    let (len, witnesses, body_crc) =
        (HEADER_BYTES + body.len(), (*witnesses).into(), crc32fast::hash(body));
    let header = FrameHeader { sequence: 0, previous: 0, tail: 0, len, witnesses, body_crc };
    if let Some(decoded) = Body::decode(&header, &[&[0; HEADER_BYTES], body].concat().into()) {
        let headers = (witnesses + decoded.entries.len()) * crate::journal::ENTRY_HEADER_BYTES;
        assert_eq!(
            headers + decoded.entries.iter().map(|it| it.bytes.len()).sum::<usize>(),
            body.len()
        );
    }
}
