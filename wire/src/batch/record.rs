//! The records inside a batch, once decompressed. One walk serves validation, search and listing.

use std::ops::ControlFlow;

use bytes::Bytes;

use super::{BatchError, BatchHeader, TimestampType};
use crate::{Offset, varint};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub offset: Offset,
    pub timestamp: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<RecordHeader>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordHeader {
    /// Meant to be UTF-8, but Kafka does not check that, so neither does the log.
    pub key: Bytes,
    pub value: Option<Bytes>,
}

/// A record in place, with every length in it checked.
pub(super) struct RawRecord<'a> {
    pub timestamp_delta: i64,
    pub offset_delta: i32,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    headers: &'a [u8],
    /// All of the record, with its length.
    pub encoded: &'a [u8],
}

impl<'a> RawRecord<'a> {
    #[inline(always)]
    fn take(records: &mut &'a [u8]) -> Option<RawRecord<'a>> {
        let from_here = *records;
        let (_attributes, mut fields) = take_nullable(records)??.split_first()?;
        let timestamp_delta = varint::take_i64(&mut fields)?;
        let offset_delta = varint::take_i32(&mut fields)?;
        let key = take_nullable(&mut fields)?;
        let value = take_nullable(&mut fields)?;
        let header_count = u32::try_from(varint::take_i32(&mut fields)?).ok()?;
        let headers = fields;
        for _ in 0..header_count {
            take_header(&mut fields)?;
        }
        fields.is_empty().then_some(RawRecord {
            timestamp_delta,
            offset_delta,
            key,
            value,
            headers,
            encoded: &from_here[..from_here.len() - records.len()],
        })
    }

    pub fn offset(&self, batch: &BatchHeader) -> Offset {
        batch.base_offset + i64::from(self.offset_delta)
    }

    /// The producer's timestamp. It wraps, as it does in the clients.
    #[inline]
    pub fn create_time(&self, batch: &BatchHeader) -> i64 {
        batch.base_timestamp.wrapping_add(self.timestamp_delta)
    }

    /// The timestamp that a consumer sees.
    pub fn timestamp(&self, batch: &BatchHeader) -> i64 {
        match batch.timestamp_type() {
            TimestampType::CreateTime => self.create_time(batch),
            TimestampType::LogAppendTime => batch.max_timestamp,
        }
    }
}

/// Takes a length and that many bytes. The outer `None` means malformed, the inner one null.
#[inline(always)]
fn take_nullable<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match varint::take_i32(bytes)? {
        -1 => Some(None),
        length => bytes.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

#[inline(always)]
fn take_header<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    Some((take_nullable(bytes)??, take_nullable(bytes)?))
}

/// Shows `visit` each record with its index, until it breaks with a value. Every record shown has
/// an offset within the batch's range, and a walk to the end has checked the record count.
#[inline(always)]
pub(super) fn walk<'a, T>(
    batch: &BatchHeader,
    mut plain: &'a [u8],
    mut visit: impl FnMut(i32, RawRecord<'a>) -> ControlFlow<T>,
) -> Result<Option<T>, BatchError> {
    for index in 0..batch.record_count {
        let record = RawRecord::take(&mut plain)
            .filter(|record| (0..=batch.last_offset_delta).contains(&record.offset_delta))
            .ok_or(BatchError::Record { index })?;
        if let ControlFlow::Break(value) = visit(index, record) {
            return Ok(Some(value));
        }
    }
    if plain.is_empty() && batch.record_count >= 0 {
        Ok(None)
    } else {
        Err(BatchError::RecordCount(batch.record_count))
    }
}

pub(super) fn list(batch: &BatchHeader, plain: &Bytes) -> Result<Vec<Record>, BatchError> {
    let share = |part| plain.slice_ref(part);
    let mut records = Vec::new();
    walk::<()>(batch, plain, |_, mut raw| {
        let headers = std::iter::from_fn(|| take_header(&mut raw.headers))
            .map(|(key, value)| RecordHeader { key: share(key), value: value.map(share) })
            .collect();
        records.push(Record {
            offset: raw.offset(batch),
            timestamp: raw.timestamp(batch),
            key: raw.key.map(share),
            value: raw.value.map(share),
            headers,
        });
        ControlFlow::Continue(())
    })?;
    Ok(records)
}
