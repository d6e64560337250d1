//! The APIs that list, add and remove ACLs, and the filters that choose them.

pub mod create;
pub mod delete;
pub mod describe;

use corelog_coordination::metadata::Refusal;
use corelog_coordination::metadata::security::ChangeAcls;
use corelog_wire::acl::{
    ANY_CODE, Acl, MATCH_CODE, Operation, PatternType, Permission, ResourceType,
};
use kafka_protocol::ResponseError::{InvalidRequest, SecurityDisabled};
use kafka_protocol::messages::DescribeAclsRequest;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;

use super::context::Context;
use super::in_turns::{self, Results};

/// Each part that is left open matches all.
struct Filter<'a> {
    /// The resource, the pattern, the operation and the permission.
    codes: [i8; 4],
    /// The name, the principal and the host.
    texts: [Option<&'a str>; 3],
}

/// Both APIs have the same fields for it, in types of their own.
macro_rules! filter_from {
    ($($fields:ty),*) => {$(
        impl<'a> From<&'a $fields> for Filter<'a> {
            fn from(asked: &'a $fields) -> Filter<'a> {
                Filter {
                    codes: [
                        asked.resource_type_filter,
                        asked.pattern_type_filter,
                        asked.operation,
                        asked.permission_type,
                    ],
                    texts: [
                        asked.resource_name_filter.as_deref(),
                        asked.principal_filter.as_deref(),
                        asked.host_filter.as_deref(),
                    ],
                }
            }
        }
    )*};
}

filter_from!(DescribeAclsRequest, DeleteAclsFilter);

impl Filter<'_> {
    fn check(&self) -> Result<(), Refusal> {
        let [resource, pattern, operation, permission] = self.codes;
        let is_known = (resource == ANY_CODE || ResourceType::from_code(resource).is_some())
            && ([ANY_CODE, MATCH_CODE].contains(&pattern)
                || PatternType::from_code(pattern).is_some())
            && (operation == ANY_CODE || Operation::from_code(operation).is_some())
            && (permission == ANY_CODE || Permission::from_code(permission).is_some());
        is_known
            .then_some(())
            .ok_or_else(|| Refusal::new(InvalidRequest, "The filter has an unknown code."))
    }

    fn matches(&self, acl: &Acl) -> bool {
        let ([resource, pattern, operation, permission], [name, principal, host]) =
            (self.codes, self.texts);
        let code = |wanted, own| wanted == ANY_CODE || wanted == own;
        let text = |wanted: Option<&str>, own: &str| wanted.is_none_or(|wanted| wanted == own);
        let is_named = match pattern {
            MATCH_CODE => name.is_none_or(|name| acl.applies_to(name)),
            _ => code(pattern, acl.pattern as i8) && text(name, &acl.name),
        };
        is_named
            && code(resource, acl.resource as i8)
            && code(operation, acl.operation as i8)
            && code(permission, acl.permission as i8)
            && text(principal, &acl.principal)
            && text(host, &acl.host)
    }
}

/// An ACL that is stored and not enforced would only mislead.
fn check_enabled(context: &Context) -> Result<(), Refusal> {
    let disabled = || Refusal::new(SecurityDisabled, "This node has no authorizer.class.name.");
    context.settings.access.unlisted.map(drop).ok_or_else(disabled)
}

/// Returns a result for each.
async fn change(
    context: &Context,
    acls: Vec<Result<Acl, Refusal>>,
    command: fn(Vec<Acl>) -> ChangeAcls,
) -> Results {
    let run = async |acls: Vec<Acl>| {
        let count = acls.len();
        Ok(vec![context.control.run(command(acls)).await?; count])
    };
    in_turns::decide(acls, run).await
}
