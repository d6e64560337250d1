//! Finds a record by time inside one batch.

use std::ops::ControlFlow;

use super::{BatchError, HEADER_BYTES, record, verify};
use crate::Offset;
use crate::compression::DecompressError;
use crate::limits::MAX_DECOMPRESSED_BYTES;

type Found = Result<Option<(Offset, i64)>, BatchError>;

/// The offset and timestamp of the first record that is at or after both `timestamp` and `from`,
/// in the stored batch at the start of `batch`. The CRC is checked first.
pub fn first_at_or_after(batch: &[u8], timestamp: i64, from: Offset) -> Found {
    search(batch, timestamp, from, MAX_DECOMPRESSED_BYTES)
}

/// [`first_at_or_after`] for a thread that must not stall: `None` if the search needs more than
/// `max_decompressed_bytes` to be decompressed.
pub fn first_at_or_after_within(
    batch: &[u8],
    timestamp: i64,
    from: Offset,
    max_decompressed_bytes: usize,
) -> Option<Found> {
    match search(batch, timestamp, from, max_decompressed_bytes.min(MAX_DECOMPRESSED_BYTES)) {
        Err(BatchError::Decompress(DecompressError::TooLarge { max_bytes }))
            if max_bytes < MAX_DECOMPRESSED_BYTES =>
        {
            None
        }
        found => Some(found),
    }
}

fn search(batch: &[u8], timestamp: i64, from: Offset, max_bytes: usize) -> Found {
    let header = verify(batch)?;
    if header.max_timestamp < timestamp || header.end_offset() <= from {
        return Ok(None);
    }
    let body = &batch[HEADER_BYTES..header.size_bytes];
    header.compression().with_decompressed(body, max_bytes, |plain| {
        record::walk(&header, plain, |_, record| {
            let found = (record.offset(&header), record.timestamp(&header));
            if found.0 >= from && found.1 >= timestamp {
                ControlFlow::Break(found)
            } else {
                ControlFlow::Continue(())
            }
        })
    })?
}
