//! AlterUserScramCredentials, v0. A user's changes are made all together or not at all.

use std::collections::{BTreeMap, BTreeSet};

use corelog_coordination::metadata::Refusal;
use corelog_coordination::metadata::security::{AlterUsers, UserChange};
use corelog_shard::runtime;
use corelog_wire::limits::SCRAM_ITERATIONS;
use corelog_wire::sasl::Mechanism;
use corelog_wire::sasl::scram::{Credential, Hash};
use kafka_protocol::ResponseError::{
    DuplicateResource, UnacceptableCredential, UnsupportedSaslMechanism,
};
use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult as Row;
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest as Request, AlterUserScramCredentialsResponse as Response,
};
use serde_json::{Value, json};

use crate::api::context::Context;
use crate::api::{code_and_message, in_turns};
use crate::limits::MAX_SALT_BYTES;
use crate::security::{Client, audit, decoy_key};

type Changes = Result<Vec<UserChange>, Refusal>;

pub async fn handle(
    (context, client): (&Context, &Client),
    _version: i16,
    request: Request,
) -> Response {
    let deletions =
        request.deletions.iter().map(|it| (&it.name, hash(it.mechanism).map(UserChange::Delete)));
    let upsertions =
        request.upsertions.iter().map(|it| (&it.name, credential(it).map(UserChange::Set)));
    let mut by_user = BTreeMap::<&str, Changes>::new();
    for (name, change) in deletions.chain(upsertions) {
        let earlier = by_user.remove(name.as_str()).unwrap_or(Ok(Vec::new()));
        by_user.insert(name, earlier.and_then(|earlier| add(earlier, change?)));
        runtime::yield_if_needed().await;
    }
    let asked = by_user.iter().map(|(&name, changes)| Ok((name.to_owned(), changes.clone()?)));
    let run = async |changes: Vec<_>| {
        let changes = changes.into_iter().collect();
        context.control.run(AlterUsers { changes, key: decoy_key(), only_if_first: false }).await
    };
    let results = in_turns::decide(asked.collect(), run).await;
    let mut response = Response::default();
    for ((name, changes), result) in by_user.into_iter().zip(results) {
        for change in changes.iter().flatten() {
            let (event, details) = describe(name, change);
            audit::changed(client, event, details, &result);
        }
        response.results.push(row(name, result.err()));
        runtime::yield_if_needed().await;
    }
    response
}

pub fn refuse(request: Request, refusal: Refusal) -> Response {
    let deleted = request.deletions.iter().map(|it| &it.name);
    let names = BTreeSet::from_iter(deleted.chain(request.upsertions.iter().map(|it| &it.name)));
    Response::default()
        .with_results(names.iter().map(|name| row(name, Some(refusal.clone()))).collect())
}

fn row(name: &str, refusal: Option<Refusal>) -> Row {
    let (error_code, message) = code_and_message(refusal);
    Row::default()
        .with_user(name.to_owned().into())
        .with_error_code(error_code)
        .with_error_message(message)
}

fn add(mut changes: Vec<UserChange>, change: UserChange) -> Changes {
    if changes.iter().any(|earlier| hash_of(earlier) == hash_of(&change)) {
        return Err(Refusal::new(DuplicateResource, "The request changes a credential twice."));
    }
    changes.push(change);
    Ok(changes)
}

fn hash_of(change: &UserChange) -> Hash {
    let (UserChange::Set(Credential { hash, .. }) | UserChange::Delete(hash)) = change;
    *hash
}

fn describe(name: &str, change: &UserChange) -> (&'static str, Value) {
    let event =
        if matches!(change, UserChange::Set(_)) { "password_set" } else { "password_removed" };
    (event, json!({ "name": name, "mechanism": Mechanism::Scram(hash_of(change)).name() }))
}

fn hash(code: i8) -> Result<Hash, Refusal> {
    Hash::from_code(code)
        .ok_or_else(|| Refusal::new(UnsupportedSaslMechanism, "Unknown SCRAM mechanism."))
}

fn credential(asked: &ScramCredentialUpsertion) -> Result<Credential, Refusal> {
    let (hash, iterations) = (hash(asked.mechanism)?, asked.iterations as u32);
    let problem = if !SCRAM_ITERATIONS.contains(&iterations) {
        format!(
            "Iterations must be from {} to {}.",
            SCRAM_ITERATIONS.start(),
            SCRAM_ITERATIONS.end()
        )
    } else if !(1..=MAX_SALT_BYTES).contains(&asked.salt.len()) {
        format!("A salt must have from 1 to {MAX_SALT_BYTES} bytes.")
    } else if asked.salted_password.len() != hash.output_bytes() {
        format!("The salted password must have {} bytes.", hash.output_bytes())
    } else {
        return Ok(Credential::new(hash, iterations, asked.salt.to_vec(), &asked.salted_password));
    };
    Err(Refusal::new(UnacceptableCredential, problem))
}
