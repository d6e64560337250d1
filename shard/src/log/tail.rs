//! The end of a log, in memory: batches that wait for a flush, and chunks that readers share.
//!
//! A batch is copied once, into the buffer of the write that makes it durable. Readers then get
//! slices of that buffer. Chunks that are not in the segment yet are never dropped.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use corelog_wire::Offset;
use corelog_wire::batch::Batch;

use super::segment::{Mark, batches};
use crate::buffer::{Buffer, align_down};
use crate::limits::{BLOCK_BYTES, CHUNK_BYTES};

/// So many chunks are tried one by one before the rest are searched.
const NEWEST_CHUNKS: usize = 8;

/// Whole batches. Each chunk starts at the offset where the one before it ends.
#[derive(Clone)]
pub(crate) struct Chunk {
    pub offsets: Range<Offset>,
    pub bytes: Bytes,
}

/// Whether a read may return a first batch that is larger than its limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Oversize {
    Allow,
    Refuse,
}

/// Takes from `chunks` the batches that end within `offsets`, as far as they fit. Returns the
/// offset that follows them.
pub(crate) fn slice<'a>(
    chunks: impl Iterator<Item = &'a Chunk>,
    offsets: Range<Offset>,
    (max_bytes, oversize): (usize, Oversize),
    slices: &mut Vec<Bytes>,
) -> Offset {
    let (mut next, mut taken) = (offsets.start, 0);
    for chunk in chunks.skip_while(|chunk| chunk.offsets.end <= offsets.start) {
        let inside = offsets.start <= chunk.offsets.start && chunk.offsets.end <= offsets.end;
        if inside && taken + chunk.bytes.len() <= max_bytes {
            slices.push(chunk.bytes.clone());
            (next, taken) = (chunk.offsets.end, taken + chunk.bytes.len());
            continue;
        }
        let mut wanted = 0..0;
        for (place, batch) in batches(&chunk.bytes) {
            let fits =
                taken + place.len() <= max_bytes || (taken == 0 && oversize == Oversize::Allow);
            if batch.end_offset() <= offsets.start {
                wanted = place.end..place.end;
            } else if batch.end_offset() <= offsets.end && fits {
                (next, taken, wanted.end) = (batch.end_offset(), taken + place.len(), place.end);
            } else {
                break;
            }
        }
        if !wanted.is_empty() {
            slices.push(chunk.bytes.slice(wanted.clone()));
        }
        if wanted.end < chunk.bytes.len() {
            break;
        }
    }
    next
}

/// Where chunks lie in a buffer that is still being filled.
#[derive(Default)]
pub(crate) struct Cuts(Vec<(Range<Offset>, Range<usize>)>);

impl Cuts {
    /// Notes whole batches at `place`. They extend the last cut if it is short and adjacent.
    fn add(&mut self, offsets: Range<Offset>, place: Range<usize>) {
        match self.0.last_mut() {
            Some(last) if last.1.end == place.start && last.1.len() < CHUNK_BYTES => {
                (last.0.end, last.1.end) = (offsets.end, place.end);
            }
            _ => self.0.push((offsets, place)),
        }
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn chunks(&self, which: Range<usize>, buffer: &Bytes) -> impl Iterator<Item = Chunk> {
        self.0[which].iter().map(|(offsets, place)| Chunk {
            offsets: offsets.clone(),
            bytes: buffer.slice(place.clone()),
        })
    }
}

/// Bytes on their way to the active segment, from the start of its last block up to `end`.
pub(crate) struct SegmentWrite {
    pub position: u64,
    /// Padded to whole blocks.
    pub blocks: Bytes,
    pub end: Mark,
}

impl SegmentWrite {
    pub fn whole_blocks(&self) -> Bytes {
        self.blocks.slice(..(align_down(self.end.position) - self.position) as usize)
    }

    fn last_block(&self) -> &[u8] {
        &self.blocks[self.whole_blocks().len()..(self.end.position - self.position) as usize]
    }
}

pub(crate) struct Tail {
    chunks: VecDeque<Chunk>,
    /// How many of the newest chunks no segment write has taken.
    unwritten_chunks: usize,
    pending: VecDeque<Batch>,
    /// Where the chunks end and the pending batches begin.
    pub copied: Mark,
    /// The whole blocks below this mark are synced in the segment.
    pub written: Mark,
    /// The bytes between those blocks and `written`.
    pub last_block: Bytes,
}

impl Tail {
    pub fn new(end: Mark, last_block: Bytes) -> Tail {
        assert_eq!(last_block.len() as u64, end.position % BLOCK_BYTES as u64);
        let (chunks, pending) = Default::default();
        Tail { chunks, unwritten_chunks: 0, pending, copied: end, written: end, last_block }
    }

    pub fn push(&mut self, batch: Batch) {
        self.pending.push_back(batch);
    }

    /// The bytes that have been copied for the journal, and are not synced in the segment.
    pub fn unwritten_bytes(&self) -> usize {
        (self.copied.position - self.written.position) as usize
    }

    /// Copies the pending batches, which end at `end`, into `buffer`.
    pub fn copy_pending(&mut self, end: Mark, buffer: &mut Buffer, cuts: &mut Cuts) {
        let mut offset = self.copied.offset;
        for batch in self.pending.drain(..) {
            let start = buffer.filled();
            buffer.extend(&batch.header.encode());
            buffer.extend(&batch.body);
            cuts.add(offset..batch.header.end_offset(), start..buffer.filled());
            offset = batch.header.end_offset();
        }
        assert_eq!(offset, end.offset);
        self.copied = end;
    }

    /// Keeps the chunks that [`Self::copy_pending`] put into a journal write.
    pub fn keep_journaled(&mut self, chunks: impl Iterator<Item = Chunk>) {
        let before = self.chunks.len();
        self.chunks.extend(chunks);
        self.unwritten_chunks += self.chunks.len() - before;
    }

    /// Gathers all that the segment lacks up to `end`: either `copied`, or the end of the log.
    pub fn begin_write(&mut self, end: Mark) -> SegmentWrite {
        let position = align_down(self.written.position);
        let mut buffer = Buffer::with_capacity((end.position - position) as usize);
        let mut cuts = Cuts::default();
        buffer.extend(&self.last_block);
        for chunk in self.chunks.drain(self.chunks.len() - self.unwritten_chunks..) {
            let start = buffer.filled();
            buffer.extend(&chunk.bytes);
            cuts.add(chunk.offsets, start..buffer.filled());
        }
        if end != self.copied {
            self.copy_pending(end, &mut buffer, &mut cuts);
        }
        assert_eq!(position + buffer.filled() as u64, end.position);
        buffer.pad_to_block();
        let blocks = buffer.freeze();
        self.chunks.extend(cuts.chunks(0..cuts.count(), &blocks));
        self.unwritten_chunks = 0;
        SegmentWrite { position, blocks, end }
    }

    pub fn finish_write(&mut self, write: &SegmentWrite) {
        self.written = write.end;
        self.last_block = Bytes::copy_from_slice(write.last_block());
    }

    /// Goes on in a new segment. The chunks of the old one stay readable.
    pub fn roll(&mut self, start: Mark) {
        assert!(self.pending.is_empty() && self.written == self.copied);
        (self.copied, self.written, self.last_block) = (start, start, Bytes::new());
    }

    /// Drops the chunks up to `end`, which must be in their segment.
    pub fn evict(&mut self, end: Offset) {
        assert!(end <= self.written.offset);
        self.chunks.drain(..self.chunks.partition_point(|chunk| chunk.offsets.end <= end));
        if self.chunks.is_empty() {
            self.chunks.shrink_to_fit();
            self.pending.shrink_to_fit();
        }
    }

    /// The batches that no write has taken yet, from the first that ends after `offset`.
    pub fn pending_from(&self, offset: Offset) -> impl Iterator<Item = &Batch> {
        let first = self.pending.partition_point(|batch| batch.header.end_offset() <= offset);
        self.pending.range(first..)
    }

    /// Whether memory reaches back to `offset`.
    pub fn reaches(&self, offset: Offset) -> bool {
        self.chunks.front().is_some_and(|oldest| oldest.offsets.start <= offset)
    }

    /// The chunks from the one that holds `offset`, if memory [reaches](Self::reaches) it.
    pub fn chunks_from(&self, offset: Offset) -> Option<impl Iterator<Item = &Chunk>> {
        let is_earlier = |chunk: &Chunk| chunk.offsets.end <= offset;
        // Most readers want the newest, and a search from the middle misses the CPU's cache.
        let first = match self.chunks.iter().rev().take(NEWEST_CHUNKS).position(is_earlier) {
            Some(later) => self.chunks.len() - later,
            None => self.chunks.partition_point(is_earlier),
        };
        self.reaches(offset).then(|| self.chunks.range(first..))
    }
}
