//! Segments, the marks that name places in them, and checked reads of their bytes.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;
use corelog_wire::Offset;
use corelog_wire::batch::{self, BatchHeader, HEADER_BYTES};
use serde::{Deserialize, Serialize};

use crate::buffer::{Buffer, align_down};
use crate::limits::SCAN_BYTES;
use crate::{StorageError, Volume};

/// No name is used twice: a file that was ever spliced from is never used again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SegmentId {
    pub base: Offset,
    pub generation: u32,
    /// Random in a segment that compaction wrote, and 0 in any other.
    pub rewrite: u64,
}

impl fmt::Display for SegmentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:020}-{}", self.base.0, self.generation)?;
        if self.rewrite == 0 { Ok(()) } else { write!(f, "-{:016x}", self.rewrite) }
    }
}

impl SegmentId {
    /// The segment that a `.log` or `.index` file belongs to.
    pub fn of_file(name: &str) -> Option<SegmentId> {
        let stem = name.strip_suffix(".log").or_else(|| name.strip_suffix(".index"))?;
        let (base, rest) = stem.split_once('-')?;
        let (generation, rewrite) = rest.split_once('-').unwrap_or((rest, "0"));
        Some(SegmentId {
            base: Offset(base.parse().ok()?),
            generation: generation.parse().ok()?,
            rewrite: u64::from_str_radix(rewrite, 16).ok()?,
        })
    }
}

/// A boundary between two batches of a segment, with a summary of all that lies before it.
/// Offset, position and timestamp never fall along a segment, so one index serves all three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// One past the last offset before the mark.
    pub offset: Offset,
    pub position: u64,
    pub max_timestamp: i64,
    /// A running checksum of the header fields that a batch's own CRC leaves out.
    pub digest: u32,
}

impl Mark {
    pub fn start(base: Offset) -> Mark {
        Mark { offset: base, position: 0, max_timestamp: i64::MIN, digest: 0 }
    }

    /// The mark at the end of the batch that begins at this one.
    pub fn after(self, batch: &BatchHeader) -> Mark {
        let fields = [
            batch.base_offset.0 as u32,
            (batch.base_offset.0 >> 32) as u32,
            batch.leader_epoch.0 as u32,
            batch.crc,
        ];
        let mut digest = crc32fast::Hasher::new_with_initial(self.digest);
        digest.update(fields.map(u32::to_le_bytes).as_flattened());
        Mark {
            offset: batch.end_offset(),
            position: self.position + batch.size_bytes as u64,
            max_timestamp: self.max_timestamp.max(batch.max_timestamp),
            digest: digest.finalize(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Segment {
    pub id: SegmentId,
    /// Where the segment ends. The file may go on: with padding, or with what a truncation cut.
    pub end: Mark,
    /// How many of its marks are in the index file.
    pub paged_marks: usize,
    /// The time of its first batch: by its timestamp, or by its append if that was earlier.
    pub oldest_ms: i64,
    pub last_append_ms: i64,
}

impl Segment {
    pub fn empty(id: SegmentId) -> Segment {
        Segment { id, end: Mark::start(id.base), paged_marks: 0, oldest_ms: 0, last_append_ms: 0 }
    }

    /// Its largest timestamp, or the time of its last append if no record has one.
    pub fn newest_ms(&self) -> i64 {
        if self.end.max_timestamp >= 0 { self.end.max_timestamp } else { self.last_append_ms }
    }
}

/// A segment's bytes: the file up to `file_bytes`, which never change, then `rest`.
#[derive(Clone)]
pub(crate) struct SegmentBytes {
    pub path: PathBuf,
    pub file_bytes: u64,
    pub rest: Bytes,
}

impl SegmentBytes {
    pub async fn read(&self, volume: &Volume, range: Range<u64>) -> Result<Bytes, StorageError> {
        let in_rest = |position: u64| position.saturating_sub(self.file_bytes) as usize;
        let rest = self.rest.slice(in_rest(range.start)..in_rest(range.end));
        if range.start >= self.file_bytes {
            return Ok(rest);
        }
        let start = align_down(range.start);
        let len = (range.end.min(self.file_bytes) - start) as usize;
        let blocks = volume.read(&self.path, start, len).await?;
        if blocks.len() < len {
            return Err(self.damaged(start + blocks.len() as u64, "the file has been cut short"));
        }
        let head = blocks.slice((range.start - start) as usize..len);
        if rest.is_empty() {
            return Ok(head);
        }
        Ok(Buffer::blocks_of(&[&head, &rest]).slice(..head.len() + rest.len()))
    }

    /// Checks that `bytes` are exactly the batches between two marks.
    pub fn check(&self, bytes: &[u8], from: Mark, to: Mark) -> Result<(), StorageError> {
        let reached = self.walk(bytes, from, to.position, &mut |_, _, _| {})?;
        self.check_digest(from, reached, to.digest)
    }

    /// Shows `visit` each batch from `from` to position `end`, with the mark before it and its body.
    /// Only a return of `Ok` says that their offsets and epochs were intact.
    pub async fn scan(
        &self,
        volume: &Volume,
        from: Mark,
        (end, digest): (u64, u32),
        mut visit: impl FnMut(Mark, &BatchHeader, &[u8]),
    ) -> Result<(), StorageError> {
        let (mut reached, mut read_to, mut unwalked) = (from, from.position, Vec::new());
        while read_to < end {
            let next = end.min(align_down(read_to) + SCAN_BYTES as u64);
            unwalked.extend_from_slice(&self.read(volume, read_to..next).await?);
            read_to = next;
            let before = reached.position;
            reached = self.walk(&unwalked, reached, end, &mut visit)?;
            unwalked.drain(..(reached.position - before) as usize);
        }
        self.check_digest(from, reached, digest)
    }

    /// Walks the whole batches in `bytes`, which begin at `mark`, and returns where they end.
    fn walk(
        &self,
        mut bytes: &[u8],
        mut mark: Mark,
        end: u64,
        visit: &mut impl FnMut(Mark, &BatchHeader, &[u8]),
    ) -> Result<Mark, StorageError> {
        while bytes.len() >= HEADER_BYTES {
            let damaged = |what: &dyn fmt::Display| {
                self.damaged(mark.position, format!("the batch at offset {}: {what}", mark.offset))
            };
            let header = BatchHeader::parse(bytes).map_err(|error| damaged(&error))?;
            if mark.position + header.size_bytes as u64 > end {
                return Err(damaged(&"its length is wrong"));
            }
            if header.size_bytes > bytes.len() {
                break;
            }
            batch::verify(bytes).map_err(|error| damaged(&error))?;
            visit(mark, &header, &bytes[HEADER_BYTES..header.size_bytes]);
            mark = mark.after(&header);
            bytes = &bytes[header.size_bytes..];
        }
        Ok(mark)
    }

    fn check_digest(&self, from: Mark, reached: Mark, digest: u32) -> Result<(), StorageError> {
        if reached.digest == digest {
            return Ok(());
        }
        let what = format!("a batch from offset {} on has a changed offset or epoch", from.offset);
        Err(self.damaged(from.position, what))
    }

    pub fn damaged(&self, position: u64, what: impl ToString) -> StorageError {
        StorageError::damaged(&self.path, position, what)
    }
}

/// The batches in bytes that were validated or checked, each with its place in them.
pub(crate) fn batches(bytes: &[u8]) -> impl Iterator<Item = (Range<usize>, BatchHeader)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        (at < bytes.len()).then(|| {
            let header = BatchHeader::parse(&bytes[at..]).expect("these batches were checked");
            at += header.size_bytes;
            (at - header.size_bytes..at, header)
        })
    })
}
