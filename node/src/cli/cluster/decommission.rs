//! `cluster decommission`. A refusal that can be foreseen comes before any change.

use corelog_client::ErrorKind;
use corelog_client::admin::{Admin, QuorumInfo};
use corelog_coordination::metadata::plan_decommission;
use corelog_wire::NodeId;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::moves::{self, Move, Mover};
use super::survey::{Survey, Targets, find_node, is_heard, mention, targets_of, voters};
use crate::cli::failure::{Failure, complain};
use crate::cli::report::Report;
use crate::limits::STOP_CHECK_INTERVAL;

pub async fn preview(admin: &Admin, node: i32) -> Result<Report, Failure> {
    let survey = Survey::take(admin).await?;
    Ok(moves::preview(&Move::all(admin, &survey, plan(&survey, node)?).await))
}

/// Returns once the node has no replica and no vote, with what was moved.
pub async fn empty(
    admin: &Admin,
    node: i32,
    at_once: usize,
) -> Result<Vec<(&'static str, Value)>, Failure> {
    plan(&Survey::take(admin).await?, node)?;
    admin.cordon_broker(node).await?;
    let mut mover = Mover::new(admin, at_once, Some(node));
    let survey = loop {
        mover.check_still_wanted().await?;
        let survey = Survey::take(admin).await?;
        let moves = Move::all(admin, &survey, plan(&survey, node)?).await;
        if moves.is_empty() {
            break survey;
        }
        mover.run(moves).await?;
    };
    let quorum = admin.describe_quorum().await?;
    if voters(&quorum).contains(&node) {
        if let Some(heir) = heir_to_vote(&survey, &quorum) {
            admin.add_voter(heir, None).await?;
            complain("note", format_args!("node {heir} votes in place of node {node}"));
        }
        admin.remove_voter(node).await?;
        complain(
            "note",
            format_args!("node {node} no longer votes: update --voters on the others"),
        );
    }
    Ok(mover.progress.facts())
}

/// A node that is fenced but still answers the controller has not stopped.
pub async fn remove_if_stopped(admin: &Admin, node: i32) -> Result<bool, Failure> {
    let nodes = admin.list_brokers().await?;
    let Ok(state) = find_node(&nodes, node) else { return Ok(true) };
    if state.running && !state.cordoned {
        return Err(Failure::Failed(format!("the decommissioning of node {node} was cancelled")));
    }
    let members = async || admin.describe_quorum().await.map(|quorum| quorum.members);
    if state.running || members().await?.iter().any(|it| it.id == node && is_heard(it)) {
        return Ok(false);
    }
    match admin.unregister_broker(node).await {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(true),
    }
}

pub async fn remove_once_stopped(admin: &Admin, node: i32) -> Result<(), Failure> {
    complain("note", format_args!("node {node} may be stopped now, and is then removed"));
    while !remove_if_stopped(admin, node).await? {
        sleep(STOP_CHECK_INTERVAL).await;
    }
    Ok(())
}

pub async fn cancel(admin: &Admin, node: i32) -> Result<Report, Failure> {
    find_node(&admin.list_brokers().await?, node)?;
    admin.uncordon_broker(node).await?;
    let mut moving = admin.list_reassignments().await?;
    moving.retain(|_, it| it.removing.contains(&node));
    admin.cancel_reassignments(&Vec::from_iter(moving.keys().cloned())).await?;
    let (status, cancelled) = (json!("stays"), json!(moving.len()));
    let facts = vec![("node", json!(node)), ("status", status), ("cancelled_moves", cancelled)];
    Ok(Report::Description(facts, Vec::new()))
}

/// The targets of all partitions that have a replica on the node.
fn plan(survey: &Survey, node: i32) -> Result<Targets, Failure> {
    survey.node(node)?;
    if !survey.nodes.iter().any(|it| it.info.id != node && it.running && !it.cordoned) {
        let text = format!("too few nodes would remain: none but node {node} runs and stays");
        return Err(Failure::Failed(text));
    }
    let held = survey.partitions.iter().filter(|(_, info)| info.replicas.contains(&node));
    let offline = held.filter(|(_, info)| info.leader.is_none());
    if let Some(which) = mention(offline.map(|(name, _)| name)) {
        return Err(Failure::Failed(format!(
            "{which} cannot move without a leader: start a node that has a replica, hold an \
             unclean election, or delete the topic"
        )));
    }
    let mut targets = survey.targets();
    let image = survey.image(&targets);
    let plan = plan_decommission(&image, NodeId(node));
    targets.retain(|name, _| survey.partitions[name].replicas.contains(&node));
    targets.extend(targets_of(&image, plan.map_err(|refusal| Failure::Failed(refusal.message))?));
    Ok(targets)
}

/// An even number of voters survives no more failures than one fewer, so an odd number is kept up
/// if a node is there to take the vote. One in a rack with few voters is preferred.
fn heir_to_vote(survey: &Survey, quorum: &QuorumInfo) -> Option<i32> {
    let voters = voters(quorum);
    let staying = || survey.nodes.iter().filter(|it| it.running && !it.cordoned).map(|it| &it.info);
    let beside = |rack| staying().filter(|it| voters.contains(&it.id) && it.rack == rack).count();
    let free = staying().filter(|it| !voters.contains(&it.id));
    let heir = free.min_by_key(|it| beside(it.rack.clone())).map(|it| it.id);
    heir.filter(|_| voters.len() % 2 == 1)
}
