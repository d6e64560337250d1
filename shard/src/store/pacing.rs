//! Spreads out the writes that no client waits for, so that they never queue up in front of a frame.
//!
//! Partitions that are written to evenly fill up together, and would all want the disk at the same
//! moment. So write-backs take turns, and checkpoints are paid for a few at a time as the journal
//! advances: one lap's worth in each lap.

use std::cell::Cell;
use std::rc::Rc;

use super::line::Line;
use super::partition::{Partition, WriteBack};
use super::{PartitionRef, Store};
use crate::journal::Cursor;
use crate::limits::{CONCURRENT_CHECKPOINTS, WRITE_BACK_BYTES};

/// The share of the journal, and of the bound on a replay, in which a pin is to be released.
const LAP: f64 = 0.75;

/// The share of the journal that frames can count on. The rest goes to skips and spare room.
const USABLE: f64 = 0.9;

/// The share of a lap's checkpoints that may always be owed. That much later is still [`USABLE`].
const LASTING_DEBT: f64 = 0.15;

#[derive(Default)]
pub(super) struct Pacing {
    owed_checkpoints: Cell<f64>,
    /// The most partitions that were pinned at once since the frame with this sequence. Those that
    /// are pinned only once must not slow the pace as they go.
    peak: Cell<(usize, u64)>,
    write_backs: Line,
}

impl Store {
    /// How much of the journal, or of the bound on a replay if that is more, lies since `from`.
    fn share_since(&self, from: Cursor) -> f64 {
        let journal = self.journal.borrow();
        let of_ring = (journal.head.ring_bytes - from.ring_bytes) as f64;
        let of_replay = (journal.head.committed_bytes - from.committed_bytes) as f64;
        (of_ring / journal.file_bytes() as f64).max(of_replay / self.config.replay_bytes as f64)
    }

    /// Charges for the frame that began at `frame` and has been synced.
    pub(super) fn owe_checkpoints(&self, frame: Cursor) {
        let (pacing, pinned) = (&self.pacing, self.pins.borrow().len());
        let ((mut peak, mut since), mut owed) = (pacing.peak.get(), pacing.owed_checkpoints.get());
        if self.oldest_pin().is_none_or(|pin| pin.sequence > since) {
            // The debt stands for a share of the journal, which fewer checkpoints will free now.
            owed *= pinned as f64 / peak.max(pinned).max(1) as f64;
            (peak, since) = (0, frame.sequence);
        }
        peak = peak.max(pinned);
        owed += peak as f64 * self.share_since(frame) / LAP;
        pacing.peak.set((peak, since));
        pacing.owed_checkpoints.set(owed.min(pinned as f64));
    }

    /// Whether frames must wait for checkpoints. A burst may take about half of the journal at once.
    /// After that each checkpoint lets a little in, where a full journal would let nothing in until
    /// nearly all were done.
    pub(super) fn is_behind_with_checkpoints(&self) -> bool {
        let used = self.oldest_pin().map_or(0.0, |pin| self.share_since(pin));
        let allowed = self.pacing.peak.get().0 as f64 * (2.0 * (USABLE - used)).max(LASTING_DEBT);
        let owed = self.pacing.owed_checkpoints.get().min(self.pins.borrow().len() as f64);
        owed > allowed + CONCURRENT_CHECKPOINTS as f64
    }

    /// Asks the few partitions that have held the journal longest to let go of it, if it is time.
    pub(super) fn start_checkpoints(self: &Rc<Self>, frames_wait: bool) {
        let owed = &self.pacing.owed_checkpoints;
        for (&(pin, _), shared) in self.pins.borrow().iter().take(CONCURRENT_CHECKPOINTS) {
            let mut partition = shared.borrow_mut();
            if partition.pin != Some(pin) || partition.checkpoint_wanted {
                continue;
            }
            let is_due = owed.get() >= 1.0
                || frames_wait
                || self.space.is_full()
                || pin.sequence < self.drain_before.get()
                || self.share_since(pin) > LAP;
            if !is_due {
                break;
            }
            owed.set((owed.get() - 1.0).max(0.0));
            partition.checkpoint_wanted = true;
            self.schedule_writer(shared, &mut partition);
        }
    }

    /// Puts the partition in line if enough of its bytes are in the journal and in no segment.
    pub(super) fn schedule_write_back(&self, shared: &PartitionRef, partition: &mut Partition) {
        if partition.write_back == WriteBack::NotDue && self.has_enough_to_write_back(partition) {
            partition.write_back = WriteBack::InLine;
            self.pacing.write_backs.push(shared);
        }
    }

    fn has_enough_to_write_back(&self, partition: &Partition) -> bool {
        let enough = WRITE_BACK_BYTES.min(self.flush_bytes / 4 * 3);
        partition.is_online() && partition.tail.unwritten_bytes() >= enough
    }

    /// One at a time. If that is too slow the pieces grow, and checkpoints take the rest.
    pub(super) async fn write_back_for_ever(self: Rc<Self>) {
        loop {
            let shared = self.pacing.write_backs.take(1).await.remove(0);
            {
                let mut partition = shared.borrow_mut();
                let is_due = self.has_enough_to_write_back(&partition);
                partition.write_back = if is_due { WriteBack::Now } else { WriteBack::NotDue };
                self.schedule_writer(&shared, &mut partition);
            }
            self.until(|| {
                let partition = shared.borrow();
                partition.write_back != WriteBack::Now || !partition.is_online()
            })
            .await;
        }
    }
}
