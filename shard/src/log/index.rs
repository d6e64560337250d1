//! A segment's sparse index: its marks, in checksummed pages that are each written once.
//!
//! The marks follow from the segment's bytes alone, so a page that is lost or damaged is made again.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use bytes::Bytes;
use corelog_wire::PartitionId;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tracing::warn;

use super::lease::Lease;
use super::segment::{Mark, Segment, SegmentBytes, SegmentId};
use super::state::LogState;
use crate::buffer::Buffer;
use crate::disk::Change;
use crate::envelope::{self, Stored};
use crate::limits::{BLOCK_BYTES, CACHED_PAGES, PAGE_MARKS};
use crate::{StorageError, Volume};

#[derive(Serialize, Deserialize)]
struct Page {
    segment: SegmentId,
    number: usize,
    marks: Vec<Mark>,
}

impl Stored for Page {
    const MAGIC: [u8; 8] = *b"CLOGINDX";
}

/// The pages for `marks`, which follow `before` others, and their position in the file.
pub(crate) fn encode(segment: SegmentId, before: usize, marks: &[Mark]) -> (u64, Bytes) {
    assert!(before.is_multiple_of(PAGE_MARKS));
    let first = before / PAGE_MARKS;
    let mut pages = Buffer::with_capacity(marks.len().div_ceil(PAGE_MARKS) * BLOCK_BYTES);
    for (number, marks) in (first..).zip(marks.chunks(PAGE_MARKS)) {
        let page = envelope::seal(&Page { segment, number, marks: marks.to_vec() });
        assert_eq!(page.len(), BLOCK_BYTES);
        pages.extend(&page);
    }
    ((first * BLOCK_BYTES) as u64, pages.freeze())
}

type PageKey = (PartitionId, SegmentId, usize);

/// A shard's recently read pages.
#[derive(Default)]
pub(crate) struct PageCache {
    pages: RefCell<HashMap<PageKey, Rc<[Mark]>>>,
    oldest_first: RefCell<VecDeque<PageKey>>,
    /// A rebuild reads a whole segment, so a shard runs one at a time.
    rebuilding: Mutex<()>,
}

impl PageCache {
    pub fn forget(&self, partition: PartitionId) {
        self.pages.borrow_mut().retain(|key, _| key.0 != partition);
        self.oldest_first.borrow_mut().retain(|key| key.0 != partition);
    }

    fn insert(&self, key: PageKey, marks: Rc<[Mark]>) {
        let (mut pages, mut order) = (self.pages.borrow_mut(), self.oldest_first.borrow_mut());
        if pages.insert(key, marks).is_none() {
            order.push_back(key);
        }
        if order.len() > CACHED_PAGES {
            pages.remove(&order.pop_front().expect("not empty"));
        }
    }
}

/// The readable part of a segment at one moment. Its marks are numbered from 0, the start of the
/// segment, to [`Self::last`], the end of that part.
pub(crate) struct SegmentView<'a> {
    pub volume: &'a Volume,
    pub pages: &'a PageCache,
    pub partition: PartitionId,
    pub segment: Segment,
    pub recent_marks: Rc<Vec<Mark>>,
    pub bytes: SegmentBytes,
    pub lease: Lease,
}

impl SegmentView<'_> {
    pub fn last(&self) -> usize {
        let end = self.segment.end.position;
        self.segment.paged_marks + self.recent_marks.partition_point(|mark| mark.position < end) + 1
    }

    pub async fn mark(&self, number: usize) -> Result<Mark, StorageError> {
        let paged = self.segment.paged_marks;
        Ok(match number {
            0 => Mark::start(self.segment.id.base),
            _ if number <= paged => {
                self.page((number - 1) / PAGE_MARKS).await?[(number - 1) % PAGE_MARKS]
            }
            _ if number < self.last() => self.recent_marks[number - paged - 1],
            _ => self.segment.end,
        })
    }

    /// The number of the last mark, from `low` on, that `holds` for; `low` if there is none.
    /// `holds` must be true up to some mark and false after it.
    pub async fn last_where(
        &self,
        mut low: usize,
        holds: impl Fn(&Mark) -> bool,
    ) -> Result<usize, StorageError> {
        let mut high = self.last();
        while low < high {
            let middle = (low + high).div_ceil(2);
            if holds(&self.mark(middle).await?) {
                low = middle;
            } else {
                high = middle - 1;
            }
        }
        Ok(low)
    }

    async fn page(&self, number: usize) -> Result<Rc<[Mark]>, StorageError> {
        let key = (self.partition, self.segment.id, number);
        let cached = self.pages.pages.borrow().get(&key).cloned();
        if let Some(marks) = cached.filter(|marks| marks.len() >= self.marks_in_page(number)) {
            return Ok(marks);
        }
        let marks: Rc<[Mark]> = match self.read_page(number).await {
            Ok(marks) => marks.into(),
            Err(_) => Box::pin(self.rebuild(number)).await?.into(),
        };
        self.pages.insert(key, marks.clone());
        Ok(marks)
    }

    /// Views from before and after a truncation differ in this.
    fn marks_in_page(&self, number: usize) -> usize {
        (self.segment.paged_marks - number * PAGE_MARKS).min(PAGE_MARKS)
    }

    pub async fn read_page(&self, number: usize) -> Result<Vec<Mark>, StorageError> {
        let path = self.volume.index(self.partition, self.segment.id);
        let position = (number * BLOCK_BYTES) as u64;
        let page: Page = self.volume.read_stored(&path, position).await?;
        let wanted = self.marks_in_page(number);
        if (page.segment, page.number) != (self.segment.id, number) || page.marks.len() < wanted {
            return Err(StorageError::damaged(&path, position, "the page is out of place"));
        }
        Ok(page.marks)
    }

    /// Reads every page from the file, and writes the index again if one is bad.
    pub async fn restore_index(&self) -> Result<(), StorageError> {
        for number in 0..self.segment.paged_marks.div_ceil(PAGE_MARKS) {
            if self.read_page(number).await.is_err() {
                return self.rebuild(number).await.map(drop);
            }
        }
        Ok(())
    }

    /// Writes the index again from the segment, and returns the marks of one page.
    async fn rebuild(&self, number: usize) -> Result<Vec<Mark>, StorageError> {
        let _alone = self.pages.rebuilding.lock().await;
        let cause = match self.read_page(number).await {
            Ok(marks) => return Ok(marks),
            Err(cause) => cause,
        };
        let Segment { id, end, paged_marks, .. } = self.segment;
        let mut log = LogState::empty(id);
        let (start, end) = (log.end(), (end.position, end.digest));
        self.bytes.scan(self.volume, start, end, |_, batch, _| log.extend(batch, 0)).await?;
        let marks = &log.recent_marks[..paged_marks];
        let path = self.volume.index(self.partition, id);
        let stored = async {
            self.volume.change(&path, Change::CreateFile).await?;
            self.volume.write(&path, 0, encode(id, 0, marks).1).await
        };
        match stored.await {
            Ok(()) => warn!("{cause}; the index was rebuilt from its segment"),
            Err(error) => warn!("{cause}; the rebuilt index could not be stored: {error}"),
        }
        // If the file could not be stored, each other page would cost another scan.
        for (number, marks) in marks.chunks(PAGE_MARKS).enumerate() {
            self.pages.insert((self.partition, id, number), marks.into());
        }
        Ok(marks.chunks(PAGE_MARKS).nth(number).expect("a page of paged marks").to_vec())
    }
}
