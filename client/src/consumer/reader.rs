//! Takes records out of one run of batches, on the application's thread and only as they are asked for.
//!
//! No record of a batch is given before its CRC has been checked, and the position never passes a
//! record that has not been given.

use std::sync::Arc;

use bytes::Bytes;
use corelog_wire::batch::{self, BatchError, Cursor, HEADER_BYTES, RecordRanges};
use corelog_wire::compression::Compression;
use corelog_wire::limits::MAX_DECOMPRESSED_BYTES;

use super::progress::{Place, Stamp};
use super::received::{Received, Source};
use super::state::Run;
use crate::{Error, ErrorKind, TopicPartition};

pub(super) struct Reader {
    pub stamp: Stamp,
    /// After the last record given, and any batches after it that had none to give.
    pub place: Place,
    run: Run,
    /// Where the next batch begins in the run.
    next_batch: usize,
    /// The run, or the current batch once decompressed.
    source: Arc<Source>,
    cursor: Option<Cursor>,
    ahead: Option<RecordRanges>,
    failure: Option<BatchError>,
}

pub(super) fn corrupt(partition: &TopicPartition, offset: i64, cause: BatchError) -> Error {
    Error::new(ErrorKind::Corrupt, format_args!("{partition} at offset {offset}: {cause}"))
}

impl Reader {
    pub fn new(partition: TopicPartition, stamp: Stamp, run: Run) -> Reader {
        let source = Arc::new(Source { partition, bytes: run.bytes.clone() });
        let (cursor, ahead, failure) = (None, None, None);
        Reader { stamp, place: run.from, run, next_batch: 0, source, cursor, ahead, failure }
    }

    pub fn partition(&self) -> &TopicPartition {
        &self.source.partition
    }

    /// Why the records ended before the run did.
    pub fn failure(&self) -> Option<Error> {
        self.failure.map(|cause| corrupt(self.partition(), self.place.offset, cause))
    }

    pub fn has_record(&mut self) -> bool {
        if self.ahead.is_none() {
            self.ahead = self.advance();
        }
        self.ahead.is_some()
    }

    #[inline]
    pub fn take(&mut self) -> Option<Received> {
        let record = self.ahead.take().or_else(|| self.advance())?;
        let epoch = self.cursor.as_ref()?.batch().leader_epoch;
        let record = Received::new(self.source.clone(), record, epoch);
        self.place = record.place_after();
        Some(record)
    }

    #[inline]
    fn advance(&mut self) -> Option<RecordRanges> {
        loop {
            let ended = match self.cursor.as_mut().map(|cursor| cursor.next(&self.source.bytes)) {
                Some(Ok(Some(record))) if record.offset.0 >= self.place.offset => {
                    return Some(record);
                }
                // A fetch from inside a batch brings all of it.
                Some(Ok(Some(_))) => continue,
                Some(Err(cause)) => Err(cause),
                Some(Ok(None)) | None => Ok(()),
            };
            match ended.and_then(|()| self.open_batch()) {
                Ok(true) => {}
                Ok(false) => return None,
                Err(cause) => {
                    (self.failure, self.cursor) = (Some(cause), None);
                    self.next_batch = self.run.bytes.len();
                    return None;
                }
            }
        }
    }

    /// Passes the end of the current batch, and says whether there is another.
    fn open_batch(&mut self) -> Result<bool, BatchError> {
        let mut passed = self.cursor.take().map(|cursor| *cursor.batch());
        loop {
            if let Some(batch) = passed.filter(|batch| batch.end_offset().0 > self.place.offset) {
                self.place = Place { offset: batch.end_offset().0, epoch: batch.leader_epoch };
            }
            let (bytes, start) = (&self.run.bytes, self.next_batch);
            if start == bytes.len() {
                return Ok(false);
            }
            let header = batch::verify(&bytes[start..])?;
            self.next_batch += header.size_bytes;
            let body = start + HEADER_BYTES..self.next_batch;
            let is_aborted = self.run.aborted.covers(&header, &bytes[body.clone()]);
            if is_aborted || header.is_control() || header.record_count == 0 {
                passed = Some(header);
                continue;
            }
            let (buffer, plain) = match header.compression() {
                Compression::None if self.source.bytes.as_ptr() == bytes.as_ptr() => (None, body),
                Compression::None => (Some(bytes.clone()), body),
                codec => {
                    let copy = Bytes::copy_from_slice;
                    let plain =
                        codec.with_decompressed(&bytes[body], MAX_DECOMPRESSED_BYTES, copy)?;
                    let all = 0..plain.len();
                    (Some(plain), all)
                }
            };
            if let Some(bytes) = buffer {
                self.source = Arc::new(Source { partition: self.partition().clone(), bytes });
            }
            self.cursor = Some(Cursor::new(header, plain));
            return Ok(true);
        }
    }
}
