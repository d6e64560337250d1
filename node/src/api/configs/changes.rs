//! What AlterConfigs and IncrementalAlterConfigs share. Each resource changes wholly or not at all,
//! and when the answer is given every shard serves by the new settings.

use std::collections::{HashMap, HashSet};

use corelog_coordination::metadata::Refusal;
use corelog_wire::acl::Operation::AlterConfigs;
use futures_lite::future::yield_now;
use kafka_protocol::ResponseError::{InvalidConfig, InvalidRequest};

use super::{Resource, nodes};
use crate::api::context::Context;
use crate::control::Intent;
use crate::security::Client;
use crate::settings::{Edit, Operation, Others, TopicEdits};

/// What a request asks of one resource.
pub struct Alteration<'a> {
    pub resource_type: i8,
    pub name: &'a str,
    pub others: Others,
    pub changes: Vec<Change<'a>>,
}

pub struct Change<'a> {
    pub name: &'a str,
    /// `None` if the request's code stands for none.
    pub operation: Option<Operation>,
    pub value: Option<&'a str>,
}

/// Returns why each alteration was refused, if it was.
pub async fn apply(
    context: &Context,
    client: &Client,
    alterations: Vec<Alteration<'_>>,
    intent: Intent,
) -> Vec<Option<Refusal>> {
    let mut mentions = HashMap::<_, usize>::new();
    for alteration in &alterations {
        *mentions.entry((alteration.resource_type, alteration.name)).or_default() += 1;
    }
    let (mut refusals, mut places, mut revisions) = (Vec::new(), Vec::new(), Vec::new());
    for (place, alteration) in alterations.iter().enumerate() {
        let revision = match mentions[&(alteration.resource_type, alteration.name)] {
            1 => revision(context, client, alteration, intent).await,
            _ => Err(invalid("The request names this resource more than once.")),
        };
        refusals.push(revision.as_ref().err().cloned());
        if let Ok(Some(revision)) = revision {
            places.push(place);
            revisions.push(revision);
        }
        yield_now().await;
    }
    let results = context.control.alter_settings(revisions, intent).await;
    for (place, result) in places.into_iter().zip(results) {
        refusals[place] = result.err();
    }
    refusals
}

/// `None` if it is no topic, and has been dealt with.
async fn revision(
    context: &Context,
    client: &Client,
    alteration: &Alteration<'_>,
    intent: Intent,
) -> Result<Option<TopicEdits>, Refusal> {
    let changes = well_formed(&alteration.changes)?;
    super::require(client, AlterConfigs, alteration.resource_type, alteration.name)?;
    match Resource::new(&context.image(), alteration.resource_type, alteration.name)? {
        Resource::Topic => {}
        Resource::Node(node) => {
            nodes::alter(context, node, &changes, alteration.others, intent).await?;
            return Ok(None);
        }
        Resource::EveryNode | Resource::Group => {
            let check = |(name, operation, _)| nodes::check_fixed(name, operation);
            return changes.into_iter().try_for_each(check).map(|()| None);
        }
    }
    let mut edits = Vec::new();
    for (name, operation, value) in changes {
        let edit = Edit::new(name, operation, value);
        edits.extend(edit.map_err(|problem| Refusal::new(InvalidConfig, problem))?);
        // An unknown name costs a search for the nearest.
        yield_now().await;
    }
    Ok(Some(TopicEdits { topic: alteration.name.to_owned(), others: alteration.others, edits }))
}

fn well_formed<'a>(changes: &[Change<'a>]) -> Result<Vec<(&'a str, Operation, &'a str)>, Refusal> {
    let mut names = HashSet::new();
    let check = |change: &Change<'a>| match (change.operation, change.value) {
        _ if !names.insert(change.name) => Err(invalid("A setting is named more than once.")),
        (None, _) => Err(invalid("An operation must be set, delete, append or subtract.")),
        (Some(Operation::Delete), _) => Ok((change.name, Operation::Delete, "")),
        (Some(_), None) => Err(invalid("A value cannot be null.")),
        (Some(operation), Some(value)) => Ok((change.name, operation, value)),
    };
    changes.iter().map(check).collect()
}

pub fn invalid(message: &str) -> Refusal {
    Refusal::new(InvalidRequest, message)
}
