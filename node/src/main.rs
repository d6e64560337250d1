//! The `corelog` program: a node of a commit log that speaks Kafka's protocol, and its tools.

mod admin;
mod api;
mod cli;
mod connection;
mod control;
mod coordinators;
mod doctor;
mod events;
mod groups;
mod host;
mod limits;
mod metrics;
mod peer;
mod replication;
mod security;
mod serve;
mod server;
mod settings;
mod transactions;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::run()
}
