//! ApiVersions, v0 to v4, and the one table of what this node serves.

use corelog_wire::frame;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::VersionRange;

use super::Request;
use super::rights::Guarded;
use super::transactions::add_partitions;
use crate::connection::{Closing, Response};

const FIRST_WITH_FEATURES: i16 = 3;

/// It tells clients to use an epoch for each transaction (KIP-890).
const TRANSACTIONS_FEATURE: (&str, i16) = ("transaction.version", 2);

pub const SERVED: [(i16, VersionRange); 54] = [
    served::<ProduceRequest>(),
    served::<FetchRequest>(),
    served::<ListOffsetsRequest>(),
    served::<MetadataRequest>(),
    served::<ApiVersionsRequest>(),
    served::<CreateTopicsRequest>(),
    served::<DeleteTopicsRequest>(),
    served::<InitProducerIdRequest>(),
    served::<OffsetForLeaderEpochRequest>(),
    served::<DeleteRecordsRequest>(),
    served::<DescribeLogDirsRequest>(),
    served::<DescribeProducersRequest>(),
    served::<DescribeClusterRequest>(),
    served::<CreatePartitionsRequest>(),
    served::<DescribeConfigsRequest>(),
    served::<AlterConfigsRequest>(),
    served::<IncrementalAlterConfigsRequest>(),
    served::<DescribeTopicPartitionsRequest>(),
    served::<OffsetCommitRequest>(),
    served::<OffsetFetchRequest>(),
    served::<FindCoordinatorRequest>(),
    served::<JoinGroupRequest>(),
    served::<HeartbeatRequest>(),
    served::<LeaveGroupRequest>(),
    served::<SyncGroupRequest>(),
    served::<DescribeGroupsRequest>(),
    served::<ListGroupsRequest>(),
    served::<DeleteGroupsRequest>(),
    served::<OffsetDeleteRequest>(),
    served::<ConsumerGroupHeartbeatRequest>(),
    served::<ConsumerGroupDescribeRequest>(),
    served::<AlterPartitionReassignmentsRequest>(),
    served::<ListPartitionReassignmentsRequest>(),
    served::<ElectLeadersRequest>(),
    served::<DescribeQuorumRequest>(),
    served::<AddRaftVoterRequest>(),
    served::<RemoveRaftVoterRequest>(),
    served::<UnregisterBrokerRequest>(),
    served::<SaslHandshakeRequest>(),
    served::<SaslAuthenticateRequest>(),
    served::<DescribeAclsRequest>(),
    served::<CreateAclsRequest>(),
    served::<DeleteAclsRequest>(),
    served::<DescribeUserScramCredentialsRequest>(),
    served::<AlterUserScramCredentialsRequest>(),
    served::<DescribeClientQuotasRequest>(),
    served::<AlterClientQuotasRequest>(),
    (
        served::<AddPartitionsToTxnRequest>().0,
        VersionRange { min: 0, max: add_partitions::NEWEST_VERSION },
    ),
    served::<AddOffsetsToTxnRequest>(),
    served::<TxnOffsetCommitRequest>(),
    served::<EndTxnRequest>(),
    served::<WriteTxnMarkersRequest>(),
    served::<ListTransactionsRequest>(),
    served::<DescribeTransactionsRequest>(),
];

/// Only an API that states its rights can be served.
const fn served<R: Guarded>() -> (i16, VersionRange) {
    (R::KEY, R::VERSIONS)
}

pub fn is_served(key: ApiKey, version: i16) -> bool {
    SERVED
        .iter()
        .any(|(served, range)| *served == key as i16 && (range.min..=range.max).contains(&version))
}

/// It needs no login. A version that is too new is told in v0 which are served.
pub fn answer(
    Request { api, version, correlation_id, body, .. }: Request,
) -> Result<Response, Closing> {
    let (version, answer) = match is_served(api, version) {
        true => (version, handle(version, frame::decode_body(body, version)?)),
        false => (0, unsupported_version()),
    };
    Ok(frame::encode_response(correlation_id, version, &answer)?.into())
}

pub(super) fn handle(version: i16, request: ApiVersionsRequest) -> ApiVersionsResponse {
    let software = [&request.client_software_name, &request.client_software_version];
    if version >= 3 && !software.iter().all(|label| is_label(label)) {
        return ApiVersionsResponse::default()
            .with_error_code(ResponseError::InvalidRequest.code());
    }
    // librdkafka turns compression off unless Produce is listed from v0.
    let listed = |(key, range): (i16, VersionRange)| match key == ApiKey::Produce as i16 {
        true => listing((key, VersionRange { min: 0, ..range })),
        false => listing((key, range)),
    };
    let response = ApiVersionsResponse::default().with_api_keys(SERVED.map(listed).to_vec());
    if version < FIRST_WITH_FEATURES {
        return response;
    }
    let (name, level) = TRANSACTIONS_FEATURE;
    let supported = SupportedFeatureKey::default().with_name(name.into());
    let finalized = FinalizedFeatureKey::default().with_name(name.into());
    response
        .with_supported_features(vec![supported.with_min_version(level).with_max_version(level)])
        .with_finalized_features(vec![
            finalized.with_min_version_level(level).with_max_version_level(level),
        ])
        .with_finalized_features_epoch(0)
}

pub(super) fn unsupported_version() -> ApiVersionsResponse {
    ApiVersionsResponse::default()
        .with_error_code(ResponseError::UnsupportedVersion.code())
        .with_api_keys(vec![listing(served::<ApiVersionsRequest>())])
}

fn listing((key, range): (i16, VersionRange)) -> ApiVersion {
    ApiVersion::default().with_api_key(key).with_min_version(range.min).with_max_version(range.max)
}

/// Letters and digits, with '.' and '-' only between them.
fn is_label(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || c == '.' || c == '-')
}
