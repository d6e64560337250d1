//! A transactional producer's requests, and the calls that carry a transaction through.

use std::collections::HashMap;

use corelog_wire::batch::BatchBuilder;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::*;
use uuid::Uuid;

use super::ResponseError::{
    ConcurrentTransactions, CoordinatorLoadInProgress, TransactionalIdNotFound,
};
use super::{
    Compression, Connection, FOREVER_MS, Group, Topic, error, now_ms, unique_name, wait_until,
};

pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";
pub const TRANSACTION_KEY: i8 = 1;
/// The last version that clients send.
pub const ADD_PARTITIONS_VERSION: i16 = 3;

/// The first versions of [`Protocol::Implicit`].
pub const IMPLICIT_PRODUCE: i16 = 12;
pub const IMPLICIT_OFFSET_COMMIT: i16 = 5;
pub const IMPLICIT_END: i16 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// The client adds each partition before it writes there.
    Explicit,
    /// A write adds its partition, and each transaction has its own epoch.
    Implicit,
}

impl Protocol {
    pub const ALL: [Protocol; 2] = [Protocol::Explicit, Protocol::Implicit];

    pub fn version(self, first_implicit: i16) -> i16 {
        match self {
            Protocol::Explicit => first_implicit - 1,
            Protocol::Implicit => first_implicit,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Commit,
    Abort,
}

/// A producer with a transactional id.
#[derive(Clone)]
pub struct Transactor {
    pub id: TransactionalId,
    pub protocol: Protocol,
    pub producer_id: ProducerId,
    pub epoch: i16,
    pub timeout_ms: i32,
    /// Of all its records.
    pub timestamp: i64,
    /// The next one, by topic and partition.
    pub sequences: HashMap<(Uuid, i32), i32>,
}

impl Transactor {
    pub fn new(id: TransactionalId, protocol: Protocol) -> Transactor {
        Transactor {
            id,
            protocol,
            producer_id: ProducerId(-1),
            epoch: -1,
            timeout_ms: FOREVER_MS,
            timestamp: now_ms(),
            sequences: HashMap::new(),
        }
    }

    pub fn unique(protocol: Protocol) -> Transactor {
        Transactor::new(TransactionalId(unique_name().0), protocol)
    }

    /// Takes the id and epoch of an answer, if that has any.
    pub fn adopt(&mut self, producer_id: ProducerId, epoch: i16) {
        if epoch >= 0 {
            (self.producer_id, self.epoch) = (producer_id, epoch);
            self.sequences.clear();
        }
    }

    /// For versions 1 to 3.
    pub fn find_coordinator(&self) -> FindCoordinatorRequest {
        FindCoordinatorRequest::default().with_key_type(TRANSACTION_KEY).with_key(self.id.0.clone())
    }

    pub fn init(&self) -> InitProducerIdRequest {
        InitProducerIdRequest::default()
            .with_transactional_id(Some(self.id.clone()))
            .with_transaction_timeout_ms(self.timeout_ms)
    }

    pub fn add_partitions(&self, topic: &Topic, partitions: &[i32]) -> AddPartitionsToTxnRequest {
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.to_vec());
        AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id.clone())
            .with_v3_and_below_producer_id(self.producer_id)
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(vec![topic])
    }

    pub fn add_offsets(&self, group: &Group) -> AddOffsetsToTxnRequest {
        AddOffsetsToTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer_id)
            .with_producer_epoch(self.epoch)
            .with_group_id(group.0.clone())
    }

    /// One record for each key. It uses up their sequence numbers.
    pub fn produce(&mut self, topic: &Topic, partition: i32, keys: &[&str]) -> ProduceRequest {
        let sequence = self.sequences.entry((topic.id, partition)).or_default();
        let mut builder = BatchBuilder::new(Compression::None)
            .producer(corelog_wire::ProducerId(self.producer_id.0), self.epoch, *sequence)
            .transactional();
        *sequence += keys.len() as i32;
        for key in keys {
            builder.push(self.timestamp, Some(key.as_bytes()), Some(b"value"), &[]);
        }
        topic.produce([(partition, builder.finish())]).with_transactional_id(Some(self.id.clone()))
    }

    /// From outside the group, for each (partition, offset).
    pub fn commit_offsets(
        &self,
        group: &Group,
        topic: &Topic,
        offsets: &[(i32, i64)],
    ) -> TxnOffsetCommitRequest {
        let partitions = offsets.iter().map(|&(index, offset)| {
            TxnOffsetCommitRequestPartition::default()
                .with_partition_index(index)
                .with_committed_offset(offset)
        });
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect());
        TxnOffsetCommitRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer_id)
            .with_producer_epoch(self.epoch)
            .with_group_id(group.0.clone())
            .with_topics(vec![topic])
    }

    pub fn end(&self, outcome: Outcome) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer_id)
            .with_producer_epoch(self.epoch)
            .with_committed(outcome == Outcome::Commit)
    }

    /// What an operator sends to end a transaction without its coordinator.
    pub fn markers(
        &self,
        topic: &Topic,
        partitions: &[i32],
        outcome: Outcome,
    ) -> WriteTxnMarkersRequest {
        let topic = WritableTxnMarkerTopic::default()
            .with_name(topic.name.clone())
            .with_partition_indexes(partitions.to_vec());
        let marker = WritableTxnMarker::default()
            .with_producer_id(self.producer_id)
            .with_producer_epoch(self.epoch)
            .with_transaction_result(outcome == Outcome::Commit)
            .with_topics(vec![topic]);
        WriteTxnMarkersRequest::default().with_markers(vec![marker])
    }

    pub fn describe(&self) -> DescribeTransactionsRequest {
        DescribeTransactionsRequest::default().with_transactional_ids(vec![self.id.clone()])
    }
}

impl Connection {
    #[track_caller]
    pub fn new_transactor(&mut self, protocol: Protocol) -> Transactor {
        let mut producer = Transactor::unique(protocol);
        self.init_transactor(&mut producer);
        producer
    }

    #[track_caller]
    pub fn await_transaction_coordinator(&mut self, producer: &Transactor) {
        wait_until("the transaction's coordinator is ready", || {
            self.call_in(3, &producer.find_coordinator()).error_code == 0
                && [None, Some(TransactionalIdNotFound)]
                    .contains(&error(self.describe_transaction(producer).error_code))
        });
    }

    #[track_caller]
    pub fn init_transactor(&mut self, producer: &mut Transactor) {
        self.await_transaction_coordinator(producer);
        let mut answer = InitProducerIdResponse::default();
        wait_until("the coordinator is free", || {
            answer = self.call(&producer.init());
            !matches!(
                error(answer.error_code),
                Some(ConcurrentTransactions | CoordinatorLoadInProgress)
            )
        });
        assert_eq!(error(answer.error_code), None);
        producer.adopt(answer.producer_id, answer.producer_epoch);
    }

    /// Adds the partition, unless a write will.
    #[track_caller]
    pub fn add_partition(&mut self, producer: &Transactor, topic: &Topic, partition: i32) {
        if producer.protocol == Protocol::Explicit {
            let request = producer.add_partitions(topic, &[partition]);
            let topics =
                self.call_in(ADD_PARTITIONS_VERSION, &request).results_by_topic_v3_and_below;
            assert_eq!(error(topics[0].results_by_partition[0].partition_error_code), None);
        }
    }

    /// Adds the group, unless a commit will.
    #[track_caller]
    pub fn add_group(&mut self, producer: &Transactor, group: &Group) {
        if producer.protocol == Protocol::Explicit {
            assert_eq!(error(self.call(&producer.add_offsets(group)).error_code), None);
        }
    }

    /// Writes to partition 0 within a transaction, and returns the base offset.
    #[track_caller]
    pub fn append_in(&mut self, producer: &mut Transactor, topic: &Topic, keys: &[&str]) -> i64 {
        self.add_partition(producer, topic, 0);
        let version = producer.protocol.version(IMPLICIT_PRODUCE);
        let response = self.call_in(version, &producer.produce(topic, 0, keys));
        let row = &response.responses[0].partition_responses[0];
        assert_eq!(error(row.error_code), None, "{:?}", row.error_message);
        row.base_offset
    }

    /// Commits an offset of partition 0 within a transaction.
    #[track_caller]
    pub fn commit_in(&mut self, producer: &Transactor, group: &Group, topic: &Topic, offset: i64) {
        self.add_group(producer, group);
        let version = producer.protocol.version(IMPLICIT_OFFSET_COMMIT);
        let response =
            self.call_in(version, &producer.commit_offsets(group, topic, &[(0, offset)]));
        assert_eq!(error(response.topics[0].partitions[0].error_code), None);
    }

    /// Returns once the markers are written.
    #[track_caller]
    pub fn end_transaction(&mut self, producer: &mut Transactor, outcome: Outcome) {
        let answer = self.call_in(producer.protocol.version(IMPLICIT_END), &producer.end(outcome));
        assert_eq!(error(answer.error_code), None);
        producer.adopt(answer.producer_id, answer.producer_epoch);
        self.await_markers(producer);
    }

    #[track_caller]
    pub fn await_markers(&mut self, producer: &Transactor) {
        wait_until("the markers are written", || {
            !self.transaction_state(producer).starts_with("Prepare")
        });
    }

    #[track_caller]
    pub fn describe_transaction(&mut self, producer: &Transactor) -> TransactionState {
        self.call(&producer.describe()).transaction_states.remove(0)
    }

    #[track_caller]
    pub fn transaction_state(&mut self, producer: &Transactor) -> String {
        self.describe_transaction(producer).transaction_state.as_str().to_owned()
    }
}
