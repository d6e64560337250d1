//! How a command other than `serve` ends: its message and its exit code.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use super::report::printable;

const USAGE_EXIT_CODE: u8 = 2;

#[derive(Debug)]
pub enum Failure {
    Failed(String),
    /// The arguments make no sense together, whatever the cluster holds.
    Usage(String),
    /// The causes are on standard error already.
    Reported,
    /// The pipe was closed or Ctrl-C was pressed: no more output is wanted, which is no failure.
    Unwanted,
}

impl Failure {
    pub fn of_output(error: io::Error) -> Failure {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Failure::Unwanted,
            _ => Failure::Failed(format!("cannot write to standard output: {error}")),
        }
    }
}

impl From<corelog_client::Error> for Failure {
    fn from(error: corelog_client::Error) -> Failure {
        Failure::Failed(error.to_string())
    }
}

pub fn failed(cause: impl Display) -> Failure {
    Failure::Failed(cause.to_string())
}

/// Writes one line to standard error. A message may quote the cluster, so it is escaped.
pub fn complain(severity: &str, message: impl Display) {
    _ = writeln!(io::stderr(), "{severity}: {}", printable(&message.to_string()));
}

pub fn exit_code(outcome: Result<(), Failure>) -> ExitCode {
    if let Err(Failure::Failed(message) | Failure::Usage(message)) = &outcome {
        complain("error", message);
    }
    match outcome {
        Ok(()) | Err(Failure::Unwanted) => ExitCode::SUCCESS,
        Err(Failure::Failed(_) | Failure::Reported) => ExitCode::FAILURE,
        Err(Failure::Usage(_)) => ExitCode::from(USAGE_EXIT_CODE),
    }
}
