//! The data directory: where each file lives, and disk operations whose errors name the file.
//!
//! Paths are made of ids and numbers only, so nothing that a client names can reach one.

use std::cell::Cell;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bytes::Bytes;
use corelog_wire::{PartitionId, TopicId, envelope};

use crate::buffer::align_up;
use crate::disk::{Change, Disk};
use crate::envelope::{Stored, unreadable};
use crate::limits::BLOCK_BYTES;
use crate::log::segment::SegmentId;
use crate::{Scheduler, StorageError};

/// What the root of a volume is.
#[derive(Clone, Copy)]
pub(crate) enum Layout {
    DataDir,
    /// One partition's directory, away from its data directory. Only an inspection reads that.
    LonePartition,
}

pub struct Volume {
    root: PathBuf,
    layout: Layout,
    disk: Box<dyn Disk>,
    pub(crate) scheduler: Rc<dyn Scheduler>,
    bytes_read: Cell<u64>,
    bytes_written: Cell<u64>,
    /// Whether the node has peers, and so keeps a [roster](crate::recovery::roster).
    pub(crate) has_roster: Cell<bool>,
}

impl Volume {
    pub fn new(root: &Path, disk: Box<dyn Disk>, scheduler: Rc<dyn Scheduler>) -> Rc<Volume> {
        Volume::with_layout(root, Layout::DataDir, disk, scheduler)
    }

    pub(crate) fn with_layout(
        root: &Path,
        layout: Layout,
        disk: Box<dyn Disk>,
        scheduler: Rc<dyn Scheduler>,
    ) -> Rc<Volume> {
        let (root, (bytes_read, bytes_written, has_roster)) = (root.to_owned(), Default::default());
        Rc::new(Volume { root, layout, disk, scheduler, bytes_read, bytes_written, has_roster })
    }

    /// How many shards have a journal under `root` already.
    pub fn journals_in(root: &Path) -> usize {
        (0..).take_while(|&number| journal_in(root, number).exists()).count()
    }

    /// The directory that has one directory for each topic, named by its id.
    pub fn topics_in(root: &Path) -> PathBuf {
        root.join("topics")
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.get()
    }

    pub(crate) fn bytes_written(&self) -> u64 {
        self.bytes_written.get()
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn journals(&self) -> PathBuf {
        self.root.join(JOURNALS)
    }

    pub(crate) fn journal(&self, number: usize) -> PathBuf {
        journal_in(&self.root, number)
    }

    /// The numbers of the journals in a listing of [`Self::journals`].
    pub(crate) fn journal_numbers(files: &[(String, u64)]) -> impl Iterator<Item = usize> {
        files.iter().filter_map(|(name, _)| name.strip_suffix(".journal")?.parse().ok())
    }

    /// Space that is held so that a journal's contents fit their segments on a full disk.
    pub(crate) fn reserve(&self, number: usize) -> PathBuf {
        self.journal(number).with_extension("reserve")
    }

    /// Journal entries set aside for a partition that could not take them.
    pub(crate) fn held(&self, id: PartitionId) -> PathBuf {
        self.journals().join(format!("{}.{}.held", id.topic, id.index))
    }

    pub(crate) fn roster(&self) -> PathBuf {
        self.root.join("roster")
    }

    pub(crate) fn enrolled(&self, id: PartitionId) -> PathBuf {
        self.roster().join(format!("{}.{}", id.topic, id.index))
    }

    pub(crate) fn enrolled_journal(&self, number: usize) -> PathBuf {
        self.roster().join(format!("{number}.journal"))
    }

    pub(crate) fn lost(&self) -> PathBuf {
        self.root.join("lost")
    }

    /// The directory for what a replica that lost records could not use.
    pub(crate) fn aside(&self, id: PartitionId) -> PathBuf {
        self.lost().join(format!("{}.{}", id.topic, id.index))
    }

    pub(crate) fn loss_mark(&self, id: PartitionId) -> PathBuf {
        self.aside(id).join("mark")
    }

    pub(crate) fn topics(&self) -> PathBuf {
        Self::topics_in(&self.root)
    }

    pub(crate) fn topic(&self, id: TopicId) -> PathBuf {
        self.topics().join(id.to_string())
    }

    pub(crate) fn partition(&self, id: PartitionId) -> PathBuf {
        match self.layout {
            Layout::DataDir => self.root.join(format!("topics/{id}")),
            Layout::LonePartition => self.root.clone(),
        }
    }

    pub(crate) fn checkpoint(&self, id: PartitionId, copy: usize) -> PathBuf {
        self.partition(id).join(format!("{copy}.checkpoint"))
    }

    pub(crate) fn segment(&self, id: PartitionId, segment: SegmentId) -> PathBuf {
        self.partition(id).join(format!("{segment}.log"))
    }

    pub(crate) fn index(&self, id: PartitionId, segment: SegmentId) -> PathBuf {
        self.partition(id).join(format!("{segment}.index"))
    }

    /// Reads the blocks from `position`, an aligned one, that hold `len` bytes.
    pub(crate) async fn read(
        &self,
        file: &Path,
        position: u64,
        len: usize,
    ) -> Result<Bytes, StorageError> {
        let len = align_up(len as u64) as usize;
        let bytes = self.disk.read(file, position, len).await.map_err(at(file))?;
        self.bytes_read.set(self.bytes_read.get() + bytes.len() as u64);
        Ok(bytes)
    }

    /// Reads the value whose envelope starts at `position`.
    pub(crate) async fn read_stored<T: Stored>(
        &self,
        file: &Path,
        position: u64,
    ) -> Result<T, StorageError> {
        let mut bytes = self.read(file, position, BLOCK_BYTES).await?;
        let at_fault = |why| unreadable(why, file, position);
        let len = envelope::length::<T>(&bytes).map_err(at_fault)?;
        if len > bytes.len() {
            bytes = self.read(file, position, len).await?;
        }
        envelope::open(&bytes).map_err(at_fault)
    }

    /// Returns once the blocks are synced.
    pub(crate) async fn write(
        &self,
        file: &Path,
        position: u64,
        blocks: Bytes,
    ) -> Result<(), StorageError> {
        self.bytes_written.set(self.bytes_written.get() + blocks.len() as u64);
        self.disk.write(file, position, blocks).await.map_err(at(file))
    }

    pub(crate) async fn change(&self, path: &Path, change: Change) -> Result<(), StorageError> {
        self.disk.change(path, change).await.map_err(at(path))
    }

    /// The names in `directory` with their lengths, sorted. None if there is no such directory.
    pub(crate) async fn list(&self, directory: &Path) -> Result<Vec<(String, u64)>, StorageError> {
        let mut names = match self.disk.list(directory).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            listed => listed.map_err(at(directory))?,
        };
        names.sort();
        Ok(names)
    }

    pub(crate) fn free_bytes(&self) -> Result<u64, StorageError> {
        self.disk.free_bytes(&self.root).map_err(at(&self.root))
    }

    pub(crate) fn close_files(&self) {
        self.disk.close_files();
    }
}

const JOURNALS: &str = "journals";

fn journal_in(root: &Path, number: usize) -> PathBuf {
    root.join(format!("{JOURNALS}/{number}.journal"))
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> StorageError {
    move |source| StorageError::Io { path: path.to_owned(), source }
}
