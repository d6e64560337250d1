//! Listing and describing transactions.

use kafka_protocol::messages::{DescribeTransactionsRequest, ListTransactionsRequest, ProducerId};

use super::started;
use crate::session::Session;
use crate::support::*;

/// Makes an id in each lasting state. The first has an open transaction.
fn all_states(s: &mut Session) -> [Transactor; 4] {
    let topic = s.topic("t", 2, &[]);
    let mut all =
        ["open", "committed", "aborted", "empty"].map(|name| started(s, name, Protocol::Explicit));
    for producer in &all[..3] {
        s.client.add_partition(producer, &topic, 0);
    }
    s.client.add_partition(&all[0], &topic, 1);
    s.client.end_transaction(&mut all[1], Outcome::Commit);
    s.client.end_transaction(&mut all[2], Outcome::Abort);
    all
}

pub fn list(s: &mut Session) {
    let open = all_states(s)[0].producer_id;
    let all = ListTransactionsRequest::default;
    let in_states =
        |states: &[&str]| all().with_state_filters(states.iter().copied().map(text).collect());
    let matching = |pattern: &str| all().with_transactional_id_pattern(Some(text(pattern)));
    for (label, since, request) in [
        ("all", 0, all()),
        ("by state", 0, in_states(&["Ongoing", "CompleteAbort"])),
        ("only unknown states", 0, in_states(&["Asleep", "ongoing"])),
        ("a known and an unknown state", 0, in_states(&["Empty", "Asleep"])),
        ("by producer", 0, all().with_producer_id_filters(vec![open, ProducerId(-5)])),
        ("by both", 0, in_states(&["Empty"]).with_producer_id_filters(vec![open])),
        ("older than an hour", 1, all().with_duration_filter(3_600_000)),
        ("by pattern", 2, matching(".*-(open|empty)")),
        ("a pattern that matches a part", 2, matching("open")),
        ("an empty pattern", 2, matching("")),
        ("a bad pattern", 2, matching("(")),
    ] {
        if s.version >= since {
            s.ask_and_trim(label, &request, |s, answer| {
                answer.transaction_states.retain(|row| s.owns(&row.transactional_id));
            });
        }
    }
}

pub fn describe(s: &mut Session) {
    let ids = all_states(s).map(|producer| producer.id).to_vec();
    let request = DescribeTransactionsRequest::default;
    s.ask("every state", &request().with_transactional_ids(ids));
    let bad = vec![s.name("missing"), text("")];
    s.ask("missing and empty", &request().with_transactional_ids(bad));
    s.ask("none", &request());
}
