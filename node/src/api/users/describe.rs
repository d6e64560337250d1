//! DescribeUserScramCredentials, v0: each user's mechanisms, and nothing secret.

use std::collections::BTreeMap;

use corelog_coordination::metadata::Refusal;
use corelog_shard::runtime;
use corelog_wire::sasl::scram::Credential;
use kafka_protocol::ResponseError::{DuplicateResource, ResourceNotFound};
use kafka_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult as Row,
};
use kafka_protocol::messages::{
    DescribeUserScramCredentialsRequest as Request,
    DescribeUserScramCredentialsResponse as Response,
};

use crate::api::code_and_message;
use crate::api::context::Context;

/// A request that names nobody is for all.
pub async fn handle(context: &Context, _version: i16, request: Request) -> Response {
    let users = context.image().security().users.clone();
    let mut mentions = BTreeMap::<&str, usize>::new();
    request.users.iter().flatten().for_each(|user| *mentions.entry(&user.name).or_default() += 1);
    if mentions.is_empty() {
        mentions.extend(users.all().map(|(name, _)| (name, 1)));
    }
    let mut response = Response::default();
    for (name, count) in mentions {
        response.results.push(row(
            name,
            match users.of(name) {
                _ if count > 1 => {
                    Err(Refusal::new(DuplicateResource, "The request names this user twice."))
                }
                [] => Err(Refusal::new(ResourceNotFound, "The user has no credentials.")),
                credentials => Ok(credentials),
            },
        ));
        runtime::yield_if_needed().await;
    }
    response
}

pub fn refuse(request: Request, refusal: Refusal) -> Response {
    let rows = request.users.iter().flatten().map(|_| row("", Err(refusal.clone())));
    Response::default()
        .with_results(rows.collect())
        .with_error_code(refusal.error.code())
        .with_error_message(Some(refusal.message.into()))
}

fn row(name: &str, found: Result<&[Credential], Refusal>) -> Row {
    let info = |it: &Credential| {
        CredentialInfo::default()
            .with_mechanism(it.hash as i8)
            .with_iterations(it.iterations as i32)
    };
    let infos = found.iter().copied().flatten().map(info).collect();
    let (error_code, message) = code_and_message(found.err());
    Row::default()
        .with_user(name.to_owned().into())
        .with_credential_infos(infos)
        .with_error_code(error_code)
        .with_error_message(message)
}
