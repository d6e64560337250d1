//! The side-by-side table, before it is drawn: a column for each outcome.
//!
//! A row that no outcome has is left out, and so is a section with no rows.

use std::collections::BTreeSet;

use crate::outcome::{Latency, Outcome, Usage};

const MISSING: &str = "-";
const MIB: f64 = (1 << 20) as f64;

pub(super) struct Section {
    pub(super) title: &'static str,
    pub(super) rows: Vec<Row>,
}

pub(super) struct Row {
    pub(super) title: String,
    pub(super) cells: Vec<String>,
}

struct Table<'a> {
    outcomes: &'a [Outcome],
    sections: Vec<Section>,
}

impl Table<'_> {
    fn section(&mut self, title: &'static str) {
        self.sections.push(Section { title, rows: Vec::new() });
    }

    fn push(&mut self, row: Option<Row>) {
        self.sections.last_mut().expect("a section is begun first").rows.extend(row);
    }

    fn text(&mut self, title: &str, cell: impl Fn(&Outcome) -> Option<String>) {
        self.push(row(self.outcomes, title, cell));
    }

    fn figure(&mut self, title: &str, value: impl Fn(&Outcome) -> Option<f64>) {
        self.text(title, |it| value(it).filter(|value| value.is_finite()).map(number));
    }

    fn count(&mut self, title: &str, value: impl Fn(&Outcome) -> u64) {
        self.text(title, |it| Some(grouped(&value(it).to_string())));
    }

    fn latency(&mut self, title: &'static str, of: fn(&Outcome) -> Option<&Latency>) {
        let percentiles =
            |it: &Outcome| of(it).filter(|it| it.records > 0).map(|it| it.percentiles);
        self.section(title);
        self.figure("p50", |it| Some(percentiles(it)?.p50_ms));
        self.figure("p99", |it| Some(percentiles(it)?.p99_ms));
        self.figure("p99.9", |it| Some(percentiles(it)?.p999_ms));
        self.figure("maximum", |it| Some(percentiles(it)?.max_ms));
    }
}

fn row(
    outcomes: &[Outcome],
    title: &str,
    cell: impl Fn(&Outcome) -> Option<String>,
) -> Option<Row> {
    let cells: Vec<_> = outcomes.iter().map(cell).collect();
    cells.iter().any(Option::is_some).then(|| Row {
        title: title.to_owned(),
        cells: cells.into_iter().map(|cell| cell.unwrap_or_else(|| MISSING.to_owned())).collect(),
    })
}

/// Every key of any of the workloads.
pub(super) fn keys(outcomes: &[Outcome]) -> Vec<Row> {
    let keys: BTreeSet<_> = outcomes.iter().flat_map(|it| it.workload.keys()).collect();
    keys.into_iter()
        .filter(|key| *key != "name")
        .filter_map(|key| row(outcomes, key, |it| it.workload.get(key).cloned()))
        .collect()
}

pub(super) fn sections(outcomes: &[Outcome]) -> Vec<Section> {
    let mut table = Table { outcomes, sections: Vec::new() };

    table.section("Workload");
    table.text("name", |it| Some(it.name.clone()));
    // Figures are comparable only with these in mind.
    for key in keys(outcomes) {
        table.push(key.cells.iter().any(|cell| *cell != key.cells[0]).then_some(key));
    }
    table.figure("seconds measured", |it| Some(it.measured_seconds));

    table.section("Throughput");
    table.figure("offered records/s", |it| Some(it.pace?.records_per_second));
    table.text("kept up", |it| Some(if it.pace?.kept_up { "yes" } else { "NO" }.to_owned()));
    table.figure("produced records/s", |it| Some(it.produced.records_per_second));
    table.figure("produced batches/s", |it| Some(it.produced.batches_per_second));
    table.figure("produced MB/s", |it| Some(it.produced.megabytes_per_second));
    table.figure("consumed MB/s", |it| {
        (it.consumed.records > 0).then_some(it.consumed.megabytes_per_second)
    });

    table.latency("Produce latency, ms", |it| Some(&it.produce_latency));
    table.figure("longest gap", |it| Some(it.longest_gap_ms));
    table.latency("End-to-end latency, ms", |it| it.end_to_end_latency.as_ref());

    table.section("Backlog");
    table.figure("MB", |it| Some(it.backlog.as_ref()?.bytes as f64 / 1e6));
    table.figure("drain MB/s", |it| Some(it.backlog.as_ref()?.drain_megabytes_per_second));
    table.figure("produce p99 before, ms", |it| {
        Some(it.backlog.as_ref()?.calm_produce_latency.percentiles.p99_ms)
    });

    table.section("Replication");
    table.text("leaders moved", |it| Some(it.replication?.moved_leaders.to_string()));
    table.text("in-sync sets shrunk", |it| Some(it.replication?.shrunk_in_sync_sets.to_string()));

    table.section("Failover");
    table.text("partitions that the node led", |it| Some(it.failover?.partitions.to_string()));
    table.figure("ms until one accepted a write", |it| Some(it.failover?.first_writable_ms));
    table.figure("ms until all had", |it| Some(it.failover?.all_writable_ms));

    table.section("Cost");
    table.figure("watched CPU, %", |it| Some(cpu_percent(it.watched?, it.measured_seconds)));
    table.figure("watched CPU s/GB produced", |it| {
        Some(cpu_seconds(it.watched?) * 1e9 / it.produced.bytes as f64)
    });
    table.figure("watched peak MiB", |it| Some(it.watched?.peak_resident_bytes as f64 / MIB));
    table.figure("generator CPU, %", |it| Some(cpu_percent(it.generator, it.measured_seconds)));

    table.section("Topic");
    table.figure("seconds to create", |it| Some(it.creation_seconds));
    table.figure("idle CPU, %", |it| it.idle.map(|idle| cpu_percent(idle.after, idle.seconds)));
    table.figure("idle MiB added", |it| {
        it.idle.map(|idle| {
            (idle.after.resident_bytes as f64 - idle.before.resident_bytes as f64) / MIB
        })
    });

    table.section("Check");
    table.count("records acknowledged", |it| it.check.acknowledged_records);
    table.count("records verified", |it| it.check.verified_records);
    table.count("batches sent again", |it| it.retries);

    table.sections.retain(|section| !section.rows.is_empty());
    table.sections
}

fn cpu_seconds(usage: Usage) -> f64 {
    usage.user_cpu_seconds + usage.system_cpu_seconds
}

fn cpu_percent(usage: Usage, seconds: f64) -> f64 {
    100.0 * cpu_seconds(usage) / seconds
}

/// At least three significant digits, down to a thousandth.
pub(super) fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        ..1.0 => format!("{value:.3}"),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        size => format!("{}{}", if value < 0.0 { "-" } else { "" }, grouped(&format!("{size:.0}"))),
    }
}

fn grouped(digits: &str) -> String {
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}
