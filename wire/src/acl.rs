//! Kafka's access control entries, with the codes that its protocol gives their parts.
//!
//! The SDK re-exports [`Operation`], [`PatternType`], [`Permission`] and [`ResourceType`], so they are
//! public API: their variants, codes and trait implementations must last.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The name of the one resource of the type [`ResourceType::Cluster`].
pub const CLUSTER_NAME: &str = "kafka-cluster";
/// As a literal name it is every resource of a type, and as a host every host.
pub const WILDCARD: &str = "*";
pub const EVERY_USER: &str = "User:*";
/// What a filter has in the place of a code that it leaves open.
pub const ANY_CODE: i8 = 1;
/// The pattern type of a filter for all that applies to one name.
pub const MATCH_CODE: i8 = 2;

// The metadata log stores these by position, so a new variant goes at the end.
macro_rules! coded {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $code:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$doc])* $variant = $code,)*
        }

        impl $name {
            #[doc(hidden)]
            pub const VARIANTS: &[$name] = &[$($name::$variant),*];

            #[doc(hidden)]
            pub fn from_code(code: i8) -> Option<$name> {
                $name::VARIANTS.iter().copied().find(|&it| it as i8 == code)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self, f)
            }
        }

        /// In any letter case, and with or without `-` or `_` between words.
        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<$name, String> {
                find($name::VARIANTS, text)
            }
        }
    };
}

coded! {
    /// The kind of thing that an ACL is about.
    ResourceType {
        /// A topic.
        Topic = 2,
        /// A consumer group.
        Group = 3,
        /// The cluster itself, whose name is `kafka-cluster`.
        Cluster = 4,
        /// A transactional id.
        TransactionalId = 5,
        /// A delegation token.
        DelegationToken = 6,
        /// A user on whose behalf tokens are made.
        User = 7,
    }
}

coded! {
    /// How an ACL's name is compared with a resource's.
    PatternType {
        /// The names are the same, or the ACL's is `*`.
        Literal = 3,
        /// The resource's name begins with the ACL's.
        Prefixed = 4,
    }
}

coded! {
    /// What is done with a resource.
    Operation {
        /// Every operation.
        All = 2,
        /// Fetch from a topic, or be a member of a group. It implies `Describe`.
        Read = 3,
        /// Produce to a topic. It implies `Describe`.
        Write = 4,
        /// Create a topic.
        Create = 5,
        /// Delete a topic, its records, or a group. It implies `Describe`.
        Delete = 6,
        /// Add partitions, or administer the cluster. It implies `Describe`.
        Alter = 7,
        /// See that it exists, and its state.
        Describe = 8,
        /// Do what brokers do among themselves.
        ClusterAction = 9,
        /// Read its settings.
        DescribeConfigs = 10,
        /// Change its settings. It implies `DescribeConfigs`.
        AlterConfigs = 11,
        /// Get a producer id, which `Write` on any topic also allows.
        IdempotentWrite = 12,
        /// Make delegation tokens.
        CreateTokens = 13,
        /// List delegation tokens.
        DescribeTokens = 14,
        /// Take part in two-phase commits.
        TwoPhaseCommit = 15,
    }
}

coded! {
    /// Whether an ACL grants or forbids.
    Permission {
        /// It forbids, whatever other ACLs allow.
        Deny = 2,
        /// It grants.
        Allow = 3,
    }
}

fn find<T: Copy + fmt::Display>(all: &[T], text: &str) -> Result<T, String> {
    let wanted = text.replace(['-', '_'], "");
    let found = all.iter().find(|it| it.to_string().eq_ignore_ascii_case(&wanted));
    found.copied().ok_or_else(|| {
        format!("it must be one of {}", Vec::from_iter(all.iter().map(T::to_string)).join(", "))
    })
}

/// Says that a principal may, or may not, do an operation with some resources.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
    /// Whether it is about the resource of its type that has this name.
    pub fn applies_to(&self, name: &str) -> bool {
        match self.pattern {
            PatternType::Literal => self.name == name || self.name == WILDCARD,
            PatternType::Prefixed => name.starts_with(&self.name),
        }
    }
}
