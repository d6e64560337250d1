//! `corelog quota`.

use bytesize::ByteSize;
use clap::{ArgGroup, Args, Subcommand};
use corelog_client::admin::{Quota, QuotaEntity, QuotaName};
use serde_json::{Value, json};

use super::failure::Failure;
use super::remote::Remote;
use super::report::Table;

/// Stands for each name that has no quota of its own.
const EACH: &str = "*";

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the quotas, in bytes a second on each node
    List,
    /// Set quotas
    #[command(group = ArgGroup::new("rate").required(true).multiple(true))]
    Set {
        #[command(flatten)]
        owner: Owner,
        /// Bytes that it may produce in a second on each node, such as 10MB or 512KiB
        #[arg(long, value_name = "BYTES", group = "rate")]
        produce: Option<ByteSize>,
        /// Bytes that it may fetch in a second on each node
        #[arg(long, value_name = "BYTES", group = "rate")]
        fetch: Option<ByteSize>,
    },
    /// Remove both quotas, or the one that is named
    Remove {
        #[command(flatten)]
        owner: Owner,
        /// Only the quota for producing
        #[arg(long)]
        produce: bool,
        /// Only the quota for fetching
        #[arg(long)]
        fetch: bool,
    },
}

#[derive(Debug, Args)]
#[group(required = true, multiple = true)]
pub struct Owner {
    /// A user's name, or * for each user that has no quota of its own
    #[arg(short, long, value_name = "NAME")]
    user: Option<String>,
    /// A client id, or * for each that has no quota of its own
    #[arg(short, long, value_name = "ID")]
    client_id: Option<String>,
}

impl Command {
    pub async fn run(self, remote: &Remote) -> Result<(), Failure> {
        let admin = remote.connect().await?.admin();
        let mut quotas = admin.list_quotas().await?;
        let (owner, rates) = match self {
            Command::List => (None, [None, None]),
            Command::Set { owner, produce, fetch } => (
                Some(owner.entity()),
                [produce, fetch].map(|rate| rate.map(|it| Some(it.as_u64()))),
            ),
            Command::Remove { owner, produce, fetch } => (
                Some(owner.entity()),
                [produce || !fetch, fetch || !produce].map(|it| it.then_some(None)),
            ),
        };
        if let Some(entity) = owner {
            let mut own = quotas.remove(&entity).unwrap_or_default();
            for (quota, rate) in [Quota::Produce, Quota::Fetch].into_iter().zip(rates) {
                let Some(rate) = rate else { continue };
                admin.set_quota(&entity, quota, rate).await?;
                own.remove(&quota);
                own.extend(rate.map(|rate| (quota, rate)));
            }
            quotas = [(entity, own)].into();
        }
        let rows = quotas.iter().map(|(entity, rates)| {
            let rate = |quota| json!(rates.get(&quota));
            [
                shown(&entity.user),
                shown(&entity.client_id),
                rate(Quota::Produce),
                rate(Quota::Fetch),
            ]
        });
        let columns = ["user", "client_id", "produce_bytes_per_second", "fetch_bytes_per_second"];
        remote.print(Table::new(columns, rows))
    }
}

impl Owner {
    fn entity(self) -> QuotaEntity {
        let [user, client_id] = [self.user, self.client_id].map(|name| match name {
            None => QuotaName::Shared,
            Some(name) if name == EACH => QuotaName::Each,
            Some(name) => QuotaName::Named(name),
        });
        QuotaEntity::new(user, client_id)
    }
}

fn shown(name: &QuotaName) -> Value {
    match name {
        QuotaName::Shared => Value::Null,
        QuotaName::Each => json!(EACH),
        QuotaName::Named(name) => json!(name),
    }
}
