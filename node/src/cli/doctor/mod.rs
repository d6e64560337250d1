//! `corelog doctor`: checks this host against a profile, and changes it only when asked.

mod report;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::failure::{Failure, complain, exit_code, failed};
use super::report::print;
use super::serve::HostArguments;
use crate::doctor::{
    DEFAULT_UNDO_FILE, Host, Measure, Outcome, Profile, Status, Tree, UndoError, UndoFile,
    Unmeasured,
};
use report::Examination;

const UNTUNED_EXIT_CODE: u8 = 3;

#[derive(Debug, Args)]
#[command(after_help = "Exit codes: 0 nothing to change, 1 an unfit host or a failure, \
                        2 wrong usage, 3 a fit host that could be tuned.")]
pub struct Command {
    #[command(flatten)]
    host: HostArguments,
    /// What to tune for
    #[arg(long, value_enum, ignore_case = true, default_value = "throughput")]
    profile: Profile,
    /// When to measure the disk, which takes a few seconds and writes about 1 GiB
    #[arg(long, value_enum, ignore_case = true, value_name = "WHEN", default_value = "auto")]
    #[arg(conflicts_with = "action")]
    measure: Measure,
    /// Make the changes that need no remount or reboot, after saving the earlier values
    #[arg(long, group = "action")]
    apply: bool,
    /// Put back the values from before the first --apply
    #[arg(long, group = "action")]
    undo: bool,
    /// Where the earlier values are kept [default: /var/lib/corelog-doctor/undo.json]
    #[arg(long, value_name = "FILE", requires = "action")]
    undo_file: Option<PathBuf>,
    /// The directory that holds the host's proc and sys, and the default undo file
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Print JSON in place of tables
    #[arg(long)]
    json: bool,
}

pub fn run(command: Command) -> ExitCode {
    command.run().unwrap_or_else(|failure| exit_code(Err(failure)))
}

impl Command {
    fn run(self) -> Result<ExitCode, Failure> {
        let tree = Tree::at(&self.root).map_err(failed)?;
        let undo_file = self.undo_file.unwrap_or_else(|| tree.locate(DEFAULT_UNDO_FILE));
        let change = |how: &dyn Fn(UndoFile) -> Result<Vec<Outcome>, UndoError>| {
            let file = UndoFile::open(&tree, &undo_file).map_err(failed)?;
            if file.is_stale {
                let what = "is from before a reboot, which has reset its knobs; it is discarded";
                complain("warning", format_args!("{} {what}", undo_file.display()));
            }
            let outcomes = how(file).map_err(failed)?;
            show(&report::outcomes(&outcomes, &undo_file, self.json))?;
            match outcomes.iter().filter(|outcome| outcome.error.is_some()).count() {
                0 => Ok(ExitCode::SUCCESS),
                count => Err(failed(format_args!(
                    "{count} of {} knobs could not be set; --undo puts back all that still differ",
                    outcomes.len()
                ))),
            }
        };
        if self.undo {
            // Opening the file would make its directory.
            if undo_file.try_exists().is_ok_and(|exists| !exists) {
                complain("warning", format_args!("there is no {}", undo_file.display()));
                show(&report::outcomes(&[], &undo_file, self.json))?;
                return Ok(ExitCode::SUCCESS);
            }
            return change(&|file| file.undo());
        }
        let settings = self.host.into_settings([]).map_err(failed)?;
        settings.warnings.iter().for_each(|warning| complain("warning", warning));
        let host = Host::survey(&tree, &settings).map_err(failed)?;
        if self.apply {
            return change(&|file| file.apply(host.changes(self.profile)));
        }

        let disk = host.measure(self.measure);
        let checked = host.check(self.profile, &disk);
        let statuses = checked.iter().flat_map(|(_, findings)| findings).map(|it| it.status);
        let code = match statuses.min() {
            _ if matches!(disk, Err(Unmeasured::Failed(_))) => ExitCode::FAILURE,
            Some(Status::Fail) => ExitCode::FAILURE,
            Some(worst) if worst.needs_action() => ExitCode::from(UNTUNED_EXIT_CODE),
            _ => ExitCode::SUCCESS,
        };
        let examination = Examination { tree: &tree, host, profile: self.profile, disk, checked };
        show(&if self.json { examination.json() } else { examination.text() })?;
        Ok(code)
    }
}

/// A closed pipe does not change the verdict.
fn show(text: &str) -> Result<(), Failure> {
    match print(text.as_bytes()) {
        Err(Failure::Unwanted) => Ok(()),
        printed => printed,
    }
}
