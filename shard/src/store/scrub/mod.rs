//! Reads all that a shard has synced, slowly and again and again, so that damage is found while
//! another copy exists. It goes past the caches of records, and sleeps between its rounds.

mod checkpoints;
mod journal;

use std::rc::Rc;
use std::time::Duration;

use corelog_wire::PartitionId;
use tracing::{debug, error, warn};

use super::damage::Damage;
use super::manifest::FileUse;
use super::{PartitionRef, Store};
use crate::limits::{BLOCK_BYTES, FIRST_SCRUB_WITHIN, SCRUB_STEP};
use crate::log::segment::SegmentId;
use crate::log::stretch::Stretch;
use crate::{Scheduler, StorageError};

#[derive(Clone, Copy, Debug)]
pub struct Scrub {
    /// This shard's share. It is not 0.
    pub bytes_per_second: u64,
    /// From the start of one round to that of the next, unless the round takes longer.
    pub interval: Duration,
}

/// Keeps a round to its rate.
struct Pace<'a> {
    scheduler: &'a dyn Scheduler,
    bytes_per_second: u64,
    owed: Duration,
    total_bytes: u64,
}

impl Pace<'_> {
    /// Any read counts as a few blocks at least, which bounds the rate of small ones too.
    async fn pay(&mut self, bytes: usize) {
        self.total_bytes += bytes as u64;
        let bytes = bytes.max(4 * BLOCK_BYTES);
        self.owed += Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64);
        if self.owed >= SCRUB_STEP {
            self.scheduler.sleep(std::mem::take(&mut self.owed)).await;
        }
        self.scheduler.yield_if_needed().await;
    }
}

impl Store {
    pub async fn scrub_for_ever(self: Rc<Self>, scrub: Scrub) {
        let scheduler = &self.volume.scheduler;
        scheduler.sleep(scrub.interval.min(FIRST_SCRUB_WITHIN)).await;
        loop {
            let began = scheduler.uptime();
            self.scrub(scrub.bytes_per_second).await;
            let rest = scrub.interval.saturating_sub(scheduler.uptime() - began);
            scheduler.sleep(rest.max(SCRUB_STEP)).await;
        }
    }

    /// One round. It begins at a random place, so that rounds that are cut short cover everything.
    pub(crate) async fn scrub(self: &Rc<Self>, bytes_per_second: u64) {
        let scheduler = &*self.volume.scheduler;
        let mut pace = Pace { scheduler, bytes_per_second, owed: Duration::ZERO, total_bytes: 0 };
        self.check_journal().await;
        // A file that has lost its name reads well for as long as it is kept open.
        self.volume.close_files();
        let ids: Vec<PartitionId> = self.partitions.borrow().keys().copied().collect();
        for id in self.rotated(ids) {
            let Ok(shared) = self.readable(id) else { continue };
            if shared.borrow().on_disk.sequence == 0 {
                continue;
            }
            if let Err(error) = self.check_checkpoints(&shared).await {
                warn!("the checkpoints of partition {id} could not be scrubbed: {error}");
            }
            pace.pay(2 * BLOCK_BYTES).await;
            let segments = shared.borrow().log.segments().map(|segment| segment.id).collect();
            for segment in self.rotated(segments) {
                if let Err(error) = self.scrub_segment(&shared, segment, &mut pace).await {
                    warn!("a segment of partition {id} could not be scrubbed: {error}");
                }
            }
        }
        debug!("shard {} has scrubbed {} bytes", self.config.shard, pace.total_bytes);
        self.wake_upkeep.notify_one();
    }

    fn rotated<T>(&self, mut all: Vec<T>) -> Vec<T> {
        let first = self.volume.scheduler.secret() as usize % all.len().max(1);
        all.rotate_left(first);
        all
    }

    async fn scrub_segment(
        &self,
        shared: &PartitionRef,
        segment: SegmentId,
        pace: &mut Pace<'_>,
    ) -> Result<(), StorageError> {
        let (id, generation) = (shared.borrow().id, shared.borrow().log.generation);
        let is_listed = || {
            let partition = shared.borrow();
            partition.is_still(generation) && partition.log.segment_of(segment.base).id == segment
        };
        // Neither is held during a pause, when it would keep files from being removed.
        let open = || (FileUse::new(self, shared), self.view(&shared.borrow(), segment.base));
        if !is_listed() {
            return Ok(());
        }
        let (end, was_damaged) = (open().1.segment.end.offset, shared.borrow().is_damaged(segment));
        let (mut reached, mut is_whole) = (segment.base, true);
        while reached < end {
            let stretch = {
                let (_files, view) = open();
                view.stretch_at(reached).await
            };
            if !is_listed() {
                return Ok(());
            }
            let Stretch { offsets, bytes } = stretch?;
            reached = offsets.end;
            let len = bytes.as_ref().map_or(0, |bytes| bytes.len());
            if let Err(cause) = bytes
                && offsets.end > shared.borrow().log.start()
            {
                self.note_damage(
                    &mut shared.borrow_mut(),
                    Damage { segment, offset: offsets.start },
                );
                is_whole = false;
                if self.scrubbed_damage.allows(cause.path(), self.volume.scheduler.now_ms()) {
                    let (from, to) = (offsets.start, offsets.end + -1);
                    error!(
                        "the scrub cannot read offsets {from} to {to} of partition {id}: {cause}"
                    );
                }
            }
            pace.pay(len).await;
            if !is_listed() {
                return Ok(());
            }
        }
        if !is_whole {
            return Ok(());
        }
        // Its file has been restored.
        if was_damaged {
            shared.borrow_mut().set_damage(segment, None);
        }
        let (_files, view) = open();
        view.restore_index().await
    }
}
