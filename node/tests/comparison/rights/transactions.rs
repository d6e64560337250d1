//! The APIs that name a transactional id.

use kafka_protocol::messages::{FindCoordinatorRequest, ListTransactionsRequest};

use super::*;
use crate::scripts::transactions::{protocol_of, started, unknown};
use Operation::*;

pub fn find(api: ApiKey) -> Option<Script> {
    Some(match api {
        ApiKey::AddPartitionsToTxn => add_partitions,
        ApiKey::AddOffsetsToTxn => add_offsets,
        ApiKey::TxnOffsetCommit => commit_offsets,
        ApiKey::EndTxn => end,
        ApiKey::WriteTxnMarkers => write_markers,
        ApiKey::ListTransactions => list,
        ApiKey::DescribeTransactions => describe,
        _ => return None,
    })
}

fn on_id(operation: Operation, producer: &Transactor) -> Right<'_> {
    (operation, ResourceType::TransactionalId, &producer.id)
}

pub fn find_coordinator(s: &mut Session) {
    let producer = unknown(s, "p", Protocol::Explicit);
    let request = match s.version {
        0 => return,
        1..4 => producer.find_coordinator(),
        _ => FindCoordinatorRequest::default()
            .with_key_type(TRANSACTION_KEY)
            .with_coordinator_keys(vec![producer.id.0.clone()]),
    };
    trial(s, "a transactional id", &[on_id(Describe, &producer)], &request);
}

pub fn init_producer_id(s: &mut Session) {
    let producer = unknown(s, "p", Protocol::Explicit);
    trial(s, "a transactional id", &[on_id(Write, &producer)], &producer.init());
}

pub fn produce(s: &mut Session) {
    let (topic, protocol) = (s.topic("transactional", 1, &[]), protocol_of(s, IMPLICIT_PRODUCE));
    let mut producer = started(s, "p", protocol);
    s.client.add_partition(&producer, &topic, 0);
    let request = producer.produce(&topic, 0, &["a"]);
    trial(s, "a transaction", &[on_id(Write, &producer), on_topic(Write, &topic)], &request);
}

fn add_partitions(s: &mut Session) {
    let producer = started(s, "p", Protocol::Explicit);
    for (label, topic) in [("a topic", s.topic("t", 1, &[])), ("no topic", s.missing_topic())] {
        let needs = [on_id(Write, &producer), on_topic(Write, &topic)];
        trial(s, label, &needs, &producer.add_partitions(&topic, &[0]));
    }
}

fn add_offsets(s: &mut Session) {
    let (group, producer) = (Group(s.name("g")), started(s, "p", Protocol::Explicit));
    let needs = [on_id(Write, &producer), on_group(Read, &group)];
    trial(s, "a group", &needs, &producer.add_offsets(&group));
}

fn commit_offsets(s: &mut Session) {
    let (group, topic) = (Group(s.name("g")), s.topic("t", 1, &[]));
    let protocol = protocol_of(s, IMPLICIT_OFFSET_COMMIT);
    let producer = started(s, "p", protocol);
    s.client.add_group(&producer, &group);
    let needs = [on_id(Write, &producer), on_group(Read, &group), on_topic(Read, &topic)];
    trial(s, "a topic", &needs, &producer.commit_offsets(&group, &topic, &[(0, 1)]));
}

fn end(s: &mut Session) {
    let (group, producer) = (Group(s.name("g")), started(s, "p", Protocol::Explicit));
    s.client.add_group(&producer, &group);
    trial(s, "a commit", &[on_id(Write, &producer)], &producer.end(Outcome::Commit));
}

fn write_markers(s: &mut Session) {
    let (topic, mut producer) = (s.topic("t", 1, &[]), started(s, "p", Protocol::Explicit));
    for (label, operation) in [("an operator", Alter), ("a broker", ClusterAction)] {
        s.client.append_in(&mut producer, &topic, &["a"]);
        let request = producer.markers(&topic, &[0], Outcome::Abort);
        trial(s, label, &[on_cluster(operation)], &request);
    }
}

fn list(s: &mut Session) {
    let producer = started(s, "p", Protocol::Explicit);
    trial(s, "its own", &[on_id(Describe, &producer)], &ListTransactionsRequest::default());
}

fn describe(s: &mut Session) {
    let (topic, producer) = (s.topic("t", 1, &[]), started(s, "p", Protocol::Explicit));
    s.client.add_partition(&producer, &topic, 0);
    let needs = [on_id(Describe, &producer), on_topic(Describe, &topic)];
    trial(s, "a transaction", &needs, &producer.describe());
}
