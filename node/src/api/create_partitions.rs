//! CreatePartitions, v0 to v3. When it answers, every shard has the new partitions.

use std::collections::BTreeSet;

use corelog_coordination::metadata::{CreatePartitions, Growth};
use corelog_wire::NodeId;
use corelog_wire::acl::Operation::Alter;
use kafka_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::context::Context;
use crate::control::Intent;
use crate::security::{Client, Resource};

pub async fn handle(
    (context, client): (&Context, &Client),
    _version: i16,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let (mut allowed, mut denied) = (Vec::new(), Vec::new());
    for asked in &request.topics {
        match client.require(Alter, Resource::Topic(&asked.name)) {
            Ok(()) => allowed.push(asked),
            Err(refusal) => denied.push((asked, Err(refusal))),
        }
    }
    let command = CreatePartitions(allowed.iter().copied().map(growth).collect());
    let results =
        context.control.create_partitions(command, Intent::of(request.validate_only)).await;

    let mut answered = BTreeSet::new();
    let mut response = CreatePartitionsResponse::default();
    for (asked, result) in denied.into_iter().chain(allowed.into_iter().zip(results)) {
        if answered.insert(&asked.name) {
            let (error_code, message) = super::code_and_message(result.err());
            let row = CreatePartitionsTopicResult::default().with_name(asked.name.clone());
            response.results.push(row.with_error_code(error_code).with_error_message(message));
        }
    }
    response
}

fn growth(asked: &CreatePartitionsTopic) -> Growth {
    let nodes = |assignment: &CreatePartitionsAssignment| {
        assignment.broker_ids.iter().map(|broker| NodeId(broker.0)).collect()
    };
    Growth {
        topic: asked.name.to_string(),
        count: asked.count,
        assignments: asked.assignments.as_ref().map(|all| all.iter().map(nodes).collect()),
    }
}
