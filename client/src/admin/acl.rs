//! An ACL as users name it. It is not the one that a node stores, so that either can grow alone.

use corelog_wire::acl::{Operation, PatternType, Permission, ResourceType, WILDCARD};

/// Says that a principal may, or may not, do an operation with some resources.
///
/// ```
/// use corelog_client::admin::{Acl, Operation, PatternType, Permission, ResourceType};
///
/// let acl = Acl::new(Permission::Allow, "User:ada", Operation::Read, ResourceType::Topic, "ada-");
/// assert!(!acl.applies_to("ada-orders"));
/// assert!(acl.pattern(PatternType::Prefixed).applies_to("ada-orders"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Acl {
    /// The kind of the resources.
    pub resource: ResourceType,
    /// How `name` is compared.
    pub pattern: PatternType,
    /// The resource's name, or its beginning.
    pub name: String,
    /// Such as `User:ada`. `User:*` is everyone.
    pub principal: String,
    /// The client's IP address, or `*` for any.
    pub host: String,
    /// What it is about.
    pub operation: Operation,
    /// Whether that is granted or forbidden.
    pub permission: Permission,
}

impl Acl {
    /// For the resource with this very name, or for all with `*`, and from any host.
    pub fn new(
        permission: Permission,
        principal: impl Into<String>,
        operation: Operation,
        resource: ResourceType,
        name: impl Into<String>,
    ) -> Acl {
        let (name, principal, host) = (name.into(), principal.into(), WILDCARD.to_owned());
        let pattern = PatternType::Literal;
        Acl { resource, pattern, name, principal, host, operation, permission }
    }

    /// Sets how the name is compared.
    #[must_use]
    pub fn pattern(self, pattern: PatternType) -> Acl {
        Acl { pattern, ..self }
    }

    /// Narrows it to clients at this address.
    #[must_use]
    pub fn host(self, host: impl Into<String>) -> Acl {
        Acl { host: host.into(), ..self }
    }

    /// Whether it is about the resource of its type that has this name.
    pub fn applies_to(&self, name: &str) -> bool {
        match self.pattern {
            PatternType::Prefixed => name.starts_with(&self.name),
            _ => self.name == name || self.name == WILDCARD,
        }
    }
}
