//! DeleteAcls, v1 to v3. Each filter removes what it matched when the request came.

use corelog_coordination::limits::MAX_ACLS;
use corelog_coordination::metadata::Refusal;
use corelog_coordination::metadata::security::{Acls, ChangeAcls};
use corelog_shard::runtime;
use corelog_wire::acl::Acl;
use kafka_protocol::ResponseError::InvalidRequest;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::delete_acls_response::{
    DeleteAclsFilterResult, DeleteAclsMatchingAcl,
};
use kafka_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};
use serde_json::json;

use super::Filter;
use crate::api::code_and_message;
use crate::api::context::Context;
use crate::limits::MAX_ACL_FILTERS;
use crate::security::{Client, audit};

pub async fn handle(
    (context, client): (&Context, &Client),
    _version: i16,
    request: DeleteAclsRequest,
) -> DeleteAclsResponse {
    if let Err(refusal) = prepare(context, &request).await {
        return refuse(request, refusal);
    }
    let (acls, mut room) = (context.image().security().acls.clone(), MAX_ACLS);
    let mut matches = Vec::new();
    for filter in &request.filters {
        matches.push(find(&acls, filter, &mut room).await);
    }
    let all = matches.iter().flatten().flatten().map(|&acl| Ok(acl.clone())).collect();
    let remove = |acls| ChangeAcls { remove: FromIterator::from_iter(acls), ..Default::default() };
    let mut results = super::change(context, all, remove).await.into_iter();
    let mut response = DeleteAclsResponse::default();
    for matched in matches {
        let mut filter = row(matched.as_ref().err().cloned());
        for (acl, result) in matched.into_iter().flatten().zip(&mut results) {
            audit::changed(client, "acl_removed", json!({ "acl": acl }), &result);
            filter.matching_acls.push(removal(acl, result));
            runtime::yield_if_needed().await;
        }
        response.filter_results.push(filter);
    }
    response
}

pub fn refuse(request: DeleteAclsRequest, refusal: Refusal) -> DeleteAclsResponse {
    DeleteAclsResponse::default()
        .with_filter_results(vec![row(Some(refusal)); request.filters.len()])
}

/// Returns once this node has every ACL that any other has acknowledged.
async fn prepare(context: &Context, request: &DeleteAclsRequest) -> Result<(), Refusal> {
    super::check_enabled(context)?;
    if request.filters.len() > MAX_ACL_FILTERS {
        let message = format!("A request has at most {MAX_ACL_FILTERS} filters.");
        return Err(Refusal::new(InvalidRequest, message));
    }
    context.control.run(ChangeAcls::default()).await?
}

async fn find<'a>(
    acls: &'a Acls,
    asked: &DeleteAclsFilter,
    room: &mut usize,
) -> Result<Vec<&'a Acl>, Refusal> {
    let filter = Filter::from(asked);
    filter.check()?;
    let mut found = Vec::new();
    for acl in acls.all() {
        found.extend(filter.matches(acl).then_some(acl));
        runtime::yield_if_needed().await;
    }
    let full = || Refusal::new(InvalidRequest, "The answer is full. Send fewer filters.");
    *room = room.checked_sub(found.len()).ok_or_else(full)?;
    Ok(found)
}

fn row(refusal: Option<Refusal>) -> DeleteAclsFilterResult {
    let (error_code, message) = code_and_message(refusal);
    DeleteAclsFilterResult::default().with_error_code(error_code).with_error_message(message)
}

fn removal(acl: &Acl, result: Result<(), Refusal>) -> DeleteAclsMatchingAcl {
    let (error_code, message) = code_and_message(result.err());
    DeleteAclsMatchingAcl::default()
        .with_error_code(error_code)
        .with_error_message(message)
        .with_resource_type(acl.resource as i8)
        .with_pattern_type(acl.pattern as i8)
        .with_resource_name(acl.name.clone().into())
        .with_principal(acl.principal.clone().into())
        .with_host(acl.host.clone().into())
        .with_operation(acl.operation as i8)
        .with_permission_type(acl.permission as i8)
}
