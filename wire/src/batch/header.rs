//! The fixed part at the start of a batch, and the CRC that it carries.

use bytes::{Buf, BufMut};
use crc_fast::{CrcAlgorithm, Digest};

use super::BatchError;
use crate::compression::Compression;
use crate::{LeaderEpoch, Offset, ProducerId};

pub const HEADER_BYTES: usize = 61;
/// The timestamp of a record that has none.
pub const NO_TIMESTAMP: i64 = -1;

/// The base offset and the length, which the length does not count.
pub(super) const PREFIX_BYTES: usize = 12;
/// The same in every format that Kafka has had.
pub(super) const MAGIC_POSITION: usize = 16;
pub(super) const MAGIC: i8 = 2;
const CRC_POSITION: usize = 17;
const CRC_COVERS_FROM: usize = 21;

const CODEC_BITS: i16 = 0x07;
const LOG_APPEND_TIME_BIT: i16 = 0x08;
pub(super) const TRANSACTIONAL_BIT: i16 = 0x10;
pub(super) const CONTROL_BIT: i16 = 0x20;

/// Whose clock a batch's timestamps come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    CreateTime,
    /// Every record has the batch's max timestamp, which the leader set.
    LogAppendTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    pub base_offset: Offset,
    /// The whole batch, with the base offset and the length.
    pub size_bytes: usize,
    pub leader_epoch: LeaderEpoch,
    pub crc: u32,
    pub attributes: i16,
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: ProducerId,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub record_count: i32,
}

impl BatchHeader {
    /// Reads the first [`HEADER_BYTES`] of `bytes`. Checks the magic, the length and the codec, and
    /// that the end offset lies after the base offset without overflow, but not the CRC.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<BatchHeader, BatchError> {
        let Some(fixed) = bytes.first_chunk::<HEADER_BYTES>() else {
            return Err(BatchError::Truncated {
                needed_bytes: HEADER_BYTES,
                available_bytes: bytes.len(),
            });
        };
        let mut fields = &fixed[..];
        let base_offset = fields.get_i64();
        let length = fields.get_i32();
        let leader_epoch = LeaderEpoch(fields.get_i32());
        let magic = fields.get_i8();
        if magic != MAGIC {
            return Err(BatchError::Magic(magic));
        }
        if length < (HEADER_BYTES - PREFIX_BYTES) as i32 {
            return Err(BatchError::Length(length));
        }
        let header = BatchHeader {
            base_offset: Offset(base_offset),
            size_bytes: PREFIX_BYTES + length as usize,
            leader_epoch,
            crc: fields.get_u32(),
            attributes: fields.get_i16(),
            last_offset_delta: fields.get_i32(),
            base_timestamp: fields.get_i64(),
            max_timestamp: fields.get_i64(),
            producer_id: ProducerId(fields.get_i64()),
            producer_epoch: fields.get_i16(),
            base_sequence: fields.get_i32(),
            record_count: fields.get_i32(),
        };
        let last_offset_delta = header.last_offset_delta;
        if last_offset_delta < 0
            || base_offset.checked_add(i64::from(last_offset_delta) + 1).is_none()
        {
            return Err(BatchError::Offsets { base_offset, last_offset_delta });
        }
        let codec = header.attributes & CODEC_BITS;
        Compression::from_id(codec).ok_or(BatchError::Codec(codec))?;
        Ok(header)
    }

    #[inline]
    pub fn encode(&self) -> [u8; HEADER_BYTES] {
        let length = i32::try_from(self.size_bytes - PREFIX_BYTES).expect("a batch is under 2 GiB");
        let mut bytes = [0; HEADER_BYTES];
        let mut fields = &mut bytes[..];
        fields.put_i64(self.base_offset.0);
        fields.put_i32(length);
        fields.put_i32(self.leader_epoch.0);
        fields.put_i8(MAGIC);
        fields.put_u32(self.crc);
        fields.put_i16(self.attributes);
        fields.put_i32(self.last_offset_delta);
        fields.put_i64(self.base_timestamp);
        fields.put_i64(self.max_timestamp);
        fields.put_i64(self.producer_id.0);
        fields.put_i16(self.producer_epoch);
        fields.put_i32(self.base_sequence);
        fields.put_i32(self.record_count);
        bytes
    }

    /// The offset after the batch's last.
    #[inline]
    pub fn end_offset(&self) -> Offset {
        self.base_offset + (i64::from(self.last_offset_delta) + 1)
    }

    /// The last record's sequence, where 0 follows `i32::MAX`; -1 if the batch has no sequence.
    #[inline]
    pub fn last_sequence(&self) -> i32 {
        if self.base_sequence < 0 {
            return -1;
        }
        sequence_after(self.base_sequence, self.last_offset_delta)
    }

    /// # Panics
    /// If `attributes` was set by hand to an unknown codec. [`parse`](Self::parse) refuses those.
    #[inline]
    pub fn compression(&self) -> Compression {
        Compression::from_id(self.attributes & CODEC_BITS)
            .expect("a parsed header has a known codec")
    }

    #[inline]
    pub fn timestamp_type(&self) -> TimestampType {
        match self.attributes & LOG_APPEND_TIME_BIT {
            0 => TimestampType::CreateTime,
            _ => TimestampType::LogAppendTime,
        }
    }

    #[inline]
    pub fn has_producer_id(&self) -> bool {
        self.producer_id.0 >= 0
    }

    #[inline]
    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL_BIT != 0
    }

    #[inline]
    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL_BIT != 0
    }

    /// Sets `crc` to match the other fields and `body`.
    pub fn seal(&mut self, body: &[u8]) {
        let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
        digest.update(&self.encode()[CRC_COVERS_FROM..]);
        digest.update(body);
        self.crc = digest.finalize() as u32;
    }

    pub(super) fn set_uncompressed(&mut self) {
        self.attributes &= !CODEC_BITS;
    }

    /// Sets the max timestamp and its type. Reads `body` for a new CRC only if either changes.
    pub(super) fn stamp(&mut self, kind: TimestampType, max_timestamp: i64, body: &[u8]) {
        if (self.timestamp_type(), self.max_timestamp) == (kind, max_timestamp) {
            return;
        }
        self.max_timestamp = max_timestamp;
        match kind {
            TimestampType::CreateTime => self.attributes &= !LOG_APPEND_TIME_BIT,
            TimestampType::LogAppendTime => self.attributes |= LOG_APPEND_TIME_BIT,
        }
        self.seal(body);
    }
}

/// The sequence that lies `records` after `sequence`, where 0 follows `i32::MAX`.
#[inline]
pub fn sequence_after(sequence: i32, records: i32) -> i32 {
    sequence.wrapping_add(records) & i32::MAX
}

/// `batch` is exactly one batch, and at least a header long.
pub(super) fn check_crc(batch: &[u8]) -> Result<(), BatchError> {
    let stored = (&batch[CRC_POSITION..]).get_u32();
    let computed = crc_fast::crc32_iscsi(&batch[CRC_COVERS_FROM..]);
    if stored == computed { Ok(()) } else { Err(BatchError::Crc { stored, computed }) }
}
