//! A stretch of time that is measured: its samples, its totals and its HDR log.
//!
//! Rates and CPU cover exactly the window. Latencies also take in what arrives after it has closed.

use std::time::{Duration, UNIX_EPOCH};

use hdrhistogram::Histogram;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use super::meter::Count;
use super::processes::machine_busy_cpu_seconds;
use super::{Gauge, Processes, Tally};
use crate::clock::{Clock, Nanos, ms, seconds};
use crate::failure::Failure;
use crate::outcome::{CurvePoint, Latency, Outcome, Percentiles, Sample, Traffic};

const POINTS_PER_HALVING: u32 = 5;

pub struct Window {
    clock: Clock,
    pub start: Nanos,
    pub sampled_until: Nanos,
    record_bytes: u64,
    total: Tally,
    generator: Gauge,
    watched: Option<Gauge>,
    machine_at_start: f64,
    /// Filled in as the figures become known.
    outcome: Outcome,
    hdr_log: Vec<u8>,
}

pub struct Measured {
    pub outcome: Outcome,
    pub hdr_log: Vec<u8>,
    pub unsent_records: u64,
}

impl Window {
    pub fn open(
        clock: Clock,
        start: Nanos,
        record_bytes: usize,
        watched: &Processes,
    ) -> Result<Window, Failure> {
        let started_unix_ms = clock.unix_ms(start);
        let origin = UNIX_EPOCH + Duration::from_millis(started_unix_ms as u64);
        let mut hdr_log = Vec::new();
        let mut head = IntervalLogWriterBuilder::new();
        (head.with_start_time(origin).with_base_time(origin))
            .begin_log_with(&mut hdr_log, &mut V2DeflateSerializer::new())
            .expect("memory can be written to");
        Ok(Window {
            clock,
            start,
            sampled_until: start,
            record_bytes: record_bytes as u64,
            total: Tally::default(),
            generator: Processes(vec![std::process::id()]).gauge()?,
            watched: (!watched.0.is_empty()).then(|| watched.gauge()).transpose()?,
            machine_at_start: machine_busy_cpu_seconds()?,
            outcome: Outcome { started_unix_ms, ..Outcome::default() },
            hdr_log,
        })
    }

    /// `tally` covers the time from the last sample until `now`.
    pub fn sample(&mut self, tally: Tally, now: Nanos) -> Result<Sample, Failure> {
        let outcome = &mut self.outcome;
        outcome.generator = self.generator.read()?;
        outcome.watched = self.watched.as_mut().map(Gauge::read).transpose()?;
        outcome.machine_busy_cpu_seconds = machine_busy_cpu_seconds()? - self.machine_at_start;
        outcome.measured_seconds = seconds(now - self.start);
        let span = seconds(now - self.sampled_until);
        let sample = Sample {
            unix_ms: self.clock.unix_ms(now),
            elapsed_seconds: outcome.measured_seconds,
            produced: self.traffic(tally.produced, span),
            consumed: self.traffic(tally.consumed, span),
            produce_latency: percentiles(&tally.produce_latency),
            end_to_end_latency: percentiles(&tally.end_to_end_latency),
        };
        self.outcome.samples.push(sample);
        for (sum, count) in
            [(&mut self.total.produced, tally.produced), (&mut self.total.consumed, tally.consumed)]
        {
            sum.records += count.records;
            sum.batches += count.batches;
        }
        self.add_latencies(&tally, now);
        Ok(sample)
    }

    fn add_latencies(&mut self, tally: &Tally, now: Nanos) {
        let total = &mut self.total;
        total.produce_latency += &tally.produce_latency;
        total.end_to_end_latency += &tally.end_to_end_latency;
        total.retries += tally.retries;
        total.unsent_records += tally.unsent_records;

        let mut serializer = V2DeflateSerializer::new();
        let mut log = IntervalLogWriterBuilder::new()
            .begin_log_with(&mut self.hdr_log, &mut serializer)
            .expect("memory can be written to");
        let start = Duration::from_nanos(self.sampled_until - self.start);
        let span = Duration::from_nanos(now - self.sampled_until);
        for (tag, histogram) in
            [("produce", &tally.produce_latency), ("end-to-end", &tally.end_to_end_latency)]
        {
            log.write_histogram(histogram, start, span, Tag::new(tag))
                .expect("memory can be written to");
        }
        self.sampled_until = now;
    }

    /// The window ended with its last sample. `late` is what has arrived since.
    pub fn finish(mut self, late: Tally, gaps: &[Nanos], now: Nanos) -> Measured {
        self.add_latencies(&late, now);
        let (total, span) = (&self.total, self.outcome.measured_seconds);
        let outcome = Outcome {
            produced: self.traffic(total.produced, span),
            consumed: self.traffic(total.consumed, span),
            produce_latency: latency(&total.produce_latency).unwrap_or_default(),
            end_to_end_latency: latency(&total.end_to_end_latency),
            longest_gap_ms: ms(gaps.iter().copied().max().unwrap_or(0)),
            partition_gaps_ms: gaps.iter().copied().map(ms).collect(),
            retries: total.retries,
            ..self.outcome
        };
        Measured { outcome, hdr_log: self.hdr_log, unsent_records: total.unsent_records }
    }

    fn traffic(&self, Count { records, batches }: Count, seconds: f64) -> Traffic {
        let bytes = records * self.record_bytes;
        Traffic {
            records,
            batches,
            bytes,
            records_per_second: records as f64 / seconds,
            batches_per_second: batches as f64 / seconds,
            megabytes_per_second: bytes as f64 / 1e6 / seconds,
        }
    }
}

fn percentiles(histogram: &Histogram<u64>) -> Option<Percentiles> {
    let at = |quantile| ms(histogram.value_at_quantile(quantile));
    (!histogram.is_empty()).then(|| Percentiles {
        p50_ms: at(0.5),
        p99_ms: at(0.99),
        p999_ms: at(0.999),
        max_ms: at(1.0),
    })
}

fn latency(histogram: &Histogram<u64>) -> Option<Latency> {
    let curve = histogram.iter_quantiles(POINTS_PER_HALVING).map(|step| CurvePoint {
        percentile: 100.0 * step.quantile_iterated_to(),
        ms: ms(step.value_iterated_to()),
    });
    Some(Latency {
        percentiles: percentiles(histogram)?,
        records: histogram.len(),
        mean_ms: histogram.mean() / 1e6,
        curve: curve.collect(),
    })
}
