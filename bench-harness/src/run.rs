//! The `run` command: its flags, its files, and the topic's deletion however the run ends.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use corelog_wire::NodeId;

use crate::failure::Failure;
use crate::measure::Processes;
use crate::output::{self, check_writable};
use crate::phases::{self, Plan};
use crate::progress::note;
use crate::report;
use crate::session::{Brokers, Interrupts, clean_up};
use crate::topic::{self, NAME_PREFIX, RunTopic};
use crate::workload::{Length, Workload};

#[derive(Args)]
pub struct Run {
    /// A built-in workload's name, or a workload file
    workload: Option<String>,
    #[command(flatten)]
    brokers: Brokers,
    /// Override a key of the workload, such as acks=1 or topic.segment.bytes=16777216
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
    /// Records a second (50000), bytes a second (100MB/s), or max
    #[arg(long)]
    rate: Option<String>,
    /// How long to measure, such as 30s
    #[arg(long, value_name = "TIME")]
    duration: Option<String>,
    /// How long to send before measuring
    #[arg(long, value_name = "TIME")]
    warm_up: Option<String>,
    /// Key and value together, such as 100 or 1KiB
    #[arg(long, value_name = "SIZE")]
    record_size: Option<String>,
    /// The topic's partitions
    #[arg(long, value_name = "N")]
    partitions: Option<String>,
    /// Each has its own connections, and writes to every partition
    #[arg(long, value_name = "N")]
    producers: Option<String>,
    /// Each reads everything; with 0 the log is read back afterwards
    #[arg(long, value_name = "N")]
    consumers: Option<String>,
    /// The result's name in reports [default: the bootstrap address]
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// Write the result as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write an HdrHistogram interval log
    #[arg(long, value_name = "FILE")]
    hdr: Option<PathBuf>,
    /// Write a self-contained HTML report
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Measure this local process's CPU and memory; repeatable
    #[arg(long, value_name = "PID")]
    watch_pid: Vec<u32>,
    /// A shell command to run before a backlog is drained
    #[arg(long, value_name = "COMMAND")]
    before_drain: Option<String>,
    /// A shell command that makes --fault-node fail, to run after the warm-up
    #[arg(long, value_name = "COMMAND", requires = "fault_node")]
    fault: Option<String>,
    /// The node whose partitions are timed until others lead them
    #[arg(long, value_name = "ID", requires = "fault")]
    fault_node: Option<i32>,
    /// Write to a topic that an earlier run has kept, and keep it
    #[arg(long, value_name = "NAME", conflicts_with = "ledger")]
    reuse_topic: Option<String>,
    /// Do not delete the topic
    #[arg(long)]
    keep_topic: bool,
    /// Keep the topic, and save what was acknowledged for `verify`
    #[arg(long, value_name = "FILE")]
    ledger: Option<PathBuf>,
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("it has no '='")
}

impl Run {
    fn plan(&self) -> Result<Plan, Failure> {
        let flags = [
            ("rate", &self.rate),
            ("duration", &self.duration),
            ("warm_up", &self.warm_up),
            ("record_size", &self.record_size),
            ("partitions", &self.partitions),
            ("producers", &self.producers),
            ("consumers", &self.consumers),
        ];
        let flags = flags.into_iter().filter_map(|(key, text)| Some((key.into(), text.clone()?)));
        let overrides: Vec<_> = self.set.iter().cloned().chain(flags).collect();
        let workload = Workload::load(self.workload.as_deref(), &overrides)?;
        if self.before_drain.is_some() && workload.backlog_records.is_none() {
            return Err(Failure::fatal("--before-drain", "the workload has no backlog"));
        }
        if self.ledger.is_some() && workload.consumers > 0 {
            let cause = "it needs consumers = 0, because the ledger forgets what has been read";
            return Err(Failure::fatal("--ledger", cause));
        }
        let is_timed = matches!(workload.length, Length::Time(_));
        let can_fail_over = workload.replicas > 1 && is_timed && workload.backlog_records.is_none();
        if self.fault.is_some() && !can_fail_over {
            let cause = "it needs replicas of 2 or more, a duration, and no backlog";
            return Err(Failure::fatal("--fault", cause));
        }
        if let Some(name) = self.reuse_topic.as_ref().filter(|it| !it.starts_with(NAME_PREFIX)) {
            let cause = format_args!("no run made the topic {name:?}");
            return Err(Failure::fatal("--reuse-topic", cause));
        }
        let mut pids = self.watch_pid.clone();
        pids.sort_unstable();
        pids.dedup();
        let watched = Processes(pids);
        watched.usage()?;
        [&self.json, &self.hdr, &self.html, &self.ledger]
            .into_iter()
            .flatten()
            .try_for_each(|path| check_writable(path))?;
        Ok(Plan {
            workload,
            watched,
            before_drain: self.before_drain.clone(),
            fault: self.fault.clone().zip(self.fault_node.map(NodeId)),
            reuses_topic: self.reuse_topic.is_some(),
        })
    }

    pub async fn execute(self) -> Result<(), Failure> {
        let plan = self.plan()?;
        let Workload { partitions, timeout, request_timeout, .. } = plan.workload;
        let mut interrupts = Interrupts::catch()?;
        let connecting = self.brokers.connect(Duration::min(request_timeout, timeout));
        let client = interrupts.unless(connecting).await?;
        let name = self.reuse_topic.unwrap_or_else(topic::new_name);
        let topic = RunTopic::new(client, &name, partitions, timeout);
        let result = interrupts.unless(phases::run(&plan, &topic)).await;
        if self.keep_topic || plan.reuses_topic || (self.ledger.is_some() && result.is_ok()) {
            note(&format!("kept the topic {}", topic.name));
        } else {
            clean_up(&topic, result.as_ref().err(), &mut interrupts).await;
        }

        let mut finished = result?;
        finished.outcome.label = self.label.unwrap_or(self.brokers.bootstrap);
        let outcomes = [finished.outcome];
        // The figures come first, in case a file cannot be written after all.
        let printed = output::print(&report::table(&outcomes));
        output::write(&self.json, || output::json(&outcomes[0]))?;
        output::write(&self.hdr, || finished.hdr_log)?;
        output::write(&self.html, || report::html(&outcomes))?;
        output::write(&self.ledger, || output::json(&finished.ledger))?;
        printed
    }
}
