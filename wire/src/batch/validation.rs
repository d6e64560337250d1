//! What a producer's batch must satisfy before the log takes it.
//!
//! The checks follow Kafka's order, so that a batch with several faults gets the same code. Every
//! record of an accepted batch can be read, and its header tells the truth about them.

use std::ops::{ControlFlow, RangeInclusive};

use bytes::{Buf, Bytes};

use super::header::{self, MAGIC, MAGIC_POSITION, PREFIX_BYTES};
use super::{
    Batch, BatchError, BatchHeader, HEADER_BYTES, NO_TIMESTAMP, Refusal, TimestampType, record,
};
use crate::Offset;
use crate::compression::{Compression, DecompressError};
use crate::limits::MAX_DECOMPRESSED_BYTES;

/// The length of an empty message of format 0. Kafka calls any smaller length corrupt.
const MIN_LENGTH_OF_ANY_FORMAT: i32 = 14;

/// What the topic's settings and the request's version demand of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    pub max_batch_bytes: usize,
    pub timestamp_type: TimestampType,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub require_keys: bool,
    pub allow_zstd: bool,
}

/// Checks the records of one partition of a Produce. The header that comes back has the true max
/// timestamp, or `now_ms` under `LogAppendTime`, and a CRC to match. The body is a slice of
/// `records`, and for an uncompressed batch nothing is allocated.
pub fn validate(records: Bytes, rules: &Rules, now_ms: i64) -> Result<Batch, Refusal> {
    check(records, rules, now_ms, MAX_DECOMPRESSED_BYTES)
}

/// [`validate`] for a thread that must not stall: `None` if the batch is compressed and has more
/// than `max_decompressed_bytes`, before or after decompression.
pub fn validate_within(
    records: Bytes,
    rules: &Rules,
    now_ms: i64,
    max_decompressed_bytes: usize,
) -> Option<Result<Batch, Refusal>> {
    if max_decompressed_bytes >= MAX_DECOMPRESSED_BYTES {
        return Some(validate(records, rules, now_ms));
    }
    // A stream of empty blocks takes time without making any output.
    if records.len().saturating_sub(HEADER_BYTES) > max_decompressed_bytes
        && BatchHeader::parse(&records)
            .is_ok_and(|header| header.compression() != Compression::None)
    {
        return None;
    }
    match check(records, rules, now_ms, max_decompressed_bytes) {
        Err(Refusal::Malformed(BatchError::Decompress(DecompressError::TooLarge { .. }))) => None,
        verdict => Some(verdict),
    }
}

fn check(
    records: Bytes,
    rules: &Rules,
    now_ms: i64,
    max_decompressed_bytes: usize,
) -> Result<Batch, Refusal> {
    check_framing(&records)?;
    let mut header = BatchHeader::parse(&records)?;
    check_header(&header, &records, rules)?;
    let body = &records[HEADER_BYTES..];
    let allowed_times = match rules.timestamp_type {
        TimestampType::CreateTime => {
            now_ms.saturating_sub(rules.timestamp_before_max_ms)
                ..=now_ms.saturating_add(rules.timestamp_after_max_ms)
        }
        TimestampType::LogAppendTime => i64::MIN..=i64::MAX,
    };
    let max_create_time = header
        .compression()
        .with_decompressed(body, max_decompressed_bytes, |plain| {
            check_records(&header, plain, rules, allowed_times)
        })
        .map_err(BatchError::from)??;
    let max_timestamp = match rules.timestamp_type {
        TimestampType::CreateTime => max_create_time,
        TimestampType::LogAppendTime => now_ms,
    };
    header.stamp(rules.timestamp_type, max_timestamp, body);
    Ok(Batch::from_verified(header, records))
}

/// Checks that `records` is one batch of the current format, and nothing else.
fn check_framing(records: &[u8]) -> Result<(), Refusal> {
    let mut length_field =
        records.get(PREFIX_BYTES - 4..PREFIX_BYTES).ok_or(Refusal::NotOneBatch)?;
    let length = length_field.get_i32();
    if length < MIN_LENGTH_OF_ANY_FORMAT {
        return Err(BatchError::Length(length).into());
    }
    let magic = *records.get(MAGIC_POSITION).ok_or(Refusal::NotOneBatch)? as i8;
    if magic != MAGIC {
        return Err(BatchError::Magic(magic).into());
    }
    if records.len() != PREFIX_BYTES + length as usize {
        return Err(Refusal::NotOneBatch);
    }
    if records.len() < HEADER_BYTES {
        return Err(BatchError::Length(length).into());
    }
    Ok(())
}

fn check_header(header: &BatchHeader, batch: &[u8], rules: &Rules) -> Result<(), Refusal> {
    let BatchHeader { size_bytes, record_count, last_offset_delta, .. } = *header;
    if header.compression() == Compression::Zstd && !rules.allow_zstd {
        return Err(Refusal::ZstdNotAllowed);
    }
    if header.base_offset != Offset(0) {
        return Err(Refusal::BaseOffset(header.base_offset));
    }
    if size_bytes > rules.max_batch_bytes {
        return Err(Refusal::TooLarge { size_bytes, max_bytes: rules.max_batch_bytes });
    }
    header::check_crc(batch)?;
    if i64::from(record_count) != i64::from(last_offset_delta) + 1 {
        return Err(Refusal::OffsetRange { record_count, last_offset_delta });
    }
    if header.is_control() {
        return Err(Refusal::Control);
    }
    if header.has_producer_id() && header.base_sequence < 0 {
        return Err(Refusal::Sequence(header.base_sequence));
    }
    // On a CreateTime topic Kafka clears the flag instead, provided that the batch has a time.
    if header.timestamp_type() == TimestampType::LogAppendTime
        && (rules.timestamp_type == TimestampType::LogAppendTime
            || header.max_timestamp == NO_TIMESTAMP)
    {
        return Err(Refusal::TimestampType);
    }
    Ok(())
}

/// Returns the largest timestamp. A malformed record outranks a bad timestamp, and that a null key.
fn check_records(
    header: &BatchHeader,
    plain: &[u8],
    rules: &Rules,
    allowed_times: RangeInclusive<i64>,
) -> Result<i64, Refusal> {
    let (earliest, latest) = allowed_times.into_inner();
    let mut max_timestamp = NO_TIMESTAMP;
    let mut null_key = None;
    let mut bad_time = None;
    let misnumbered = record::walk(header, plain, |index, record| {
        if record.offset_delta != index {
            return ControlFlow::Break(Refusal::OffsetDelta {
                index,
                offset_delta: record.offset_delta,
            });
        }
        let timestamp = record.create_time(header);
        max_timestamp = max_timestamp.max(timestamp);
        if rules.require_keys && record.key.is_none() {
            null_key.get_or_insert(Refusal::NullKey { index });
        } else if (timestamp < earliest || timestamp > latest) && timestamp != NO_TIMESTAMP {
            bad_time.get_or_insert(Refusal::Timestamp { index, timestamp, earliest, latest });
        }
        ControlFlow::Continue(())
    })?;
    misnumbered.or(bad_time).or(null_key).map_or(Ok(max_timestamp), Err)
}
