//! The bytes of a journal write.
//!
//! A frame starts on a fresh block: a header, the entry headers of the frame before it (so that
//! the loss of one frame can be pinned on its partitions), then its own entries.

use bytes::{Buf, BufMut, Bytes};
use corelog_wire::{Offset, PartitionId, TopicId};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::buffer::Buffer;

pub(super) const HEADER_BYTES: usize = 48;
pub(crate) const ENTRY_HEADER_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FrameHeader {
    pub sequence: u64,
    /// The last frame that was known to be synced when this one was written.
    pub previous: u64,
    /// The oldest frame that recovery needs.
    pub tail: u64,
    /// Without the padding.
    pub len: usize,
    pub witnesses: usize,
    pub body_crc: u32,
}

impl FrameHeader {
    /// The salt is the journal's secret, so a client cannot put a valid header into a record.
    pub fn encode(&self, salt: u64, header: &mut [u8]) {
        let mut fields = &mut header[..HEADER_BYTES];
        for field in [salt, self.sequence, self.previous, self.tail] {
            fields.put_u64_le(field);
        }
        for field in [self.len as u32, self.witnesses as u32, self.body_crc] {
            fields.put_u32_le(field);
        }
        let crc = crc32fast::hash(&header[..HEADER_BYTES - 4]);
        (&mut header[HEADER_BYTES - 4..]).put_u32_le(crc);
    }

    pub fn decode(salt: u64, block: &[u8]) -> Option<FrameHeader> {
        let mut fields = block.get(..HEADER_BYTES)?;
        if fields.get_u64_le() != salt {
            return None;
        }
        let header = FrameHeader {
            sequence: fields.get_u64_le(),
            previous: fields.get_u64_le(),
            tail: fields.get_u64_le(),
            len: fields.get_u32_le() as usize,
            witnesses: fields.get_u32_le() as usize,
            body_crc: fields.get_u32_le(),
        };
        (fields.get_u32_le() == crc32fast::hash(&block[..HEADER_BYTES - 4])).then_some(header)
    }
}

/// Commits a partition's log up to `end`, a boundary between batches. The last `len` bytes before
/// it follow this header. The rest are in earlier entries, or below `synced` in the segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct EntryHeader {
    pub partition: PartitionId,
    pub generation: u32,
    pub segment_base: Offset,
    pub synced: u64,
    pub end: u64,
    pub end_offset: Offset,
    pub end_digest: u32,
    pub len: usize,
}

impl EntryHeader {
    pub(super) fn encode(&self, buffer: &mut Buffer) {
        let mut fields = buffer.unfilled();
        fields.put_slice(self.partition.topic.0.as_bytes());
        fields.put_i32_le(self.partition.index);
        fields.put_u32_le(self.generation);
        fields.put_i64_le(self.segment_base.0);
        fields.put_u64_le(self.synced);
        fields.put_u64_le(self.end);
        fields.put_i64_le(self.end_offset.0);
        fields.put_u32_le(self.end_digest);
        fields.put_u32_le(self.len as u32);
        buffer.advance(ENTRY_HEADER_BYTES);
    }

    fn decode(fields: &mut Bytes) -> Option<EntryHeader> {
        (fields.len() >= ENTRY_HEADER_BYTES).then(|| EntryHeader {
            partition: PartitionId {
                topic: TopicId(Uuid::from_u128(fields.get_u128())),
                index: fields.get_i32_le(),
            },
            generation: fields.get_u32_le(),
            segment_base: Offset(fields.get_i64_le()),
            synced: fields.get_u64_le(),
            end: fields.get_u64_le(),
            end_offset: Offset(fields.get_i64_le()),
            end_digest: fields.get_u32_le(),
            len: fields.get_u32_le() as usize,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub header: EntryHeader,
    /// Empty in an entry that is known only from the frame after its own.
    pub bytes: Bytes,
}

pub(super) struct Body {
    pub witnesses: Vec<EntryHeader>,
    pub entries: Vec<Entry>,
}

impl Body {
    /// `None` unless `frame`, which begins with `header`, is whole and intact.
    pub fn decode(header: &FrameHeader, frame: &Bytes) -> Option<Body> {
        let mut body = frame.slice_ref(frame.get(HEADER_BYTES..header.len)?);
        if crc32fast::hash(&body) != header.body_crc {
            return None;
        }
        let witnesses = (0..header.witnesses).map(|_| EntryHeader::decode(&mut body));
        let witnesses = witnesses.collect::<Option<_>>()?;
        let mut entries = Vec::new();
        while !body.is_empty() {
            let header = EntryHeader::decode(&mut body).filter(|entry| entry.len <= body.len())?;
            entries.push(Entry { header, bytes: body.split_to(header.len) });
        }
        Some(Body { witnesses, entries })
    }
}
