//! Finds the records that a reader asked for, in the tail or on disk. A client gets nothing at or
//! above the high watermark.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync;

use bytes::Bytes;
use corelog_coordination::transactions::Aborted;
use corelog_wire::{Offset, PartitionId};
use tracing::error;

use super::partition::{Bounds, Health, Partition};
use super::{PartitionRef, Store, Watch};
use crate::StorageError;
use crate::buffer::align_down;
use crate::log::index::SegmentView;
use crate::log::lease::Lease;
use crate::log::segment::{Segment, SegmentBytes};
use crate::log::tail::{self, Chunk, Oversize};

#[derive(Clone, Copy, Debug)]
pub struct Read {
    pub partition: PartitionId,
    pub offset: Offset,
    pub max_bytes: usize,
    pub oversize: Oversize,
    pub transfer: Transfer,
}

/// How records that are on disk may reach the reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// Read into memory and checked.
    Checked,
    /// Large ranges may be named instead, unseen.
    Splice,
}

/// Where the records in memory were found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Tail,
    /// By this read, or by an earlier one whose result is still kept.
    Disk,
}

/// Whole batches: those in `memory`, then those in `file`.
#[derive(Debug)]
pub struct Records {
    pub bounds: Bounds,
    /// The reader may have the records below this.
    pub ceiling: Offset,
    pub memory: Vec<Bytes>,
    pub source: Source,
    pub file: Option<FileRange>,
    /// Where the next read begins.
    pub next: Offset,
}

/// Bytes that are synced, and that stay as they are for as long as the file exists.
#[derive(Debug)]
pub struct FileRange {
    pub path: PathBuf,
    pub position: u64,
    pub len: usize,
    /// How many of the bytes that follow are as settled, and so may be read ahead.
    pub settled_after: u64,
    /// Cleaning leaves the file in place for as long as this is held.
    pub(crate) lease: Lease,
}

impl Records {
    pub fn bytes(&self) -> usize {
        self.memory.iter().map(Bytes::len).sum::<usize>()
            + self.file.as_ref().map_or(0, |file| file.len)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("the partition is not on this shard")]
    UnknownPartition,
    #[error("the partition is offline after a storage error")]
    Offline,
    #[error("the offset is below the log start or beyond the log end")]
    OutOfRange,
    #[error("the records cannot be read: the node's log names the file")]
    Unreadable,
}

impl Store {
    pub fn bounds(&self, id: PartitionId) -> Result<Bounds, ReadError> {
        Ok(self.readable(id)?.borrow().bounds())
    }

    /// Whether a read from `offset` would have to look beyond the tail.
    pub fn is_on_disk(&self, id: PartitionId, offset: Offset) -> bool {
        self.readable(id).is_ok_and(|partition| {
            let (partition, bounds) = (partition.borrow(), partition.borrow().bounds());
            (bounds.log_start..bounds.high_watermark).contains(&offset)
                && !partition.tail.reaches(offset)
        })
    }

    /// Tells `watcher` once, when the partition's high watermark is no longer `seen`.
    pub fn watch(&self, id: PartitionId, seen: Offset, watcher: sync::Weak<dyn Watch>) {
        match self.readable(id) {
            Ok(partition) if partition.borrow().bounds().high_watermark == seen => {
                partition.borrow_mut().watch(watcher);
            }
            _ => watcher.upgrade().into_iter().for_each(|watcher| watcher.changed()),
        }
    }

    /// The batches from the one that holds the offset. They come from one source, so there may be
    /// fewer than would fit.
    pub async fn read(self: &Rc<Self>, read: Read) -> Result<Records, ReadError> {
        self.read_below(read, |bounds| bounds.high_watermark).await
    }

    /// [`Self::read`] below the last stable offset, with the aborted transactions among the records.
    pub async fn read_stable(
        self: &Rc<Self>,
        read: Read,
    ) -> Result<(Records, Vec<Aborted>), ReadError> {
        loop {
            let shared = self.readable(read.partition)?;
            let generation = shared.borrow().log.generation;
            let records = self.read_below(read, |bounds| bounds.last_stable).await?;
            // They are listed after the read: one whose marker a compaction took meanwhile would have
            // the reader drop its producer's later records. Those below the start are forgotten.
            let partition = shared.borrow();
            if partition.is_still(generation) && read.offset >= partition.log.start() {
                let aborted = partition.log.transactions.aborted_in(read.offset..records.next);
                return Ok((records, aborted));
            }
        }
    }

    /// [`Self::read`], up to another bound than the high watermark.
    pub(super) async fn read_below(
        self: &Rc<Self>,
        read: Read,
        ceiling: fn(Bounds) -> Offset,
    ) -> Result<Records, ReadError> {
        self.requests.set(self.requests.get() + 1);
        loop {
            let shared = self.readable(read.partition)?;
            let (mut records, generation) = {
                let partition = shared.borrow();
                let bounds = partition.bounds();
                let ceiling = ceiling(bounds);
                if !(bounds.log_start..=bounds.log_end).contains(&read.offset) {
                    return Err(ReadError::OutOfRange);
                }
                let (memory, source, next) = (Vec::new(), Source::Tail, read.offset);
                let mut records = Records { bounds, ceiling, memory, source, file: None, next };
                let no_room = read.max_bytes == 0 && read.oversize == Oversize::Refuse;
                if read.offset >= ceiling || no_room {
                    return Ok(records);
                }
                if let Some(chunks) = partition.tail.chunks_from(read.offset) {
                    records.take(chunks, &read);
                    return Ok(records);
                }
                (records, partition.log.generation)
            };
            records.source = Source::Disk;
            let result = Box::pin(self.read_disk(&shared, &read, &mut records)).await;
            if shared.borrow().is_still(generation) {
                return result
                    .map(|()| records)
                    .map_err(|cause| self.unreadable(&shared, read.offset, cause));
            }
        }
    }

    pub(super) fn readable(&self, id: PartitionId) -> Result<PartitionRef, ReadError> {
        let partition = self.partition(id).ok_or(ReadError::UnknownPartition)?;
        let health = partition.borrow().health;
        if health == Health::Online { Ok(partition) } else { Err(ReadError::Offline) }
    }

    /// Clients ask again at once, so each file's fault is logged only now and then.
    pub(super) fn unreadable(
        &self,
        shared: &PartitionRef,
        offset: Offset,
        cause: StorageError,
    ) -> ReadError {
        self.suspect(&mut shared.borrow_mut(), offset, &cause);
        if self.refused_reads.allows(cause.path(), self.volume.scheduler.now_ms()) {
            error!("a read was refused: {cause}");
        }
        ReadError::Unreadable
    }

    /// What a reader may use of the segment that holds `offset`.
    pub(super) fn view(&self, partition: &Partition, offset: Offset) -> SegmentView<'_> {
        let segment = *partition.log.segment_of(offset);
        let path = self.volume.segment(partition.id, segment.id);
        let (segment, recent_marks, bytes) = if segment.id == partition.log.active.id {
            let (end, rest) = (partition.tail.written, partition.tail.last_block.clone());
            let bytes = SegmentBytes { path, file_bytes: align_down(end.position), rest };
            (Segment { end, ..segment }, partition.log.recent_marks.clone(), bytes)
        } else {
            let bytes = SegmentBytes { path, file_bytes: segment.end.position, rest: Bytes::new() };
            (segment, Rc::default(), bytes)
        };
        let (volume, pages, lease) = (&*self.volume, &self.pages, partition.lease.clone());
        SegmentView { volume, pages, partition: partition.id, segment, recent_marks, bytes, lease }
    }
}

impl Partition {
    /// Whether what was learnt of the log in `generation` is still true.
    pub(super) fn is_still(&self, generation: u32) -> bool {
        self.is_online() && self.log.generation == generation
    }
}

impl Records {
    pub(super) fn take<'a>(&mut self, chunks: impl Iterator<Item = &'a Chunk>, read: &Read) {
        let offsets = read.offset..self.ceiling;
        self.next = tail::slice(chunks, offsets, (read.max_bytes, read.oversize), &mut self.memory);
    }
}
