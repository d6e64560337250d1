//! The command line: which commands there are. Each has its own module, and this one only routes.

mod acl;
mod cluster;
mod consume;
mod doctor;
mod failure;
mod group;
mod log;
mod manual;
mod produce;
mod quota;
mod remote;
mod report;
mod serve;
mod syntax;
mod topic;
mod transaction;
mod user;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use failure::{Failure, exit_code};
use remote::Remote;
pub use serve::ServeArguments;
pub use syntax::Place;

#[derive(Debug, Parser)]
#[command(version, about, after_help = "Exit codes: 0 success, 1 failure, 2 wrong usage.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run a node until SIGTERM or SIGINT
    Serve(Box<ServeArguments>),
    /// Create, inspect, change and delete topics
    Topic {
        #[command(flatten)]
        remote: Remote,
        #[command(subcommand)]
        command: topic::Command,
    },
    /// Send each line of standard input as a record
    Produce {
        #[command(flatten)]
        command: produce::Command,
        #[command(flatten)]
        remote: Remote,
    },
    /// Write records to standard output
    Consume {
        #[command(flatten)]
        command: consume::Command,
        #[command(flatten)]
        remote: Remote,
    },
    /// Inspect, move and delete consumer groups
    Group {
        #[command(flatten)]
        remote: Remote,
        #[command(subcommand)]
        command: group::Command,
    },
    /// Inspect transactions, and abort one that hangs
    Transaction {
        #[command(flatten)]
        remote: Remote,
        #[command(subcommand)]
        command: transaction::Command,
    },
    /// Inspect the cluster, even it out, and take nodes out of it
    Cluster {
        #[command(flatten)]
        remote: Remote,
        #[command(subcommand)]
        command: cluster::Command,
    },
    /// Manage the users that log in with a password
    User {
        #[command(flatten)]
        remote: Remote,
        #[command(subcommand)]
        command: user::Command,
    },
    /// Grant, forbid and list rights
    Acl {
        #[command(flatten)]
        remote: Remote,
        #[command(subcommand)]
        command: acl::Command,
    },
    /// Limit how fast clients produce and fetch
    Quota {
        #[command(flatten)]
        remote: Remote,
        #[command(subcommand)]
        command: quota::Command,
    },
    /// Read, check and recover the files of a node that is not running
    #[command(subcommand)]
    Log(log::Command),
    /// Check this host against a tuning profile, measure its disk, and say what to change
    Doctor(doctor::Command),
    /// Print a script that completes these commands in a shell
    Completions { shell: Shell },
}

pub fn run() -> ExitCode {
    let matches = Cli::command().subcommand(manual::command()).get_matches();
    if let Some(arguments) = matches.subcommand_matches(manual::NAME) {
        return exit_code(manual::run(Cli::command(), arguments));
    }
    match Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command {
        Command::Serve(arguments) => serve::run(*arguments),
        Command::Topic { remote, command } => exit_code(remote.run(command.run(&remote))),
        Command::Produce { remote, command } => exit_code(remote.run(command.run(&remote))),
        Command::Consume { remote, command } => exit_code(remote.run(command.run(&remote))),
        Command::Group { remote, command } => exit_code(remote.run(command.run(&remote))),
        Command::Transaction { remote, command } => exit_code(remote.run(command.run(&remote))),
        Command::Cluster { remote, command } => exit_code(remote.run(command.run(&remote))),
        Command::User { remote, command } => exit_code(remote.run(command.run(&remote))),
        Command::Acl { remote, command } => exit_code(remote.run(command.run(&remote))),
        Command::Quota { remote, command } => exit_code(remote.run(command.run(&remote))),
        Command::Log(command) => exit_code(log::run(command)),
        Command::Doctor(command) => doctor::run(command),
        Command::Completions { shell } => exit_code(completions(shell)),
    }
}

fn completions(shell: Shell) -> Result<(), Failure> {
    // Straight to a closed pipe, the generator would panic.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_BIN_NAME"), &mut script);
    report::print(&script)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_of_a_command_clash() {
        Cli::command().debug_assert();
    }
}
