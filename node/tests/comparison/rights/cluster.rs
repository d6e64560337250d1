//! The APIs that need a right on the cluster, or none.

use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::*;

use super::*;
use crate::scripts::security::users_request;
use Operation::*;

pub fn find(api: ApiKey) -> Option<Script> {
    Some(match api {
        ApiKey::ApiVersions => |s| {
            let request = ApiVersionsRequest::default().with_client_software_name(text("a"));
            trial_and_trim(
                s,
                "anyone",
                &[],
                &request.with_client_software_version(text("1")),
                |_, answer| {
                    *answer = ApiVersionsResponse::default().with_error_code(answer.error_code);
                },
            );
        },
        ApiKey::SaslHandshake => |s| {
            trial(
                s,
                "anyone",
                &[],
                &SaslHandshakeRequest::default().with_mechanism(text("SCRAM-SHA-256")),
            );
        },
        ApiKey::SaslAuthenticate => {
            |s| trial(s, "anyone", &[], &SaslAuthenticateRequest::default())
        }
        ApiKey::DescribeCluster => |s| {
            of_cluster(
                s,
                Describe,
                DescribeClusterRequest::default().with_include_cluster_authorized_operations(true),
            );
        },
        ApiKey::InitProducerId => |s| {
            let (request, topic) =
                (InitProducerIdRequest::default().with_transactional_id(None), s.missing_topic());
            trial(s, "by a topic", &[on_topic(Write, &topic)], &request);
            of_cluster(s, IdempotentWrite, request);
            transactions::init_producer_id(s);
        },
        ApiKey::DescribeLogDirs => |s| of_cluster(s, Describe, DescribeLogDirsRequest::default()),
        ApiKey::ListPartitionReassignments => {
            |s| of_cluster(s, Describe, ListPartitionReassignmentsRequest::default())
        }
        ApiKey::AlterPartitionReassignments => |s| {
            let topic = ReassignableTopic::default().with_name(s.name("missing"));
            let topic =
                topic.with_partitions(vec![ReassignablePartition::default().with_replicas(None)]);
            of_cluster(
                s,
                Alter,
                AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]),
            );
        },
        ApiKey::ElectLeaders => |s| {
            let topic =
                elect_leaders_request::TopicPartitions::default().with_topic(s.name("missing"));
            of_cluster(
                s,
                Alter,
                ElectLeadersRequest::default()
                    .with_topic_partitions(Some(vec![topic.with_partitions(vec![0])])),
            );
        },
        ApiKey::DescribeQuorum => |s| of_cluster(s, Describe, DescribeQuorumRequest::default()),
        ApiKey::AddRaftVoter => |s| {
            of_cluster(
                s,
                Alter,
                AddRaftVoterRequest::default().with_cluster_id(Some(text("other"))),
            )
        },
        ApiKey::RemoveRaftVoter => |s| {
            of_cluster(
                s,
                Alter,
                RemoveRaftVoterRequest::default().with_cluster_id(Some(text("other"))),
            )
        },
        ApiKey::UnregisterBroker => {
            |s| of_cluster(s, Alter, UnregisterBrokerRequest::default().with_broker_id(BrokerId(7)))
        }
        ApiKey::DescribeAcls => {
            |s| of_cluster(s, Describe, describe_acls_request(acl_filter("User:nobody")))
        }
        ApiKey::CreateAcls => |s| {
            let acl = allow(&s.name::<StrBytes>("other"), Read, ResourceType::Topic, "t");
            of_cluster(s, Alter, CreateAclsRequest::default().with_creations(vec![creation(&acl)]));
        },
        ApiKey::DeleteAcls => |s| {
            of_cluster(
                s,
                Alter,
                DeleteAclsRequest::default().with_filters(vec![acl_filter("User:nobody")]),
            )
        },
        ApiKey::DescribeUserScramCredentials => {
            |s| of_cluster(s, Describe, users_request(&[&text("nobody")]))
        }
        ApiKey::AlterUserScramCredentials => |s| {
            let upsertions = vec![upsertion(&s.name::<StrBytes>("other"))];
            of_cluster(
                s,
                Alter,
                AlterUserScramCredentialsRequest::default().with_upsertions(upsertions),
            );
        },
        ApiKey::DescribeClientQuotas => |s| {
            let nobody = ComponentData::default()
                .with_entity_type(text("user"))
                .with_match(Some(text("nobody")));
            of_cluster(
                s,
                DescribeConfigs,
                DescribeClientQuotasRequest::default().with_components(vec![nobody]),
            );
        },
        ApiKey::AlterClientQuotas => |s| {
            of_cluster(
                s,
                AlterConfigs,
                quota_request(&[("user", Some("nobody"))], &[("producer_byte_rate", None)]),
            );
        },
        _ => return None,
    })
}

fn of_cluster<R: Request<Response: Debug + Default>>(
    s: &mut Session,
    needed: Operation,
    request: R,
) {
    trial(s, "the cluster", &[on_cluster(needed)], &request);
}
