//! The two caches of records, each with one budget for the shard and oldest out first: the tails
//! of the logs, and spans that were read from disk.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::{Rc, Weak};

use corelog_wire::Offset;
use tokio::sync::OnceCell;

use super::partition::Partition;
use super::{PartitionRef, StoreConfig};
use crate::buffer::Buffer;
use crate::log::tail::Chunk;

/// Whole index intervals of one segment, read and checked once for all who want them.
pub(super) struct Span {
    pub offsets: Range<Offset>,
    /// They stop short of the span's end if an interval is damaged.
    pub chunks: OnceCell<Vec<Chunk>>,
    pub has_read_ahead: Cell<bool>,
}

impl Span {
    pub fn may_hold(&self, offset: Offset) -> bool {
        let last = self.chunks.get().and_then(|chunks| chunks.last());
        self.offsets.start <= offset
            && offset < last.map_or(self.offsets.end, |last| last.offsets.end)
    }
}

/// The buffer of one segment write, which a partition's chunks up to `end` point into.
struct TailBuffer {
    partition: Weak<RefCell<Partition>>,
    generation: u32,
    end: Offset,
}

impl TailBuffer {
    fn evict(self) {
        if let Some(partition) = self.partition.upgrade() {
            let mut partition = partition.borrow_mut();
            if partition.log.generation == self.generation {
                partition.tail.evict(self.end);
            }
        }
    }
}

struct Budgeted<T> {
    oldest_first: VecDeque<(T, usize)>,
    bytes: usize,
    max_bytes: usize,
}

impl<T> Budgeted<T> {
    fn new(max_bytes: usize) -> RefCell<Self> {
        RefCell::new(Budgeted { oldest_first: VecDeque::new(), bytes: 0, max_bytes })
    }

    fn keep(&mut self, item: T, len: usize, evict: impl FnMut(T)) {
        let bytes = Buffer::capacity_for(len);
        self.oldest_first.push_back((item, bytes));
        self.bytes += bytes;
        self.trim(evict);
    }

    fn trim(&mut self, mut evict: impl FnMut(T)) {
        while self.bytes > self.max_bytes {
            let (oldest, bytes) = self.oldest_first.pop_front().expect("bytes are counted");
            self.bytes -= bytes;
            evict(oldest);
        }
    }
}

pub(super) struct Caches {
    tails: RefCell<Budgeted<TailBuffer>>,
    spans: RefCell<Budgeted<Rc<Span>>>,
}

impl Caches {
    pub fn new(config: &StoreConfig) -> Caches {
        Caches {
            tails: Budgeted::new(config.tail_cache_bytes),
            spans: Budgeted::new(config.read_cache_bytes),
        }
    }

    /// Puts the partition's chunks up to `end`, which are in its segment now, under the budget.
    pub fn keep_tail(&self, partition: &PartitionRef, end: Offset, len: usize) {
        let generation = partition.borrow().log.generation;
        let buffer = TailBuffer { partition: Rc::downgrade(partition), generation, end };
        self.tails.borrow_mut().keep(buffer, len, TailBuffer::evict);
    }

    /// Takes up to `bytes` out of the tails' budget, until the loan is dropped.
    pub fn borrow_from_tails(&self, bytes: usize) -> Loan<'_> {
        let mut tails = self.tails.borrow_mut();
        let bytes = bytes.min(tails.max_bytes);
        tails.max_bytes -= bytes;
        tails.trim(TailBuffer::evict);
        Loan { caches: self, bytes }
    }

    pub fn keep_span(&self, partition: &mut Partition, span: &Rc<Span>, len: usize) {
        self.spans.borrow_mut().keep(span.clone(), len, drop);
        partition.spans.retain(|span| span.strong_count() > 0);
        partition.spans.push(Rc::downgrade(span));
    }
}

pub(super) struct Loan<'a> {
    caches: &'a Caches,
    bytes: usize,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.caches.tails.borrow_mut().max_bytes += self.bytes;
    }
}
