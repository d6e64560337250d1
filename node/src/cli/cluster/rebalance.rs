//! `cluster rebalance`. It plans again after its moves, until a plan is empty.

use corelog_client::admin::{Admin, Election, PartitionInfo};
use corelog_coordination::metadata::{plan_growth, plan_rebalance};
use serde_json::json;

use super::MoveOptions;
use super::moves::{Move, Mover, preview};
use super::survey::{Survey, Targets, mention, targets_of};
use crate::cli::failure::{Failure, complain};
use crate::cli::report::Report;

pub async fn run(
    admin: &Admin,
    replicas: Option<usize>,
    options: &MoveOptions,
) -> Result<Report, Failure> {
    let mut mover = Mover::new(admin, options.max_moves.into(), None);
    let mut survey = Survey::take(admin).await?;
    warn_of_what_stays(&survey);
    loop {
        let moves = Move::all(admin, &survey, plan(&survey, replicas)?).await;
        if options.dry_run {
            return Ok(preview(&moves));
        }
        if moves.is_empty() {
            break;
        }
        mover.run(moves).await?;
        survey = Survey::take(admin).await?;
    }
    let is_displaced = |it: &PartitionInfo| {
        it.leader.is_some_and(|leader| leader != it.replicas[0])
            && it.in_sync.contains(&it.replicas[0])
    };
    let displaced = survey.partitions.into_iter().filter(|(_, it)| is_displaced(it));
    let displaced = Vec::from_iter(displaced.map(|(name, _)| name));
    admin.elect_leaders(Election::Preferred, &displaced).await?;
    Ok(Report::Description(mover.progress.facts(), Vec::new()))
}

/// Cancels every move that is under way, whoever began it.
pub async fn cancel(admin: &Admin) -> Result<Report, Failure> {
    let moving = Vec::from_iter(admin.list_reassignments().await?.into_keys());
    admin.cancel_reassignments(&moving).await?;
    Ok(Report::Description(vec![("cancelled_moves", json!(moving.len()))], Vec::new()))
}

/// Each step plans as if the moves before it were complete.
fn plan(survey: &Survey, replicas: Option<usize>) -> Result<Targets, Failure> {
    let mut targets = survey.targets();
    if let Some(replicas) = replicas {
        let open = survey.nodes.iter().filter(|node| node.running && !node.cordoned).count();
        if open < replicas {
            let text =
                format!("{replicas} replicas need {replicas} nodes, and {open} can take any");
            return Err(Failure::Failed(text));
        }
        let image = survey.image(&targets);
        targets.extend(targets_of(&image, plan_growth(&image, replicas, |_| true)));
    }
    let image = survey.image(&targets);
    targets.extend(targets_of(&image, plan_rebalance(&image)));
    targets.retain(|name, _| survey.partitions[name].leader.is_some());
    Ok(targets)
}

fn warn_of_what_stays(survey: &Survey) {
    for node in survey.nodes.iter().filter(|node| !node.running) {
        complain("warning", format_args!("node {} is not running, and is left out", node.info.id));
    }
    let offline = survey.partitions.iter().filter(|(_, info)| info.leader.is_none());
    if let Some(which) = mention(offline.map(|(name, _)| name)) {
        complain("warning", format_args!("{which} cannot move without a leader"));
    }
}
