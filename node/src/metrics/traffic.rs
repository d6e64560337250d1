//! The metrics that add up what all shards have counted.

use std::fmt;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;

use super::Tally;
use super::page::{NO_LABELS, Page};
use super::vitals::{self, Heard, Vitals};

/// These have series from the start, since a rate misses the first step of a new one.
const MAIN_APIS: [ApiKey; 2] = [ApiKey::Produce, ApiKey::Fetch];
const MAIN_ERRORS: [ResponseError; 5] = [
    ResponseError::NotLeaderOrFollower,
    ResponseError::RequestTimedOut,
    ResponseError::NotEnoughReplicas,
    ResponseError::NotEnoughReplicasAfterAppend,
    ResponseError::KafkaStorageError,
];

pub fn write(page: &mut Page, shards: &[Heard]) -> fmt::Result {
    let (tally, syncs) = vitals::totals(shards);
    write_requests(page, &tally)?;
    write_records(page, &tally)?;
    page.histograms(
        "sync_duration_seconds",
        "Synced writes of the journals, one of which every acknowledgement waits for.",
        [(NO_LABELS, syncs)],
    )?;
    let sum = |figure: fn(&Vitals) -> u64| shards.iter().map(|it| figure(&it.vitals)).sum::<u64>();
    let (read, written) = (sum(|it| it.store.read_bytes), sum(|it| it.store.written_bytes));
    page.counter("disk_read_bytes", "Bytes that shards read, other than by splice.", read)?;
    page.counter("disk_written_bytes", "Bytes that shards wrote.", written)?;
    let refusals = tally.disk_full_refusals;
    page.counter("disk_full_refusals", "Produced batches refused for lack of space.", refusals)?;
    let faults = sum(|it| it.store.faults);
    page.counter("storage_faults", "Segments found damaged, and replicas gone offline.", faults)?;
    page.gauge(
        "unloaded_coordinators",
        "Coordinators of groups or transactions that are loading, or cannot load.",
        sum(|it| it.unloaded_coordinators as u64),
    )
}

fn write_requests(page: &mut Page, tally: &Tally) -> fmt::Result {
    let opened = tally.opened_connections;
    page.counter("opened_connections", "Clients' connections that have been opened.", opened)?;
    let used = ApiKey::iter()
        .map(|api| (api, tally.requests(api)))
        .filter(|(api, latencies)| latencies.count() > 0 || MAIN_APIS.contains(api));
    page.histograms(
        "request_duration_seconds",
        "From when a request has been read until its answer is ready to be sent.",
        used.map(|(api, latencies)| ([("api", format!("{api:?}"))], latencies)),
    )?;
    let mut errors = tally.produce_errors();
    for error in MAIN_ERRORS {
        errors.entry(error.code()).or_default();
    }
    let errors = errors.into_iter().filter_map(|(code, count)| {
        Some(([("error", kafka_name(ResponseError::try_from_code(code)?))], count))
    });
    page.counters("produce_errors", "Produced batches that were answered with an error.", errors)
}

fn write_records(page: &mut Page, tally: &Tally) -> fmt::Result {
    page.counter("produced_records", "Records that were acknowledged.", tally.produced_records)?;
    page.counter("produced_bytes", "Their batches' bytes, as stored.", tally.produced_bytes)?;
    let sources = [
        ([("source", "tail_cache")], tally.tail_bytes),
        ([("source", "disk")], tally.disk_bytes),
        ([("source", "splice")], tally.spliced_bytes),
    ];
    page.counters("fetched_bytes", "Bytes of the batches in answers to fetches.", sources)?;
    let (sent, received) = (tally.peer_sent_bytes, tally.peer_received_bytes);
    page.counter("replication_sent_bytes", "Bytes sent on data links to other nodes.", sent)?;
    page.counter("replication_received_bytes", "Bytes received on such links.", received)
}

/// Such as `NOT_ENOUGH_REPLICAS`.
fn kafka_name(error: ResponseError) -> String {
    let mut name = String::new();
    for letter in error.to_string().chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_uppercase());
    }
    name
}
