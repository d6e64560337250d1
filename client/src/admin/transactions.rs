//! Listing and describing transactions, and aborting one that hangs in a partition.

use std::collections::BTreeMap;
use std::time::Duration;

use corelog_wire::NodeId;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::describe_producers_response::ProducerState;
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::{
    DescribeProducersRequest, DescribeTransactionsRequest, ListTransactionsRequest,
    WriteTxnMarkersRequest,
};
use tokio::time::Instant;

use super::{Admin, only};
use crate::cluster::{ANY_VERSION, Answers, Connection, Target, leader_answer, string, topic_name};
use crate::{Error, ErrorKind, TopicPartition};

/// A transactional id, as it is listed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionListing {
    /// The transactional id.
    pub id: String,
    /// That of its latest transaction, such as `Ongoing`, `CompleteCommit` or `Empty`.
    pub state: String,
    /// The id that its batches carry.
    pub producer_id: i64,
}

/// A transactional id and its latest transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionInfo {
    /// The transactional id.
    pub id: String,
    /// Such as `Ongoing`, `CompleteCommit` or `Empty`.
    pub state: String,
    /// The id that its batches carry.
    pub producer_id: i64,
    /// A producer with an older epoch is fenced.
    pub producer_epoch: i16,
    /// How long a transaction may stay open.
    pub timeout: Duration,
    /// When the transaction began, in milliseconds since 1970.
    pub start_time: Option<i64>,
    /// The partitions in which it has not ended, in order.
    pub partitions: Vec<TopicPartition>,
}

impl Admin {
    /// The transactional ids of every broker, in order.
    pub async fn list_transactions(&self) -> Result<Vec<TransactionListing>, Error> {
        let list = |node: NodeId, deadline: Instant| self.transactions_of(node, deadline);
        self.list_everywhere(list, |listing: &TransactionListing| listing.id.as_str()).await
    }

    /// What the coordinator knows of a transactional id.
    pub async fn describe_transaction(&self, id: &str) -> Result<TransactionInfo, Error> {
        let request =
            DescribeTransactionsRequest::default().with_transactional_ids(vec![string(id).into()]);
        let deadline = self.cluster.deadline();
        self.ask(Target::Transaction(id), ANY_VERSION, deadline, request, |response| {
            let told = only(response.transaction_states)?;
            let is_missing = told.error_code == ResponseError::TransactionalIdNotFound.code();
            let message = is_missing.then_some("it does not exist");
            Error::check(told.error_code, message, format_args!("transactional id {id:?}"))?;
            let mut partitions = Vec::new();
            for topic in &told.topics {
                partitions.extend(TopicPartition::each(&topic.topic, &topic.partitions));
            }
            partitions.sort();
            let start_time = told.transaction_start_time_ms;
            Ok(TransactionInfo {
                id: id.to_owned(),
                state: told.transaction_state.to_string(),
                producer_id: told.producer_id.0,
                producer_epoch: told.producer_epoch,
                timeout: Duration::from_millis(told.transaction_timeout_ms.max(0) as u64),
                start_time: (start_time >= 0).then_some(start_time),
                partitions,
            })
        })
        .await
    }

    /// Aborts the open transaction that starts at this offset, in this partition only.
    ///
    /// It is for a transaction that its coordinator has lost. The coordinator is not told, so a live
    /// one could still commit its other partitions.
    pub async fn abort_transaction(
        &self,
        partition: &TopicPartition,
        start_offset: i64,
    ) -> Result<(), Error> {
        let deadline = self.cluster.deadline();
        let abort = |leader, _| abort_at(leader, partition, start_offset, deadline);
        let asked = vec![(partition.clone(), start_offset)];
        let mut answers = self.cluster.ask_leaders(asked, deadline, abort).await;
        answers.remove(partition).expect("every partition gets an outcome")
    }

    async fn transactions_of(
        &self,
        node: NodeId,
        deadline: Instant,
    ) -> Result<Vec<TransactionListing>, Error> {
        let broker = self.cluster.route(Target::Node(node), deadline).await?;
        let version = broker.version::<ListTransactionsRequest>(ANY_VERSION)?;
        let response = broker.send(version, &ListTransactionsRequest::default(), deadline).await?;
        Error::check(response.error_code, None, format_args!("the transactions of broker {node}"))?;
        let listings = response.transaction_states.iter().map(|told| TransactionListing {
            id: told.transactional_id.to_string(),
            state: told.transaction_state.to_string(),
            producer_id: told.producer_id.0,
        });
        Ok(listings.collect())
    }
}

async fn abort_at(
    leader: Connection,
    partition: &TopicPartition,
    start_offset: i64,
    deadline: Instant,
) -> Result<Answers<()>, Error> {
    let producer = find_producer(&leader, partition, start_offset, deadline).await?;
    let topic = WritableTxnMarkerTopic::default()
        .with_name(topic_name(partition.topic()))
        .with_partition_indexes(vec![partition.partition]);
    let marker = WritableTxnMarker::default()
        .with_producer_id(producer.producer_id)
        .with_producer_epoch(producer.producer_epoch as i16)
        // It is -1 until the producer has a marker in this partition.
        .with_coordinator_epoch(producer.coordinator_epoch.max(0))
        .with_transaction_result(false)
        .with_topics(vec![topic]);
    let request = WriteTxnMarkersRequest::default().with_markers(vec![marker]);
    let version = leader.version::<WriteTxnMarkersRequest>(1..=1)?;
    let response = leader.send(version, &request, deadline).await?;
    let told = only(only(only(response.markers)?.topics)?.partitions)?;
    let answer = leader_answer(partition.topic(), partition.partition, told.error_code, ());
    Ok(Answers::from_iter([answer]))
}

/// The producer whose open transaction starts at this offset.
async fn find_producer(
    leader: &Connection,
    partition: &TopicPartition,
    start_offset: i64,
    deadline: Instant,
) -> Result<ProducerState, Error> {
    let topic = TopicRequest::default()
        .with_name(topic_name(partition.topic()))
        .with_partition_indexes(vec![partition.partition]);
    let request = DescribeProducersRequest::default().with_topics(vec![topic]);
    let version = leader.version::<DescribeProducersRequest>(ANY_VERSION)?;
    let response = leader.send(version, &request, deadline).await?;
    let told = only(only(response.topics)?.partitions)?;
    let (name, index) = (partition.topic(), partition.partition);
    let (_, producers) = leader_answer(name, index, told.error_code, told.active_producers);
    let mut open: BTreeMap<_, _> = (producers?.into_iter())
        .map(|producer| (producer.current_txn_start_offset, producer))
        .filter(|(start, _)| *start >= 0)
        .collect();
    open.remove(&start_offset).ok_or_else(|| {
        let others = match open.is_empty() {
            true => "none is open".to_owned(),
            false => format!("the open ones start at {:?}", Vec::from_iter(open.keys())),
        };
        let text = format!("{partition}: no open transaction starts at {start_offset}; {others}");
        Error::new(ErrorKind::NotFound, text)
    })
}
