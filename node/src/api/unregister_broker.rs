//! UnregisterBroker, v0. Only a node that has stopped, and has no replica and no vote, is forgotten.

use corelog_coordination::metadata::{Refusal, RemoveNode};
use corelog_wire::NodeId;
use kafka_protocol::ResponseError::InvalidRequest;
use kafka_protocol::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};

use super::context::Context;
use super::quorum::votes;

pub async fn handle(
    context: &Context,
    _version: i16,
    request: UnregisterBrokerRequest,
) -> UnregisterBrokerResponse {
    let refusal = remove(context, NodeId(request.broker_id.0)).await.err();
    let (error_code, message) = super::code_and_message(refusal);
    UnregisterBrokerResponse::default().with_error_code(error_code).with_error_message(message)
}

async fn remove(context: &Context, node: NodeId) -> Result<(), Refusal> {
    // A forgotten voter would go on counting against the majority.
    if votes(&context.control.describe_quorum().await?, node) {
        let message = format!("Node {node} is a voter. Take away its vote first.");
        return Err(Refusal::new(InvalidRequest, message));
    }
    context.control.run(RemoveNode(node)).await?
}
