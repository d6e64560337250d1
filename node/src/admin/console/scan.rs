//! Finds one page of a partition's records, within a bound on what is fetched and decompressed.
//!
//! A [`Window`] has every record among its offsets, so paging either way skips none.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use corelog_wire::batch::{
    self, BatchError, BatchHeader, Cursor, HEADER_BYTES, Marker, RecordRanges,
};
use tokio::task::yield_now;

use super::problem::Problem;
use crate::limits::{
    CONSOLE_HEADER_BYTES, CONSOLE_SCAN_BYTES, CONSOLE_SCAN_GROWTH, MAX_CONSOLE_DECOMPRESSED_BYTES,
};

pub struct Window {
    pub rows: VecDeque<Row>,
    pub offsets: Range<i64>,
    /// Whether it has fewer rows than it could have had.
    pub is_cut_short: bool,
}

pub struct Row {
    pub offset: i64,
    pub timestamp: i64,
    pub content: Content,
}

pub enum Content {
    Record(Record),
    Marker(Marker),
    /// Stands for a batch up to this last offset.
    Unread(i64, BatchError),
}

pub struct Record {
    pub key: Option<Excerpt>,
    pub value: Option<Excerpt>,
    pub headers: Vec<(Excerpt, Option<Excerpt>)>,
    pub headers_left_out: usize,
    pub is_transactional: bool,
}

/// A copy of the start of some bytes, so that a row does not keep its batch in memory.
pub struct Excerpt {
    pub start: Vec<u8>,
    pub whole_bytes: usize,
}

/// Which records stay when there are too many. At least one does.
#[derive(Clone, Copy)]
enum Keep {
    First(usize),
    Last(usize),
}

/// `fetch` gives the batches from an offset on.
pub struct Scan<F> {
    fetch: F,
    field_bytes: usize,
    bytes_left: usize,
}

impl<F: AsyncFn(i64) -> Result<Bytes, Problem>> Scan<F> {
    pub fn new(fetch: F, field_bytes: usize) -> Scan<F> {
        Scan { fetch, field_bytes, bytes_left: CONSOLE_SCAN_BYTES }
    }

    pub async fn first(mut self, count: usize, offsets: Range<i64>) -> Result<Window, Problem> {
        self.read(offsets, Keep::First(count)).await
    }

    /// A log is read only forwards and may have gaps, so this reads ever longer ranges, each before
    /// the one before.
    pub async fn last(mut self, count: usize, offsets: Range<i64>) -> Result<Window, Problem> {
        let (mut window, mut span) = (Window::empty_at(offsets.end), count as i64);
        while window.rows.len() < count && window.offsets.start > offsets.start {
            let until = window.offsets.start;
            let from = until.saturating_sub(span).max(offsets.start);
            let mut earlier = self.read(from..until, Keep::Last(count - window.rows.len())).await?;
            if earlier.is_cut_short {
                // The two do not meet, so only one can be shown.
                window.is_cut_short = true;
                return Ok(if window.offsets.is_empty() { earlier } else { window });
            }
            earlier.rows.append(&mut window.rows);
            earlier.offsets.end = offsets.end;
            (window, span) = (earlier, span.saturating_mul(CONSOLE_SCAN_GROWTH));
        }
        Ok(window)
    }

    async fn read(&mut self, offsets: Range<i64>, keep: Keep) -> Result<Window, Problem> {
        let (mut window, mut fetched) = (Window::empty_at(offsets.start), Bytes::new());
        while window.offsets.end < offsets.end && !window.is_full(keep) {
            let (next, has_bytes_left) = (window.offsets.end, self.bytes_left > 0);
            let has_batch =
                BatchHeader::parse(&fetched).is_ok_and(|it| it.size_bytes <= fetched.len());
            if has_bytes_left && !has_batch {
                fetched = (self.fetch)(next).await?;
                self.bytes_left = self.bytes_left.saturating_sub(fetched.len());
            }
            if !has_bytes_left || fetched.is_empty() {
                window.is_cut_short = true;
                break;
            }
            let header = batch::verify(&fetched).map_err(|cause| {
                Problem::Unavailable(format!("The batch at offset {next} is damaged: {cause}."))
            })?;
            let body = fetched.split_to(header.size_bytes).slice(HEADER_BYTES..);
            let wanted = next.max(header.base_offset.0)..offsets.end.min(header.end_offset().0);
            window.offsets.end = next.max(wanted.end);
            if !wanted.is_empty() {
                self.take((&header, &body[..]), wanted, &mut window, keep);
            }
            yield_now().await;
        }
        Ok(window)
    }

    fn take(
        &mut self,
        (header, body): (&BatchHeader, &[u8]),
        wanted: Range<i64>,
        window: &mut Window,
        keep: Keep,
    ) {
        let for_batch =
            |content| Row { offset: wanted.start, timestamp: header.max_timestamp, content };
        if header.is_control() {
            if let Some(marker) = Marker::parse(header, body) {
                window.add(for_batch(Content::Marker(marker)), keep);
            }
            return;
        }
        let field_bytes = self.field_bytes;
        let list = |plain: &[u8]| -> Result<usize, BatchError> {
            let mut cursor = Cursor::new(*header, 0..plain.len());
            while let Some(found) = cursor.next(plain)? {
                let (offset, timestamp) = (found.offset.0, found.timestamp);
                if wanted.contains(&offset) {
                    let content = Content::Record(Record::new(header, found, plain, field_bytes));
                    window.add(Row { offset, timestamp, content }, keep);
                    if window.is_full(keep) {
                        window.offsets.end = offset + 1;
                        break;
                    }
                }
            }
            Ok(plain.len())
        };
        let listed =
            header.compression().with_decompressed(body, MAX_CONSOLE_DECOMPRESSED_BYTES, list);
        let plain_bytes = match listed.map_err(BatchError::from).flatten() {
            Ok(plain_bytes) => plain_bytes,
            Err(cause) => {
                window.add(for_batch(Content::Unread(wanted.end - 1, cause)), keep);
                MAX_CONSOLE_DECOMPRESSED_BYTES
            }
        };
        self.bytes_left = self.bytes_left.saturating_sub(plain_bytes.saturating_sub(body.len()));
    }
}

impl Window {
    fn empty_at(offset: i64) -> Window {
        Window { rows: VecDeque::new(), offsets: offset..offset, is_cut_short: false }
    }

    fn is_full(&self, keep: Keep) -> bool {
        matches!(keep, Keep::First(count) if self.rows.len() >= count)
    }

    fn add(&mut self, row: Row, keep: Keep) {
        self.rows.push_back(row);
        if matches!(keep, Keep::Last(count) if self.rows.len() > count) {
            self.rows.pop_front();
            self.offsets.start = self.rows[0].offset;
        }
    }
}

impl Record {
    fn new(batch: &BatchHeader, found: RecordRanges, plain: &[u8], field_bytes: usize) -> Record {
        let (mut headers, mut headers_left_out, mut room) = (Vec::new(), 0, field_bytes);
        for (key, value) in batch::headers(&plain[found.headers]) {
            if room == 0 {
                headers_left_out += 1;
                continue;
            }
            headers.push((Excerpt::new(key, room), value.map(|value| Excerpt::new(value, room))));
            let bytes = CONSOLE_HEADER_BYTES + key.len() + value.map_or(0, <[u8]>::len);
            room = room.saturating_sub(bytes);
        }
        let field = |range: Range<usize>| Excerpt::new(&plain[range], field_bytes);
        Record {
            key: found.key.map(field),
            value: found.value.map(field),
            headers,
            headers_left_out,
            is_transactional: batch.is_transactional(),
        }
    }

    pub fn is_cut(&self) -> bool {
        let headers = self.headers.iter().flat_map(|(key, value)| [Some(key), value.as_ref()]);
        let mut all = headers.chain([self.key.as_ref(), self.value.as_ref()]).flatten();
        self.headers_left_out > 0 || all.any(Excerpt::is_cut)
    }
}

impl Excerpt {
    pub fn new(bytes: &[u8], max_bytes: usize) -> Excerpt {
        Excerpt { start: bytes[..bytes.len().min(max_bytes)].to_vec(), whole_bytes: bytes.len() }
    }

    pub fn is_cut(&self) -> bool {
        self.start.len() < self.whole_bytes
    }
}

#[cfg(test)]
mod tests {
    use corelog_wire::batch::BatchBuilder;
    use corelog_wire::compression::Compression;

    use super::*;

    type Log = [(i64, Bytes)];

    /// The batch, with the offset after it.
    fn batch_at(base: i64, count: i64, value_bytes: usize) -> (i64, Bytes) {
        let (mut builder, value) = (BatchBuilder::new(Compression::Lz4), vec![0; value_bytes]);
        for _ in 0..count {
            builder.push(0, None, Some(&value[..]), &[]);
        }
        let mut bytes = builder.finish().to_vec();
        bytes[..8].copy_from_slice(&base.to_be_bytes());
        (base + count, bytes.into())
    }

    async fn window(log: &Log, offsets: Range<i64>, keep: Keep) -> (Vec<i64>, Range<i64>, bool) {
        let fetch = async |offset: i64| -> Result<Bytes, Problem> {
            Ok(log.iter().find(|batch| batch.0 > offset).unwrap().1.clone())
        };
        let window = match keep {
            Keep::First(count) => Scan::new(fetch, 1).first(count, offsets).await.unwrap(),
            Keep::Last(count) => Scan::new(fetch, 1).last(count, offsets).await.unwrap(),
        };
        (window.rows.iter().map(|row| row.offset).collect(), window.offsets, window.is_cut_short)
    }

    #[tokio::test]
    async fn paging_either_way_crosses_gaps_and_skips_nothing() {
        let log = [batch_at(3, 4, 1), batch_at(5_000, 1, 1), batch_at(9_000_000, 2, 1)];
        let end = 9_000_002;
        let later = vec![6, 5_000, 9_000_000, 9_000_001];
        assert_eq!(window(&log, 0..end, Keep::Last(4)).await, (later.clone(), 6..end, false));
        assert_eq!(window(&log, 0..6, Keep::Last(4)).await, (vec![3, 4, 5], 0..6, false));
        assert_eq!(window(&log, 0..end, Keep::First(3)).await, (vec![3, 4, 5], 0..6, false));
        assert_eq!(window(&log, 6..end, Keep::First(9)).await, (later, 6..end, false));
    }

    #[tokio::test]
    async fn batches_that_decompress_to_too_much_get_one_row_each_and_end_the_page() {
        let huge = |base| batch_at(base, 2, MAX_CONSOLE_DECOMPRESSED_BYTES / 2);
        let log = [huge(0), huge(2), huge(4)];
        assert_eq!(window(&log, 0..6, Keep::First(9)).await, (vec![0, 2], 0..4, true));
    }
}
