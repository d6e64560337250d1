//! `corelog-bench report`: from result files to a table, a page and a plot.
//!
//! Nothing is written unless every file is a result.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::charts::latency_plot;
use crate::limits::{MAX_RESULT_BYTES, MAX_RESULTS};
use crate::outcome::{FORMAT, Outcome};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Files written by `run --json`
    #[arg(required = true, value_name = "RESULT.json")]
    pub(super) results: Vec<PathBuf>,
    /// Also write a self-contained page, with charts
    #[arg(long, value_name = "FILE")]
    pub(super) html: Option<PathBuf>,
    /// Also write a plot of end-to-end latency by percentile
    #[arg(long, value_name = "FILE")]
    pub(super) svg: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("a report takes at most {MAX_RESULTS} results, and {0} were given")]
    TooMany(usize),
    #[error("cannot read {0:?}: {1}")]
    Read(PathBuf, io::Error),
    #[error("{0:?} is larger than the {MAX_RESULT_BYTES} bytes that a result may have")]
    TooLarge(PathBuf),
    #[error("{0:?} is not a result of `corelog-bench run --json`: {1}")]
    NotAResult(PathBuf, serde_json::Error),
    #[error("{0:?} is a result in format {1}, and this corelog-bench reads format {FORMAT}")]
    Format(PathBuf, u32),
    #[error("{0:?} is one of the results; write to another file")]
    WouldOverwrite(PathBuf),
    #[error("--svg plots end-to-end latency, and none of these runs had a consumer")]
    NothingToPlot,
    #[error("cannot write {0:?}: {1}")]
    Write(PathBuf, io::Error),
}

/// Writes the files that are asked for, and returns the table to print.
pub fn command(arguments: &Arguments) -> Result<String, ReportError> {
    let results = &arguments.results;
    if results.len() > MAX_RESULTS {
        return Err(ReportError::TooMany(results.len()));
    }
    let outcomes = results.iter().map(|path| read(path)).collect::<Result<Vec<_>, _>>()?;
    let mut files = Vec::new();
    if let Some(path) = &arguments.html {
        files.push((path, super::html(&outcomes)));
    }
    if let Some(path) = &arguments.svg {
        files.push((path, latency_plot(&outcomes).ok_or(ReportError::NothingToPlot)?));
    }
    let real = |path: &PathBuf| fs::canonicalize(path).ok();
    for (path, _) in &files {
        if real(path).is_some() && results.iter().any(|result| real(result) == real(path)) {
            return Err(ReportError::WouldOverwrite(path.into()));
        }
    }
    for (path, contents) in files {
        fs::write(path, contents).map_err(|error| ReportError::Write(path.clone(), error))?;
    }
    Ok(super::table(&outcomes))
}

fn read(path: &Path) -> Result<Outcome, ReportError> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }

    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_RESULT_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| ReportError::Read(path.into(), error))?;
    if bytes.len() as u64 > MAX_RESULT_BYTES {
        return Err(ReportError::TooLarge(path.into()));
    }
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let not_a_result = |error| ReportError::NotAResult(path.into(), error);
    match serde_json::from_slice(json).map_err(not_a_result)? {
        Versioned { format: FORMAT } => serde_json::from_slice(json).map_err(not_a_result),
        Versioned { format } => Err(ReportError::Format(path.into(), format)),
    }
}
