//! AlterPartitionReassignments, v0 and v1. It answers once the moves have begun.

use corelog_coordination::metadata::{Image, Reassign, Reassignment, Refusal, check_replicas};
use corelog_wire::NodeId;
use kafka_protocol::ResponseError::InvalidReplicationFactor;
use kafka_protocol::messages::alter_partition_reassignments_request::ReassignablePartition;
use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
};

use super::context::Context;
use super::{in_turns, named_partitions};

pub async fn handle(
    context: &Context,
    _version: i16,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    if request.topics.is_empty() {
        return AlterPartitionReassignmentsResponse::default();
    }
    let (image, mut asked) = (context.image(), Vec::new());
    for topic in &request.topics {
        let each = |partition| reassignment(&image, &request, &topic.name, partition);
        asked.extend(topic.partitions.iter().map(each));
    }
    let run = async |moves| context.control.run(Reassign(moves)).await;
    respond(request, in_turns::decide(asked, run).await.into_iter())
}

pub fn refuse(
    request: AlterPartitionReassignmentsRequest,
    refusal: Refusal,
) -> AlterPartitionReassignmentsResponse {
    respond(request, std::iter::repeat(Err(Refusal::new(refusal.error, ""))))
        .with_allow_replication_factor_change(true)
        .with_error_code(refusal.error.code())
        .with_error_message(Some(refusal.message.into()))
}

fn respond(
    request: AlterPartitionReassignmentsRequest,
    mut results: impl Iterator<Item = Result<(), Refusal>>,
) -> AlterPartitionReassignmentsResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let rows = topic.partitions.iter().zip(&mut results).map(|(asked, result)| {
            let (error_code, message) = super::code_and_message(result.err());
            ReassignablePartitionResponse::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(error_code)
                .with_error_message(message)
        });
        ReassignableTopicResponse::default().with_partitions(rows.collect()).with_name(topic.name)
    });
    AlterPartitionReassignmentsResponse::default()
        .with_allow_replication_factor_change(request.allow_replication_factor_change)
        .with_error_message(None)
        .with_responses(topics.collect())
}

fn reassignment(
    image: &Image,
    request: &AlterPartitionReassignmentsRequest,
    topic: &str,
    asked: &ReassignablePartition,
) -> Result<Reassignment, Refusal> {
    let (id, partition) = named_partitions::find(image, topic, asked.partition_index)?;
    let present = partition.target().len();
    let target: Option<Vec<_>> =
        asked.replicas.as_ref().map(|all| all.iter().map(|it| NodeId(it.0)).collect());
    if let Some(target) = &target
        && target.len() != present
        && !request.allow_replication_factor_change
    {
        // As in Kafka, a target that makes no sense outranks this refusal.
        check_replicas(image, id.index, target, target.len(), &partition.replicas)?;
        let message = format!("The partition must keep {present} replicas, not {}.", target.len());
        return Err(Refusal::new(InvalidReplicationFactor, message));
    }
    Ok(Reassignment { partition: id, target })
}
