//! Writes a batch as a producer does.

use bytes::Bytes;

use super::header::{CONTROL_BIT, TRANSACTIONAL_BIT};
use super::{BatchHeader, HEADER_BYTES, NO_TIMESTAMP};
use crate::compression::Compression;
use crate::{LeaderEpoch, Offset, ProducerId, varint};

/// Builds one batch with base offset 0 and the producer's own timestamps.
///
/// ```
/// use corelog_wire::batch::{Batch, BatchBuilder};
/// use corelog_wire::compression::Compression;
///
/// let mut builder = BatchBuilder::new(Compression::Lz4);
/// builder.push(1_000, None, Some(b"hello"), &[("trace", Some(b"7"))]);
/// let records = Batch::parse(builder.finish())?.records()?;
/// assert_eq!(records[0].value.as_deref(), Some(&b"hello"[..]));
/// # Ok::<(), corelog_wire::batch::BatchError>(())
/// ```
#[derive(Clone, Debug)]
pub struct BatchBuilder {
    header: BatchHeader,
    /// Room for the header, then the records, not yet compressed.
    plain: Vec<u8>,
}

impl BatchBuilder {
    /// The most that a record takes beside its key, value and headers.
    pub const RECORD_OVERHEAD_BYTES: usize = 36;
    /// The most that a record's header takes beside its name and value.
    pub const HEADER_OVERHEAD_BYTES: usize = 10;

    pub fn new(compression: Compression) -> BatchBuilder {
        BatchBuilder::with_buffer(compression, Vec::new())
    }

    /// Writes into `buffer`, whose contents are dropped.
    pub fn with_buffer(compression: Compression, mut buffer: Vec<u8>) -> BatchBuilder {
        buffer.clear();
        buffer.resize(HEADER_BYTES, 0);
        let header = BatchHeader {
            base_offset: Offset(0),
            size_bytes: HEADER_BYTES,
            leader_epoch: LeaderEpoch(-1),
            crc: 0,
            attributes: compression as i16,
            last_offset_delta: 0,
            base_timestamp: NO_TIMESTAMP,
            max_timestamp: NO_TIMESTAMP,
            producer_id: ProducerId(-1),
            producer_epoch: -1,
            base_sequence: -1,
            record_count: 0,
        };
        BatchBuilder { header, plain: buffer }
    }

    /// Goes on in `buffer`, and returns the one used so far.
    pub fn replace_buffer(&mut self, mut buffer: Vec<u8>) -> Vec<u8> {
        buffer.clear();
        buffer.extend_from_slice(&self.plain);
        std::mem::replace(&mut self.plain, buffer)
    }

    /// The batch's size before compression.
    #[inline]
    pub fn plain_bytes(&self) -> usize {
        self.plain.len()
    }

    #[inline]
    pub fn record_count(&self) -> i32 {
        self.header.record_count
    }

    /// Makes the batch an idempotent producer's.
    #[must_use]
    pub fn producer(mut self, id: ProducerId, epoch: i16, base_sequence: i32) -> BatchBuilder {
        self.header.producer_id = id;
        self.header.producer_epoch = epoch;
        self.header.base_sequence = base_sequence;
        self
    }

    /// Makes the batch part of its producer's transaction.
    #[must_use]
    pub fn transactional(mut self) -> BatchBuilder {
        self.header.attributes |= TRANSACTIONAL_BIT;
        self
    }

    pub(super) fn control(mut self) -> BatchBuilder {
        self.header.attributes |= CONTROL_BIT;
        self
    }

    pub fn push(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[(&str, Option<&[u8]>)],
    ) {
        self.push_with(timestamp, key, value, headers.iter().copied());
    }

    /// As [`push`](Self::push), for headers that are kept in another form.
    #[inline]
    pub fn push_with<'a>(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl ExactSizeIterator<Item = (&'a str, Option<&'a [u8]>)> + Clone,
    ) {
        let batch = &mut self.header;
        if batch.record_count == 0 {
            batch.base_timestamp = timestamp;
        }
        batch.max_timestamp = batch.max_timestamp.max(timestamp);
        batch.last_offset_delta = batch.record_count;
        batch.record_count += 1;
        let timestamp_delta = timestamp.wrapping_sub(batch.base_timestamp);
        let offset_delta = i64::from(batch.last_offset_delta);

        let header_bytes: usize = headers
            .clone()
            .map(|(key, value)| nullable_bytes(Some(key.as_bytes())) + nullable_bytes(value))
            .sum();
        let length = 1
            + varint::signed_bytes(timestamp_delta)
            + varint::signed_bytes(offset_delta)
            + nullable_bytes(key)
            + nullable_bytes(value)
            + varint::signed_bytes(headers.len() as i64)
            + header_bytes;

        let out = &mut self.plain;
        varint::put_signed(out, length as i64);
        out.push(0); // A record's attributes are unused.
        varint::put_signed(out, timestamp_delta);
        varint::put_signed(out, offset_delta);
        put_nullable(out, key);
        put_nullable(out, value);
        varint::put_signed(out, headers.len() as i64);
        for (key, value) in headers {
            put_nullable(out, Some(key.as_bytes()));
            put_nullable(out, value);
        }
    }

    /// A batch without records takes one offset, like one that compaction has emptied. It can be
    /// stored and read, but not produced.
    ///
    /// # Panics
    /// If the batch is 2 GiB or more.
    pub fn finish(self) -> Bytes {
        let BatchBuilder { mut header, plain } = self;
        let mut batch = match header.compression() {
            Compression::None => plain,
            codec => {
                let mut compressed = vec![0; HEADER_BYTES];
                codec.compress(&plain[HEADER_BYTES..], &mut compressed);
                compressed
            }
        };
        header.size_bytes = batch.len();
        header.seal(&batch[HEADER_BYTES..]);
        batch[..HEADER_BYTES].copy_from_slice(&header.encode());
        batch.into()
    }
}

#[inline]
fn nullable_bytes(field: Option<&[u8]>) -> usize {
    field.map_or(1, |bytes| varint::signed_bytes(bytes.len() as i64) + bytes.len())
}

#[inline]
fn put_nullable(out: &mut Vec<u8>, field: Option<&[u8]>) {
    varint::put_signed(out, field.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(field.unwrap_or_default());
}
