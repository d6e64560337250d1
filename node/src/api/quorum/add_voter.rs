//! AddRaftVoter, v0. It answers once the node votes.
//!
//! The request's listeners are not used: a node told the quorum its address when it joined.

use std::time::{Duration, Instant};

use corelog_coordination::control::VoterChange;
use corelog_coordination::metadata::Refusal;
use corelog_shard::runtime::sleep;
use corelog_wire::peer::Role;
use kafka_protocol::ResponseError::{DuplicateVoter, InvalidRequest, RequestTimedOut};
use kafka_protocol::messages::{AddRaftVoterRequest, AddRaftVoterResponse};

use super::{Candidate, check_majority, votes};
use crate::api::code_and_message;
use crate::api::context::Context;
use crate::limits::{MAX_PROMOTION_WAIT, QUORUM_CHECK_INTERVAL};

pub async fn handle(
    context: &Context,
    _version: i16,
    request: AddRaftVoterRequest,
) -> AddRaftVoterResponse {
    let (error_code, message) = code_and_message(add(context, request).await.err());
    AddRaftVoterResponse::default().with_error_code(error_code).with_error_message(message)
}

async fn add(context: &Context, request: AddRaftVoterRequest) -> Result<(), Refusal> {
    let patience = Duration::from_millis(request.timeout_ms.max(0) as u64);
    let deadline = Instant::now() + patience.min(MAX_PROMOTION_WAIT);
    let cluster_id = request.cluster_id.as_deref();
    let candidate =
        Candidate::new(context, cluster_id, request.voter_id, request.voter_directory_id)?;
    let (node, status) = (candidate.node, context.control.describe_quorum().await?);
    if votes(&status, node) {
        return Err(Refusal::new(DuplicateVoter, format!("Node {node} is a voter already.")));
    }
    if candidate.role(&status).is_none() {
        let message = format!("No node {node} with this directory has joined. Start it first.");
        return Err(Refusal::new(InvalidRequest, message));
    }
    check_majority(context, |it| it.role == Role::Voter || it.node == node).await?;
    context.control.change_voters(VoterChange::Add(node)).await?;
    while candidate.role(&context.control.describe_quorum().await?) != Some(Role::Voter) {
        if Instant::now() >= deadline {
            let message = format!("Node {node} will vote once it has caught up with the metadata.");
            return Err(Refusal::new(RequestTimedOut, message));
        }
        sleep(QUORUM_CHECK_INTERVAL).await;
    }
    Ok(())
}
