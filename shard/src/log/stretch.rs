//! Goes through a segment that may be damaged, and parts what is good from what is not.

use std::ops::Range;

use bytes::Bytes;
use corelog_wire::Offset;

use super::index::SegmentView;
use super::segment::Mark;
use crate::StorageError;
use crate::limits::SCAN_BYTES;

/// Whole index intervals that are all good or all bad.
pub(crate) struct Stretch {
    pub offsets: Range<Offset>,
    /// The batches, checked, or what is wrong with the first interval.
    pub bytes: Result<Bytes, StorageError>,
}

impl SegmentView<'_> {
    /// The stretch of about [`SCAN_BYTES`] at most that begins at the last mark up to `offset`. If
    /// the index is lost too, all from `offset` on is bad. An error says nothing about the bytes.
    pub async fn stretch_at(&self, offset: Offset) -> Result<Stretch, StorageError> {
        let marks = match bad_or(self.marks_from(offset, SCAN_BYTES).await)? {
            Ok(marks) => marks,
            Err(cause) => {
                return Ok(Stretch { offsets: offset..self.segment.end.offset, bytes: Err(cause) });
            }
        };
        let (from, to) = (marks[0], marks[marks.len() - 1]);
        if let Ok(bytes) = bad_or(self.read_checked(from, to).await)? {
            return Ok(Stretch { offsets: from.offset..to.offset, bytes: Ok(bytes) });
        }
        let (first, mut end) = (bad_or(self.read_checked(from, marks[1]).await)?, marks[1]);
        for &next in &marks[2..] {
            if bad_or(self.read_checked(end, next).await)?.is_ok() != first.is_ok() {
                break;
            }
            end = next;
        }
        let bytes = if first.is_ok() { Ok(self.read_checked(from, end).await?) } else { first };
        Ok(Stretch { offsets: from.offset..end.offset, bytes })
    }

    /// The marks from the last one up to `offset`, as far as `max_bytes` reach. There are two or
    /// more, if `offset` is below the end.
    pub async fn marks_from(
        &self,
        offset: Offset,
        max_bytes: usize,
    ) -> Result<Vec<Mark>, StorageError> {
        let first = self.last_where(0, |mark| mark.offset <= offset).await?;
        let mut marks = vec![self.mark(first).await?];
        for number in first + 1..=self.last() {
            let mark = self.mark(number).await?;
            if marks.len() > 1 && mark.position - marks[0].position > max_bytes as u64 {
                break;
            }
            marks.push(mark);
        }
        Ok(marks)
    }

    pub async fn read_checked(&self, from: Mark, to: Mark) -> Result<Bytes, StorageError> {
        let bytes = self.bytes.read(self.volume, from.position..to.position).await?;
        self.bytes.check(&bytes, from, to).map(|()| bytes)
    }
}

/// The inner error says that the bytes are bad, and the outer one that they could not be looked at.
fn bad_or<T>(result: Result<T, StorageError>) -> Result<Result<T, StorageError>, StorageError> {
    match result {
        Err(error) if !error.is_damage() && !error.is_bad_block() => Err(error),
        result => Ok(result),
    }
}
