//! What one shard counts of its connections, since the start. No other thread touches it.

use std::collections::BTreeMap;
use std::iter;
use std::time::Duration;

use corelog_shard::{Latencies, Source};
use kafka_protocol::messages::ApiKey;

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub opened_connections: u64,
    pub closed_connections: u64,
    /// By API key, up to the highest that has been used.
    requests: Vec<Latencies>,
    pub(super) produced_records: u64,
    pub(super) produced_bytes: u64,
    /// Likewise by error code. The place of 0, which is no error, has those of -1.
    produce_errors: Vec<u64>,
    pub disk_full_refusals: u64,
    pub(super) tail_bytes: u64,
    pub(super) disk_bytes: u64,
    pub(super) spliced_bytes: u64,
    pub peer_sent_bytes: u64,
    pub peer_received_bytes: u64,
}

impl Tally {
    pub fn count_request(&mut self, api: ApiKey, latency: Duration) {
        place(&mut self.requests, api as usize).record(latency);
    }

    /// For the answer to one partition of a produce.
    pub fn count_batch(&mut self, error_code: i16, records: u32, bytes: u32) {
        if error_code == 0 {
            self.produced_records += u64::from(records);
            self.produced_bytes += u64::from(bytes);
        } else {
            *place(&mut self.produce_errors, error_code.max(0) as usize) += 1;
        }
    }

    pub fn count_fetched(&mut self, source: Source, memory_bytes: usize, spliced_bytes: usize) {
        match source {
            Source::Tail => self.tail_bytes += memory_bytes as u64,
            Source::Disk => self.disk_bytes += memory_bytes as u64,
        }
        self.spliced_bytes += spliced_bytes as u64;
    }

    pub(super) fn absorb(&mut self, other: &Tally) {
        for (key, latencies) in other.requests.iter().enumerate() {
            place(&mut self.requests, key).absorb(latencies);
        }
        for (code, count) in other.produce_errors.iter().enumerate() {
            *place(&mut self.produce_errors, code) += count;
        }
        self.opened_connections += other.opened_connections;
        self.closed_connections += other.closed_connections;
        self.produced_records += other.produced_records;
        self.produced_bytes += other.produced_bytes;
        self.disk_full_refusals += other.disk_full_refusals;
        self.tail_bytes += other.tail_bytes;
        self.disk_bytes += other.disk_bytes;
        self.spliced_bytes += other.spliced_bytes;
        self.peer_sent_bytes += other.peer_sent_bytes;
        self.peer_received_bytes += other.peer_received_bytes;
    }

    pub(super) fn connections(&self) -> u64 {
        self.opened_connections - self.closed_connections
    }

    pub(super) fn requests(&self, api: ApiKey) -> Latencies {
        self.requests.get(api as usize).cloned().unwrap_or_default()
    }

    /// By error code: those that have occurred.
    pub(super) fn produce_errors(&self) -> BTreeMap<i16, u64> {
        let codes = iter::once(-1).chain(1..);
        codes.zip(self.produce_errors.iter().copied()).filter(|&(_, count)| count > 0).collect()
    }
}

/// The node chooses the indexes, among Kafka's hundred or so keys and codes.
fn place<T: Default>(all: &mut Vec<T>, index: usize) -> &mut T {
    if index >= all.len() {
        all.resize_with(index + 1, T::default);
    }
    &mut all[index]
}
