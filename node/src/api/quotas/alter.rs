//! AlterClientQuotas, v0 and v1. A quota that would not be enforced is refused.

use std::collections::{BTreeMap, BTreeSet};

use corelog_coordination::limits::MAX_USER_NAME_BYTES;
use corelog_coordination::metadata::Refusal;
use corelog_coordination::metadata::security::{AlterQuotas, Direction, Entity, Part};
use corelog_shard::runtime;
use kafka_protocol::ResponseError::InvalidRequest;
use kafka_protocol::messages::alter_client_quotas_request::{self as request, OpData};
use kafka_protocol::messages::alter_client_quotas_response::{EntityData, EntryData};
use kafka_protocol::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse};
use serde_json::json;

use super::{PART_NAMES, parts};
use crate::api::context::Context;
use crate::api::{code_and_message, in_turns};
use crate::control::Intent;
use crate::security::{Client, audit};

pub async fn handle(
    (context, client): (&Context, &Client),
    _version: i16,
    request: AlterClientQuotasRequest,
) -> AlterClientQuotasResponse {
    let mut seen = BTreeSet::new();
    let asked = Vec::from_iter(request.entries.iter().map(|entry| match entity(&entry.entity)? {
        entity if seen.insert(entity.clone()) => Ok((entity, changes(&entry.ops)?)),
        _ => Err(invalid("The request names this entity twice.")),
    }));
    let intent = Intent::of(request.validate_only);
    let run = async |entries| context.control.decide(AlterQuotas(entries), intent).await;
    let results = in_turns::decide(asked.clone(), run).await;
    let mut response = AlterClientQuotasResponse::default();
    for ((entry, asked), result) in request.entries.into_iter().zip(asked).zip(results) {
        if let (Ok((entity, changes)), Intent::Commit) = (asked, intent) {
            let rates = BTreeMap::from_iter(
                changes.iter().map(|(direction, rate)| (direction.key(), rate)),
            );
            let details = json!({ "entity": BTreeMap::from_iter(parts(&entity)), "rates": rates });
            audit::changed(client, "quota_changed", details, &result);
        }
        response.entries.push(row(entry, result.err()));
        runtime::yield_if_needed().await;
    }
    response
}

pub fn refuse(request: AlterClientQuotasRequest, refusal: Refusal) -> AlterClientQuotasResponse {
    let rows = request.entries.into_iter().map(|entry| row(entry, Some(refusal.clone())));
    AlterClientQuotasResponse::default().with_entries(rows.collect())
}

fn row(asked: request::EntryData, refusal: Option<Refusal>) -> EntryData {
    let part = |it: request::EntityData| {
        EntityData::default().with_entity_type(it.entity_type).with_entity_name(it.entity_name)
    };
    let (error_code, message) = code_and_message(refusal);
    EntryData::default()
        .with_entity(asked.entity.into_iter().map(part).collect())
        .with_error_code(error_code)
        .with_error_message(message)
}

fn entity(asked: &[request::EntityData]) -> Result<Entity, Refusal> {
    let malformed = || invalid("A quota is for a user, a client-id or both.");
    let mut found = [Part::Absent, Part::Absent];
    for part in asked {
        let place = PART_NAMES.iter().position(|kind| *kind == part.entity_type.as_str());
        let place = place.filter(|&place| found[place] == Part::Absent).ok_or_else(malformed)?;
        found[place] = match part.entity_name.as_deref() {
            None => Part::Default,
            Some(name) if name.len() <= MAX_USER_NAME_BYTES => Part::Named(name.to_owned()),
            Some(_) => {
                return Err(invalid(format!("A name has at most {MAX_USER_NAME_BYTES} bytes.")));
            }
        };
    }
    let [user, client_id] = found;
    (!asked.is_empty()).then_some(Entity { user, client_id }).ok_or_else(malformed)
}

fn changes(asked: &[OpData]) -> Result<Vec<(Direction, Option<u64>)>, Refusal> {
    let mut changes = Vec::new();
    for OpData { key, value, remove, .. } in asked {
        let direction = Direction::ALL.into_iter().find(|it| it.key() == key.as_str());
        let direction = direction.ok_or_else(|| {
            invalid("corelog's quotas are producer_byte_rate and consumer_byte_rate.")
        })?;
        if changes.iter().any(|&(earlier, _)| earlier == direction) {
            return Err(invalid("The request names a quota twice."));
        }
        let is_rate = (1.0..=i64::MAX as f64).contains(value) && value.fract() == 0.0;
        if !remove && !is_rate {
            return Err(invalid("A quota must be a whole number above 0."));
        }
        changes.push((direction, (!remove).then_some(*value as u64)));
    }
    Ok(changes)
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(InvalidRequest, message)
}
