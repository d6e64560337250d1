//! DescribeAcls, v1 to v3.

use corelog_shard::runtime;
use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};

use super::Filter;
use crate::api::code_and_message;
use crate::api::context::Context;

pub async fn handle(
    context: &Context,
    _version: i16,
    asked: DescribeAclsRequest,
) -> DescribeAclsResponse {
    let filter = Filter::from(&asked);
    let (error_code, message) =
        code_and_message(super::check_enabled(context).and(filter.check()).err());
    let mut response =
        DescribeAclsResponse::default().with_error_code(error_code).with_error_message(message);
    if error_code != 0 {
        return response;
    }
    let (acls, mut last) = (context.image().security().acls.clone(), None);
    for acl in acls.all() {
        runtime::yield_if_needed().await;
        if !filter.matches(acl) {
            continue;
        }
        let pattern = (acl.resource, acl.pattern, &acl.name);
        if last.replace(pattern) != Some(pattern) {
            let resource = DescribeAclsResource::default()
                .with_resource_type(acl.resource as i8)
                .with_pattern_type(acl.pattern as i8)
                .with_resource_name(acl.name.clone().into());
            response.resources.push(resource);
        }
        let row = AclDescription::default()
            .with_principal(acl.principal.clone().into())
            .with_host(acl.host.clone().into())
            .with_operation(acl.operation as i8)
            .with_permission_type(acl.permission as i8);
        response.resources.last_mut().expect("just pushed").acls.push(row);
    }
    response
}
