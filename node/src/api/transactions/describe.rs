//! DescribeTransactions, v0. An id that is named twice is answered once.

use std::collections::BTreeSet;
use std::rc::Rc;

use corelog_coordination::transactions::{Answer, Request, Transaction};
use corelog_wire::acl::Operation::Describe;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, TopicName,
};

use crate::security::{Client, Resource};
use crate::server::Shard;
use crate::{coordinators, transactions};

pub async fn handle(
    (shard, client): (&Rc<Shard>, &Client),
    _version: i16,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let mut seen = BTreeSet::new();
    let rows =
        request.transactional_ids.iter().filter(|&id| seen.insert(id)).map(|id| async move {
            let row = match find(shard, client, id).await {
                Ok(transaction) => describe(client, transaction),
                Err(error) => TransactionState::default().with_error_code(error.code()),
            };
            row.with_transactional_id(id.clone())
        });
    DescribeTransactionsResponse::default()
        .with_transaction_states(coordinators::in_order(rows).await)
}

async fn find(shard: &Rc<Shard>, client: &Client, id: &str) -> Result<Transaction, ResponseError> {
    client.check(Describe, Resource::TransactionalId(id))?;
    match transactions::ask(shard, id, Request::Describe(id.into())).await? {
        Answer::Described(transaction) => Ok(transaction),
        other => transactions::mismatched(other),
    }
}

fn describe(client: &Client, it: Transaction) -> TransactionState {
    let topics =
        it.topics.into_values().filter(|(name, _)| client.may(Describe, Resource::Topic(name)));
    let topics = topics.map(|(name, partitions)| {
        TopicData::default()
            .with_topic(TopicName(name.to_string().into()))
            .with_partitions(partitions.into_iter().collect())
    });
    TransactionState::default()
        .with_transaction_state(it.state.name().into())
        .with_transaction_timeout_ms(it.timeout_ms)
        .with_transaction_start_time_ms(it.started_ms)
        .with_producer_id(it.producer.id.0.into())
        .with_producer_epoch(it.producer.epoch)
        .with_topics(topics.collect())
}
