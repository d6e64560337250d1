//! Compaction: when a partition is due, and the passes that keep the latest record of each key.
//!
//! A pass puts as many of the uncompacted keys in the map as fit, then rewrites the sealed segments
//! up to there, oldest first. Each new segment replaces its inputs by one checkpoint, so a pass may
//! stop anywhere. Only its last swap records that the log is clean.

use std::ops::Range;
use std::rc::Rc;

use corelog_wire::{Offset, PartitionId};
use futures_util::future::{join, join3};
use tracing::{error, warn};

use super::Store;
use super::damage::Damage;
use super::partition::Partition;
use super::rewrite::{Job, Output, Stop};
use crate::compaction::key_map::KeyMap;
use crate::compaction::progress::Pass;
use crate::compaction::sieve::{Aborts, Mapper, Sieve};
use crate::log::segment::Segment;
use crate::log::state::Edit;

/// The settings of a compacted topic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Compaction {
    pub min_lag_ms: i64,
    pub max_lag_ms: i64,
    /// How long a tombstone stays after the pass that removed the earlier records of its key.
    pub tombstone_ms: i64,
    pub min_dirty_ratio: f64,
    /// Segments are merged up to this size.
    pub segment_bytes: u64,
}

/// What a finished compaction did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Compacted {
    /// No key has two records below this.
    pub clean_end: Offset,
    pub passes: u32,
    /// The sizes of the segments that were rewritten, and of those that replaced them, summed over
    /// the passes.
    pub read_bytes: u64,
    pub written_bytes: u64,
}

struct Due {
    /// The offsets whose keys are to be mapped. There are none if only tombstones are due.
    dirty: Range<Offset>,
    dirty_ratio: f64,
}

impl Partition {
    fn can_compact(&self) -> bool {
        !self.is_rewriting && self.damage().all(|damage| damage.segment == self.log.active.id)
    }

    fn is_active_overdue(&self, rules: &Compaction, now_ms: i64) -> bool {
        self.log.end().position > 0
            && now_ms.saturating_sub(self.log.first_append_ms) > rules.max_lag_ms
    }

    fn due(&self, rules: &Compaction, floor: Offset, now_ms: i64) -> Option<Due> {
        let (log, last_stable) = (&self.log, self.bounds().last_stable);
        let from = log.compacted.clean_end.max(log.start());
        let (clean, dirty) =
            log.sealed.split_at(log.sealed.partition_point(|segment| segment.end.offset <= from));
        let is_ready = |segment: &&Segment| {
            let age_ms = now_ms.saturating_sub(segment.newest_ms());
            segment.end.offset <= last_stable
                && (rules.min_lag_ms == 0 || age_ms >= rules.min_lag_ms)
        };
        let dirty = &dirty[..dirty.iter().take_while(is_ready).count()];
        let bytes = |segments: &[Segment]| segments.iter().map(|s| s.end.position).sum::<u64>();
        let dirty_ratio = bytes(dirty) as f64 / (bytes(clean) + bytes(dirty)).max(1) as f64;
        let is_overdue = |s: &Segment| now_ms.saturating_sub(s.oldest_ms) > rules.max_lag_ms;
        if let Some(last) = dirty.last()
            && (dirty_ratio > rules.min_dirty_ratio || dirty.iter().any(is_overdue))
        {
            return Some(Due { dirty: from..last.end.offset, dirty_ratio });
        }
        let expired_end = log.compacted.expired_end(rules.tombstone_ms, now_ms, floor);
        expired_end.map(|_| Due { dirty: from..from, dirty_ratio: 0.0 })
    }
}

impl Store {
    /// The uncompacted share of the partition, if [`Self::compact`] has something to do there.
    pub fn compaction_due(
        &self,
        id: PartitionId,
        rules: &Compaction,
        floor: Offset,
    ) -> Option<f64> {
        let shared = self.readable(id).ok().filter(|shared| shared.borrow().can_compact())?;
        let (partition, now_ms) = (shared.borrow(), self.volume.scheduler.now_ms());
        let due = partition.due(rules, floor, now_ms).map(|due| due.dirty_ratio);
        due.or(partition.is_active_overdue(rules, now_ms).then_some(0.0))
    }

    /// Compacts the partition if it is due. `None` if it is not, or if the work had to stop: when
    /// `is_wanted` turned false, or for a fault, which is logged. The future must be run to its end.
    /// Tombstones and markers go only below `floor`, up to which every replica has compacted.
    pub async fn compact(
        self: &Rc<Self>,
        id: PartitionId,
        rules: Compaction,
        floor: Offset,
        is_wanted: &dyn Fn() -> bool,
    ) -> Option<Compacted> {
        let shared = self.readable(id).ok().filter(|shared| shared.borrow().can_compact())?;
        let now_ms = || self.volume.scheduler.now_ms();
        if shared.borrow().is_active_overdue(&rules, now_ms()) {
            self.seal_active(&shared).await.ok()?;
        }
        let due = shared
            .borrow()
            .due(&rules, floor, now_ms())
            .filter(|_| shared.borrow().can_compact())?;
        // Mending goes first.
        let may_mend = || self.config.has_peers && shared.borrow().damage().next().is_some();
        let is_wanted = || is_wanted() && !may_mend();
        let job = Job::begin(self, &shared, &is_wanted);
        let stop = match (Compactor { job: &job, rules, floor }).run(due.dirty).await {
            Ok(compacted) => return Some(compacted),
            Err(stop) => stop,
        };
        let may_warn = || self.stopped_compactions.allows(&self.volume.partition(id), now_ms());
        match stop {
            // A truncation or a deletion may have taken the files away.
            _ if job.check().is_err() => {}
            Stop::Input(segment, cause) if cause.is_damage() => {
                self.note_damage(
                    &mut shared.borrow_mut(),
                    Damage { segment, offset: segment.base },
                );
                error!(
                    "compaction of partition {id} has stopped, and drops nothing that it cannot \
                     read: {cause}. It goes on once the segment is mended or restored"
                );
            }
            Stop::Input(_, cause) | Stop::Output(cause) if may_warn() => {
                warn!("compaction of partition {id} failed, and will be tried again: {cause}");
            }
            Stop::NoRoom if may_warn() => {
                warn!("compaction of partition {id} would fill the disk: free some space");
            }
            _ => {}
        }
        None
    }
}

struct Compactor<'a> {
    job: &'a Job<'a>,
    rules: Compaction,
    floor: Offset,
}

impl Compactor<'_> {
    async fn run(&self, mut dirty: Range<Offset>) -> Result<Compacted, Stop> {
        let (store, scheduler) = (self.job.store, &self.job.store.volume.scheduler);
        let bytes = KeyMap::bytes_for((dirty.end - dirty.start) as u64, store.config.key_map_bytes);
        let _loan = store.caches.borrow_from_tails(bytes);
        let secret = [scheduler.secret(), scheduler.secret()];
        let mut map = scheduler.offload(move || KeyMap::new(bytes, secret)).await;
        let mut compacted = Compacted::default();
        loop {
            let mapper = Mapper::new(map, dirty.start, self.aborts(dirty.end));
            let mapper = self.map_keys(mapper, dirty.clone()).await?;
            let mapped = dirty.start..mapper.full_at.unwrap_or(dirty.end);
            dirty.start = mapped.end;
            map = self.rewrite(mapper, mapped, &mut compacted).await?;
            compacted.passes += 1;
            if dirty.is_empty() {
                let clean_end = self.job.shared.borrow().log.compacted.clean_end;
                return Ok(Compacted { clean_end, ..compacted });
            }
            let clear = move || {
                map.clear();
                map
            };
            map = scheduler.offload(clear).await;
        }
    }

    /// For all segments that a pass up to `end` may rewrite. They lie below the last stable offset.
    fn aborts(&self, end: Offset) -> Aborts {
        let log = &self.job.shared.borrow().log;
        Aborts::new(log.transactions.aborted_in(log.start()..log.segment_of(end).end.offset))
    }

    /// The sealed segments that hold any of `offsets`.
    fn segments(&self, offsets: Range<Offset>) -> Vec<Segment> {
        let holds = |s: &&Segment| s.id.base.max(offsets.start) < s.end.offset.min(offsets.end);
        self.job.shared.borrow().log.sealed.iter().filter(holds).copied().collect()
    }

    async fn map_keys(&self, mut mapper: Mapper, dirty: Range<Offset>) -> Result<Mapper, Stop> {
        for segment in self.segments(dirty.clone()) {
            let mut next = self.job.read(&segment, dirty.start).await?;
            while let Some(piece) = next {
                let (read, fed) =
                    join(self.job.read(&segment, piece.end), self.job.feed(mapper, &piece)).await;
                (next, mapper) = (read?, fed?);
                if mapper.full_at.is_some() {
                    return Ok(mapper);
                }
            }
        }
        Ok(mapper)
    }

    async fn rewrite(
        &self,
        Mapper { map, aborts, .. }: Mapper,
        mapped: Range<Offset>,
        compacted: &mut Compacted,
    ) -> Result<KeyMap, Stop> {
        let now_ms = || self.job.store.volume.scheduler.now_ms();
        let mut sieve = {
            let log = &self.job.shared.borrow().log;
            let expired_end =
                log.compacted.expired_end(self.rules.tombstone_ms, now_ms(), self.floor);
            Sieve {
                map,
                aborts,
                mapped: mapped.clone(),
                log_start: log.start(),
                expired_end: expired_end.unwrap_or(log.start()),
                landmarks: log.producers.last_batches().chain(log.epochs.starts()).collect(),
                left_new_tombstones: false,
                scratch: Default::default(),
            }
        };
        let end = if mapped.is_empty() { sieve.expired_end } else { mapped.end };
        let segments = self.segments(Offset(i64::MIN)..end);
        let mut left = &segments[..];
        while let Some(first) = left.first() {
            let mut output = Output::new(self.job, first);
            let swapped = async {
                let (sieve, count) = self.fill(&mut output, sieve, left).await?;
                let inputs = left.split_off(..count).expect("it took no more than there are");
                let segment = output.finish(inputs).await?;
                let pass = left.is_empty().then(|| Pass {
                    clean_end: mapped.end,
                    expired_end: sieve.expired_end,
                    left_new_tombstones: sieve.left_new_tombstones,
                    ended_ms: now_ms(),
                });
                compacted.read_bytes += inputs.iter().map(|input| input.end.position).sum::<u64>();
                compacted.written_bytes += segment.end.position;
                let inputs = inputs.iter().map(|input| input.id).collect();
                self.job.check()?;
                let swap =
                    Edit::Swap { inputs, output: segment, expired_end: sieve.expired_end, pass };
                let edited = self.job.store.edit(self.job.shared, self.job.generation, swap).await;
                edited.map(|()| sieve).map_err(|_| Stop::Interrupted)
            };
            sieve = match swapped.await {
                Ok(sieve) => sieve,
                Err(stop) => {
                    output.abandon().await;
                    return Err(stop);
                }
            };
        }
        Ok(sieve.map)
    }

    /// Sifts the first of `inputs` into `output`, and as many more as are sure to fit. Returns how
    /// many it took.
    async fn fill(
        &self,
        output: &mut Output<'_>,
        mut sieve: Sieve,
        inputs: &[Segment],
    ) -> Result<(Sieve, usize), Stop> {
        let mut count = 0;
        for input in inputs {
            if count > 0 && !output.has_room_for(input, self.rules.segment_bytes) {
                break;
            }
            let mut next = self.job.read(input, input.id.base).await?;
            while let Some(piece) = next {
                let (read, written, fed) = join3(
                    self.job.read(input, piece.end),
                    output.write(),
                    self.job.feed(sieve, &piece),
                )
                .await;
                (next, (), sieve) = (read?, written?, fed?);
                output.take(&mut sieve.scratch.kept);
            }
            count += 1;
        }
        output.take(&mut sieve.scratch.dropped_last);
        Ok((sieve, count))
    }
}
