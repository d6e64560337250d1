//! What `run` and `verify` both need around their work: a client, Ctrl-C, and the topic's deletion.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use corelog_client::Client;
use corelog_client::internals::properties;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::Failure;
use crate::limits::CLEAN_UP_AFTER_FAILURE;
use crate::progress::note;
use crate::topic::RunTopic;

#[derive(Args)]
pub struct Brokers {
    /// Brokers, with commas between
    #[arg(short, long = "brokers", value_name = "HOST:PORT,...", default_value = "127.0.0.1:9092")]
    pub bootstrap: String,
    /// Kafka's client.properties, for TLS, a login and the client id
    #[arg(long, value_name = "FILE")]
    pub command_config: Option<PathBuf>,
}

impl Brokers {
    /// One attempt.
    pub async fn connect(&self, request_timeout: Duration) -> Result<Client, Failure> {
        let mut builder = Client::builder(&self.bootstrap).client_id(env!("CARGO_PKG_NAME"));
        if let Some(file) = &self.command_config {
            builder = properties::configure(builder, file).map_err(Failure::Fatal)?;
        }
        Ok(builder.request_timeout(request_timeout).connect().await?)
    }
}

/// SIGINT and SIGTERM.
pub struct Interrupts(Signal, Signal);

impl Interrupts {
    pub fn catch() -> Result<Interrupts, Failure> {
        let catch =
            |kind| signal(kind).map_err(|cause| Failure::fatal("cannot catch signals", cause));
        Ok(Interrupts(catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?))
    }

    /// The result of `work`, unless an interrupt comes first.
    pub async fn unless<T>(
        &mut self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            biased;
            _ = self.0.recv() => Err(Failure::Interrupted),
            _ = self.1.recv() => Err(Failure::Interrupted),
            result = work => result,
        }
    }
}

/// Deletes the topic, or says that it is left. One more interrupt ends the attempt.
pub async fn clean_up(topic: &RunTopic, after: Option<&Failure>, interrupts: &mut Interrupts) {
    let limit = after.map_or(topic.patience.timeout, |_| CLEAN_UP_AFTER_FAILURE);
    let deletion = async {
        let late = |_| Failure::Fatal(format!("no answer in {limit:?}"));
        tokio::time::timeout(limit, topic.delete()).await.map_err(late)?
    };
    if let Err(cause) = interrupts.unless(deletion).await {
        note(&format!("warning: the topic {} may be left behind: {cause}", topic.name));
    }
}
