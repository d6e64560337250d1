//! ListTransactions, v0 to v2: those of this node's coordinators. The list is whole, or there is an
//! error.

use std::collections::BTreeSet;
use std::rc::Rc;

use corelog_coordination::transactions::{Answer, Coordinator, Request, State};
use corelog_shard::runtime;
use corelog_wire::acl::Operation::Describe;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::list_transactions_response::TransactionState;
use kafka_protocol::messages::{
    ListTransactionsRequest, ListTransactionsResponse, TransactionalId,
};
use regex_lite::{Regex, RegexBuilder};

use crate::limits::MAX_ID_PATTERN_BYTES;
use crate::security::{Client, Resource};
use crate::server::Shard;
use crate::{coordinators, transactions};

/// Kafka knows them too, and lists no transaction in them.
const PASSING_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];

pub async fn handle(
    on_shard: (&Rc<Shard>, &Client),
    _version: i16,
    request: ListTransactionsRequest,
) -> ListTransactionsResponse {
    let known = || State::ALL.map(|(_, name)| name).into_iter().chain(PASSING_STATES);
    let unknown =
        request.state_filters.iter().filter(|asked| known().all(|it| it != asked.as_str()));
    match list(on_shard, &request).await {
        Ok(rows) => ListTransactionsResponse::default()
            .with_unknown_state_filters(unknown.cloned().collect())
            .with_transaction_states(rows),
        Err(error) => ListTransactionsResponse::default().with_error_code(error.code()),
    }
}

async fn list(
    (shard, client): (&Rc<Shard>, &Client),
    request: &ListTransactionsRequest,
) -> Result<Vec<TransactionState>, ResponseError> {
    let states = BTreeSet::from_iter(request.state_filters.iter().map(|it| it.as_str()));
    let producers = BTreeSet::from_iter(request.producer_id_filters.iter().map(|it| it.0));
    let pattern = request.transactional_id_pattern.as_deref().filter(|it| !it.is_empty());
    let (pattern, now_ms, mut rows) =
        (pattern.map(compile).transpose()?, runtime::now_ms(), Vec::new());
    for outcome in coordinators::ask_all::<Coordinator>(shard, || Request::List).await {
        let listed = match outcome.flatten() {
            Ok(Answer::Listed(listed)) => listed,
            Ok(other) => transactions::mismatched(other),
            // Clients retry a list only after the other two errors.
            Err(NotCoordinator) => return Err(CoordinatorNotAvailable),
            Err(error) => return Err(error),
        };
        for it in listed {
            if (states.is_empty() || states.contains(it.state.name()))
                && (producers.is_empty() || producers.contains(&it.producer.0))
                && (request.duration_filter < 0 || now_ms - it.started_ms > request.duration_filter)
                && pattern.as_ref().is_none_or(|pattern| pattern.is_match(&it.id))
                && client.may(Describe, Resource::TransactionalId(&it.id))
            {
                let row = TransactionState::default()
                    .with_transactional_id(TransactionalId(it.id.to_string().into()))
                    .with_producer_id(it.producer.0.into());
                rows.push(row.with_transaction_state(it.state.name().into()));
            }
            runtime::yield_if_needed().await;
        }
    }
    Ok(rows)
}

/// It must match a whole id.
fn compile(pattern: &str) -> Result<Regex, ResponseError> {
    let build = |it: &str| RegexBuilder::new(it).size_limit(MAX_ID_PATTERN_BYTES).build();
    if pattern.len() > MAX_ID_PATTERN_BYTES {
        return Err(InvalidRegularExpression);
    }
    build(pattern)
        .and_then(|_| build(&format!("^(?:{pattern})$")))
        .map_err(|_| InvalidRegularExpression)
}
