//! ApiVersions: what is advertised, and how a client from the future is answered.

use corelog_wire::frame::decode_response;
use kafka_protocol::messages::*;

use crate::support::*;

fn request() -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name(text("protocol-test"))
        .with_client_software_version(text("1.0"))
}

fn range(response: &ApiVersionsResponse, api: ApiKey) -> (i16, i16) {
    let entry = response.api_keys.iter().find(|entry| entry.api_key == api as i16);
    entry
        .map(|entry| (entry.min_version, entry.max_version))
        .unwrap_or_else(|| panic!("{api:?} is missing"))
}

#[test]
fn every_version_lists_the_served_apis_and_produce_from_version_0() {
    let served = [
        (ApiKey::ApiVersions, versions::<ApiVersionsRequest>()),
        (ApiKey::Metadata, versions::<MetadataRequest>()),
        (ApiKey::Produce, 0..=*versions::<ProduceRequest>().end()),
        (ApiKey::Fetch, versions::<FetchRequest>()),
        (ApiKey::ListOffsets, versions::<ListOffsetsRequest>()),
        (ApiKey::InitProducerId, versions::<InitProducerIdRequest>()),
        (ApiKey::OffsetForLeaderEpoch, versions::<OffsetForLeaderEpochRequest>()),
        (ApiKey::CreateTopics, versions::<CreateTopicsRequest>()),
        (ApiKey::DeleteTopics, versions::<DeleteTopicsRequest>()),
        (ApiKey::DescribeCluster, versions::<DescribeClusterRequest>()),
        (ApiKey::FindCoordinator, versions::<FindCoordinatorRequest>()),
        (ApiKey::JoinGroup, versions::<JoinGroupRequest>()),
        (ApiKey::SyncGroup, versions::<SyncGroupRequest>()),
        (ApiKey::Heartbeat, versions::<HeartbeatRequest>()),
        (ApiKey::LeaveGroup, versions::<LeaveGroupRequest>()),
        (ApiKey::ConsumerGroupHeartbeat, versions::<ConsumerGroupHeartbeatRequest>()),
        (ApiKey::ConsumerGroupDescribe, versions::<ConsumerGroupDescribeRequest>()),
        (ApiKey::OffsetCommit, versions::<OffsetCommitRequest>()),
        (ApiKey::OffsetFetch, versions::<OffsetFetchRequest>()),
        (ApiKey::OffsetDelete, versions::<OffsetDeleteRequest>()),
        (ApiKey::ListGroups, versions::<ListGroupsRequest>()),
        (ApiKey::DescribeGroups, versions::<DescribeGroupsRequest>()),
        (ApiKey::DeleteGroups, versions::<DeleteGroupsRequest>()),
        (ApiKey::AddPartitionsToTxn, 0..=ADD_PARTITIONS_VERSION),
        (ApiKey::AddOffsetsToTxn, versions::<AddOffsetsToTxnRequest>()),
        (ApiKey::TxnOffsetCommit, versions::<TxnOffsetCommitRequest>()),
        (ApiKey::EndTxn, versions::<EndTxnRequest>()),
        (ApiKey::WriteTxnMarkers, versions::<WriteTxnMarkersRequest>()),
        (ApiKey::ListTransactions, versions::<ListTransactionsRequest>()),
        (ApiKey::DescribeTransactions, versions::<DescribeTransactionsRequest>()),
    ];
    let node = TestNode::start();
    for version in versions::<ApiVersionsRequest>() {
        let response = node.connect().call_in(version, &request());
        assert_eq!(error(response.error_code), None);
        for (api, expected) in &served {
            let (min, max) = range(&response, *api);
            assert!(min == *expected.start() && max >= *expected.end(), "{api:?}: {min} to {max}");
        }
    }
}

#[test]
fn an_unknown_version_gets_the_supported_range_in_version_0() {
    let node = TestNode::start();
    let mut client = node.connect();
    // Version 99, correlation id 7, no client id, no tags, and a body that means nothing yet.
    client.write(&[0, 0, 0, 13, 0, 18, 0, 99, 0, 0, 0, 7, 0xff, 0xff, 0, 0xff, 0xff]);
    let (correlation_id, response) =
        decode_response::<ApiVersionsResponse>(client.read_frame(), 0).unwrap();
    assert_eq!((correlation_id, error(response.error_code)), (7, Some(UnsupportedVersion)));
    assert_eq!(
        range(&response, ApiKey::ApiVersions),
        range(&client.call(&request()), ApiKey::ApiVersions)
    );
}

#[test]
fn a_bad_software_name_is_an_invalid_request() {
    let node = TestNode::start();
    let response = node.connect().call(&request().with_client_software_name(text("two words")));
    assert_eq!(error(response.error_code), Some(InvalidRequest));
}
