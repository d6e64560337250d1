//! Serves records that have left the tail: from a span that is read and checked, or as a range of a
//! file to splice.

use std::cell::Cell;
use std::ops::Range;
use std::rc::{Rc, Weak};

use corelog_wire::Offset;
use tokio::sync::OnceCell;

use super::cache::Span;
use super::partition::Partition;
use super::{FileRange, PartitionRef, Read, Records, Store, Transfer};
use crate::StorageError;
use crate::buffer::align_down;
use crate::limits::{MIN_SPLICE_BYTES, READ_AHEAD_BYTES, READ_BYTES};
use crate::log::index::SegmentView;
use crate::log::segment::Mark;
use crate::log::tail::Chunk;

impl Store {
    pub(super) async fn read_disk(
        self: &Rc<Self>,
        shared: &PartitionRef,
        read: &Read,
        records: &mut Records,
    ) -> Result<(), StorageError> {
        let generation = shared.borrow().log.generation;
        let view = self.view(&shared.borrow(), read.offset);
        if self.should_splice(shared, &view, read) && self.splice(&view, read, records).await? {
            // A reader that has outgrown the read cache goes on with the page cache's read-ahead.
            let end = records.next + i64::from(self.has_producers());
            shared.borrow_mut().note_disk_read(read.offset..end);
            return Ok(());
        }
        let len = read.max_bytes.clamp(READ_AHEAD_BYTES / 4, READ_BYTES);
        let span = self.span(shared, generation, &view, read.offset, len).await?;
        let chunks = span.chunks.get().expect("the span is loaded");
        records.take(chunks.iter(), read);
        // A reader that has come halfway through a span is likely to want the next.
        let middle = chunks[(chunks.len() - 1) / 2].offsets.end;
        if records.next >= middle && !span.has_read_ahead.replace(true) {
            let (store, shared, next) = (self.clone(), shared.clone(), span.offsets.end);
            self.spawn(async move { store.read_ahead(&shared, generation, next, len).await });
        }
        Ok(())
    }

    /// Beside producers, records that are read for the first time take the read path: it costs less
    /// than filling the page cache, and all of its reads wait their turn at the disk. Records that are
    /// wanted again have more readers than the read cache can serve, and the page cache is larger.
    fn should_splice(&self, shared: &PartitionRef, view: &SegmentView<'_>, read: &Read) -> bool {
        let is_wanted_again = || {
            shared.borrow().read_from_disk.contains(&read.offset)
                && Self::cached_span(shared, read.offset).is_none()
        };
        read.transfer == Transfer::Splice
            && !shared.borrow().is_damaged(view.segment.id)
            && (!self.has_producers() || is_wanted_again())
    }

    /// Answers with a range between two marks, if one of a useful size fits. Ending on a mark
    /// lets the reader's next fetch be answered with no read at all.
    async fn splice(
        &self,
        view: &SegmentView<'_>,
        read: &Read,
        records: &mut Records,
    ) -> Result<bool, StorageError> {
        let number = view.last_where(0, |mark| mark.offset <= read.offset).await?;
        let floor = view.mark(number).await?;
        let limit = view.bytes.file_bytes.min(floor.position.saturating_add(read.max_bytes as u64));
        let fits = |mark: &Mark| mark.position <= limit && mark.offset <= records.ceiling;
        let to = view.mark(view.last_where(number, fits).await?).await?;
        let from = if floor.offset == read.offset { floor } else { view.mark(number + 1).await? };
        if to.position < from.position + MIN_SPLICE_BYTES {
            return Ok(false);
        }
        if from != floor {
            records.take(self.load(view, &[floor, from]).await?.iter(), read);
        }
        records.file = Some(FileRange {
            path: view.bytes.path.clone(),
            position: from.position,
            len: (to.position - from.position) as usize,
            settled_after: view.bytes.file_bytes - to.position,
            lease: view.lease.clone(),
        });
        records.next = to.offset;
        Ok(true)
    }

    /// A loaded span that holds `offset`: one from the cache, or a new one of about `len` bytes.
    async fn span(
        &self,
        shared: &PartitionRef,
        generation: u32,
        view: &SegmentView<'_>,
        offset: Offset,
        len: usize,
    ) -> Result<Rc<Span>, StorageError> {
        while let Some(span) = Self::cached_span(shared, offset) {
            // This waits for a load that is under way, and fails if none is.
            if span.chunks.get_or_try_init(async || Err(())).await.is_err() {
                shared.borrow_mut().spans.retain(|other| !other.ptr_eq(&Rc::downgrade(&span)));
            } else if span.may_hold(offset) {
                return Ok(span);
            }
        }
        let marks = view.marks_from(offset, len).await?;
        let (from, to) = (marks[0], marks[marks.len() - 1]);
        let (chunks, has_read_ahead) = (OnceCell::new(), Cell::new(false));
        let span = Rc::new(Span { offsets: from.offset..to.offset, chunks, has_read_ahead });
        let is_listed = shared.borrow().log.segment_of(view.segment.id.base).id == view.segment.id;
        if shared.borrow().is_still(generation) && is_listed {
            let len = (to.position - align_down(from.position)) as usize;
            self.caches.keep_span(&mut shared.borrow_mut(), &span, len);
            shared.borrow_mut().note_disk_read(span.offsets.clone());
        }
        span.chunks.get_or_try_init(|| self.load(view, &marks)).await?;
        Ok(span)
    }

    fn cached_span(partition: &PartitionRef, offset: Offset) -> Option<Rc<Span>> {
        let partition = partition.borrow();
        partition.spans.iter().rev().filter_map(Weak::upgrade).find(|span| span.may_hold(offset))
    }

    /// Reads the intervals between `marks`, and returns them up to the first that is damaged.
    async fn load(
        &self,
        view: &SegmentView<'_>,
        marks: &[Mark],
    ) -> Result<Vec<Chunk>, StorageError> {
        let start = marks[0].position;
        let bytes = view.bytes.read(&self.volume, start..marks[marks.len() - 1].position).await?;
        let mut chunks = Vec::with_capacity(marks.len());
        for (from, to) in marks.iter().zip(&marks[1..]) {
            let bytes =
                bytes.slice((from.position - start) as usize..(to.position - start) as usize);
            match view.bytes.check(&bytes, *from, *to) {
                Ok(()) => chunks.push(Chunk { offsets: from.offset..to.offset, bytes }),
                Err(damage) if chunks.is_empty() => return Err(damage),
                Err(_) => break,
            }
        }
        Ok(chunks)
    }

    async fn read_ahead(&self, shared: &PartitionRef, generation: u32, offset: Offset, len: usize) {
        let view = {
            let partition = shared.borrow();
            let on_disk = (partition.log.start()..partition.tail.written.offset).contains(&offset)
                && !partition.tail.reaches(offset);
            if !partition.is_still(generation) || !on_disk {
                return;
            }
            self.view(&partition, offset)
        };
        // An error is reported by the read that needs these records.
        let _ = self.span(shared, generation, &view, offset, len.max(READ_AHEAD_BYTES)).await;
    }
}

impl Partition {
    fn note_disk_read(&mut self, offsets: Range<Offset>) {
        let known = &self.read_from_disk;
        self.read_from_disk = if offsets.start <= known.end && known.start <= offsets.end {
            known.start.min(offsets.start)..known.end.max(offsets.end)
        } else {
            offsets
        };
    }
}
