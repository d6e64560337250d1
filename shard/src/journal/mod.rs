//! A shard's journal: a preallocated file used as a ring, with one write in flight at a time.
//!
//! Every acknowledgement rests on a frame here. A frame is overwritten only after a synced frame
//! has said that recovery no longer needs it.

mod frame;
pub(crate) mod scan;

use std::path::PathBuf;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub(crate) use self::frame::{ENTRY_HEADER_BYTES, Entry, EntryHeader};
use self::frame::{FrameHeader, HEADER_BYTES};
use crate::buffer::{Buffer, align_down, align_up};
use crate::disk::Change;
use crate::envelope::{self, Stored};
use crate::limits::{BLOCK_BYTES, FLUSH_BYTES, FRAME_ENTRIES, ZEROS_BYTES};
use crate::{StorageError, Volume};

/// The ring follows two copies of the label.
const RING_START: u64 = 2 * BLOCK_BYTES as u64;

/// All of the file but the ring: the labels, and a last block for the [`Rest`].
const OVERHEAD_BYTES: u64 = RING_START + BLOCK_BYTES as u64;

/// What never changes about a journal file.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Label {
    salt: u64,
    ring_bytes: u64,
}

impl Stored for Label {
    const MAGIC: [u8; 8] = *b"CLOGJRNL";
}

impl Label {
    fn ring_end(&self) -> u64 {
        RING_START + self.ring_bytes
    }
}

/// Says that no frame is needed, and where the last one ends, so that a start need not search. It
/// is durably wiped before another frame is written.
#[derive(Serialize, Deserialize)]
struct Rest {
    salt: u64,
    sequence: u64,
    ring_position: u64,
}

impl Stored for Rest {
    const MAGIC: [u8; 8] = *b"CLOGREST";
}

/// A place in the sequence of frames. The other fields count up for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cursor {
    pub sequence: u64,
    pub ring_bytes: u64,
    /// Record bytes committed so far, through the journal or past it.
    pub committed_bytes: u64,
}

pub(crate) struct Journal {
    pub path: PathBuf,
    pub label: Label,
    /// Where the next frame goes.
    pub head: Cursor,
    /// The tail that the last synced frame names.
    pub tail: Cursor,
    /// The sequence of the last synced frame.
    pub synced: u64,
    /// That frame's entries.
    witnesses: Vec<EntryHeader>,
    /// How much of the ring has been written to, as far as this process knows.
    written_bytes: u64,
    /// Whether the file may hold a [`Rest`].
    may_rest: bool,
}

/// A frame that is being filled, and then written.
pub(crate) struct Frame {
    pub buffer: Buffer,
    pub entries: Vec<EntryHeader>,
    pub committed_bytes: u64,
}

impl Frame {
    /// The entry's bytes must be added to the buffer next.
    pub fn begin_entry(&mut self, header: EntryHeader) {
        header.encode(&mut self.buffer);
        self.entries.push(header);
    }
}

pub(crate) struct FrameWrite {
    path: PathBuf,
    /// Where a [`Rest`] may be.
    rest: Option<u64>,
    position: u64,
    pub blocks: Bytes,
    sequence: u64,
    entries: Vec<EntryHeader>,
    tail: Cursor,
    ring_end: u64,
}

impl FrameWrite {
    /// Returns once the frame is synced.
    pub async fn put(&self, volume: &Volume) -> Result<(), StorageError> {
        if let Some(position) = self.rest {
            volume.write(&self.path, position, Buffer::zeros(BLOCK_BYTES)).await?;
        }
        volume.write(&self.path, self.position, self.blocks.clone()).await
    }
}

/// A whole journal that does not have its name yet.
pub(crate) struct Prepared {
    unfinished: PathBuf,
    path: PathBuf,
    label: Label,
}

impl Prepared {
    /// Returns once the file is durable under its name. After an error that name may be either
    /// journal's, so neither can be used.
    pub async fn install(self, volume: &Volume) -> Result<Journal, StorageError> {
        volume.change(&self.unfinished, Change::RenameTo(self.path.clone())).await?;
        volume.change(&volume.journals(), Change::SyncDirectory).await?;
        Ok(Journal {
            written_bytes: 0,
            may_rest: false,
            ..Journal::resume(self.path, self.label, 0, 0)
        })
    }
}

impl Journal {
    /// Writes a new journal beside the one in use, which an error leaves as it is.
    pub async fn prepare(
        volume: &Volume,
        number: usize,
        bytes: u64,
    ) -> Result<Prepared, StorageError> {
        let path = volume.journal(number);
        let unfinished = path.with_extension("new");
        let file_bytes = align_down(bytes);
        let label =
            Label { salt: volume.scheduler.secret(), ring_bytes: file_bytes - OVERHEAD_BYTES };
        let fill = async {
            volume.change(&unfinished, Change::RemoveFile).await?;
            volume.change(&unfinished, Change::Allocate(file_bytes)).await?;
            volume.change(&unfinished, Change::SetLength(file_bytes)).await?;
            let copy = envelope::seal(&label);
            volume.write(&unfinished, 0, Buffer::blocks_of(&[&copy, &copy])).await
        };
        if let Err(error) = fill.await {
            volume.change(&unfinished, Change::RemoveFile).await?;
            return Err(error);
        }
        Ok(Prepared { unfinished, path, label })
    }

    /// The journal whose last frame has sequence `synced` and ends `ring_bytes` into the ring.
    fn resume(path: PathBuf, label: Label, synced: u64, ring_bytes: u64) -> Journal {
        let head = Cursor { sequence: synced + 1, ring_bytes, committed_bytes: 0 };
        let (witnesses, written_bytes) = (Vec::new(), label.ring_bytes);
        Journal { path, label, head, tail: head, synced, witnesses, written_bytes, may_rest: true }
    }

    /// The next piece of a new ring to fill with zeros, and its position. Blocks that have been
    /// written once need no change of metadata when frames land on them. No frame may be written
    /// meanwhile.
    pub fn next_zeros(&mut self) -> Option<(u64, Bytes)> {
        let start = self.written_bytes;
        let len = ZEROS_BYTES.min(self.label.ring_bytes.saturating_sub(start) as usize);
        self.written_bytes += len as u64;
        (len > 0).then(|| (RING_START + start, Buffer::zeros(len)))
    }

    /// The block that spares the next start its search, and its position, unless a start needs any
    /// entry. No frame may be written meanwhile.
    pub fn mark_rest(&mut self) -> Option<(u64, Bytes)> {
        let is_empty = self.synced + 1 == self.head.sequence
            && self.tail.sequence >= self.synced
            && !self.is_unsealed();
        self.may_rest |= is_empty;
        let ring_position = self.head.ring_bytes % self.label.ring_bytes;
        let rest = Rest { salt: self.label.salt, sequence: self.synced, ring_position };
        is_empty.then(|| (self.label.ring_end(), envelope::seal(&rest)))
    }

    /// Returns once no later start will replay what the journal holds now.
    pub async fn retire(&mut self, volume: &Volume) -> Result<(), StorageError> {
        // Twice, so that one bad block cannot bring the entries back under their next owner.
        for _ in 0..2 {
            let write = self.finish(self.begin(0), None);
            write.put(volume).await?;
            self.on_synced(write);
        }
        Ok(())
    }

    pub fn file_bytes(&self) -> u64 {
        OVERHEAD_BYTES + self.label.ring_bytes
    }

    pub fn max_frame_bytes(&self) -> usize {
        FLUSH_BYTES.min(align_down(self.label.ring_bytes / 4) as usize)
    }

    pub fn max_entries(&self) -> usize {
        FRAME_ENTRIES.min(self.max_frame_bytes() / (8 * ENTRY_HEADER_BYTES))
    }

    /// The most that one entry is sure to find room for, beside a partial block.
    pub fn max_flush_bytes(&self) -> usize {
        self.max_frame_bytes() - self.max_empty_frame_bytes() - BLOCK_BYTES - ENTRY_HEADER_BYTES
    }

    fn max_empty_frame_bytes(&self) -> usize {
        align_up((HEADER_BYTES + self.max_entries() * ENTRY_HEADER_BYTES) as u64) as usize
    }

    /// Whether the last synced frame has entries, and so no witness yet.
    pub fn is_unsealed(&self) -> bool {
        !self.witnesses.is_empty()
    }

    /// How many bytes of entries the next frame can take.
    pub fn room(&self) -> usize {
        // Kept free: a frame of witnesses, which may have to skip the ring's end; one that moves
        // the tail; and one that retires the journal.
        let spare = 2 * (self.max_empty_frame_bytes() + BLOCK_BYTES) as u64;
        let free = self.free_bytes().saturating_sub(spare);
        let frame = free.min(self.bytes_to_end()).max(free.saturating_sub(self.bytes_to_end()));
        (frame as usize).min(self.max_frame_bytes()).saturating_sub(self.preamble_bytes())
    }

    fn free_bytes(&self) -> u64 {
        self.label.ring_bytes - (self.head.ring_bytes - self.tail.ring_bytes)
    }

    fn bytes_to_end(&self) -> u64 {
        self.label.ring_bytes - self.head.ring_bytes % self.label.ring_bytes
    }

    fn preamble_bytes(&self) -> usize {
        HEADER_BYTES + self.witnesses.len() * ENTRY_HEADER_BYTES
    }

    /// A frame with space for `entry_bytes`, which are at most [`Self::room`].
    pub fn begin(&self, entry_bytes: usize) -> Frame {
        let mut buffer = Buffer::with_capacity(self.preamble_bytes() + entry_bytes);
        buffer.advance(HEADER_BYTES);
        self.witnesses.iter().for_each(|witness| witness.encode(&mut buffer));
        Frame { buffer, entries: Vec::new(), committed_bytes: 0 }
    }

    /// Gives the frame its sequence and place. `oldest` is the oldest frame still needed.
    pub fn finish(&mut self, frame: Frame, oldest: Option<Cursor>) -> FrameWrite {
        let Frame { mut buffer, entries, committed_bytes } = frame;
        let tail = oldest.unwrap_or(self.head);
        let header = FrameHeader {
            sequence: self.head.sequence,
            previous: self.synced,
            tail: tail.sequence,
            len: buffer.filled(),
            witnesses: self.witnesses.len(),
            body_crc: crc32fast::hash(&buffer.as_ref()[HEADER_BYTES..]),
        };
        header.encode(self.label.salt, buffer.as_mut());
        buffer.pad_to_block();
        let len = buffer.filled() as u64;
        let skipped = if len > self.bytes_to_end() { self.bytes_to_end() } else { 0 };
        assert!(skipped + len <= self.free_bytes(), "a frame would overwrite one that is needed");
        let start = self.head.ring_bytes + skipped;
        // A write that fails keeps its sequence, so no later frame names it, but not its place.
        self.head.sequence += 1;
        self.head.committed_bytes += committed_bytes;
        self.written_bytes = self.written_bytes.max(start + len);
        FrameWrite {
            path: self.path.clone(),
            rest: self.may_rest.then(|| self.label.ring_end()),
            position: RING_START + start % self.label.ring_bytes,
            blocks: buffer.freeze(),
            sequence: header.sequence,
            entries,
            tail,
            ring_end: start + len,
        }
    }

    pub fn on_synced(&mut self, write: FrameWrite) {
        self.may_rest = false;
        self.synced = write.sequence;
        self.head.ring_bytes = write.ring_end;
        self.tail = write.tail;
        self.witnesses = write.entries;
    }
}
