//! All that is known about a log apart from its bytes. It changes only by [`LogState::apply`] of a
//! batch, live and in recovery alike, and by a roll, a truncation, a restart or an [`Edit`].

use std::rc::Rc;

use corelog_coordination::transactions::Ledger;
use corelog_wire::Offset;
use corelog_wire::batch::BatchHeader;
use serde::{Deserialize, Serialize};

use super::epochs::Epochs;
use super::producers::Producers;
use super::segment::{Mark, Segment, SegmentId};
use crate::compaction::progress::{Pass, Progress};
use crate::limits::INDEX_INTERVAL_BYTES;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LogState {
    /// Counts truncations and restarts. Journal entries of an older one are void.
    pub generation: u32,
    /// The log start offset. It may lie inside the first segment, and inside a batch.
    start: Offset,
    /// A high watermark that the replica had at or before its last checkpoint.
    pub committed: Offset,
    pub compacted: Progress,
    /// None is empty, and each begins at the offset where the one before ends.
    pub sealed: Vec<Segment>,
    pub active: Segment,
    pub first_append_ms: i64,
    /// The active segment's marks that are not in its index file yet.
    pub recent_marks: Rc<Vec<Mark>>,
    last_mark_position: u64,
    pub epochs: Epochs,
    pub producers: Producers,
    pub transactions: Ledger,
    /// Below this the log was copied from a compacted one, so `transactions` may lack aborted ones.
    pub unseen_end: Offset,
}

/// A change that cleaning or mending makes. It touches neither the active segment nor the end of the log.
/// Markers below `expired_end` may be gone from an `output`.
pub(crate) enum Edit {
    /// Moves the log start up to this, and drops the sealed segments below it.
    Start(Offset),
    /// Puts one segment in the place of adjacent ones. The last swap of a pass carries its result.
    Swap { inputs: Vec<SegmentId>, output: Segment, expired_end: Offset, pass: Option<Pass> },
    /// Puts a segment in the place of a damaged one. From `clean_end` on it is not compacted.
    Mend { input: SegmentId, output: Segment, clean_end: Offset, expired_end: Offset },
}

impl LogState {
    pub fn empty(first: SegmentId) -> LogState {
        LogState {
            generation: first.generation,
            start: first.base,
            committed: Offset(0),
            compacted: Progress::default(),
            sealed: Vec::new(),
            active: Segment::empty(first),
            first_append_ms: 0,
            recent_marks: Rc::default(),
            last_mark_position: 0,
            epochs: Epochs::default(),
            producers: Producers::default(),
            transactions: Ledger::default(),
            unseen_end: Offset(0),
        }
    }

    pub fn start(&self) -> Offset {
        self.start
    }

    pub fn size_bytes(&self) -> u64 {
        self.segments().map(|segment| segment.end.position).sum()
    }

    pub fn end(&self) -> Mark {
        self.active.end
    }

    /// The segment that holds `offset`, or the first record after it.
    pub fn segment_of(&self, offset: Offset) -> &Segment {
        let before = self.sealed.partition_point(|segment| segment.end.offset <= offset);
        self.sealed.get(before).unwrap_or(&self.active)
    }

    pub fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.sealed.iter().chain([&self.active])
    }

    pub fn apply(&mut self, batch: &BatchHeader, body: &[u8], now_ms: i64) {
        if batch.base_offset > self.end().offset || batch.record_count == 0 {
            self.unseen_end = batch.end_offset();
        }
        self.extend(batch, now_ms);
        self.epochs.record(batch.leader_epoch, batch.base_offset);
        self.producers.record(batch, now_ms);
        self.transactions.apply(batch, body, now_ms);
    }

    /// The part of [`Self::apply`] that concerns the active segment and its marks.
    pub fn extend(&mut self, batch: &BatchHeader, now_ms: i64) {
        let before = self.end();
        if before.position == 0 {
            self.first_append_ms = now_ms;
            let has_timestamp = batch.max_timestamp >= 0;
            self.active.oldest_ms =
                if has_timestamp { batch.max_timestamp.min(now_ms) } else { now_ms };
        }
        if before.position - self.last_mark_position >= INDEX_INTERVAL_BYTES {
            Rc::make_mut(&mut self.recent_marks).push(before);
            self.last_mark_position = before.position;
        }
        (self.active.end, self.active.last_append_ms) = (before.after(batch), now_ms);
    }

    /// False for a swap whose inputs are no longer all here.
    pub fn allows(&self, edit: &Edit) -> bool {
        let inputs = match edit {
            Edit::Start(_) => &[][..],
            Edit::Swap { inputs, .. } => inputs,
            Edit::Mend { input, .. } => std::slice::from_ref(input),
        };
        inputs.iter().all(|&input| self.segment_of(input.base).id == input)
    }

    /// Returns the segments that leave the log.
    pub fn edit(&mut self, edit: &Edit) -> Vec<SegmentId> {
        let ending_by = |offset| self.sealed.partition_point(|sealed| sealed.end.offset <= offset);
        let (replaced, output) = match *edit {
            Edit::Start(offset) => {
                self.start = self.start.max(offset);
                (0..ending_by(self.start), None)
            }
            Edit::Swap { ref inputs, output, expired_end, pass } => {
                self.transactions.forget_below(expired_end);
                let replaced = ending_by(output.id.base)..ending_by(output.end.offset);
                assert!(self.sealed[replaced.clone()].iter().map(|input| &input.id).eq(inputs));
                pass.into_iter().for_each(|pass| self.compacted.record(pass));
                (replaced, Some(output))
            }
            Edit::Mend { input, output, clean_end, expired_end } => {
                self.transactions.forget_below(expired_end);
                let at = ending_by(input.base);
                assert_eq!(self.sealed[at].end.offset, output.end.offset);
                self.compacted.truncate(clean_end);
                (at..at + 1, Some(output))
            }
        };
        self.compacted.forget_below(self.start);
        self.transactions.forget_below(self.start);
        self.sealed.splice(replaced, output).map(|segment| segment.id).collect()
    }

    /// Takes over the edits that `later` has had since this was cloned from it.
    pub fn follow_edits(&mut self, later: &LogState) {
        (self.start, self.compacted) = (later.start, later.compacted.clone());
        self.sealed.clone_from(&later.sealed);
        self.transactions.forget_as(&later.transactions);
    }

    /// Pulls the log start back to the end of the log, and says whether it lay beyond.
    pub fn confine_start(&mut self) -> bool {
        let is_beyond = self.start > self.end().offset;
        self.start = self.start.min(self.end().offset);
        is_beyond
    }

    /// Notes that the oldest `count` recent marks are in the index file.
    pub fn page_out(&mut self, count: usize) {
        self.recent_marks = Rc::new(self.recent_marks[count..].to_vec());
        self.active.paged_marks += count;
    }

    /// Seals the active segment, whose marks must all be in its index file.
    pub fn roll(&mut self) {
        assert!(self.recent_marks.is_empty() && self.end().position > 0);
        self.sealed.push(self.active);
        self.begin_segment(self.end().offset);
    }

    /// Ends the log at `last.end`. `last` is a shortened copy of a sealed segment, and the active
    /// one must be empty.
    pub fn truncate(&mut self, last: Segment) {
        assert_eq!(self.end().position, 0);
        self.sealed.retain(|segment| segment.id.base < last.id.base);
        if last.end.position > 0 {
            self.sealed.push(last);
        }
        self.generation += 1;
        self.begin_segment(last.end.offset);
        self.epochs.truncate(last.end.offset);
        self.producers.truncate(last.end.offset);
        self.transactions.truncate(last.end.offset, self.compacted.clean_end);
        self.unseen_end = self.unseen_end.max(self.compacted.clean_end).min(last.end.offset);
        self.confine_start();
        self.compacted.truncate(last.end.offset);
        self.compacted.forget_below(self.start);
    }

    /// An empty log that begins at `start`, in place of this one.
    pub fn restarted(&self, start: Offset) -> LogState {
        LogState::empty(SegmentId { base: start, generation: self.generation + 1, rewrite: 0 })
    }

    /// Gives the active segment, which must be empty, a name that is new in `generation`.
    pub fn begin_generation(&mut self, generation: u32) {
        assert!(self.end().position == 0 && generation > self.generation);
        self.generation = generation;
        self.begin_segment(self.end().offset);
    }

    fn begin_segment(&mut self, base: Offset) {
        self.active = Segment::empty(SegmentId { base, generation: self.generation, rewrite: 0 });
        self.last_mark_position = 0;
    }
}
