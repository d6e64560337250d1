//! Kafka's v2 record batch, which is the same on the wire and in a segment.
//!
//! Nothing here panics on any bytes, and validation never copies or rewrites a batch's body.

mod builder;
mod compaction;
mod header;
mod marker;
mod recompress;
mod record;
mod refusal;
mod search;
mod validation;

use bytes::{Buf, Bytes};

pub use builder::BatchBuilder;
pub use compaction::{Keyed, make_plain, retain, visit_keys};
pub use header::{BatchHeader, HEADER_BYTES, NO_TIMESTAMP, TimestampType, sequence_after};
pub use marker::Marker;
pub use recompress::{Encoding, recompress, recompress_within};
pub use record::{Cursor, Record, RecordHeader, RecordRanges, headers};
pub use refusal::Refusal;
pub use search::{first_at_or_after, first_at_or_after_within};
pub use validation::{Rules, validate, validate_within};

use crate::compression::{Compression, DecompressError};
use crate::limits::MAX_DECOMPRESSED_BYTES;

/// Why some bytes are not a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the batch is cut short: {available_bytes} of {needed_bytes} bytes are there")]
    Truncated { needed_bytes: usize, available_bytes: usize },
    #[error("the batch has format version {0}, and only version 2 is supported")]
    Magic(i8),
    #[error("the batch's length, {0}, is less than its header's")]
    Length(i32),
    #[error(
        "the batch's offsets are out of range: base {base_offset}, last delta {last_offset_delta}"
    )]
    Offsets { base_offset: i64, last_offset_delta: i32 },
    #[error("the batch names the unknown compression codec {0}")]
    Codec(i16),
    #[error("the batch's CRC is {stored:#010x}, but its bytes give {computed:#010x}")]
    Crc { stored: u32, computed: u32 },
    #[error(transparent)]
    Decompress(#[from] DecompressError),
    #[error("record {index} of the batch is malformed or missing")]
    Record { index: i32 },
    #[error("the batch does not hold the {0} records that it declares")]
    RecordCount(i32),
}

/// A whole batch, with its header apart so that the log can set offset and epoch without a copy.
#[derive(Clone, Debug)]
pub struct Batch {
    pub header: BatchHeader,
    /// The bytes after the header.
    pub body: Bytes,
}

impl Batch {
    /// The batch at the start of `bytes`, checked by [`verify`].
    pub fn parse(bytes: Bytes) -> Result<Batch, BatchError> {
        Ok(Batch::from_verified(verify(&bytes)?, bytes))
    }

    fn from_verified(header: BatchHeader, mut bytes: Bytes) -> Batch {
        bytes.truncate(header.size_bytes);
        bytes.advance(HEADER_BYTES);
        Batch { header, body: bytes }
    }

    /// The records as a consumer sees them. Those of an uncompressed batch are slices of its body.
    pub fn records(&self) -> Result<Vec<Record>, BatchError> {
        let plain = match self.header.compression() {
            Compression::None => self.body.clone(),
            codec => codec.with_decompressed(
                &self.body,
                MAX_DECOMPRESSED_BYTES,
                Bytes::copy_from_slice,
            )?,
        };
        record::list(&self.header, &plain)
    }
}

/// Parses the batch at the start of `bytes` and checks that it is all there, with the right CRC.
/// The CRC does not cover the base offset, the length or the leader epoch.
pub fn verify(bytes: &[u8]) -> Result<BatchHeader, BatchError> {
    let header = BatchHeader::parse(bytes)?;
    header::check_crc(whole(&header, bytes)?)?;
    Ok(header)
}

/// The bytes of the batch that `header` was parsed from, without what follows it.
fn whole<'a>(header: &BatchHeader, bytes: &'a [u8]) -> Result<&'a [u8], BatchError> {
    bytes.get(..header.size_bytes).ok_or(BatchError::Truncated {
        needed_bytes: header.size_bytes,
        available_bytes: bytes.len(),
    })
}
