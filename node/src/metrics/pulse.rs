//! The few counters that the console plots. Each is counted since the start.

use std::time::Instant;

use corelog_shard::{LATENCY_BOUNDS_SECONDS, Latencies};
use kafka_protocol::messages::ApiKey;
use serde::Serialize;

use super::Node;
use super::vitals::{self, Heard, Watch};
use crate::limits::PULSE_REUSE;

#[derive(Clone, Debug, Serialize)]
pub struct Pulse {
    /// When the shards were asked.
    pub uptime_ms: u64,
    pub produced_records: u64,
    pub produced_bytes: u64,
    pub fetched_bytes: u64,
    pub produce_latency: Buckets,
    pub sync_latency: Buckets,
    pub shards: Vec<ShardPulse>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Buckets {
    pub bounds_seconds: &'static [f64],
    /// Of each bucket alone. The last is for what exceeds every bound.
    pub counts: Vec<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ShardPulse {
    pub cpu: usize,
    pub busy_seconds: f64,
    pub stalls: u64,
    pub connections: u64,
    pub replicas: u64,
    /// If not, its figures are those that it gave last.
    pub is_answering: bool,
}

pub(super) struct Pulser {
    started: Instant,
    watch: Watch,
    /// With the time until which it is given out again.
    last: Option<(Pulse, Instant)>,
}

impl Pulser {
    pub(super) fn new(node: &Node, started: Instant) -> Pulser {
        Pulser { started, watch: Watch::new(node), last: None }
    }

    pub(super) async fn take(&mut self) -> Pulse {
        if let Some((pulse, until)) = &self.last
            && Instant::now() < *until
        {
            return pulse.clone();
        }
        let uptime_ms = self.started.elapsed().as_millis() as u64;
        self.watch.refresh().await;
        let (tally, syncs) = vitals::totals(&self.watch.shards);
        let pulse = Pulse {
            uptime_ms,
            produced_records: tally.produced_records,
            produced_bytes: tally.produced_bytes,
            fetched_bytes: tally.tail_bytes + tally.disk_bytes + tally.spliced_bytes,
            produce_latency: buckets(&tally.requests(ApiKey::Produce)),
            sync_latency: buckets(&syncs),
            shards: self.watch.shards.iter().map(shard_pulse).collect(),
        };
        self.last = Some((pulse.clone(), Instant::now() + PULSE_REUSE));
        pulse
    }
}

fn buckets(latencies: &Latencies) -> Buckets {
    Buckets { bounds_seconds: LATENCY_BOUNDS_SECONDS, counts: latencies.counts.to_vec() }
}

fn shard_pulse(Heard { cpu, is_answering, vitals }: &Heard) -> ShardPulse {
    ShardPulse {
        cpu: *cpu,
        busy_seconds: vitals.busy.as_secs_f64(),
        stalls: vitals.stalls.count,
        connections: vitals.tally.connections(),
        replicas: vitals.store.replicas as u64,
        is_answering: *is_answering,
    }
}
