//! `corelog cluster`. The commands speak only Kafka's protocol, and keep nothing between runs: what
//! is left to do is worked out from the cluster, so each may be interrupted and run again.

mod decommission;
mod moves;
mod progress;
mod rebalance;
mod status;
mod survey;

use clap::{Args, Subcommand, value_parser};
use corelog_client::admin::{Admin, Election};
use serde_json::json;

use super::failure::Failure;
use super::remote::{Remote, partitions_of};
use super::report::{Report, Table};
use crate::limits::DEFAULT_MOVES_AT_ONCE;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show the cluster's id and its running nodes
    Info,
    /// Show every node, the voters, and the partitions that are short of replicas or moving
    Status,
    /// Succeed only if every partition and the quorum can do without a node
    SafeToStop { node: i32 },
    /// Even out replicas and leaders over the running nodes and their racks
    Rebalance {
        /// Also bring every partition that has fewer up to this many replicas
        #[arg(short, long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
        #[arg(conflicts_with = "cancel")]
        replicas: Option<u16>,
        #[command(flatten)]
        options: MoveOptions,
    },
    /// Move everything off a node, take away its vote, and remove it once it has stopped
    Decommission {
        node: i32,
        /// Do not wait for the node to stop; run the command again when it has
        #[arg(long, conflicts_with_all = ["cancel", "dry_run"])]
        no_wait: bool,
        #[command(flatten)]
        options: MoveOptions,
    },
    /// Change which nodes vote in the metadata quorum
    #[command(subcommand)]
    Voter(VoterCommand),
    /// Have a topic's preferred replicas lead
    Elect {
        topic: String,
        /// Only these partitions
        #[arg(short, long, value_name = "N,...", value_delimiter = ',')]
        partitions: Vec<i32>,
        /// Instead let any running replica lead where none does; acknowledged records may be lost
        #[arg(long)]
        unclean: bool,
    },
}

#[derive(Debug, Subcommand)]
pub enum VoterCommand {
    /// Give a running node a vote
    Add {
        node: i32,
        /// The node's controller listener, which only Kafka needs
        #[arg(long, value_name = "NAME://HOST:PORT")]
        listener: Option<String>,
    },
    /// Take away a node's vote; it stays a broker
    Remove { node: i32 },
}

#[derive(Debug, Args)]
pub struct MoveOptions {
    /// Show the moves, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// How many partitions are copied at once
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    #[arg(default_value_t = DEFAULT_MOVES_AT_ONCE)]
    max_moves: u16,
    /// Call it off: the partitions that are moving go back, and those that have moved stay
    #[arg(long, conflicts_with_all = ["dry_run", "max_moves"])]
    cancel: bool,
}

impl Command {
    pub async fn run(self, remote: &Remote) -> Result<(), Failure> {
        let admin = &remote.connect().await?.admin();
        let report = match self {
            Command::Info => info(admin).await?,
            Command::Status => status::report(admin, remote).await?,
            Command::SafeToStop { node } => return status::safe_to_stop(admin, remote, node).await,
            Command::Rebalance { options, .. } if options.cancel => {
                rebalance::cancel(admin).await?
            }
            Command::Rebalance { replicas, options } => {
                rebalance::run(admin, replicas.map(usize::from), &options).await?
            }
            Command::Decommission { node, options, .. } if options.cancel => {
                decommission::cancel(admin, node).await?
            }
            Command::Decommission { node, options, .. } if options.dry_run => {
                decommission::preview(admin, node).await?
            }
            Command::Decommission { node, no_wait, options } => {
                let mut facts = decommission::empty(admin, node, options.max_moves.into()).await?;
                let status = if decommission::remove_if_stopped(admin, node).await? {
                    "removed"
                } else if no_wait {
                    "may be stopped"
                } else {
                    decommission::remove_once_stopped(admin, node).await.map(|()| "removed")?
                };
                facts.splice(..0, [("node", json!(node)), ("status", json!(status))]);
                Report::Description(facts, Vec::new())
            }
            Command::Voter(command) => change_voters(admin, command).await?,
            Command::Elect { topic, partitions, unclean } => {
                let election = if unclean { Election::Unclean } else { Election::Preferred };
                elect(admin, topic, &partitions, election).await?
            }
        };
        remote.print(report)
    }
}

async fn info(admin: &Admin) -> Result<Report, Failure> {
    let cluster = admin.describe_cluster().await?;
    let facts = vec![("cluster", json!(cluster.id)), ("controller", json!(cluster.controller))];
    let rows = cluster.brokers.iter().map(|broker| {
        [json!(broker.id), json!(broker.host), json!(broker.port), json!(broker.rack)]
    });
    let nodes = Table::new(["node", "host", "port", "rack"], rows);
    Ok(Report::Description(facts, vec![("nodes", nodes)]))
}

async fn change_voters(admin: &Admin, command: VoterCommand) -> Result<Report, Failure> {
    match command {
        VoterCommand::Add { node, listener } => admin.add_voter(node, listener.as_deref()).await?,
        VoterCommand::Remove { node } => admin.remove_voter(node).await?,
    }
    let voters = survey::voters(&admin.describe_quorum().await?);
    Ok(Report::Description(vec![("voters", json!(voters))], Vec::new()))
}

async fn elect(
    admin: &Admin,
    topic: String,
    chosen: &[i32],
    election: Election,
) -> Result<Report, Failure> {
    let partitions = partitions_of(admin, &[topic], chosen).await?;
    admin.elect_leaders(election, &partitions).await?;
    let status = json!(if election == Election::Unclean { "led" } else { "preferred" });
    let rows =
        partitions.iter().map(|it| [json!(it.topic()), json!(it.partition()), status.clone()]);
    Ok(Table::new(["topic", "partition", "status"], rows).into())
}
