//! One script for each API. It is played once for each version, and sends valid and invalid requests.

mod classic_groups;
mod cluster;
mod configs;
mod consumer_groups;
mod group_admin;
pub mod offsets;
mod operating;
mod reading;
pub mod security;
mod topics;
pub mod transactions;
mod writing;

use kafka_protocol::messages::{ApiKey, FindCoordinatorRequest};

use crate::session::Script;
use crate::support::{Connection, Protocol, Transactor, text, wait_until};

pub fn find(api: ApiKey) -> Option<Script> {
    Some(match api {
        ApiKey::ApiVersions => cluster::api_versions,
        ApiKey::DescribeCluster => cluster::describe_cluster,
        ApiKey::DescribeLogDirs => cluster::describe_log_dirs,
        ApiKey::FindCoordinator => cluster::find_coordinator,
        ApiKey::AlterPartitionReassignments => operating::alter_reassignments,
        ApiKey::ListPartitionReassignments => operating::list_reassignments,
        ApiKey::ElectLeaders => operating::elect_leaders,
        ApiKey::DescribeQuorum => operating::describe_quorum,
        ApiKey::AddRaftVoter => operating::add_voter,
        ApiKey::RemoveRaftVoter => operating::remove_voter,
        ApiKey::UnregisterBroker => operating::unregister_broker,
        ApiKey::Metadata => topics::metadata,
        ApiKey::CreateTopics => topics::create_topics,
        ApiKey::DeleteTopics => topics::delete_topics,
        ApiKey::CreatePartitions => topics::create_partitions,
        ApiKey::DescribeTopicPartitions => topics::describe_topic_partitions,
        ApiKey::DescribeConfigs => configs::describe,
        ApiKey::AlterConfigs => configs::alter,
        ApiKey::IncrementalAlterConfigs => configs::incremental_alter,
        ApiKey::Produce => writing::produce,
        ApiKey::InitProducerId => writing::init_producer_id,
        ApiKey::DescribeProducers => writing::describe_producers,
        ApiKey::DeleteRecords => writing::delete_records,
        ApiKey::Fetch => reading::fetch,
        ApiKey::ListOffsets => reading::list_offsets,
        ApiKey::OffsetForLeaderEpoch => reading::offset_for_leader_epoch,
        ApiKey::JoinGroup => classic_groups::join,
        ApiKey::SyncGroup => classic_groups::sync,
        ApiKey::Heartbeat => classic_groups::heartbeat,
        ApiKey::LeaveGroup => classic_groups::leave,
        ApiKey::ConsumerGroupHeartbeat => consumer_groups::heartbeat,
        ApiKey::ConsumerGroupDescribe => consumer_groups::describe,
        ApiKey::ListGroups => group_admin::list,
        ApiKey::DescribeGroups => group_admin::describe,
        ApiKey::DeleteGroups => group_admin::delete,
        ApiKey::OffsetCommit => offsets::commit,
        ApiKey::OffsetFetch => offsets::fetch,
        ApiKey::OffsetDelete => offsets::delete,
        ApiKey::AddPartitionsToTxn => transactions::beginning::add_partitions,
        ApiKey::AddOffsetsToTxn => transactions::beginning::add_offsets,
        ApiKey::TxnOffsetCommit => transactions::offsets::commit,
        ApiKey::EndTxn => transactions::ending::end_txn,
        ApiKey::WriteTxnMarkers => transactions::ending::write_markers,
        ApiKey::ListTransactions => transactions::listing::list,
        ApiKey::DescribeTransactions => transactions::listing::describe,
        ApiKey::SaslHandshake => security::handshake,
        ApiKey::SaslAuthenticate => security::authenticate,
        ApiKey::CreateAcls => security::create_acls,
        ApiKey::DescribeAcls => security::describe_acls,
        ApiKey::DeleteAcls => security::delete_acls,
        ApiKey::AlterUserScramCredentials => security::alter_users,
        ApiKey::DescribeUserScramCredentials => security::describe_users,
        ApiKey::AlterClientQuotas => security::alter_quotas,
        ApiKey::DescribeClientQuotas => security::describe_quotas,
        _ => return None,
    })
}

/// Returns once the broker has producer ids and every group and transaction has a coordinator.
pub fn warm_up(client: &mut Connection) {
    client.new_producer();
    // One letter after another reaches every partition of both internal topics.
    for group in ('a'..='z').map(|letter| format!("warm-up-{letter}")) {
        wait_until("the group has a coordinator", || {
            let find = FindCoordinatorRequest::default().with_key(text(&group));
            let fetch = offsets::fetch_request(7, &text(&group), None);
            client.call_in(0, &find).error_code == 0 && client.call_in(7, &fetch).error_code == 0
        });
        client.await_transaction_coordinator(&Transactor::new(text(&group), Protocol::Explicit));
    }
}
