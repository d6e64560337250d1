//! A transactional producer's requests to coordinators, in Kafka 4's protocol (KIP-890): brokers add
//! partitions and groups to a transaction by themselves, and each end gives a new epoch.
//!
//! Each is retried for up to the request timeout.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use corelog_wire::ProducerId;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, EndTxnRequest, EndTxnResponse,
    InitProducerIdRequest, InitProducerIdResponse, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};

use crate::cluster::{ANY_VERSION, Cluster, Target, string};
use crate::producer::sequencer::Stamp;
use crate::{Error, ErrorKind};

pub const FIRST_PRODUCE_VERSION: i16 = 12;
const OFFSET_COMMIT_VERSION: i16 = 5;
const END_VERSION: i16 = 5;
const FIRST_WITH_FEATURES: i16 = 3;
const FEATURE: &str = "transaction.version";
const FEATURE_LEVEL: i16 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Commit,
    Abort,
}

pub(super) struct Coordinator {
    cluster: Cluster,
    id: String,
}

impl Coordinator {
    pub fn new(cluster: Cluster, id: &str) -> Coordinator {
        Coordinator { cluster, id: id.to_owned() }
    }

    pub async fn check_support(&self) -> Result<(), Error> {
        let request = |_| {
            ApiVersionsRequest::default()
                .with_client_software_name(string(env!("CARGO_PKG_NAME")))
                .with_client_software_version(string(env!("CARGO_PKG_VERSION")))
        };
        let (versions, deadline) = (FIRST_WITH_FEATURES..=i16::MAX, self.cluster.deadline());
        self.cluster.ask(Target::Any, versions, deadline, request, check_served).await
    }

    /// Fences earlier producers. Returns the first stamp of the first transaction.
    pub async fn init(&self, timeout: Duration) -> Result<Stamp, Error> {
        let request = |_| {
            InitProducerIdRequest::default()
                .with_transactional_id(Some(string(&self.id).into()))
                .with_transaction_timeout_ms(timeout.as_millis() as i32)
        };
        let read = |told: InitProducerIdResponse| {
            self.check(told.error_code)?;
            Ok(first_stamp(told.producer_id.0, told.producer_epoch))
        };
        let deadline = self.cluster.deadline();
        self.cluster.ask(Target::Transaction(&self.id), ANY_VERSION, deadline, request, read).await
    }

    /// Sends a consumer's request to its group's coordinator.
    pub async fn add_offsets(
        &self,
        first: Stamp,
        request: TxnOffsetCommitRequest,
    ) -> Result<(), Error> {
        let request = request
            .with_transactional_id(string(&self.id).into())
            .with_producer_id(first.id.0.into())
            .with_producer_epoch(first.epoch);
        let group = request.group_id.as_str();
        let read = |response: TxnOffsetCommitResponse| {
            for topic in &response.topics {
                for told in &topic.partitions {
                    let (name, index) = (topic.name.as_str(), told.partition_index);
                    let subject = format_args!("committing {name}-{index} for group {group:?}");
                    Error::check(told.error_code, None, subject)?;
                }
            }
            Ok(())
        };
        let versions = OFFSET_COMMIT_VERSION..=OFFSET_COMMIT_VERSION;
        let deadline = self.cluster.deadline();
        self.cluster.ask(Target::Group(group), versions, deadline, |_| request.clone(), read).await
    }

    /// Returns the first stamp of the next transaction. `attempts` counts the requests that are sent.
    pub async fn end(
        &self,
        first: Stamp,
        outcome: Outcome,
        attempts: &AtomicU32,
    ) -> Result<Stamp, Error> {
        let request = |_| {
            attempts.fetch_add(1, Ordering::Relaxed);
            EndTxnRequest::default()
                .with_transactional_id(string(&self.id).into())
                .with_producer_id(first.id.0.into())
                .with_producer_epoch(first.epoch)
                .with_committed(outcome == Outcome::Commit)
        };
        let read = |told: EndTxnResponse| {
            self.check(told.error_code)?;
            Ok(first_stamp(told.producer_id.0, told.producer_epoch))
        };
        let (versions, deadline) = (END_VERSION..=END_VERSION, self.cluster.deadline());
        self.cluster.ask(Target::Transaction(&self.id), versions, deadline, request, read).await
    }

    fn check(&self, code: i16) -> Result<(), Error> {
        use ResponseError::*;
        let message = match ResponseError::try_from_code(code) {
            Some(ProducerFenced | InvalidProducerEpoch) => Some("a newer producer has taken it"),
            Some(InvalidProducerIdMapping) => Some("it has expired, or a newer producer has it"),
            Some(InvalidTxnState) => {
                Some("the broker has ended the transaction, as at its timeout")
            }
            Some(InvalidTransactionTimeout) => {
                Some("transaction_timeout must be from 1 ms to transaction.max.timeout.ms")
            }
            _ => None,
        };
        Error::check(code, message, self)
    }
}

impl fmt::Display for Coordinator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "transactional id {:?}", self.id)
    }
}

fn first_stamp(id: i64, epoch: i16) -> Stamp {
    Stamp { id: ProducerId(id), epoch, sequence: 0 }
}

fn check_served(told: ApiVersionsResponse) -> Result<(), Error> {
    Error::check(told.error_code, None, "asking for the broker's features")?;
    let lacks = |what: String| {
        let text = format!("transactions need corelog or Kafka 4: the broker lacks {what}");
        Err(Error::new(ErrorKind::Unsupported, text))
    };
    let needed = [
        (ApiKey::Produce, FIRST_PRODUCE_VERSION),
        (ApiKey::TxnOffsetCommit, OFFSET_COMMIT_VERSION),
        (ApiKey::EndTxn, END_VERSION),
    ];
    for (key, version) in needed {
        let served = told.api_keys.iter().find(|api| api.api_key == key as i16);
        if served.is_none_or(|api| api.max_version < version) {
            return lacks(format!("{key:?} {version}"));
        }
    }
    let feature = told.finalized_features.iter().find(|feature| feature.name.as_str() == FEATURE);
    if feature.is_none_or(|feature| feature.max_version_level < FEATURE_LEVEL) {
        return lacks(format!("the finalized feature {FEATURE} {FEATURE_LEVEL}"));
    }
    Ok(())
}
