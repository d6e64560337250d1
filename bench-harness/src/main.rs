//! A load generator for any cluster that speaks Kafka's protocol.

#![forbid(unsafe_code)]

mod check;
mod clock;
mod failure;
mod limits;
mod load;
mod measure;
mod outcome;
mod output;
mod phases;
mod progress;
mod report;
mod run;
mod session;
mod shell;
mod topic;
mod verify;
mod workload;

use std::process::ExitCode;

use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use failure::Failure;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A load generator for any cluster that speaks Kafka's protocol
#[derive(Parser)]
#[command(name = "corelog-bench", version)]
enum Command {
    /// Drive a cluster, measure it, and check that nothing acknowledged is lost
    Run(Box<run::Run>),
    /// Wait for a restarted broker, then compare its log with a saved ledger
    Verify(verify::Verify),
    /// Show saved results side by side
    Report(report::Arguments),
    /// List the built-in workloads, or print one to copy
    Workload {
        /// A built-in workload
        name: Option<String>,
    },
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(run) => drive(run.execute()),
        Command::Verify(verify) => drive(verify.execute()),
        Command::Report(arguments) => {
            report::command(&arguments).map_err(Failure::from).and_then(|it| output::print(&it))
        }
        Command::Workload { name } => {
            workload::show(name.as_deref()).and_then(|it| output::print(&it))
        }
    };
    let Err(failure) = result else { return ExitCode::SUCCESS };
    progress::note(&format!("error: {failure}"));
    ExitCode::from(failure.exit_code())
}

fn drive(work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    // Each producer has sockets and a timer. If this fails, so will opening them, with the cause.
    _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|cause| Failure::fatal("cannot start", cause))?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}
