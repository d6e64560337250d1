//! The `corelog` program: a node of a commit log that speaks Kafka's protocol.

mod admin;
mod api;
mod cli;
mod connection;
mod control;
mod groups;
mod host;
mod limits;
mod serve;
mod server;
mod settings;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Parser;

use cli::{Cli, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Command::Serve(arguments) = Cli::parse().command;
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        // Reporting a failed write would panic, and a log on a full disk must not stop the node.
        .log_internal_errors(false)
        .init();
    match serve::run(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}
