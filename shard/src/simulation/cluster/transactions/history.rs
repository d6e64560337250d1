//! Every transaction that a writer began, kept outside the cluster. Whatever shows an outcome, be
//! it an acknowledgement, a record, a missing record or a group's offset, must show the same one.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::ops::Range;
use std::rc::Rc;

use corelog_coordination::transactions::Producer;
use corelog_wire::batch::Record;
use corelog_wire::{Offset, PartitionId};

#[derive(Default)]
pub struct History {
    attempts: RefCell<Vec<Rc<Attempt>>>,
    /// Where each replicated batch begins, with its transaction's tag.
    places: RefCell<BTreeMap<(PartitionId, Offset), usize>>,
}

#[derive(Debug)]
pub struct Attempt {
    /// Its place in the history. Its values begin with this, and it is the offset that it commits.
    pub tag: usize,
    pub writer: usize,
    pub producer: Producer,
    /// Whether it follows KIP-890.
    pub bumps: bool,
    /// Once EndTxn has been sent.
    pub asked_to_commit: Cell<Option<bool>>,
    pub has_ended: Cell<bool>,
    is_committed: Cell<Option<bool>>,
}

impl Attempt {
    /// The older protocol cannot tell its requests from the next transaction's, so they are lost.
    pub fn is_stale(&self) -> bool {
        !self.bumps && self.has_ended.get()
    }

    pub fn settle(&self, is_committed: bool, witness: Arguments<'_>) {
        let agrees = self.is_committed.get().is_none_or(|known| known == is_committed);
        let is_allowed = !is_committed || self.asked_to_commit.get() == Some(true);
        let outcome = if is_committed { "a commit" } else { "an abort" };
        assert!(agrees && is_allowed, "{witness} shows {outcome} of {self:?}");
        self.is_committed.set(Some(is_committed));
    }
}

impl History {
    pub fn begin(&self, writer: usize, producer: Producer, bumps: bool) -> Rc<Attempt> {
        let tag = self.attempts.borrow().len();
        let (asked_to_commit, has_ended, is_committed) = Default::default();
        let attempt =
            Attempt { tag, writer, producer, bumps, asked_to_commit, has_ended, is_committed };
        self.attempts.borrow_mut().push(Rc::new(attempt));
        self.get(tag)
    }

    pub fn get(&self, tag: usize) -> Rc<Attempt> {
        self.attempts.borrow()[tag].clone()
    }

    pub fn author_of(&self, record: &Record) -> Rc<Attempt> {
        let tag = record.value.as_deref().and_then(|value| value.first_chunk().copied());
        self.get(usize::from_be_bytes(tag.expect("each value has a tag")))
    }

    pub fn place(&self, id: PartitionId, offset: Offset, tag: usize) {
        let first = *self.places.borrow_mut().entry((id, offset)).or_insert(tag);
        assert_eq!(first, tag, "{id} has had two transactions at {offset}");
    }

    pub fn last_place(&self, id: PartitionId) -> Option<Offset> {
        let places = self.places.borrow();
        places.range((id, Offset(0))..(id, Offset(i64::MAX))).next_back().map(|(key, _)| key.1)
    }

    pub fn last_commit(&self, writer: usize) -> Option<usize> {
        let attempts = self.attempts.borrow();
        attempts.iter().rposition(|it| it.writer == writer && it.is_committed.get() == Some(true))
    }

    /// Takes in what a reader of committed records got for `offsets`.
    pub fn saw(&self, id: PartitionId, offsets: Range<Offset>, records: &[Record]) {
        for record in records {
            self.author_of(record).settle(true, format_args!("{id} at {}", record.offset));
        }
        let places = self.places.borrow();
        for (&(_, offset), &tag) in places.range((id, offsets.start)..(id, offsets.end)) {
            let is_visible = records.binary_search_by_key(&offset, |record| record.offset).is_ok();
            self.get(tag).settle(is_visible, format_args!("{id} at {offset}"));
        }
    }
}
