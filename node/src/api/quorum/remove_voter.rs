//! RemoveRaftVoter, v0. The node stays a broker. It also withdraws a vote that is yet to be given.

use corelog_coordination::control::VoterChange;
use corelog_coordination::metadata::Refusal;
use corelog_wire::peer::Role;
use kafka_protocol::ResponseError::VoterNotFound;
use kafka_protocol::messages::{RemoveRaftVoterRequest, RemoveRaftVoterResponse};

use super::{Candidate, check_majority};
use crate::api::code_and_message;
use crate::api::context::Context;

pub async fn handle(
    context: &Context,
    _version: i16,
    request: RemoveRaftVoterRequest,
) -> RemoveRaftVoterResponse {
    let (error_code, message) = code_and_message(remove(context, request).await.err());
    RemoveRaftVoterResponse::default().with_error_code(error_code).with_error_message(message)
}

async fn remove(context: &Context, request: RemoveRaftVoterRequest) -> Result<(), Refusal> {
    let cluster_id = request.cluster_id.as_deref();
    let candidate =
        Candidate::new(context, cluster_id, request.voter_id, request.voter_directory_id)?;
    let (node, status) = (candidate.node, context.control.describe_quorum().await?);
    if let None | Some(Role::Learner) = candidate.role(&status) {
        let message = format!("No voter has the node id {node} and this directory.");
        return Err(Refusal::new(VoterNotFound, message));
    }
    check_majority(context, |it| it.role == Role::Voter && it.node != node).await?;
    context.control.change_voters(VoterChange::Remove(node)).await
}
