//! What an operator asks of a cluster, as far as one broker can show it.

use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::list_partition_reassignments_request::ListPartitionReassignmentsTopics;
use kafka_protocol::messages::*;
use uuid::Uuid;

use crate::session::Session;
use crate::support::*;

const METADATA_TOPIC: &str = "__cluster_metadata";

pub fn alter_reassignments(s: &mut Session) {
    let (topic, missing) = (s.topic("t", 2, &[]), s.missing_topic());
    let moving = |topic: &Topic, moves: &[(i32, Option<&[i32]>)]| {
        let rows = moves.iter().map(|&(index, target)| {
            let target = target.map(|ids| ids.iter().copied().map(BrokerId).collect());
            ReassignablePartition::default().with_partition_index(index).with_replicas(target)
        });
        let topic = ReassignableTopic::default().with_name(topic.name.clone());
        let topics = vec![topic.with_partitions(rows.collect())];
        AlterPartitionReassignmentsRequest::default().with_topics(topics)
    };
    for (label, request) in [
        ("nothing", AlterPartitionReassignmentsRequest::default()),
        ("no partitions", moving(&topic, &[])),
        ("to where it is", moving(&topic, &[(0, Some(&[1])), (1, Some(&[1]))])),
        ("a partition twice", moving(&topic, &[(0, Some(&[1])), (0, Some(&[7]))])),
        ("cancelling what does not move", moving(&topic, &[(0, None)])),
        ("to no broker", moving(&topic, &[(0, Some(&[]))])),
        ("to unknown brokers", moving(&topic, &[(0, Some(&[1, 7])), (1, Some(&[-1]))])),
        ("to a broker twice", moving(&topic, &[(0, Some(&[1, 1]))])),
        ("missing partitions", moving(&topic, &[(-1, Some(&[1])), (2, None)])),
        ("a missing topic", moving(&missing, &[(0, Some(&[1])), (1, None)])),
    ] {
        s.ask(label, &request);
        if s.version >= 1 {
            let label = format!("{label}, keeping the count");
            s.ask(&label, &request.with_allow_replication_factor_change(false));
        }
    }
}

pub fn list_reassignments(s: &mut Session) {
    let (topic, missing) = (s.topic("t", 1, &[]), s.missing_topic());
    let named = [&topic, &missing].map(|topic| {
        let named = ListPartitionReassignmentsTopics::default().with_name(topic.name.clone());
        named.with_partition_indexes(vec![-1, 0, 1])
    });
    for (label, topics) in [("all", None), ("none", Some(vec![])), ("some", Some(named.into()))] {
        s.ask(label, &ListPartitionReassignmentsRequest::default().with_topics(topics));
    }
}

pub fn elect_leaders(s: &mut Session) {
    let (topic, missing) = (s.topic("t", 2, &[]), s.missing_topic());
    let part = |topic: &Topic, partitions: &[i32]| {
        TopicPartitions::default().with_topic(topic.name.clone()).with_partitions(partitions.into())
    };
    let types: &[i8] = if s.version >= 1 { &[0, 1, 9] } else { &[0] };
    for &election in types {
        for (label, topics) in [
            ("all", None),
            ("none", Some(vec![])),
            ("no partitions", Some(vec![part(&topic, &[])])),
            ("led partitions", Some(vec![part(&topic, &[0, 1, 1])])),
            ("what is missing", Some(vec![part(&topic, &[-1, 2]), part(&missing, &[0])])),
        ] {
            let request = ElectLeadersRequest::default().with_election_type(election);
            let label = format!("{label}, type {election}");
            s.ask_and_trim(&label, &request.with_topic_partitions(topics), |s, answer| {
                answer.replica_election_results.retain(|row| s.owns(&row.topic));
            });
        }
    }
}

pub fn describe_quorum(s: &mut Session) {
    use describe_quorum_request::{PartitionData, TopicData};
    let asking = |name: &str, indexes: &[i32]| {
        let rows =
            indexes.iter().map(|&index| PartitionData::default().with_partition_index(index));
        let topic =
            TopicData::default().with_topic_name(text(name)).with_partitions(rows.collect());
        DescribeQuorumRequest::default().with_topics(vec![topic])
    };
    s.ask_and_trim("the metadata log", &asking(METADATA_TOPIC, &[0]), |_, answer| {
        let log = &mut answer.topics[0].partitions[0];
        let voter = &mut log.current_voters[0];
        // No two brokers have the same history, or the same clock.
        log.leader_epoch = log.leader_epoch.signum();
        for number in [
            &mut log.high_watermark,
            &mut voter.log_end_offset,
            &mut voter.last_fetch_timestamp,
            &mut voter.last_caught_up_timestamp,
        ] {
            *number = number.signum();
        }
    });
    if s.version >= 2 {
        s.differs("changing-voters", &["replica_directory_id"]);
        s.differs("no-peer-port", &["listeners"]);
    }
    s.ask("another topic", &asking("t", &[0]));
    s.ask("another partition", &asking(METADATA_TOPIC, &[1]));
    s.ask("two partitions", &asking(METADATA_TOPIC, &[0, 1]));
    s.ask("nothing", &DescribeQuorumRequest::default());
}

pub fn add_voter(s: &mut Session) {
    let listener = add_raft_voter_request::Listener::default()
        .with_name(text("CONTROLLER"))
        .with_host(text("127.0.0.1"))
        .with_port(1);
    let request = AddRaftVoterRequest::default()
        .with_cluster_id(None)
        .with_timeout_ms(TIMEOUT_MS)
        .with_voter_id(7)
        .with_voter_directory_id(Uuid::max())
        .with_listeners(vec![listener]);
    s.ask("another cluster", &request.clone().with_cluster_id(Some(text("other"))));
    s.ask("a negative id", &request.clone().with_voter_id(-1));
    s.ask("no directory", &request.clone().with_voter_directory_id(Uuid::nil()));
    s.ask("a voter", &request.with_voter_id(1));
    s.differs("changing-voters", &["error_code"]);
}

pub fn remove_voter(s: &mut Session) {
    let request = RemoveRaftVoterRequest::default()
        .with_cluster_id(None)
        .with_voter_id(7)
        .with_voter_directory_id(Uuid::max());
    s.ask("another cluster", &request.clone().with_cluster_id(Some(text("other"))));
    s.ask("a negative id", &request.clone().with_voter_id(-1));
    s.ask("no directory", &request.clone().with_voter_directory_id(Uuid::nil()));
    s.ask("no voter", &request);
    s.differs("changing-voters", &["error_code"]);
}

pub fn unregister_broker(s: &mut Session) {
    for (label, id) in [("an unknown broker", 7), ("a negative id", -1)] {
        s.ask(label, &UnregisterBrokerRequest::default().with_broker_id(BrokerId(id)));
    }
}
