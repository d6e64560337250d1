//! What a run is to do. A [`Workload`] exists only if its keys are in range and agree.

mod keys;

use std::collections::BTreeMap;
use std::time::Duration;

use corelog_wire::compression::Compression;

use crate::failure::Failure;
use crate::limits::*;
use keys::Keys;

macro_rules! built_in {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../workloads/", $name, ".toml")))),*]
    };
}

/// Each name with its file's text.
const BUILT_IN: [(&str, &str); 10] = built_in![
    "bulk",
    "small",
    "keyed",
    "latency",
    "backlog",
    "retention",
    "fanout",
    "partitions",
    "recovery",
    "failover"
];

/// Topic settings under which a broker keeps batches as they were sent, which the check relies on.
const UNCHANGED_BATCHES: [(&str, &str); 3] = [
    ("cleanup.policy", "delete"),
    ("compression.type", "producer"),
    ("message.timestamp.type", "CreateTime"),
];

const CODECS: [(&str, Compression); 5] = [
    ("none", Compression::None),
    ("gzip", Compression::Gzip),
    ("snappy", Compression::Snappy),
    ("lz4", Compression::Lz4),
    ("zstd", Compression::Zstd),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Time(Duration),
    Records(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub name: String,
    pub partitions: usize,
    pub replicas: i16,
    pub topic_settings: BTreeMap<String, String>,
    pub record_bytes: usize,
    pub keyed: bool,
    pub compression: Compression,
    pub producers: usize,
    /// As in the protocol.
    pub acks: i16,
    pub idempotent: bool,
    pub in_flight: usize,
    pub batch_bytes: usize,
    pub request_bytes: usize,
    pub linger: Duration,
    /// `None` is as fast as it goes.
    pub records_per_second: Option<f64>,
    pub consumers: usize,
    pub warm_up: Duration,
    /// A time whenever the rate is fixed.
    pub length: Length,
    pub backlog_records: Option<u64>,
    pub idle: Option<Duration>,
    pub request_timeout: Duration,
    pub timeout: Duration,
    /// Every key with its text, defaults included.
    pub as_run: BTreeMap<String, String>,
}

fn built_in(name: &str) -> Option<(&'static str, &'static str)> {
    BUILT_IN.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name))
}

fn built_in_names() -> String {
    BUILT_IN.map(|(name, _)| name).join(", ")
}

/// A built-in workload's file, or else each one's name with the comment that opens its file.
pub fn show(name: Option<&str>) -> Result<String, Failure> {
    let line = |(name, text): (&str, &str)| {
        format!("{name:<11}{}\n", text.lines().next().unwrap_or_default().trim_start_matches('#'))
    };
    let Some(name) = name else { return Ok(BUILT_IN.map(line).concat()) };
    let unknown = || Failure::fatal(name, format_args!("it is not one of {}", built_in_names()));
    built_in(name).map(|(_, text)| text.to_owned()).ok_or_else(unknown)
}

impl Workload {
    /// `source` is a built-in name or a path. `overrides` are keys and values from the command line.
    pub fn load(source: Option<&str>, overrides: &[(String, String)]) -> Result<Workload, Failure> {
        let mut keys = Keys::load(source)?;
        keys.override_with(overrides)?;
        let mut workload = Workload::read(&mut keys)?;
        workload.refuse_contradictions(&keys)?;
        for (setting, needed) in UNCHANGED_BATCHES {
            let given = workload.topic_settings.insert(setting.into(), needed.into());
            if given.is_some_and(|given| !given.eq_ignore_ascii_case(needed)) {
                let cause = format!("must be {needed}, or the check cannot recognise the batches");
                return Err(keys.wrong(&format!("topic.{setting}"), cause));
            }
        }
        Ok(workload)
    }

    fn read(keys: &mut Keys) -> Result<Workload, Failure> {
        const BOOLEANS: [(&str, bool); 2] = [("true", true), ("false", false)];
        let acks = keys.choice("acks", &[("all", -1), ("-1", -1), ("1", 1)])?;
        keys.default_to("idempotent", &(acks == -1).to_string());
        let record_bytes = keys.size("record_size", MIN_RECORD_BYTES..=MAX_PAYLOAD_BYTES)?;
        let records = |key| -> Result<Option<u64>, Failure> {
            let bytes = keys.has(key).then(|| keys.size(key, 1..=MAX_TOTAL_BYTES)).transpose()?;
            Ok(bytes.map(|bytes| bytes.div_ceil(record_bytes)))
        };
        let (total, backlog_records) = (records("total")?, records("backlog")?);
        let records_per_second = keys.rate("rate", record_bytes)?;
        let length = match (total, records_per_second) {
            (Some(_), _) if keys.has("duration") => {
                return Err(keys.wrong("total", "contradicts duration: give only one of them"));
            }
            (Some(records), None) => Length::Records(records),
            (Some(records), Some(rate)) => Duration::try_from_secs_f64(records as f64 / rate)
                .ok()
                .filter(|time| *time <= MAX_TIME)
                .map(Length::Time)
                .ok_or_else(|| keys.wrong("total", "takes more than a week at this rate"))?,
            (None, _) => {
                keys.default_to("duration", "30s");
                Length::Time(keys.time("duration", MIN_MEASURED_TIME)?)
            }
        };
        Ok(Workload {
            name: keys.text("name").to_owned(),
            partitions: keys.count("partitions", 1..=MAX_PARTITIONS)?,
            replicas: keys.count("replicas", 1..=i16::MAX as u64)? as i16,
            topic_settings: keys.topic_settings(),
            record_bytes: record_bytes as usize,
            keyed: keys.choice("keyed", &BOOLEANS)?,
            compression: keys.choice("compression", &CODECS)?,
            producers: keys.count("producers", 1..=MAX_CLIENTS)?,
            acks,
            idempotent: keys.choice("idempotent", &BOOLEANS)?,
            in_flight: keys.count("in_flight", 1..=MAX_IN_FLIGHT)?,
            batch_bytes: keys.size("batch_size", 1..=MAX_PAYLOAD_BYTES)? as usize,
            request_bytes: keys.size("request_size", 1..=MAX_PAYLOAD_BYTES)? as usize,
            linger: keys.time("linger", Duration::ZERO)?,
            records_per_second,
            consumers: keys.count("consumers", 0..=MAX_CLIENTS)?,
            warm_up: keys.time("warm_up", Duration::ZERO)?,
            length,
            backlog_records,
            idle: keys.has("idle").then(|| keys.time("idle", MIN_MEASURED_TIME)).transpose()?,
            request_timeout: keys.time("request_timeout", MIN_TIMEOUT)?,
            timeout: keys.time("timeout", MIN_TIMEOUT)?,
            as_run: keys.texts(),
        })
    }

    fn refuse_contradictions(&self, keys: &Keys) -> Result<(), Failure> {
        let clients = self.producers + self.consumers;
        let request_bytes = self.request_bytes.max(self.batch_bytes).max(self.record_bytes);
        let has_backlog = self.backlog_records.is_some();
        let rules: [(bool, &str, String); 7] = [
            (self.idempotent && self.acks != -1, "idempotent", "needs acks = \"all\"".into()),
            (
                self.idempotent && self.in_flight as u64 > MAX_IDEMPOTENT_IN_FLIGHT,
                "in_flight",
                format!("can be at most {MAX_IDEMPOTENT_IN_FLIGHT} unless idempotent = false"),
            ),
            (
                has_backlog && self.records_per_second.is_none(),
                "backlog",
                "needs a fixed rate".into(),
            ),
            (has_backlog && self.consumers == 0, "backlog", "needs a consumer".into()),
            (self.linger >= CATCH_UP, "linger", format!("must be under {CATCH_UP:?}")),
            (
                (clients * self.partitions) as u64 > MAX_CLIENTS_TIMES_PARTITIONS,
                "partitions",
                format!("times {clients} clients is more than {MAX_CLIENTS_TIMES_PARTITIONS}"),
            ),
            (
                (self.producers * self.in_flight * request_bytes) as u64 > MAX_IN_FLIGHT_BYTES,
                "producers",
                format!("times in_flight times request_size is over {MAX_IN_FLIGHT_BYTES} bytes"),
            ),
        ];
        let broken = rules.into_iter().find(|(is_broken, ..)| *is_broken);
        broken.map_or(Ok(()), |(_, key, cause)| Err(keys.wrong(key, cause)))
    }
}
