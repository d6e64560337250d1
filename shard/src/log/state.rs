//! All that is known about a log apart from its bytes. It changes only by [`LogState::apply`] of a
//! batch, live and in recovery alike, and by a roll, a truncation or a restart.

use std::rc::Rc;

use corelog_wire::Offset;
use corelog_wire::batch::BatchHeader;
use serde::{Deserialize, Serialize};

use super::epochs::Epochs;
use super::producers::Producers;
use super::segment::{Mark, Segment, SegmentId};
use crate::limits::INDEX_INTERVAL_BYTES;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LogState {
    /// Counts truncations and restarts. Journal entries of an older one are void.
    pub generation: u32,
    /// None is empty, and each begins at the offset where the one before ends.
    pub sealed: Vec<Segment>,
    pub active: Segment,
    pub first_append_ms: i64,
    /// The active segment's marks that are not in its index file yet.
    pub recent_marks: Rc<Vec<Mark>>,
    last_mark_position: u64,
    pub epochs: Epochs,
    pub producers: Producers,
}

impl LogState {
    pub fn empty(first: SegmentId) -> LogState {
        LogState {
            generation: first.generation,
            sealed: Vec::new(),
            active: Segment::empty(first),
            first_append_ms: 0,
            recent_marks: Rc::default(),
            last_mark_position: 0,
            epochs: Epochs::default(),
            producers: Producers::default(),
        }
    }

    pub fn start(&self) -> Offset {
        self.sealed.first().unwrap_or(&self.active).id.base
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

    pub fn apply(&mut self, batch: &BatchHeader, now_ms: i64) {
        let before = self.end();
        if before.position == 0 {
            self.first_append_ms = now_ms;
        }
        if before.position - self.last_mark_position >= INDEX_INTERVAL_BYTES {
            Rc::make_mut(&mut self.recent_marks).push(before);
            self.last_mark_position = before.position;
        }
        self.active.end = before.after(batch);
        self.epochs.record(batch.leader_epoch, batch.base_offset);
        self.producers.record(batch, now_ms);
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
    }

    /// An empty log that begins at `start`, in place of this one.
    pub fn restarted(&self, start: Offset) -> LogState {
        LogState::empty(SegmentId { base: start, generation: self.generation + 1 })
    }

    fn begin_segment(&mut self, base: Offset) {
        self.active = Segment::empty(SegmentId { base, generation: self.generation });
        self.last_mark_position = 0;
    }
}
