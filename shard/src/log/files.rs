//! Writes to one partition's directory, in the order that keeps it recoverable at every step:
//! a checkpoint exists before any segment, and names a segment before that file is made.

use std::path::Path;

use bytes::Bytes;
use corelog_wire::PartitionId;
use futures_util::future::LocalBoxFuture;

use super::checkpoint::Checkpoint;
use super::index;
use super::segment::{Mark, SegmentId};
use super::state::LogState;
use crate::disk::Change;
use crate::limits::PAGE_MARKS;
use crate::recovery::roster;
use crate::{StorageError, Volume, envelope};

/// Which of a partition's files are known to exist durably.
#[derive(Clone, Copy, Default)]
pub(crate) struct OnDisk {
    /// Of the last checkpoint: 0 before the directory is made, and 1 while it has one copy.
    pub sequence: u64,
    pub newest_segment: Option<SegmentId>,
}

pub(crate) trait WhenFull {
    /// Called when a write found no space. It waits, and says whether to write again.
    fn wait(&self) -> LocalBoxFuture<'_, bool>;
}

pub(crate) struct GiveUp;

impl WhenFull for GiveUp {
    fn wait(&self) -> LocalBoxFuture<'_, bool> {
        Box::pin(async { false })
    }
}

pub(crate) struct PartitionFiles<'a> {
    pub volume: &'a Volume,
    pub id: PartitionId,
    pub on_disk: OnDisk,
    pub when_full: Box<dyn WhenFull + 'a>,
}

impl PartitionFiles<'_> {
    /// Returns once the blocks, and the file's name, are synced.
    pub async fn write_segment(
        &mut self,
        segment: SegmentId,
        position: u64,
        blocks: Bytes,
    ) -> Result<(), StorageError> {
        if blocks.is_empty() {
            return Ok(());
        }
        let path = self.volume.segment(self.id, segment);
        if self.on_disk.newest_segment != Some(segment) {
            self.found().await?;
            self.create(&path).await?;
            self.on_disk.newest_segment = Some(segment);
        }
        self.write(&path, position, blocks).await
    }

    /// Adds the oldest `count` recent marks of `log` to its index file.
    pub async fn page_out(&self, log: &mut LogState, count: usize) -> Result<(), StorageError> {
        if count > 0 {
            let path = self.volume.index(self.id, log.active.id);
            let marks: &[Mark] = &log.recent_marks[..count];
            let (position, pages) = index::encode(log.active.id, log.active.paged_marks, marks);
            // An index whose name is lost is rebuilt, so its directory needs no sync.
            self.change(&path, Change::CreateFile).await?;
            self.write(&path, position, pages).await?;
            log.page_out(count);
        }
        Ok(())
    }

    /// Like [`Self::page_out`], for as many marks as fill whole pages. Returns that count.
    pub async fn page_out_whole_pages(&self, log: &mut LogState) -> Result<usize, StorageError> {
        let count = log.recent_marks.len() / PAGE_MARKS * PAGE_MARKS;
        self.page_out(log, count).await.map(|()| count)
    }

    /// Returns once both copies are synced. The segments must be synced up to the end of `log`.
    pub async fn checkpoint(
        &mut self,
        log: LogState,
        last_block: &[u8],
    ) -> Result<LogState, StorageError> {
        self.found().await?;
        let (partition, sequence) = (self.id, self.on_disk.sequence + 1);
        let checkpoint =
            Checkpoint { partition, sequence, log, last_block: Bytes::copy_from_slice(last_block) };
        if self.on_disk.sequence == 1 {
            self.create(&self.volume.checkpoint(self.id, 1)).await?;
        }
        let blocks = envelope::seal(&checkpoint);
        for copy in [1, 0] {
            self.write(&self.volume.checkpoint(self.id, copy), 0, blocks.clone()).await?;
        }
        if self.on_disk.sequence == 1 {
            let entry = self.volume.enrolled(self.id);
            self.with_room(async || roster::enrol(self.volume, &entry).await).await?;
        }
        self.on_disk.sequence = sequence;
        Ok(checkpoint.log)
    }

    /// Makes one copy, which may be missing, hold `checkpoint`.
    pub async fn write_copy(
        &self,
        copy: usize,
        checkpoint: &Checkpoint,
    ) -> Result<(), StorageError> {
        let path = self.volume.checkpoint(self.id, copy);
        self.create(&path).await?;
        self.write(&path, 0, envelope::seal(checkpoint)).await
    }

    /// Makes the directory with the checkpoint of an empty log, unless that is done.
    async fn found(&mut self) -> Result<(), StorageError> {
        if self.on_disk.sequence > 0 {
            return Ok(());
        }
        let topic = self.volume.topic(self.id.topic);
        self.change(&topic, Change::CreateDirectory).await?;
        self.change(&self.volume.partition(self.id), Change::CreateDirectory).await?;
        let log = LogState::empty(SegmentId::default());
        let first = Checkpoint { partition: self.id, sequence: 1, log, last_block: Bytes::new() };
        self.write_copy(0, &first).await?;
        self.change(&topic, Change::SyncDirectory).await?;
        self.change(&self.volume.topics(), Change::SyncDirectory).await?;
        self.on_disk.sequence = 1;
        Ok(())
    }

    pub async fn create(&self, file: &Path) -> Result<(), StorageError> {
        self.change(file, Change::CreateFile).await?;
        self.change(&self.volume.partition(self.id), Change::SyncDirectory).await
    }

    pub async fn change(&self, path: &Path, change: Change) -> Result<(), StorageError> {
        self.with_room(async || self.volume.change(path, change.clone()).await).await
    }

    pub async fn write(&self, file: &Path, at: u64, blocks: Bytes) -> Result<(), StorageError> {
        self.with_room(async || self.volume.write(file, at, blocks.clone()).await).await
    }

    /// A lack of space loses nothing that was written, so it alone allows another try.
    async fn with_room(
        &self,
        operation: impl AsyncFn() -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        loop {
            match operation().await {
                Err(error) if error.is_full() && self.when_full.wait().await => {}
                result => return result,
            }
        }
    }
}
