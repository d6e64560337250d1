//! What all commands that talk to a cluster share: its address, a runtime, and the form of output.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use corelog_client::admin::Admin;
use corelog_client::internals::properties;
use corelog_client::{Client, Error, ErrorKind, TopicPartition};
use serde_json::json;

use super::failure::{Failure, complain};
use super::report::{Report, Table};
use super::syntax::parse_duration;

#[derive(Debug, Args)]
#[command(next_help_heading = "Common options")]
pub struct Remote {
    /// Brokers to connect to first
    #[arg(short, long, global = true, value_name = "HOST:PORT,...")]
    #[arg(default_value = "127.0.0.1:9092")]
    brokers: String,
    /// Kafka's client.properties, for TLS and a login
    #[arg(long, global = true, value_name = "FILE")]
    command_config: Option<PathBuf>,
    /// How long to keep trying a request or a record, such as 500ms or 2m
    #[arg(long, global = true, value_name = "TIME", value_parser = parse_duration)]
    #[arg(default_value = "30s")]
    pub timeout: Duration,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Remote {
    pub fn run(&self, command: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Failure::Failed(format!("cannot start: {error}")))?;
        let outcome = runtime.block_on(command);
        // A thread may be stuck in a read or a write that nobody waits for any more.
        runtime.shutdown_background();
        outcome
    }

    pub async fn connect(&self) -> Result<Client, Failure> {
        let mut builder = Client::builder(&self.brokers).client_id("corelog-cli");
        if let Some(file) = &self.command_config {
            builder = properties::configure(builder, file).map_err(Failure::Usage)?;
        }
        builder.request_timeout(self.timeout).connect().await.map_err(|error| match error.kind() {
            ErrorKind::InvalidInput => Failure::Usage(error.to_string()),
            _ => error.into(),
        })
    }

    pub fn print(&self, report: impl Into<Report>) -> Result<(), Failure> {
        let report = report.into();
        let text = if self.json { report.into_json() } else { report.into_text() };
        super::report::print(text.as_bytes())
    }

    /// Does `act` for every name, also after one has failed, and prints the status that it returns.
    pub async fn for_each(
        &self,
        noun: &'static str,
        names: &[String],
        act: impl AsyncFn(&str) -> Result<&'static str, Error>,
    ) -> Result<(), Failure> {
        let mut done = Vec::new();
        for name in names {
            match act(name).await {
                Ok(status) => done.push([json!(name), json!(status)]),
                Err(error) => complain("error", error),
            }
        }
        let outcome = if done.len() == names.len() { Ok(()) } else { Err(Failure::Reported) };
        if done.is_empty() && !self.json {
            return outcome;
        }
        outcome.and(self.print(Table::new([noun, "status"], done)))
    }
}

/// The `chosen` partitions of each topic, or all of them if none is chosen. They exist.
pub async fn partitions_of(
    admin: &Admin,
    topics: &[String],
    chosen: &[i32],
) -> Result<Vec<TopicPartition>, Failure> {
    let mut partitions = Vec::new();
    for topic in topics {
        let all = 0..admin.describe_topic(topic).await?.partitions.len() as i32;
        if let Some(missing) = chosen.iter().find(|number| !all.contains(number)) {
            let text = format!("topic {topic:?} has no partition {missing}: it has {}", all.end);
            return Err(Failure::Failed(text));
        }
        let numbers = if chosen.is_empty() { all.collect() } else { chosen.to_vec() };
        partitions.extend(numbers.into_iter().map(|number| TopicPartition::new(&**topic, number)));
    }
    partitions.sort();
    partitions.dedup();
    Ok(partitions)
}
