//! The course of a run on its topic: creation, warm-up, the measured window, and the check.

use std::rc::Rc;
use std::time::{Duration, Instant};

use corelog_wire::NodeId;
use tokio::time::sleep;

use crate::check::{Ledger, SavedLedger};
use crate::clock::{Nanos, nanos};
use crate::failure::Failure;
use crate::limits::POLL;
use crate::load::{Load, Pacing, Producers, Takeover};
use crate::measure::{Measured, Processes, ReplicaWatch, Window};
use crate::outcome::{Backlog, FORMAT, Failover, Idle, Outcome, Pace, Usage};
use crate::progress::Progress;
use crate::shell::Shell;
use crate::topic::RunTopic;
use crate::workload::{Length, Workload};

const SAMPLE: Nanos = 1_000_000_000;
/// The share of a fixed rate that counts as keeping up.
const KEPT_UP: f64 = 0.95;
/// The share of its one thread at which the generator may be the limit.
const SATURATED: f64 = 0.9;

pub struct Plan {
    pub workload: Workload,
    pub watched: Processes,
    pub before_drain: Option<String>,
    /// A command, and the node that it makes fail.
    pub fault: Option<(String, NodeId)>,
    pub reuses_topic: bool,
}

pub struct Finished {
    pub outcome: Outcome,
    pub hdr_log: Vec<u8>,
    /// What no consumer had read when the producers stopped.
    pub ledger: SavedLedger,
}

/// When a phase is over.
enum Until<'a> {
    Lasted(Duration),
    ProducersStop,
    Holds(&'a mut dyn FnMut() -> Result<bool, Failure>),
    /// Every partition has a new leader, and every batch from before that is acknowledged.
    Recovered {
        takeover: &'a Takeover,
        shell: &'a mut Shell,
        least: Duration,
    },
}

struct Phases<'a> {
    plan: &'a Plan,
    load: Rc<Load>,
    producers: Producers,
}

pub async fn run(plan: &Plan, topic: &RunTopic) -> Result<Finished, Failure> {
    let workload = &plan.workload;
    let idle_before = rest(plan).await?;
    let verb = if plan.reuses_topic { "reusing" } else { "creating" };
    let (progress, creation) = (Progress::start(&format!("{verb} {}", topic.name)), Instant::now());
    match plan.reuses_topic {
        true => topic.require_shape(workload).await?,
        false => topic.create(workload).await?,
    }
    let starts: Vec<_> = topic.probe().await?.iter().map(|probe| probe + 1).collect();
    let creation_seconds = creation.elapsed().as_secs_f64();
    let topic_id = topic.patience.retry(async || topic.describe().await).await?.id.to_string();
    drop(progress);
    let idle = idle_before.zip(rest(plan).await?).zip(workload.idle);

    let writers = workload.producers + usize::from(plan.fault.is_some());
    let load = Load::new(topic.clone(), Ledger::new(&starts, writers, workload.consumers.max(1)));
    let watch = match workload.replicas {
        1 => None,
        _ => Some(ReplicaWatch::start(topic, &load.leaders_moved).await?),
    };
    let disturbances = async || match &watch {
        Some(watch) => watch.so_far().await.map(Some),
        None => Ok(None),
    };
    if let Some(records) = workload.backlog_records {
        let producers = Producers::start(&load, workload, Pacing::FlatOut).await?;
        producers.allow(records);
        Phases { plan, load: load.clone(), producers }
            .pass("filling", Until::ProducersStop)
            .await?;
    }
    let is_tailed = workload.consumers > 0 && workload.backlog_records.is_none();
    let mut consumers = is_tailed.then(|| load.consume(workload.consumers));
    let pacing = workload.records_per_second.map_or(Pacing::FlatOut, Pacing::RecordsPerSecond);
    let producers = Producers::start(&load, workload, pacing).await?;
    let mut phases = Phases { plan, load: load.clone(), producers };
    if !workload.warm_up.is_zero() {
        phases.pass("warming up", Until::Lasted(workload.warm_up)).await?;
    }
    let until = match workload.length {
        Length::Time(time) => Until::Lasted(time),
        Length::Records(records) => {
            phases.producers.allow(records);
            Until::ProducersStop
        }
    };
    let name = if workload.backlog_records.is_some() { "calm" } else { "measuring" };
    let (mut replication, mut failover) = (None, None);
    let mut window = match (&plan.fault, until) {
        (Some(fault), Until::Lasted(least)) => {
            replication = disturbances().await?;
            let (window, result) = phases.fail_over(fault, least).await?;
            failover = Some(result);
            window
        }
        (_, until) => phases.pass(name, until).await?,
    };

    let mut backlog = None;
    if workload.backlog_records.is_some() {
        let calm_produce_latency = phases.finish(window).outcome.produce_latency;
        if let Some(command) = &plan.before_drain {
            phases.run_command(command).await?;
        }
        let ends = load.ledger.borrow().ends();
        let bytes = load.ledger.borrow().acknowledged_records() * workload.record_bytes as u64;
        consumers = Some(load.consume(workload.consumers));
        let mut is_drained = || Ok(load.ledger.borrow().is_read_to(&ends));
        window = phases.pass("draining", Until::Holds(&mut is_drained)).await?;
        backlog = Some(Backlog { bytes, calm_produce_latency, ..Backlog::default() });
    }

    let _progress = Progress::start("checking");
    phases.producers.stop_at(window.sampled_until);
    while !phases.is_over(&mut Until::ProducersStop, 0)? {
        sleep(POLL).await;
    }
    if failover.is_none() {
        replication = disturbances().await?;
    }
    let ledger = SavedLedger::new(&load.ledger.borrow(), &topic.name, topic_id);
    let _consumers = consumers.unwrap_or_else(|| load.consume(1));
    let check = load.settle().await?;

    let Measured { outcome, hdr_log, unsent_records } = phases.finish(window);
    let mut outcome = Outcome {
        format: FORMAT,
        name: workload.name.clone(),
        workload: workload.as_run.clone(),
        pace: workload.records_per_second.map(|records_per_second| Pace {
            records_per_second,
            kept_up: outcome.produced.records_per_second >= KEPT_UP * records_per_second,
        }),
        creation_seconds,
        idle: idle.map(|((before, after), time)| Idle {
            seconds: time.as_secs_f64(),
            before,
            after,
        }),
        backlog: backlog.map(|backlog| Backlog {
            drain_seconds: outcome.measured_seconds,
            drain_megabytes_per_second: outcome.consumed.megabytes_per_second,
            ..backlog
        }),
        replication,
        failover,
        check,
        ..outcome
    };
    outcome.warnings = warnings(&outcome, unsent_records);
    Ok(Finished { outcome, hdr_log, ledger })
}

/// What the watched processes use with no load, if the plan asks for that.
async fn rest(plan: &Plan) -> Result<Option<Usage>, Failure> {
    let Some(time) = plan.workload.idle.filter(|_| !plan.watched.0.is_empty()) else {
        return Ok(None);
    };
    let (_progress, mut gauge) = (Progress::start("idle"), plan.watched.gauge()?);
    sleep(time).await;
    gauge.read().map(Some)
}

impl Phases<'_> {
    /// Lets the load run, and samples it.
    async fn pass(&mut self, name: &str, mut until: Until<'_>) -> Result<Window, Failure> {
        let (load, progress) = (self.load.clone(), Progress::start(name));
        let start = load.clock.now();
        load.meter.borrow_mut().restart(start);
        let mut window =
            Window::open(load.clock, start, self.plan.workload.record_bytes, &self.plan.watched)?;
        let mut next_sample = start + SAMPLE;
        loop {
            sleep(POLL).await;
            let now = load.clock.now();
            let is_over = self.is_over(&mut until, now - start)?;
            if is_over || now >= next_sample {
                let tally = load.meter.borrow_mut().take();
                progress.sample(name, &window.sample(tally, now)?);
                next_sample = now + SAMPLE - (now - start) % SAMPLE;
                // The probe's writes leave gaps until their answers have come.
                if !matches!(until, Until::Recovered { .. }) {
                    load.ledger.borrow().refuse_gaps(self.producers.answered_until())?;
                }
            }
            if is_over {
                return Ok(window);
            }
        }
    }

    fn is_over(&mut self, until: &mut Until<'_>, elapsed: Nanos) -> Result<bool, Failure> {
        self.load.health()?;
        match until {
            Until::Lasted(time) => Ok(elapsed >= nanos(*time)),
            Until::ProducersStop => Ok(self.producers.have_stopped()),
            Until::Holds(condition) => condition(),
            Until::Recovered { takeover, shell, least } => Ok(shell.has_ended()?
                && takeover.ended_at().is_some_and(|end| self.producers.answered_until() > end)
                && elapsed >= nanos(*least)),
        }
    }

    fn finish(&self, window: Window) -> Measured {
        let mut late = self.load.meter.borrow_mut().take();
        if self.plan.workload.consumers == 0 {
            // Reading back afterwards is no end-to-end latency.
            late.end_to_end_latency.reset();
        }
        let gaps = self.load.meter.borrow().longest_gaps(self.plan.workload.partitions);
        window.finish(late, &gaps, self.load.clock.now())
    }

    async fn run_command(&mut self, command: &str) -> Result<(), Failure> {
        let mut shell = Shell::start("--before-drain", command)?;
        self.pass("before the drain", Until::Holds(&mut || shell.has_ended())).await.map(drop)
    }

    /// The window begins with the fault, and lasts for `least` or until the load has recovered.
    async fn fail_over(
        &mut self,
        (command, node): &(String, NodeId),
        least: Duration,
    ) -> Result<(Window, Failover), Failure> {
        let mut takeover = Takeover::prepare(&self.load, &self.plan.workload, *node).await?;
        takeover.begin();
        let mut shell = Shell::start("--fault", command)?;
        let until = Until::Recovered { takeover: &takeover, shell: &mut shell, least };
        Ok((self.pass("failing over", until).await?, takeover.result()))
    }
}

fn warnings(outcome: &Outcome, unsent_records: u64) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(pace) = outcome.pace.filter(|pace| !pace.kept_up) {
        warnings.push(format!(
            "The run did not keep up: {:.0} of {:.0} records a second were acknowledged.",
            outcome.produced.records_per_second, pace.records_per_second
        ));
    }
    if unsent_records > 0 {
        warnings.push(format!(
            "{unsent_records} records were due but never sent, so the latencies are lower bounds."
        ));
    }
    let replication = outcome.replication.unwrap_or_default();
    let when = if outcome.failover.is_some() { "before the fault" } else { "during the run" };
    if let count @ 1.. = replication.moved_leaders {
        warnings.push(format!("The leaders of {count} partitions moved {when}."));
    }
    if let count @ 1.. = replication.shrunk_in_sync_sets {
        warnings.push(format!("The in-sync sets of {count} partitions shrank {when}."));
    }
    let expected = outcome.produced.records * u64::from(outcome.check.readers);
    let share_read = outcome.consumed.records as f64 / expected as f64;
    if outcome.end_to_end_latency.is_some() && share_read < KEPT_UP {
        let percent = 100.0 * share_read;
        warnings.push(format!(
            "The consumers fell behind: they read {percent:.0}% of what was written in the window."
        ));
    }
    let Usage { user_cpu_seconds, system_cpu_seconds, .. } = outcome.generator;
    let busy = (user_cpu_seconds + system_cpu_seconds) / outcome.measured_seconds;
    if busy > SATURATED {
        let percent = 100.0 * busy;
        warnings.push(format!(
            "The generator's thread was {percent:.0}% busy, so it may have been the limit."
        ));
    }
    warnings
}
