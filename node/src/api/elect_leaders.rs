//! ElectLeaders, v0 to v2. When it answers, this node's metadata names the new leaders.

use corelog_coordination::metadata::{ElectLeaders, Election, Image, Partition, Refusal};
use kafka_protocol::ResponseError::{ElectionNotNeeded, InvalidRequest};
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kafka_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse, TopicName};

use super::context::Context;
use super::{in_turns, named_partitions};

/// The first version whose answer has an error for the whole request.
const ERROR_SINCE: i16 = 1;

const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;

/// A request without a list is for all partitions, and is told of those that need an election.
pub async fn handle(
    context: &Context,
    version: i16,
    request: ElectLeadersRequest,
) -> ElectLeadersResponse {
    if request.topic_partitions.as_ref().is_some_and(Vec::is_empty) {
        return ElectLeadersResponse::default();
    }
    let election = match request.election_type {
        PREFERRED => Election::Preferred,
        UNCLEAN => Election::Unclean,
        other => {
            return refuse(
                request,
                version,
                Refusal::new(InvalidRequest, format!("{other} is no type of election.")),
            );
        }
    };
    let (image, is_for_all) = (context.image(), request.topic_partitions.is_none());
    let topics = request.topic_partitions.unwrap_or_else(|| in_need(&image, election));
    let mut asked = Vec::new();
    for topic in &topics {
        let find = |&index| Ok(named_partitions::find(&image, &topic.topic, index)?.0);
        asked.extend(topic.partitions.iter().map(find));
    }
    let run = async |partitions| context.control.run(ElectLeaders { election, partitions }).await;
    let mut response = respond(topics, in_turns::decide(asked, run).await.into_iter());
    if is_for_all {
        for topic in &mut response.replica_election_results {
            topic.partition_result.retain(|row| row.error_code != ElectionNotNeeded.code());
        }
    }
    response
}

pub fn refuse(
    request: ElectLeadersRequest,
    version: i16,
    refusal: Refusal,
) -> ElectLeadersResponse {
    let error_code = if version >= ERROR_SINCE { refusal.error.code() } else { 0 };
    let topics = request.topic_partitions.unwrap_or_default();
    respond(topics, std::iter::repeat(Err(Refusal::new(refusal.error, ""))))
        .with_error_code(error_code)
}

fn in_need(image: &Image, election: Election) -> Vec<TopicPartitions> {
    let needs = |partition: &Partition| match election {
        Election::Preferred => partition.leader != Some(partition.replicas[0]),
        Election::Unclean => partition.leader.is_none(),
    };
    let topics = image.topics().map(|topic| {
        let indexes = topic.identified().filter(|(_, it)| needs(it)).map(|(id, _)| id.index);
        let name = TopicName(topic.name.clone().into());
        TopicPartitions::default().with_topic(name).with_partitions(indexes.collect())
    });
    topics.collect()
}

fn respond(
    topics: Vec<TopicPartitions>,
    mut results: impl Iterator<Item = Result<(), Refusal>>,
) -> ElectLeadersResponse {
    let topics = topics.into_iter().map(|topic| {
        let rows = topic.partitions.iter().zip(&mut results).map(|(&index, result)| {
            let (error_code, message) = super::code_and_message(result.err());
            let row = PartitionResult::default().with_partition_id(index);
            row.with_error_code(error_code).with_error_message(message)
        });
        ReplicaElectionResult::default()
            .with_partition_result(rows.collect())
            .with_topic(topic.topic)
    });
    ElectLeadersResponse::default().with_replica_election_results(topics.collect())
}
