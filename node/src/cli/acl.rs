//! `corelog acl`.

use std::collections::BTreeSet;

use clap::{ArgGroup, Args, Subcommand};
use corelog_client::admin::{Acl, AclFilter, Operation, PatternType, Permission, ResourceType};
use corelog_wire::acl::{CLUSTER_NAME, WILDCARD};
use serde_json::json;

use super::failure::Failure;
use super::remote::Remote;
use super::report::Table;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the ACLs: all, or those of some users or that apply to some resources
    List {
        /// A user's name. * finds the ACLs that are for everyone
        #[arg(short, long = "user", value_name = "NAME")]
        users: Vec<String>,
        #[command(flatten)]
        resources: Resources,
    },
    /// Add an ACL for each user, operation, resource and host
    Add(Rules),
    /// Remove the ACLs that `add` makes from the same flags
    Remove(Rules),
}

#[derive(Debug, Args)]
pub struct Resources {
    /// A topic, or * for all
    #[arg(short, long = "topic", value_name = "NAME")]
    topics: Vec<String>,
    /// A consumer group, or * for all
    #[arg(short, long = "group", value_name = "NAME")]
    groups: Vec<String>,
    /// A transactional id, or * for all
    #[arg(long = "transactional-id", value_name = "NAME")]
    transactional_ids: Vec<String>,
    /// The cluster itself
    #[arg(long)]
    cluster: bool,
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("resource").required(true).multiple(true)
    .args(["topics", "groups", "transactional_ids", "cluster"]))]
pub struct Rules {
    /// A user's name, or * for everyone
    #[arg(short, long = "user", value_name = "NAME", required = true)]
    users: Vec<String>,
    /// Such as read, write, create, delete, alter, describe, describe-configs or all
    #[arg(
        short,
        long = "operation",
        value_name = "OPERATION,...",
        value_delimiter = ',',
        required = true
    )]
    operations: Vec<Operation>,
    #[command(flatten)]
    resources: Resources,
    /// Take each name as the beginning of names
    #[arg(long, conflicts_with = "cluster")]
    prefixed: bool,
    /// Only from this IP address or network
    #[arg(long = "host", value_name = "ADDRESS", default_value = WILDCARD)]
    hosts: Vec<String>,
    /// Forbid it, whatever other ACLs allow
    #[arg(long)]
    deny: bool,
}

impl Command {
    pub async fn run(self, remote: &Remote) -> Result<(), Failure> {
        let admin = remote.connect().await?.admin();
        let acls = match self {
            Command::List { users, resources } => {
                let (principals, resources) =
                    (Vec::from_iter(users.iter().map(principal)), resources.all());
                let mut acls = admin.list_acls(AclFilter::new()).await?;
                acls.retain(|acl| {
                    let applies = |&(kind, name): &_| acl.resource == kind && acl.applies_to(name);
                    (principals.is_empty() || principals.contains(&acl.principal))
                        && (resources.is_empty() || resources.iter().any(applies))
                });
                acls
            }
            Command::Add(rules) => {
                let acls = rules.acls();
                admin.add_acls(&acls).await.map(|()| acls)?
            }
            Command::Remove(rules) => {
                let mut removed = Vec::new();
                for acl in rules.acls() {
                    removed.extend(admin.remove_acls((&acl).into()).await?);
                }
                if removed.is_empty() {
                    return Err(Failure::Failed(
                        "there is no such ACL; `acl list` shows them".into(),
                    ));
                }
                removed
            }
        };
        let rows = acls.into_iter().map(|acl| {
            let Acl { resource, pattern, name, principal, host, operation, permission, .. } = acl;
            [
                json!(principal),
                json!(host),
                json!(permission),
                json!(operation),
                json!(resource),
                json!(pattern),
                json!(name),
            ]
        });
        remote.print(Table::new(
            ["principal", "host", "permission", "operation", "resource", "pattern", "name"],
            rows,
        ))
    }
}

impl Resources {
    fn all(&self) -> Vec<(ResourceType, &str)> {
        let named = [
            (ResourceType::Topic, &self.topics),
            (ResourceType::Group, &self.groups),
            (ResourceType::TransactionalId, &self.transactional_ids),
        ];
        let named = named
            .into_iter()
            .flat_map(|(kind, names)| names.iter().map(move |it| (kind, it.as_str())));
        named.chain(self.cluster.then_some((ResourceType::Cluster, CLUSTER_NAME))).collect()
    }
}

impl Rules {
    fn acls(&self) -> Vec<Acl> {
        let pattern = if self.prefixed { PatternType::Prefixed } else { PatternType::Literal };
        let permission = if self.deny { Permission::Deny } else { Permission::Allow };
        let mut acls = BTreeSet::new();
        for (resource, name) in self.resources.all() {
            for (user, host) in
                self.users.iter().flat_map(|user| self.hosts.iter().map(move |it| (user, it)))
            {
                acls.extend(self.operations.iter().map(|&operation| {
                    Acl::new(permission, principal(user), operation, resource, name)
                        .pattern(pattern)
                        .host(host)
                }));
            }
        }
        acls.into_iter().collect()
    }
}

/// Kafka's tools take `User:NAME`, so that is the same user here.
fn principal(user: impl AsRef<str>) -> String {
    let user = user.as_ref();
    format!("User:{}", user.strip_prefix("User:").unwrap_or(user))
}
