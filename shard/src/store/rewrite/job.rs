//! One rewrite's reads, and its share of the shard. It uses no byte that has not been checked.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use corelog_wire::Offset;
use corelog_wire::batch::BatchError;
use corelog_wire::compression::DecompressError;
use corelog_wire::limits::MAX_DECOMPRESSED_BYTES;

use crate::StorageError;
use crate::compaction::sieve::BatchWork;
use crate::limits::{BUSY_REQUEST_MS, COMPACTION_TURN_MS, INLINE_BATCH_BYTES, SCAN_BYTES};
use crate::log::segment::{Segment, SegmentId, batches};
use crate::store::manifest::FileUse;
use crate::store::{PartitionRef, Store};

pub(in crate::store) enum Stop {
    /// The partition, its segments or its settings have changed.
    Interrupted,
    NoRoom,
    Input(SegmentId, StorageError),
    Output(StorageError),
}

pub(in crate::store) struct Job<'a> {
    pub store: &'a Rc<Store>,
    pub shared: &'a PartitionRef,
    pub generation: u32,
    is_wanted: &'a dyn Fn() -> bool,
    /// The time, and the shard's count of requests, when the last rest ended.
    turn: Cell<(i64, u64)>,
    _files: FileUse<'a>,
}

/// Whole batches of a segment.
pub(in crate::store) struct Piece {
    segment: SegmentId,
    position: u64,
    bytes: Bytes,
    pub end: Offset,
}

impl<'a> Job<'a> {
    pub fn begin(
        store: &'a Rc<Store>,
        shared: &'a PartitionRef,
        is_wanted: &'a dyn Fn() -> bool,
    ) -> Job<'a> {
        shared.borrow_mut().is_rewriting = true;
        let generation = shared.borrow().log.generation;
        let turn = Cell::new((store.volume.scheduler.now_ms(), store.requests.get()));
        Job { store, shared, generation, is_wanted, turn, _files: FileUse::new(store, shared) }
    }

    pub fn check(&self) -> Result<(), Stop> {
        let goes_on = self.shared.borrow().is_still(self.generation) && (self.is_wanted)();
        if goes_on { Ok(()) } else { Err(Stop::Interrupted) }
    }

    /// The piece that begins at the last mark at or before `offset`. `None` at the segment's end.
    pub async fn read(&self, segment: &Segment, offset: Offset) -> Result<Option<Piece>, Stop> {
        if offset >= segment.end.offset {
            return Ok(None);
        }
        self.check()?;
        let view = self.store.view(&self.shared.borrow(), segment.id.base);
        if view.segment.id != segment.id {
            return Err(Stop::Interrupted);
        }
        let piece = async {
            let marks = view.marks_from(offset, SCAN_BYTES).await?;
            let (from, to) = (marks[0], marks[marks.len() - 1]);
            let bytes = view.read_checked(from, to).await?;
            Ok(Some(Piece { segment: segment.id, position: from.position, bytes, end: to.offset }))
        };
        piece.await.map_err(|cause| Stop::Input(segment.id, cause))
    }

    /// Gives `work` the piece's batches: the small ones here, and the large on another thread.
    pub async fn feed<W: BatchWork>(&self, mut work: W, piece: &Piece) -> Result<W, Stop> {
        let scheduler = &self.store.volume.scheduler;
        for (place, header) in batches(&piece.bytes) {
            scheduler.yield_if_needed().await;
            let inline = (place.len() <= INLINE_BATCH_BYTES)
                .then(|| work.take(&header, &piece.bytes[place.clone()], INLINE_BATCH_BYTES));
            let result;
            (work, result) = match inline {
                None | Some(Err(BatchError::Decompress(DecompressError::TooLarge { .. }))) => {
                    let bytes = piece.bytes.slice(place.clone());
                    let take = move || {
                        let result = work.take(&header, &bytes, MAX_DECOMPRESSED_BYTES);
                        (work, result)
                    };
                    scheduler.offload(take).await
                }
                Some(result) => (work, result),
            };
            if let Err(error) = result {
                let path = self.store.volume.segment(self.shared.borrow().id, piece.segment);
                let what = format!("the batch at offset {}: {error}", header.base_offset);
                let damage =
                    StorageError::damaged(&path, piece.position + place.start as u64, what);
                return Err(Stop::Input(piece.segment, damage));
            }
        }
        self.rest().await;
        Ok(work)
    }

    /// Keeps the job to half of the time while the shard is busy, and to four fifths otherwise.
    async fn rest(&self) {
        let (scheduler, (began_ms, requests)) = (&self.store.volume.scheduler, self.turn.get());
        // The clock may step either way.
        let worked_ms = scheduler.now_ms().abs_diff(began_ms).min(50 * COMPACTION_TURN_MS);
        if worked_ms >= COMPACTION_TURN_MS {
            let is_busy = (self.store.requests.get() - requests) * BUSY_REQUEST_MS >= worked_ms;
            let requests = self.store.requests.get();
            let rest = Duration::from_millis(worked_ms) / if is_busy { 1 } else { 4 };
            scheduler.sleep(rest).await;
            self.turn.set((scheduler.now_ms(), requests));
        }
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.shared.borrow_mut().is_rewriting = false;
        self.store.wake_upkeep.notify_one();
    }
}
