//! How many bytes a second a user or a client id may produce and fetch on each node.

use imbl::OrdMap;
use kafka_protocol::ResponseError::PolicyViolation;
use serde::{Deserialize, Serialize};

use super::SecurityRecord;
use crate::limits::MAX_QUOTAS;
use crate::metadata::{Command, Decision, Image, Record, Refusal};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quotas(OrdMap<Entity, Rates>);

/// Whom a quota is for. At least one part is present.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Entity {
    pub user: Part,
    pub client_id: Part,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Part {
    /// All names share the quota.
    Absent,
    /// Each name has the quota to itself.
    Default,
    Named(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Direction {
    Produce,
    Fetch,
}

impl Direction {
    pub const ALL: [Direction; 2] = [Direction::Produce, Direction::Fetch];

    /// Kafka's name for the quota.
    pub fn key(self) -> &'static str {
        match self {
            Direction::Produce => "producer_byte_rate",
            Direction::Fetch => "consumer_byte_rate",
        }
    }
}

/// Bytes a second, by direction. None is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rates([Option<u64>; 2]);

impl Rates {
    pub fn get(self, direction: Direction) -> Option<u64> {
        self.0[direction as usize]
    }

    pub(super) fn is_empty(self) -> bool {
        self == Rates::default()
    }
}

impl Quotas {
    pub fn all(&self) -> impl Iterator<Item = (&Entity, Rates)> {
        self.0.iter().map(|(entity, rates)| (entity, *rates))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The most specific quota for a client, in Kafka's order, and its entity.
    pub fn find(&self, direction: Direction, user: &str, client_id: &str) -> Option<(Entity, u64)> {
        let parts = |name: &str| [Part::Named(name.to_owned()), Part::Default, Part::Absent];
        let with_user =
            |user: Part| parts(client_id).map(|client_id| Entity { user: user.clone(), client_id });
        parts(user).into_iter().flat_map(with_user).find_map(|entity| {
            let rate = self.0.get(&entity)?.get(direction)?;
            Some((entity, rate))
        })
    }

    pub(super) fn set(&mut self, entity: Entity, rates: Rates) {
        if rates.is_empty() {
            self.0.remove(&entity);
        } else {
            self.0.insert(entity, rates);
        }
    }
}

/// A rate to set, or with `None` to remove.
type Change = (Direction, Option<u64>);

/// Sets or removes rates. It names an entity once, and the answer has one result for each.
#[derive(Debug, Serialize, Deserialize)]
pub struct AlterQuotas(pub Vec<(Entity, Vec<Change>)>);

impl Command for AlterQuotas {
    type Answer = Vec<Result<(), Refusal>>;

    fn decide(self, image: &Image) -> Decision<Self::Answer> {
        let quotas = &image.security().quotas.0;
        let (mut decision, mut count) = (Decision::only(Vec::new()), quotas.len());
        for (entity, changes) in self.0 {
            let old = quotas.get(&entity).copied().unwrap_or_default();
            let mut new = old;
            changes.into_iter().for_each(|(direction, rate)| new.0[direction as usize] = rate);
            if old.is_empty() && !new.is_empty() {
                if count >= MAX_QUOTAS {
                    let message = format!("A cluster has at most {MAX_QUOTAS} quotas.");
                    decision.answer.push(Err(Refusal::new(PolicyViolation, message)));
                    continue;
                }
                count += 1;
            }
            if new != old {
                decision.records.push(Record::Security(SecurityRecord::QuotaChanged(entity, new)));
            }
            decision.answer.push(Ok(()));
        }
        decision
    }
}
