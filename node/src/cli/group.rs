//! `corelog group`.

use clap::Subcommand;
use corelog_client::admin::{Admin, MemberInfo};
use serde_json::json;

use super::failure::Failure;
use super::remote::{Remote, partitions_of};
use super::report::{Report, Table};
use super::syntax::{PLACE_HELP, Place};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the groups
    List,
    /// Show a group's members, offsets and lag
    Describe { group: String },
    /// Set the offsets of a group that has no live members
    Seek {
        group: String,
        #[arg(short, long, value_name = "PLACE", value_parser = Place::parse)]
        #[arg(allow_hyphen_values = true, help = format!("The next to read: {PLACE_HELP}"))]
        offset: Place,
        /// These topics [default: wherever the group has an offset]
        #[arg(short, long, value_name = "TOPIC,...", value_delimiter = ',')]
        topics: Vec<String>,
        /// Only these partitions of the topics
        #[arg(short, long, value_name = "N,...", value_delimiter = ',', requires = "topics")]
        partitions: Vec<i32>,
    },
    /// Delete groups that have no live members, with their offsets
    Delete {
        #[arg(required = true, value_name = "GROUP")]
        groups: Vec<String>,
    },
}

impl Command {
    pub async fn run(self, remote: &Remote) -> Result<(), Failure> {
        let admin = remote.connect().await?.admin();
        match self {
            Command::List => {
                let groups = admin.list_groups().await?;
                let rows = (groups.iter())
                    .map(|group| [json!(group.name), json!(group.protocol), json!(group.state)]);
                remote.print(Table::new(["group", "protocol", "state"], rows))
            }
            Command::Describe { group } => remote.print(describe(&admin, &group).await?),
            Command::Seek { group, offset, topics, partitions } => {
                let before = admin.group_offsets(&group).await?;
                let partitions = match topics.is_empty() {
                    true => before.keys().cloned().collect(),
                    false => partitions_of(&admin, &topics, &partitions).await?,
                };
                if partitions.is_empty() {
                    let text = format!("group {group:?} has no offsets; name topics with --topics");
                    return Err(Failure::Failed(text));
                }
                let positions = offset.in_each(partitions, &admin).await?;
                let after = admin.set_group_offsets(&group, positions).await?;
                let rows = after.iter().map(|(moved, offset)| {
                    let previous = json!(before.get(moved));
                    [json!(moved.topic()), json!(moved.partition()), previous, json!(offset)]
                });
                remote.print(Table::new(["topic", "partition", "previous", "committed"], rows))
            }
            Command::Delete { groups } => {
                let delete = async |name: &str| admin.delete_group(name).await.map(|()| "deleted");
                remote.for_each("group", &groups, delete).await
            }
        }
    }
}

async fn describe(admin: &Admin, group: &str) -> Result<Report, Failure> {
    let (info, progress) = tokio::try_join!(admin.describe_group(group), admin.group_lag(group))?;
    let total_lag = progress.iter().filter_map(|progress| progress.lag).reduce(|a, b| a + b);
    let facts = vec![
        ("group", json!(info.name)),
        ("protocol", json!(info.protocol)),
        ("state", json!(info.state)),
        ("assignor", json!(info.assignor)),
        ("total_lag", json!(total_lag)),
    ];
    let partitions = progress.iter().map(|progress| {
        [
            json!(progress.partition.topic()),
            json!(progress.partition.partition()),
            json!(progress.committed),
            json!(progress.end),
            json!(progress.lag),
            json!(progress.member),
        ]
    });
    let members = info.members.iter().map(|member| {
        let MemberInfo { id, instance_id, client_id, host, partitions, .. } = member;
        [json!(id), json!(instance_id), json!(client_id), json!(host), json!(partitions.len())]
    });
    let partition_columns = ["topic", "partition", "committed", "end", "lag", "member"];
    let member_columns = ["member", "instance_id", "client_id", "host", "partitions"];
    let tables = vec![
        ("partitions", Table::new(partition_columns, partitions)),
        ("members", Table::new(member_columns, members)),
    ];
    Ok(Report::Description(facts, tables))
}
