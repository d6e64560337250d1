//! CreateAcls, v1 to v3. When it answers, they hold on this node.

use corelog_coordination::metadata::Refusal;
use corelog_coordination::metadata::security::{ChangeAcls, check_acl};
use corelog_shard::runtime;
use corelog_wire::acl::{Acl, Operation, PatternType, Permission, ResourceType};
use kafka_protocol::ResponseError::InvalidRequest;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::{CreateAclsRequest, CreateAclsResponse};
use serde_json::json;

use crate::api::code_and_message;
use crate::api::context::Context;
use crate::security::{Client, audit};

pub async fn handle(
    (context, client): (&Context, &Client),
    _version: i16,
    request: CreateAclsRequest,
) -> CreateAclsResponse {
    if let Err(refusal) = super::check_enabled(context) {
        return refuse(request, refusal);
    }
    let acls = Vec::from_iter(request.creations.iter().map(acl));
    let add = |acls| ChangeAcls { add: FromIterator::from_iter(acls), ..Default::default() };
    let mut response = CreateAclsResponse::default();
    for (result, acl) in super::change(context, acls.clone(), add).await.into_iter().zip(acls) {
        if let Ok(acl) = &acl {
            audit::changed(client, "acl_added", json!({ "acl": acl }), &result);
        }
        response.results.push(row(result.err()));
        runtime::yield_if_needed().await;
    }
    response
}

pub fn refuse(request: CreateAclsRequest, refusal: Refusal) -> CreateAclsResponse {
    CreateAclsResponse::default().with_results(vec![row(Some(refusal)); request.creations.len()])
}

fn row(refusal: Option<Refusal>) -> AclCreationResult {
    let (error_code, message) = code_and_message(refusal);
    AclCreationResult::default().with_error_code(error_code).with_error_message(message)
}

fn acl(asked: &AclCreation) -> Result<Acl, Refusal> {
    let known = || {
        Some(Acl {
            resource: ResourceType::from_code(asked.resource_type)?,
            pattern: PatternType::from_code(asked.resource_pattern_type)?,
            name: asked.resource_name.to_string(),
            principal: asked.principal.to_string(),
            host: asked.host.to_string(),
            operation: Operation::from_code(asked.operation)?,
            permission: Permission::from_code(asked.permission_type)?,
        })
    };
    let vague = "An ACL needs one type of resource, pattern, operation and permission.";
    let acl = known().ok_or_else(|| Refusal::new(InvalidRequest, vague))?;
    check_acl(&acl).map(|()| acl)
}
