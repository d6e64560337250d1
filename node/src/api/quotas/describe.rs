//! DescribeClientQuotas, v0 and v1.

use corelog_coordination::metadata::Refusal;
use corelog_coordination::metadata::security::{Direction, Entity, Rates};
use corelog_shard::runtime;
use kafka_protocol::ResponseError::{InvalidRequest, UnsupportedVersion};
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use super::{PART_NAMES, parts};
use crate::api::context::Context;

const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY: i8 = 2;
/// Kafka's tools ask for these too. There are none.
const ADDRESS: &str = "ip";

pub async fn handle(
    context: &Context,
    _version: i16,
    request: DescribeClientQuotasRequest,
) -> DescribeClientQuotasResponse {
    if let Err(refusal) = check(&request.components) {
        return refuse(refusal);
    }
    let (quotas, mut entries) = (context.image().security().quotas.clone(), Vec::new());
    for (entity, rates) in quotas.all() {
        let has = |asked: &ComponentData| {
            parts(entity).any(|(kind, name)| {
                kind == asked.entity_type.as_str()
                    && (asked.match_type == ANY || name == asked._match.as_deref())
            })
        };
        let has_no_other = parts(entity).count() == request.components.len();
        if request.components.iter().all(has) && (has_no_other || !request.strict) {
            entries.push(entry(entity, rates));
        }
        runtime::yield_if_needed().await;
    }
    DescribeClientQuotasResponse::default().with_entries(Some(entries))
}

pub fn refuse(refusal: Refusal) -> DescribeClientQuotasResponse {
    DescribeClientQuotasResponse::default()
        .with_entries(None)
        .with_error_code(refusal.error.code())
        .with_error_message(Some(refusal.message.into()))
}

fn check(components: &[ComponentData]) -> Result<(), Refusal> {
    for (place, asked) in components.iter().enumerate() {
        let kind = asked.entity_type.as_str();
        if !PART_NAMES.contains(&kind) && kind != ADDRESS {
            let error = if kind.is_empty() { InvalidRequest } else { UnsupportedVersion };
            return Err(Refusal::new(error, "A type of entity must be user or client-id."));
        }
        if components[..place].iter().any(|earlier| earlier.entity_type == asked.entity_type) {
            return Err(Refusal::new(InvalidRequest, "The filter names a type twice."));
        }
        if !matches!((asked.match_type, &asked._match), (EXACT, Some(_)) | (DEFAULT | ANY, None)) {
            return Err(Refusal::new(
                InvalidRequest,
                "An exact match needs a name, and no other has one.",
            ));
        }
    }
    Ok(())
}

fn entry(entity: &Entity, rates: Rates) -> EntryData {
    let part = |(kind, name): (&'static str, Option<&str>)| {
        EntityData::default()
            .with_entity_type(kind.into())
            .with_entity_name(name.map(|it| it.to_owned().into()))
    };
    let value = |direction: Direction| {
        Some(
            ValueData::default()
                .with_key(direction.key().into())
                .with_value(rates.get(direction)? as f64),
        )
    };
    EntryData::default()
        .with_entity(parts(entity).map(part).collect())
        .with_values(Direction::ALL.into_iter().filter_map(value).collect())
}
