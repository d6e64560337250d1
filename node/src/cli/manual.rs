//! `corelog manual DIR`: writes a man page for each command. It is for `scripts/package` alone.

use std::io;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches, Command, value_parser};
use clap_mangen::Man;

use super::failure::Failure;

pub const NAME: &str = "manual";
const DIRECTORY: &str = "DIR";

/// It stays out of `Cli`, since completion scripts offer even a hidden command.
pub fn command() -> Command {
    let directory = Arg::new(DIRECTORY).required(true).value_parser(value_parser!(PathBuf));
    Command::new(NAME).hide(true).arg(directory)
}

pub fn run(program: Command, arguments: &ArgMatches) -> Result<(), Failure> {
    let directory = arguments.get_one::<PathBuf>(DIRECTORY).expect("it is required");
    let mut program = program.disable_help_subcommand(true);
    // This gives each command its full name and the flags of those above it.
    program.build();
    write_pages(&program, directory).map_err(|error| {
        Failure::Failed(format!("cannot write man pages to {}: {error}", directory.display()))
    })
}

fn write_pages(command: &Command, directory: &Path) -> io::Result<()> {
    let source = concat!("corelog ", env!("CARGO_PKG_VERSION"));
    // An empty date needs its quotes, or roff takes the source for the date.
    Man::new(command.clone()).date(r#""""#).source(source).generate_to(directory)?;
    command.get_subcommands().try_for_each(|command| write_pages(command, directory))
}
