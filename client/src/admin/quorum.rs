//! The quorum that keeps the cluster's metadata, and who votes in it.

use std::time::Duration;

use kafka_protocol::ResponseError::{DuplicateVoter, VoterNotFound};
use kafka_protocol::messages::add_raft_voter_request::Listener;
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::describe_quorum_response::ReplicaState;
use kafka_protocol::messages::{
    AddRaftVoterRequest, DescribeQuorumRequest, RemoveRaftVoterRequest,
};
use uuid::Uuid;

use super::{Admin, only};
use crate::cluster::{ANY_VERSION, Target, string, topic_name};
use crate::{Error, ErrorKind};

const METADATA_TOPIC: &str = "__cluster_metadata";

/// The metadata quorum, as its leader sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QuorumInfo {
    /// The id of the voter that leads.
    pub controller: i32,
    /// It rises with every election.
    pub epoch: i32,
    /// In the order of their ids. A node whose disk was replaced is there twice for a moment.
    pub members: Vec<QuorumMember>,
}

/// One data directory that follows the metadata log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QuorumMember {
    /// Its `node.id`.
    pub id: i32,
    /// False for one that only follows.
    pub votes: bool,
    /// How many entries it has fewer than the controller.
    pub lag: u64,
    /// How long ago the controller heard from it. `None` if this controller never has.
    pub silence: Option<Duration>,
    directory: Uuid,
}

impl Admin {
    /// The controller, and the nodes that follow it. It fails while there is no controller.
    pub async fn describe_quorum(&self) -> Result<QuorumInfo, Error> {
        let topic = TopicData::default()
            .with_topic_name(topic_name(METADATA_TOPIC))
            .with_partitions(vec![PartitionData::default()]);
        let request = DescribeQuorumRequest::default().with_topics(vec![topic]);
        self.ask(Target::Any, 1..=i16::MAX, self.cluster.deadline(), request, |response| {
            Error::check(response.error_code, response.error_message.as_deref(), "the quorum")?;
            let told = only(only(response.topics)?.partitions)?;
            Error::check(told.error_code, told.error_message.as_deref(), "the quorum")?;
            let all = || told.current_voters.iter().chain(&told.observers);
            let end = all().map(|state| state.log_end_offset).max().unwrap_or(0);
            let now_ms = all().map(|state| state.last_fetch_timestamp).max().unwrap_or(0);
            let member = |(place, state): (usize, &ReplicaState)| QuorumMember {
                id: state.replica_id.0,
                votes: place < told.current_voters.len(),
                lag: end.abs_diff(state.log_end_offset.max(0)),
                silence: (state.last_fetch_timestamp >= 0)
                    .then(|| Duration::from_millis(now_ms.abs_diff(state.last_fetch_timestamp))),
                directory: state.replica_directory_id,
            };
            let mut members = Vec::from_iter(all().enumerate().map(member));
            members.sort_by_key(|member| member.id);
            Ok(QuorumInfo { controller: told.leader_id.0, epoch: told.leader_epoch, members })
        })
        .await
    }

    /// Gives a running node a vote, and returns once it has one. corelog knows where the node
    /// listens. Kafka needs its controller listener, such as `CONTROLLER://host:9093`.
    pub async fn add_voter(&self, id: i32, listener: Option<&str>) -> Result<(), Error> {
        let listeners = Vec::from_iter(listener.map(parse_listener).transpose()?);
        let member = self.quorum_member(id).await?;
        if member.votes {
            return Ok(());
        }
        let request = AddRaftVoterRequest::default()
            .with_cluster_id(None)
            .with_voter_id(id)
            .with_voter_directory_id(member.directory)
            .with_listeners(listeners)
            // The answer says what is being waited for, so it must come before the deadline.
            .with_timeout_ms(self.timeout_ms() / 4);
        self.ask(Target::Controller, ANY_VERSION, self.cluster.deadline(), request, |told| {
            match told.error_code {
                code if code == DuplicateVoter.code() => Ok(()),
                code => {
                    Error::check(code, told.error_message.as_deref(), format_args!("node {id}"))
                }
            }
        })
        .await
    }

    /// Takes away a node's vote, if it has one. It is refused if the voters that remain and run
    /// would be no majority.
    pub async fn remove_voter(&self, id: i32) -> Result<(), Error> {
        let request = RemoveRaftVoterRequest::default()
            .with_cluster_id(None)
            .with_voter_id(id)
            .with_voter_directory_id(self.quorum_member(id).await?.directory);
        self.ask(Target::Controller, ANY_VERSION, self.cluster.deadline(), request, |told| {
            match told.error_code {
                code if code == VoterNotFound.code() => Ok(()),
                code => {
                    Error::check(code, told.error_message.as_deref(), format_args!("node {id}"))
                }
            }
        })
        .await
    }

    /// Of a node's directories, the one that votes.
    async fn quorum_member(&self, id: i32) -> Result<QuorumMember, Error> {
        let members = self.describe_quorum().await?.members.into_iter();
        let member = members.filter(|member| member.id == id).max_by_key(|member| member.votes);
        let missing = format!("node {id} is not in the cluster");
        member.ok_or_else(|| Error::new(ErrorKind::NotFound, missing))
    }
}

fn parse_listener(text: &str) -> Result<Listener, Error> {
    let parse = || {
        let (name, address) = text.split_once("://")?;
        let (host, port) = address.rsplit_once(':')?;
        let listener = Listener::default().with_name(string(name)).with_port(port.parse().ok()?);
        Some(listener.with_host(string(host.trim_matches(['[', ']']))))
    };
    let invalid = format!("the listener {text:?} is not NAME://HOST:PORT");
    parse().ok_or_else(|| Error::new(ErrorKind::InvalidInput, invalid))
}
