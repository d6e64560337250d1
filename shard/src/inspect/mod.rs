//! Looks at the files of a node that is not running, and changes none.
//!
//! The real recovery runs on a disk that keeps its writes in memory, one partition at a time. So
//! what is shown is what a start would serve, and memory is that of the journals' live entries.

mod finding;
mod overlay;
mod partition;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use corelog_wire::batch::Batch;
use corelog_wire::{Offset, PartitionId, TopicId};
use futures_lite::future::block_on;

pub use self::finding::{Finding, Severity};
use self::overlay::Overlay;
use crate::journal::scan::{self, Entries, Flaw};
use crate::log::checkpoint::Checkpoint;
use crate::recovery::roster;
use crate::runtime::ShardScheduler;
use crate::volume::Layout;
use crate::{StorageError, Volume};

/// Is told what an inspection meets. An error of its own ends the inspection.
pub trait Observer {
    fn finding(&mut self, finding: Finding) -> io::Result<()>;

    fn batch(&mut self, stored: StoredBatch<'_>) -> io::Result<()>;
}

/// A batch that has been checked as a read checks it.
pub struct StoredBatch<'a> {
    pub batch: Batch,
    /// Where the batch is, or where a start would put it if only a journal has it.
    pub segment: &'a Path,
    pub position: u64,
    /// It may lie inside the first batch, whose earlier records are then deleted.
    pub log_start: Offset,
}

pub struct Inspection {
    root: PathBuf,
    layout: Layout,
    entries: Entries,
}

impl Inspection {
    /// Reads every journal. One that a start would refuse is reported, and counts as empty.
    pub fn of_data_dir(root: &Path, findings: &mut Vec<Finding>) -> Inspection {
        let mut inspection = Inspection::new(root, Layout::DataDir);
        if let Err(error) = block_on(inspection.read_journals(findings)) {
            findings.push(Finding::damage(error, NO_START));
        }
        inspection
    }

    /// For a partition's directory that was copied out of its data directory, and so has no
    /// journal. A checkpoint says which partition it is.
    pub fn of_lone_partition(directory: &Path) -> Result<(Inspection, PartitionId), StorageError> {
        let inspection = Inspection::new(directory, Layout::LonePartition);
        let volume = inspection.volume();
        let any = PartitionId { topic: TopicId::default(), index: 0 };
        let read = |copy| block_on(volume.read_stored(&volume.checkpoint(any, copy), 0));
        let Checkpoint { partition, .. } = read(0).or_else(|first| read(1).map_err(|_| first))?;
        Ok((inspection, partition))
    }

    fn new(root: &Path, layout: Layout) -> Inspection {
        Inspection { root: root.to_owned(), layout, entries: Entries::new() }
    }

    /// The files as they are, with no write on them yet.
    fn volume(&self) -> Rc<Volume> {
        // Recovery asks its scheduler only for the time, unless the disk is full.
        let scheduler = Rc::new(ShardScheduler);
        let volume =
            Volume::with_layout(&self.root, self.layout, Box::<Overlay>::default(), scheduler);
        volume.has_roster.set(volume.roster().exists());
        volume
    }

    async fn read_journals(&mut self, findings: &mut Vec<Finding>) -> Result<(), StorageError> {
        let volume = self.volume();
        let effect = if volume.has_roster.get() { ALL_LOST } else { NO_START };
        for number in roster::journals(&volume, &volume.list(&volume.journals()).await?).await? {
            let path = volume.journal(number);
            let mut notice = |flaw| findings.push(describe(&path, flaw));
            match scan::examine(&volume, &path, &mut notice).await {
                Ok((_, entries)) => {
                    for (id, entries) in entries {
                        self.entries.entry(id).or_default().extend(entries);
                    }
                }
                Err(error) if error.is_damage() => findings.push(Finding::damage(error, effect)),
                Err(error) => findings.push(Finding::damage(error, NO_START)),
            }
        }
        Ok(())
    }

    /// The partitions that have left a trace on the disk, whatever the metadata says.
    pub fn partitions(&self) -> Result<BTreeSet<PartitionId>, StorageError> {
        let volume = self.volume();
        let mut found = block_on(roster::partitions(&volume))?;
        found.extend(self.entries.keys());
        Ok(found)
    }

    /// Shows `observer` each batch that a start would serve, in order, and each fault on the way.
    pub fn read(&self, id: PartitionId, observer: &mut dyn Observer) -> io::Result<()> {
        block_on(partition::read(self, id, observer))
    }
}

/// The effect of damage that a start refuses.
pub const NO_START: &str = "The node does not start.";

const ALL_LOST: &str =
    "Each replica on the node counts as lost, and is copied again from its checkpoint on.";

fn describe(journal: &Path, flaw: Flaw) -> Finding {
    match flaw {
        Flaw::Label(damage) => Finding::damage(damage, "A start uses the label's other copy."),
        Flaw::Torn { position } => Finding::note(
            StorageError::damaged(journal, position, "the last write did not finish"),
            "A crash leaves this, and a start cuts it.",
        ),
        Flaw::Lost { position, .. } => Finding::damage(
            StorageError::damaged(journal, position, "a synced write is unreadable"),
            "A partition that has its records nowhere else goes offline.",
        ),
    }
}
