//! The ACLs, and what they allow.
//!
//! A decision looks only at the ACLs that are about its resource and its principal, so its cost
//! does not grow with the others.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::ops::Bound::{Included, Unbounded};

use corelog_wire::acl::{
    Acl, CLUSTER_NAME, EVERY_USER, Operation, PatternType, Permission, ResourceType, WILDCARD,
};
use imbl::OrdSet;
use ipnet::IpNet;
use kafka_protocol::ResponseError::{InvalidRequest, PolicyViolation};
use serde::{Deserialize, Serialize};

use super::SecurityRecord;
use crate::limits::{MAX_ACLS, MAX_PRINCIPAL_BYTES, MAX_RESOURCE_NAME_BYTES};
use crate::metadata::{Command, Decision, Image, Record, Refusal};

/// In the order of [`Acl`]'s fields: by resource, and then by principal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Acls(OrdSet<Acl>);

/// Someone whom the ACLs bind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    /// Such as `User:ada`.
    pub principal: String,
    pub host: IpAddr,
    pub unlisted: Unlisted,
}

/// What holds for a resource that no ACL is about: `allow.everyone.if.no.acl.found`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unlisted {
    Closed,
    Open,
}

/// A set, with the bits that Kafka's answers give it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operations(pub i32);

impl Operations {
    pub const ALL: Operations = Operations(-1);

    pub fn of(operations: &[Operation]) -> Operations {
        Operations(operations.iter().fold(0, |bits, &operation| bits | 1 << operation as i32))
    }

    pub fn has(self, operation: Operation) -> bool {
        self.0 & 1 << operation as i32 != 0
    }

    /// What an ACL grants or forbids. Only a grant implies anything.
    fn covered_by(acl: &Acl) -> Operations {
        use Operation::{All, Alter, AlterConfigs, Delete, Describe, DescribeConfigs, Read, Write};
        match (acl.operation, acl.permission) {
            (All, _) => Operations::ALL,
            (Read | Write | Delete | Alter, Permission::Allow) => {
                Operations::of(&[acl.operation, Describe])
            }
            (AlterConfigs, Permission::Allow) => Operations::of(&[AlterConfigs, DescribeConfigs]),
            (operation, _) => Operations::of(&[operation]),
        }
    }
}

impl Subject {
    fn is_at(&self, host: &str) -> bool {
        host == WILDCARD || network(host).is_some_and(|network| network.contains(&self.host))
    }
}

impl Acls {
    pub fn all(&self) -> impl Iterator<Item = &Acl> {
        self.0.iter()
    }

    pub fn allowed(&self, subject: &Subject, resource: ResourceType, name: &str) -> Operations {
        let literals = [name, WILDCARD].map(|name| (PatternType::Literal, name));
        let prefixes = self.prefixes(resource, name).map(|name| (PatternType::Prefixed, name));
        let patterns = Vec::from_iter(literals.into_iter().chain(prefixes));
        let is_listed = |&(pattern, name): &(PatternType, &str)| {
            self.from(&first(resource, pattern, name, "")).next().is_some()
        };
        if subject.unlisted == Unlisted::Open && !patterns.iter().any(is_listed) {
            return Operations::ALL;
        }
        self.verdict(subject, resource, &patterns)
    }

    /// Whether the operation is allowed on at least one resource of the type, existing or not. It
    /// looks at every ACL of the type.
    pub fn allows_any(&self, subject: &Subject, resource: ResourceType, wanted: Operation) -> bool {
        let start = first(resource, PatternType::Literal, "", "");
        let of_type = self.0.range(start..).take_while(|acl| acl.resource == resource);
        let mut grants = of_type.filter(|acl| {
            acl.permission == Permission::Allow
                && Operations::covered_by(acl).has(wanted)
                && [&*subject.principal, EVERY_USER].contains(&&*acl.principal)
        });
        // No resource can have this character, so the name stands for what only the pattern covers.
        let allows = |name: &str| self.allowed(subject, resource, name).has(wanted);
        allows("\0")
            || grants.any(|acl| match acl.pattern {
                PatternType::Prefixed => allows(&format!("{}\0", acl.name)),
                _ => allows(&acl.name),
            })
    }

    fn verdict(
        &self,
        subject: &Subject,
        resource: ResourceType,
        patterns: &[(PatternType, &str)],
    ) -> Operations {
        let (mut allowed, mut denied) = (0, 0);
        for &(pattern, name) in patterns {
            for principal in [&*subject.principal, EVERY_USER] {
                let start = first(resource, pattern, name, principal);
                let own = self.from(&start).take_while(|acl| acl.principal == principal);
                for acl in own.filter(|acl| subject.is_at(&acl.host)) {
                    let is_grant = acl.permission == Permission::Allow;
                    *(if is_grant { &mut allowed } else { &mut denied }) |=
                        Operations::covered_by(acl).0;
                }
            }
        }
        Operations(allowed & !denied)
    }

    /// The ACLs from `start` on that have its pattern.
    fn from<'a>(&'a self, start: &'a Acl) -> impl Iterator<Item = &'a Acl> {
        let later = self.0.range::<_, Acl>((Included(start), Unbounded));
        later.take_while(|acl| {
            (acl.resource, acl.pattern, &acl.name) == (start.resource, start.pattern, &start.name)
        })
    }

    /// The beginnings of `name` that prefixed ACLs have, the longest first. Each step goes to the
    /// last name that sorts no later than what is left, so it skips lengths that nothing has.
    fn prefixes<'a>(
        &'a self,
        resource: ResourceType,
        name: &'a str,
    ) -> impl Iterator<Item = &'a str> {
        let mut left = &name[..name.floor_char_boundary(MAX_RESOURCE_NAME_BYTES)];
        std::iter::from_fn(move || {
            while !left.is_empty() {
                let after = first(resource, PatternType::Prefixed, &format!("{left}\0"), "");
                let last = self.0.get_prev(&after)?;
                if (last.resource, last.pattern) != (resource, PatternType::Prefixed) {
                    return None;
                }
                let shared =
                    left.bytes().zip(last.name.bytes()).take_while(|(a, b)| a == b).count();
                let is_prefix = shared == last.name.len();
                left = &left[..left.floor_char_boundary(shared - usize::from(is_prefix))];
                if is_prefix {
                    return Some(last.name.as_str());
                }
            }
            None
        })
    }

    pub(super) fn add(&mut self, acls: Vec<Acl>) {
        self.0.extend(acls);
    }

    pub(super) fn remove(&mut self, acls: Vec<Acl>) {
        acls.iter().for_each(|acl| drop(self.0.remove(acl)));
    }
}

/// It sorts before every valid ACL that has these parts.
fn first(resource: ResourceType, pattern: PatternType, name: &str, principal: &str) -> Acl {
    let (name, principal, host) = (name.to_owned(), principal.to_owned(), String::new());
    let (operation, permission) = (Operation::All, Permission::Deny);
    Acl { resource, pattern, name, principal, host, operation, permission }
}

fn network(host: &str) -> Option<IpNet> {
    host.parse().map(|ip: IpAddr| ip.to_canonical().into()).or_else(|_| host.parse()).ok()
}

pub fn check_acl(acl: &Acl) -> Result<(), Refusal> {
    let problem = if acl.name.is_empty() || acl.name.len() > MAX_RESOURCE_NAME_BYTES {
        format!("A resource's name must have from 1 to {MAX_RESOURCE_NAME_BYTES} bytes.")
    } else if acl.resource == ResourceType::Cluster && acl.name != CLUSTER_NAME {
        format!("The cluster's name in an ACL is {CLUSTER_NAME}.")
    } else if !acl.principal.contains(':') || acl.principal.len() > MAX_PRINCIPAL_BYTES {
        format!("A principal must be like User:ada, in at most {MAX_PRINCIPAL_BYTES} bytes.")
    } else if acl.host != WILDCARD && network(&acl.host).is_none() {
        // A denial for a host name would never hold.
        "A host must be *, an IP address, or a network such as 10.0.0.0/8.".to_owned()
    } else {
        return Ok(());
    };
    Err(Refusal::new(InvalidRequest, problem))
}

/// Makes all of its changes or none. To add what is there, or remove what is not, is no error.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ChangeAcls {
    pub add: BTreeSet<Acl>,
    pub remove: BTreeSet<Acl>,
}

impl Command for ChangeAcls {
    type Answer = Result<(), Refusal>;

    fn decide(self, image: &Image) -> Decision<Self::Answer> {
        let present = &image.security().acls.0;
        let added = Vec::from_iter(self.add.into_iter().filter(|acl| !present.contains(acl)));
        let removed = Vec::from_iter(self.remove.into_iter().filter(|acl| present.contains(acl)));
        if let Err(refusal) = added.iter().try_for_each(check_acl) {
            return Decision::only(Err(refusal));
        }
        if present.len() + added.len() > MAX_ACLS {
            let message = format!("A cluster has at most {MAX_ACLS} ACLs.");
            return Decision::only(Err(Refusal::new(PolicyViolation, message)));
        }
        let added = (!added.is_empty()).then_some(SecurityRecord::AclsAdded(added));
        let removed = (!removed.is_empty()).then_some(SecurityRecord::AclsRemoved(removed));
        let records = added.into_iter().chain(removed).map(Record::Security).collect();
        Decision { records, answer: Ok(()) }
    }
}
