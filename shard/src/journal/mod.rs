//! A shard's journal: a pre-written file used as a ring, with one write in flight at a time.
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
use crate::limits::{BLOCK_BYTES, FLUSH_BYTES, FRAME_ENTRIES};
use crate::{StorageError, Volume};

/// The ring follows two copies of the label.
const RING_START: u64 = 2 * BLOCK_BYTES as u64;

/// What never changes about a journal file.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Label {
    salt: u64,
    ring_bytes: u64,
}

impl Stored for Label {
    const MAGIC: [u8; 8] = *b"CLOGJRNL";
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
    pub position: u64,
    pub blocks: Bytes,
    sequence: u64,
    entries: Vec<EntryHeader>,
    tail: Cursor,
    ring_end: u64,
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
        Ok(Journal::resume(self.path, self.label, 0, 0))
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
        let label = Label { salt: volume.scheduler.secret(), ring_bytes: file_bytes - RING_START };
        let fill = async {
            volume.change(&unfinished, Change::RemoveFile).await?;
            volume.change(&unfinished, Change::Allocate(file_bytes)).await?;
            // Written once now, the blocks need no change of metadata when frames land on them.
            let zeros = Buffer::blocks_of(&[&vec![0; FLUSH_BYTES.min(file_bytes as usize)]]);
            for position in (RING_START..file_bytes).step_by(zeros.len()) {
                let len = zeros.len().min((file_bytes - position) as usize);
                volume.write(&unfinished, position, zeros.slice(..len)).await?;
            }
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
        Journal { path, label, head, tail: head, synced, witnesses: Vec::new() }
    }

    /// Returns once no later start will replay what the journal holds now.
    pub async fn retire(&mut self, volume: &Volume) -> Result<(), StorageError> {
        // Twice, so that one bad block cannot bring the entries back under their next owner.
        for _ in 0..2 {
            let write = self.finish(self.begin(0), None);
            volume.write(&self.path, write.position, write.blocks.clone()).await?;
            self.on_synced(write);
        }
        Ok(())
    }

    pub fn file_bytes(&self) -> u64 {
        RING_START + self.label.ring_bytes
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
        FrameWrite {
            position: RING_START + start % self.label.ring_bytes,
            blocks: buffer.freeze(),
            sequence: header.sequence,
            entries,
            tail,
            ring_end: start + len,
        }
    }

    pub fn on_synced(&mut self, write: FrameWrite) {
        self.synced = write.sequence;
        self.head.ring_bytes = write.ring_end;
        self.tail = write.tail;
        self.witnesses = write.entries;
    }
}
