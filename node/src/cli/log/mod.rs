//! `corelog log`: works on the files of a node that is not running. Only a recovery changes any.

mod directory;
mod lines;
mod metadata;
mod recover;
mod report;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use corelog_coordination::metadata::Image;
use corelog_shard::Volume;
use corelog_shard::inspect::{Finding, Inspection, Observer, Severity};
use corelog_wire::{PartitionId, TopicId};

use self::directory::Directory;
use self::report::{Form, Report, Show};
use super::failure::{Failure, failed};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Print the batches that a start would serve
    Dump {
        #[command(flatten)]
        scope: Scope,
        /// Print each batch's records too
        #[arg(long)]
        records: bool,
    },
    /// Check all that a start or a read would meet, and fail on damage
    Verify(Scope),
    /// Make this node the only voter, after half of the voters or more have lost their disks
    RecoverQuorum(recover::Command),
}

#[derive(Debug, Args)]
pub struct Scope {
    /// A data directory, or one partition's directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Only this topic, by name or by id
    #[arg(short, long)]
    topic: Option<String>,
    /// Only this partition of the topic
    #[arg(short, long, value_name = "N", requires = "topic")]
    partition: Option<u32>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(command: Command) -> Result<(), Failure> {
    let (scope, show) = match command {
        Command::Dump { scope, records: false } => (scope, Show::Batches),
        Command::Dump { scope, records: true } => (scope, Show::Records),
        Command::Verify(scope) => (scope, Show::Findings),
        Command::RecoverQuorum(command) => return command.run(),
    };
    let directory = Directory::open(&scope.directory).map_err(failed)?;
    let mut report = Report::new(show, if scope.json { Form::Json } else { Form::Text });
    let (inspection, partitions) = match &directory {
        Directory::Data { root, only, .. } => open_data_dir(root, *only, &mut report)?,
        Directory::LonePartition(path) => open_lone_partition(path, &mut report)?,
    };
    let partitions = scope.choose(partitions)?;
    let printed = partitions.into_iter().try_for_each(|(topic, id)| {
        report.begin(topic, id.index);
        inspection.read(id, &mut report)
    });
    match printed.and_then(|()| report.finish()).map_err(Failure::of_output) {
        // A check that was cut short has not passed.
        Err(Failure::Unwanted) if show == Show::Findings => Err(Failure::Reported),
        Ok(()) | Err(Failure::Unwanted) if report.has_damage() => Err(Failure::Reported),
        outcome => outcome,
    }
}

/// A partition with its topic's name, or with the topic's id where no name is known.
type Named = (String, PartitionId);

fn by_id(id: PartitionId) -> Named {
    (id.topic.to_string(), id)
}

fn open_data_dir(
    root: &Path,
    only: Option<PartitionId>,
    report: &mut Report,
) -> Result<(Inspection, Vec<Named>), Failure> {
    let mut findings = Vec::new();
    let image = metadata::read(root, &mut findings);
    let inspection = Inspection::of_data_dir(root, &mut findings);
    let stored =
        only.map_or_else(|| inspection.partitions(), |id| Ok([id].into())).map_err(failed)?;
    let mut partitions: Vec<_> = match &image {
        Some(image) => {
            let is_stranger =
                |id: &TopicId| image.topic_by_id(*id).is_none() && !image.is_deleted(*id);
            let topics: BTreeSet<_> = stored.iter().map(|id| id.topic).collect();
            findings.extend(topics.into_iter().filter(is_stranger).map(|topic| {
                let path = Volume::topics_in(root).join(topic.to_string());
                note(path, "it belongs to no topic in the metadata", "The node leaves it alone.")
            }));
            partitions_of(image)
        }
        None => stored.into_iter().map(by_id).collect(),
    };
    findings
        .into_iter()
        .try_for_each(|finding| report.finding(finding))
        .map_err(Failure::of_output)?;
    if let Some(only) = only {
        partitions.retain(|(_, id)| *id == only);
        if partitions.is_empty() {
            return Err(failed(format!("partition {only} is deleted, or not in the metadata")));
        }
    }
    Ok((inspection, partitions))
}

fn partitions_of(image: &Image) -> Vec<Named> {
    let each = image.topics().flat_map(|topic| {
        let ids =
            (0..topic.partitions.len() as i32).map(|index| PartitionId { topic: topic.id, index });
        ids.map(|id| (topic.name.as_str().to_owned(), id))
    });
    each.collect()
}

fn open_lone_partition(
    path: &Path,
    report: &mut Report,
) -> Result<(Inspection, Vec<Named>), Failure> {
    let (inspection, id) = Inspection::of_lone_partition(path).map_err(failed)?;
    let effect = "It is read up to its checkpoint: later records need the journals.";
    report
        .finding(note(path.to_owned(), "it is outside its data directory", effect))
        .map_err(Failure::of_output)?;
    Ok((inspection, vec![by_id(id)]))
}

fn note(file: PathBuf, cause: &str, effect: &'static str) -> Finding {
    let cause = cause.to_owned();
    Finding { severity: Severity::Note, file, position: None, offsets: None, cause, effect }
}

impl Scope {
    fn choose(&self, mut partitions: Vec<Named>) -> Result<Vec<Named>, Failure> {
        let Some(topic) = &self.topic else { return Ok(partitions) };
        let directory = self.directory.display();
        partitions.retain(|(name, id)| name == topic || id.topic.to_string() == *topic);
        if partitions.is_empty() {
            return Err(failed(format!("{directory} has no topic {topic:?}")));
        }
        let Some(index) = self.partition else { return Ok(partitions) };
        partitions.retain(|(_, id)| id.index as u32 == index);
        if partitions.is_empty() {
            return Err(failed(format!("{directory} has no partition {index} of topic {topic:?}")));
        }
        Ok(partitions)
    }
}
