//! Listing, adding and removing ACLs.

use corelog_wire::acl::{ANY_CODE, MATCH_CODE, Operation, PatternType, Permission, ResourceType};
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};

use super::{Acl, Admin, only};
use crate::cluster::{Target, string};
use crate::limits::MAX_ADMIN_ITEMS;
use crate::{Error, ErrorKind};

/// The versions that have prefixed patterns.
const VERSIONS: std::ops::RangeInclusive<i16> = 1..=i16::MAX;

/// Chooses ACLs. A new one chooses all, and each call narrows it.
#[derive(Clone, Debug)]
#[must_use]
pub struct AclFilter(DeleteAclsFilter);

impl Default for AclFilter {
    fn default() -> AclFilter {
        let any = DeleteAclsFilter::default()
            .with_resource_type_filter(ANY_CODE)
            .with_resource_name_filter(None)
            .with_pattern_type_filter(ANY_CODE)
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(ANY_CODE)
            .with_permission_type(ANY_CODE);
        AclFilter(any)
    }
}

impl AclFilter {
    /// Every ACL.
    pub fn new() -> AclFilter {
        AclFilter::default()
    }

    /// Those for this kind of resource.
    pub fn resource(self, resource: ResourceType) -> AclFilter {
        AclFilter(self.0.with_resource_type_filter(resource as i8))
    }

    /// Those that have this very pattern and name.
    pub fn pattern(self, pattern: PatternType, name: &str) -> AclFilter {
        self.named(pattern as i8, name)
    }

    /// Those that apply to the resource with this name: by its name, a prefix or `*`.
    pub fn applying_to(self, name: &str) -> AclFilter {
        self.named(MATCH_CODE, name)
    }

    /// Those that name this principal, such as `User:ada`.
    pub fn principal(self, principal: &str) -> AclFilter {
        AclFilter(self.0.with_principal_filter(Some(string(principal))))
    }

    /// Those that name this host.
    pub fn host(self, host: &str) -> AclFilter {
        AclFilter(self.0.with_host_filter(Some(string(host))))
    }

    /// Those that name this operation.
    pub fn operation(self, operation: Operation) -> AclFilter {
        AclFilter(self.0.with_operation(operation as i8))
    }

    /// Those that grant, or those that forbid.
    pub fn permission(self, permission: Permission) -> AclFilter {
        AclFilter(self.0.with_permission_type(permission as i8))
    }

    fn named(self, pattern: i8, name: &str) -> AclFilter {
        let filter = self.0.with_pattern_type_filter(pattern);
        AclFilter(filter.with_resource_name_filter(Some(string(name))))
    }
}

impl From<&Acl> for AclFilter {
    /// That ACL alone.
    fn from(acl: &Acl) -> AclFilter {
        let filter = AclFilter::new().resource(acl.resource).pattern(acl.pattern, &acl.name);
        let filter = filter.principal(&acl.principal).host(&acl.host);
        filter.operation(acl.operation).permission(acl.permission)
    }
}

impl Admin {
    /// The ACLs that the filter chooses, sorted.
    pub async fn list_acls(&self, AclFilter(filter): AclFilter) -> Result<Vec<Acl>, Error> {
        let request = DescribeAclsRequest::default()
            .with_resource_type_filter(filter.resource_type_filter)
            .with_resource_name_filter(filter.resource_name_filter)
            .with_pattern_type_filter(filter.pattern_type_filter)
            .with_principal_filter(filter.principal_filter)
            .with_host_filter(filter.host_filter)
            .with_operation(filter.operation)
            .with_permission_type(filter.permission_type);
        self.ask(Target::Controller, VERSIONS, self.cluster.deadline(), request, |told| {
            Error::check(told.error_code, told.error_message.as_deref(), "ACLs")?;
            sorted(told.resources.iter().flat_map(|on| {
                on.acls.iter().map(move |it| {
                    let codes =
                        [on.resource_type, on.pattern_type, it.operation, it.permission_type];
                    acl(codes, [&on.resource_name, &it.principal, &it.host])
                })
            }))
        })
        .await
    }

    /// To add one that is there already is no error. After an error, some may have been added.
    /// Other brokers than the controller may take a moment to apply them.
    pub async fn add_acls(&self, acls: &[Acl]) -> Result<(), Error> {
        let creation = |acl: &Acl| {
            AclCreation::default()
                .with_resource_type(acl.resource as i8)
                .with_resource_pattern_type(acl.pattern as i8)
                .with_resource_name(string(&acl.name))
                .with_principal(string(&acl.principal))
                .with_host(string(&acl.host))
                .with_operation(acl.operation as i8)
                .with_permission_type(acl.permission as i8)
        };
        for acls in acls.chunks(MAX_ADMIN_ITEMS) {
            let request =
                CreateAclsRequest::default().with_creations(acls.iter().map(creation).collect());
            self.ask(Target::Controller, VERSIONS, self.cluster.deadline(), request, |told| {
                told.results.iter().zip(acls).try_for_each(|(told, acl)| {
                    let subject = format_args!("the ACL for {} {:?}", acl.resource, acl.name);
                    Error::check(told.error_code, told.error_message.as_deref(), subject)
                })
            })
            .await?;
        }
        Ok(())
    }

    /// Removes the ACLs that the filter chooses, and returns them, sorted.
    pub async fn remove_acls(&self, filter: AclFilter) -> Result<Vec<Acl>, Error> {
        let request = DeleteAclsRequest::default().with_filters(vec![filter.0]);
        self.ask(Target::Controller, VERSIONS, self.cluster.deadline(), request, |response| {
            let told = only(response.filter_results)?;
            Error::check(told.error_code, told.error_message.as_deref(), "ACLs")?;
            sorted(told.matching_acls.iter().map(|it| {
                Error::check(it.error_code, it.error_message.as_deref(), "ACLs")?;
                let codes = [it.resource_type, it.pattern_type, it.operation, it.permission_type];
                acl(codes, [&it.resource_name, &it.principal, &it.host])
            }))
        })
        .await
    }
}

fn acl(
    [resource, pattern, operation, permission]: [i8; 4],
    texts: [&kafka_protocol::protocol::StrBytes; 3],
) -> Result<Acl, Error> {
    let [name, principal, host] = texts.map(|text| text.to_string());
    let known = || {
        let (resource, pattern) =
            (ResourceType::from_code(resource)?, PatternType::from_code(pattern)?);
        let (operation, permission) =
            (Operation::from_code(operation)?, Permission::from_code(permission)?);
        Some(Acl { resource, pattern, name, principal, host, operation, permission })
    };
    known().ok_or_else(|| {
        Error::new(ErrorKind::Unsupported, "an ACL is of a kind that is newer than this client")
    })
}

fn sorted(acls: impl Iterator<Item = Result<Acl, Error>>) -> Result<Vec<Acl>, Error> {
    let mut acls = acls.collect::<Result<Vec<_>, _>>()?;
    acls.sort();
    Ok(acls)
}
