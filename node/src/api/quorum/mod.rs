//! The APIs that show and change the metadata quorum's members.

pub mod add_voter;
pub mod describe;
pub mod remove_voter;

use corelog_coordination::control::QuorumStatus;
use corelog_coordination::metadata::Refusal;
use corelog_shard::runtime::{sleep, uptime};
use corelog_wire::peer::{Member, Role};
use corelog_wire::{DirectoryId, NodeId};
use kafka_protocol::ResponseError::{InconsistentClusterId, InvalidRequest};
use uuid::Uuid;

use super::context::Context;
use crate::limits::QUORUM_CHECK_INTERVAL;

/// A directory's id in the form that clients are told.
fn directory_uuid(directory: DirectoryId) -> Uuid {
    Uuid::from_u64_pair(directory.0, directory.0)
}

/// A data directory whose vote a request is about.
struct Candidate {
    node: NodeId,
    directory: Uuid,
}

impl Candidate {
    fn new(
        context: &Context,
        cluster_id: Option<&str>,
        node: i32,
        directory: Uuid,
    ) -> Result<Candidate, Refusal> {
        let image = context.image();
        if cluster_id.is_some_and(|id| id != image.cluster_id()) {
            let message = format!("This is another cluster: its id is {}.", image.cluster_id());
            return Err(Refusal::new(InconsistentClusterId, message));
        }
        if node < 0 || directory.is_nil() {
            return Err(Refusal::new(
                InvalidRequest,
                "A voter needs a node id and a directory id.",
            ));
        }
        Ok(Candidate { node: NodeId(node), directory })
    }

    /// `None` if it is no member.
    fn role(&self, status: &QuorumStatus) -> Option<Role> {
        let mut members = status.members.iter().map(|it| &it.member);
        let named = members
            .find(|it| it.node == self.node && directory_uuid(it.directory) == self.directory);
        named.map(|member| member.role)
    }
}

/// Whether any directory of the node votes.
pub fn votes(status: &QuorumStatus, node: NodeId) -> bool {
    status.members.iter().any(|it| it.member.node == node && it.member.role == Role::Voter)
}

/// Refuses a change unless a majority of the voters after it answers the controller from now on.
/// The controller itself trusts an earlier answer, which may be from a node that has just died.
async fn check_majority(
    context: &Context,
    will_vote: impl Fn(&Member) -> bool,
) -> Result<(), Refusal> {
    let began = uptime();
    loop {
        sleep(QUORUM_CHECK_INTERVAL).await;
        let asked_at = uptime();
        let status = context.control.describe_quorum().await?;
        // The status has times by this node's clock, which are late by up to its round trip.
        let since = Some(began + (uptime() - asked_at));
        let voters = || status.members.iter().filter(|it| will_vote(&it.member));
        let (all, heard) = (voters().count(), voters().filter(|it| it.heard_at > since).count());
        if 2 * heard > all {
            return Ok(());
        }
        if asked_at >= began + context.settings.session_timeout {
            let message =
                format!("Of the {all} voters that there would be, {heard} answer: no majority.");
            return Err(Refusal::new(InvalidRequest, message));
        }
    }
}
