//! One run's result, as `--json` writes it and as reports read it.
//!
//! An outcome exists only for a run that passed its check. Units are in the names. Bytes are those
//! of records' keys and values before compression, and a megabyte is 1,000,000 of them. Unless a
//! field says otherwise, it covers the measured window, which leaves out the warm-up.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Raised when a field is removed or changes its meaning. Adding a field does not raise it, so a
/// new field is an `Option` or has a serde default: earlier results must still load.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// [`FORMAT`] at the time of writing.
    pub format: u32,
    /// `--label`, or else the bootstrap address.
    pub label: String,
    /// The workload's name.
    pub name: String,
    /// Every key of the workload as it was run, with its value as `--set` takes it.
    pub workload: BTreeMap<String, String>,
    /// When the measured window began.
    pub started_unix_ms: i64,
    pub measured_seconds: f64,
    /// What was acknowledged.
    pub produced: Traffic,
    /// What was read, summed over the consumers.
    pub consumed: Traffic,
    /// Absent from a run that goes as fast as it can.
    pub pace: Option<Pace>,
    /// From the time a record was due until it was acknowledged.
    pub produce_latency: Latency,
    /// From the time a record was due until a consumer had it. Absent without consumers.
    pub end_to_end_latency: Option<Latency>,
    /// The longest time that a partition had a batch waiting and got no acknowledgement.
    pub longest_gap_ms: f64,
    /// The same for each partition.
    #[serde(default)]
    pub partition_gaps_ms: Vec<f64>,
    /// How many times a batch was sent again.
    pub retries: u64,
    /// One sample a second.
    pub samples: Vec<Sample>,
    /// The generator itself.
    pub generator: Usage,
    /// The processes of `--watch-pid`, summed.
    pub watched: Option<Usage>,
    /// The time that the machine's processors were not idle, summed over them.
    pub machine_busy_cpu_seconds: f64,
    /// From sending CreateTopics until every partition had accepted a write.
    pub creation_seconds: f64,
    /// Present if the workload has `idle` and a process is watched.
    pub idle: Option<Idle>,
    /// Present if the workload has `backlog`. The measured window is then the drain.
    pub backlog: Option<Backlog>,
    /// Present if the workload has several replicas.
    pub replication: Option<Replication>,
    /// Present with `--fault`. The measured window then begins with the fault.
    pub failover: Option<Failover>,
    /// Covers the whole run, with its warm-up.
    pub check: Check,
    /// What a reader must know before trusting the figures, as sentences.
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    pub records: u64,
    pub batches: u64,
    pub bytes: u64,
    pub records_per_second: f64,
    pub batches_per_second: f64,
    pub megabytes_per_second: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pace {
    /// The rate that was asked for.
    pub records_per_second: f64,
    /// False if less than 95% of it was acknowledged within the window.
    pub kept_up: bool,
}

/// A distribution in which each record counts once.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Latency {
    pub records: u64,
    pub mean_ms: f64,
    #[serde(flatten)]
    pub percentiles: Percentiles,
    /// Rising from percentile 0 to 100, with points ever closer towards the tail.
    pub curve: Vec<CurvePoint>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Percentiles {
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub p999_ms: f64,
    pub max_ms: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CurvePoint {
    /// From 0 to 100.
    pub percentile: f64,
    pub ms: f64,
}

/// What was acknowledged and read in about one second.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    /// The sample's end, by the wall clock.
    pub unix_ms: i64,
    /// The sample's end, since the window began.
    pub elapsed_seconds: f64,
    pub produced: Traffic,
    pub consumed: Traffic,
    /// Absent if nothing was acknowledged in this second.
    pub produce_latency: Option<Percentiles>,
    /// Absent if nothing was read in this second.
    pub end_to_end_latency: Option<Percentiles>,
}

/// What processes used, with all their threads.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub user_cpu_seconds: f64,
    pub system_cpu_seconds: f64,
    /// At the end.
    pub resident_bytes: u64,
    /// The most that a sample saw.
    pub peak_resident_bytes: u64,
}

/// The watched processes with no load, for `seconds` before the topic was created and again after.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Idle {
    pub seconds: f64,
    pub before: Usage,
    pub after: Usage,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Backlog {
    /// What the topic held when the drain began.
    pub bytes: u64,
    /// Until every consumer had read that much of every partition.
    pub drain_seconds: f64,
    /// What the consumers read in that time, summed.
    pub drain_megabytes_per_second: f64,
    /// Before the drain, with nobody reading. [`Outcome::produce_latency`] is that during the drain.
    pub calm_produce_latency: Latency,
}

/// Counts of partitions, from the start of the warm-up until the window's end or the fault.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Replication {
    /// Those whose leader or leader epoch changed.
    pub moved_leaders: u32,
    /// Those that were seen with a replica out of sync.
    pub shrunk_in_sync_sets: u32,
}

/// Times run from just before the fault's command was started.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Failover {
    /// Those that the node led.
    pub partitions: u32,
    /// Until another node had acknowledged a write with `acks=all`, to one of them and to all.
    pub first_writable_ms: f64,
    pub all_writable_ms: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Check {
    pub acknowledged_records: u64,
    /// Read at the acknowledged offset and found unchanged, summed over the readers.
    pub verified_records: u64,
    /// The consumers, or 1 if the log was read back afterwards.
    pub readers: u32,
}

/// What `corelog-bench verify --json` writes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Recovery {
    pub format: u32,
    pub partitions: u32,
    /// When a broker first answered.
    pub connected_unix_ms: i64,
    /// When the last partition accepted a write.
    pub writable_unix_ms: i64,
    pub check: Check,
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::Outcome;

    /// Whether `new` has all that `old` has.
    fn keeps(old: &Value, new: &Value) -> bool {
        match (old, new) {
            (Value::Object(old), _) => old.iter().all(|(name, old)| keeps(old, &new[name])),
            (Value::Array(old), _) => old.iter().enumerate().all(|(at, old)| keeps(old, &new[at])),
            _ => old == new,
        }
    }

    /// The file is never to be changed.
    #[test]
    fn a_result_of_the_first_release_loads_and_keeps_every_name() {
        let text = include_str!("../tests/first-result.json");
        let outcome: Outcome = serde_json::from_str(text).unwrap();
        let written = serde_json::to_value(outcome).unwrap();
        assert!(keeps(&serde_json::from_str(text).unwrap(), &written), "{written}");
    }
}
