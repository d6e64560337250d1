//! What compaction does to one stored batch: look at its keys, and copy it without some records.
//!
//! The caller has checked the CRC. Records are shown a few dozen at a time, so that the caller's
//! look-ups in a large table can overlap, and no callback runs before decompression has succeeded.

use std::ops::ControlFlow;

use super::header::TRANSACTIONAL_BIT;
use super::{BatchError, BatchHeader, HEADER_BYTES, NO_TIMESTAMP, record, whole};
use crate::Offset;
use crate::compression::Compression;
use crate::limits::KEYED_RECORDS_AT_ONCE;

/// A record, as far as compaction cares.
#[derive(Clone, Copy, Debug)]
pub struct Keyed<'a> {
    pub offset: Offset,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub has_value: bool,
    encoded: &'a [u8],
}

/// Shows `visit` every record of the batch at the start of `batch`, in order.
pub fn visit_keys(
    batch: &[u8],
    max_decompressed_bytes: usize,
    mut visit: impl FnMut(&mut Vec<Keyed<'_>>),
) -> Result<(), BatchError> {
    let header = BatchHeader::parse(batch)?;
    let body = &whole(&header, batch)?[HEADER_BYTES..];
    header.compression().with_decompressed(body, max_decompressed_bytes, |plain| {
        let count = usize::try_from(header.record_count).unwrap_or(0);
        let mut some = Vec::with_capacity(count.min(KEYED_RECORDS_AT_ONCE));
        record::walk::<()>(&header, plain, |_, raw| {
            some.push(Keyed {
                offset: raw.offset(&header),
                timestamp: raw.timestamp(&header),
                key: raw.key,
                has_value: raw.value.is_some(),
                encoded: raw.encoded,
            });
            if some.len() == KEYED_RECORDS_AT_ONCE {
                visit(&mut some);
                some.clear();
            }
            ControlFlow::Continue(())
        })?;
        visit(&mut some);
        Ok(())
    })?
}

/// Appends the batch to `out` with only the records that `sift` leaves, and returns their count.
/// After an error `out` is as it was.
///
/// The batch keeps its range of offsets, its producer and its sequence, even if no record is left.
/// One that loses nothing is copied byte for byte.
pub fn retain(
    batch: &[u8],
    max_decompressed_bytes: usize,
    out: &mut Vec<u8>,
    mut sift: impl FnMut(&mut Vec<Keyed<'_>>),
) -> Result<i32, BatchError> {
    let mut header = BatchHeader::parse(batch)?;
    let (start, body_start) = (out.len(), out.len() + HEADER_BYTES);
    let (mut count, mut max_timestamp) = (0, NO_TIMESTAMP);
    out.resize(body_start, 0);
    let visited = visit_keys(batch, max_decompressed_bytes, |records| {
        sift(records);
        for record in records {
            out.extend_from_slice(record.encoded);
            (count, max_timestamp) = (count + 1, max_timestamp.max(record.timestamp));
        }
    });
    if visited.is_err() || count == header.record_count {
        out.truncate(start);
        visited?;
        out.extend_from_slice(&batch[..header.size_bytes]);
        return Ok(count);
    }
    if count == 0 {
        header.set_uncompressed();
        header.base_timestamp = NO_TIMESTAMP;
    } else if header.compression() != Compression::None {
        let plain = out.split_off(body_start);
        header.compression().compress(&plain, out);
    }
    (header.record_count, header.max_timestamp) = (count, max_timestamp);
    header.size_bytes = out.len() - start;
    header.seal(&out[body_start..]);
    out[start..body_start].copy_from_slice(&header.encode());
    Ok(count)
}

/// Makes `batch`, which is exactly one, part of no transaction. It then needs no marker.
pub fn make_plain(batch: &mut [u8]) -> Result<(), BatchError> {
    let mut header = BatchHeader::parse(batch)?;
    header.attributes &= !TRANSACTIONAL_BIT;
    header.seal(&batch[HEADER_BYTES..]);
    batch[..HEADER_BYTES].copy_from_slice(&header.encode());
    Ok(())
}
