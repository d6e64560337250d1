//! `corelog transaction`.

use clap::Subcommand;
use corelog_client::TopicPartition;
use corelog_client::admin::TransactionInfo;
use serde_json::json;

use super::failure::Failure;
use super::remote::Remote;
use super::report::{Report, Table};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the transactional ids
    List,
    /// Show a transactional id's producer, and its latest transaction
    Describe { id: String },
    /// Abort a hanging transaction in one partition, without its coordinator
    Abort {
        #[arg(short, long)]
        topic: String,
        #[arg(short, long, value_name = "N")]
        partition: i32,
        /// The offset of the transaction's first record in the partition
        #[arg(long, value_name = "OFFSET")]
        start_offset: i64,
    },
}

impl Command {
    pub async fn run(self, remote: &Remote) -> Result<(), Failure> {
        let admin = remote.connect().await?.admin();
        match self {
            Command::List => {
                let listings = admin.list_transactions().await?;
                let rows = listings
                    .iter()
                    .map(|it| [json!(it.id), json!(it.producer_id), json!(it.state)]);
                remote.print(Table::new(["transactional_id", "producer_id", "state"], rows))
            }
            Command::Describe { id } => {
                remote.print(describe(&admin.describe_transaction(&id).await?))
            }
            Command::Abort { topic, partition, start_offset } => {
                let named = TopicPartition::new(topic.as_str(), partition);
                admin.abort_transaction(&named, start_offset).await?;
                let row = [json!(topic), json!(partition), json!(start_offset), json!("aborted")];
                remote.print(Table::new(["topic", "partition", "start_offset", "status"], [row]))
            }
        }
    }
}

fn describe(info: &TransactionInfo) -> Report {
    let facts = vec![
        ("transactional_id", json!(info.id)),
        ("producer_id", json!(info.producer_id)),
        ("producer_epoch", json!(info.producer_epoch)),
        ("state", json!(info.state)),
        ("timeout_ms", json!(info.timeout.as_millis() as u64)),
        ("started_unix_ms", json!(info.start_time)),
    ];
    let partitions = info.partitions.iter().map(|it| [json!(it.topic()), json!(it.partition())]);
    Report::Description(facts, vec![("partitions", Table::new(["topic", "partition"], partitions))])
}
