//! How many bytes a second clients may produce and fetch on each broker.

use std::collections::BTreeMap;

use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::{AlterClientQuotasRequest, DescribeClientQuotasRequest};

use super::{Admin, only};
use crate::Error;
use crate::cluster::{ANY_VERSION, Target, string};

const USER: &str = "user";
const CLIENT_ID: &str = "client-id";

/// Whom a quota is for. The most specific one holds, and a user is more specific than a client id.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct QuotaEntity {
    /// The user, without `User:`.
    pub user: QuotaName,
    /// The client id.
    pub client_id: QuotaName,
}

impl QuotaEntity {
    /// At most one of the two can be [`QuotaName::Shared`].
    pub fn new(user: QuotaName, client_id: QuotaName) -> QuotaEntity {
        QuotaEntity { user, client_id }
    }
}

/// One part of a [`QuotaEntity`].
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum QuotaName {
    /// Every name, and they all share the quota. Only one of the two parts can be this.
    #[default]
    Shared,
    /// Every name that has no quota of its own, each by itself. Kafka calls it the default.
    Each,
    /// This name.
    Named(String),
}

/// What a quota limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Quota {
    /// Bytes produced in a second.
    Produce,
    /// Bytes fetched in a second.
    Fetch,
}

impl Quota {
    fn key(self) -> &'static str {
        match self {
            Quota::Produce => "producer_byte_rate",
            Quota::Fetch => "consumer_byte_rate",
        }
    }
}

impl Admin {
    /// Every quota on bytes.
    pub async fn list_quotas(&self) -> Result<BTreeMap<QuotaEntity, BTreeMap<Quota, u64>>, Error> {
        let request = DescribeClientQuotasRequest::default();
        self.ask(Target::Controller, ANY_VERSION, self.cluster.deadline(), request, |told| {
            Error::check(told.error_code, told.error_message.as_deref(), "quotas")?;
            let entries = told.entries.iter().flatten().map(|entry| {
                let name = |kind: &str| {
                    let part = entry.entity.iter().find(|part| part.entity_type.as_str() == kind);
                    part.map_or(QuotaName::Shared, |part| match &part.entity_name {
                        Some(name) => QuotaName::Named(name.to_string()),
                        None => QuotaName::Each,
                    })
                };
                let rates = [Quota::Produce, Quota::Fetch].into_iter().filter_map(|quota| {
                    let set = entry.values.iter().find(|it| it.key.as_str() == quota.key())?;
                    Some((quota, set.value as u64))
                });
                (
                    QuotaEntity { user: name(USER), client_id: name(CLIENT_ID) },
                    BTreeMap::from_iter(rates),
                )
            });
            Ok(entries.filter(|(_, rates)| !rates.is_empty()).collect())
        })
        .await
    }

    /// Sets a quota, or with `None` removes it.
    pub async fn set_quota(
        &self,
        entity: &QuotaEntity,
        quota: Quota,
        bytes_per_second: Option<u64>,
    ) -> Result<(), Error> {
        let part = |(kind, name): (&str, &QuotaName)| {
            let name = match name {
                QuotaName::Shared => return None,
                QuotaName::Each => None,
                QuotaName::Named(name) => Some(string(name)),
            };
            Some(EntityData::default().with_entity_type(string(kind)).with_entity_name(name))
        };
        let parts =
            [(USER, &entity.user), (CLIENT_ID, &entity.client_id)].into_iter().filter_map(part);
        let change = OpData::default()
            .with_key(string(quota.key()))
            .with_value(bytes_per_second.unwrap_or(0) as f64)
            .with_remove(bytes_per_second.is_none());
        let entry = EntryData::default().with_entity(parts.collect()).with_ops(vec![change]);
        let request = AlterClientQuotasRequest::default().with_entries(vec![entry]);
        self.ask(Target::Controller, ANY_VERSION, self.cluster.deadline(), request, |response| {
            let told = only(response.entries)?;
            Error::check(told.error_code, told.error_message.as_deref(), "the quota")
        })
        .await
    }
}
