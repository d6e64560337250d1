//! Mends a damaged segment: writes a new one from its good stretches and from other replicas'
//! copies of the bad ones, and swaps it in by one checkpoint. One stretch is in memory at a time.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use corelog_wire::batch::{self, BatchHeader, HEADER_BYTES, NO_TIMESTAMP};
use corelog_wire::{LeaderEpoch, NodeId, Offset, PartitionId, ProducerId};
use tracing::{info, warn};

use super::damage::Damage;
use super::rewrite::{Job, Output, Stop};
use super::{PartitionRef, Read, Store, Transfer};
use crate::limits::SCAN_BYTES;
use crate::log::segment::{Segment, batches};
use crate::log::state::Edit;
use crate::log::stretch::Stretch;
use crate::{Oversize, StorageError};

/// All that a replica has from the offset that was asked for up to `end`.
#[derive(Clone, Debug)]
pub(crate) struct Supply {
    pub end: Offset,
    /// It has compacted its log up to here.
    pub clean_end: Offset,
    pub bytes: Vec<u8>,
}

/// The other replicas of a partition.
pub(crate) trait Sources {
    /// In the order in which to ask them.
    fn nodes(&self) -> Vec<NodeId>;

    async fn fetch(&self, from: NodeId, offsets: Range<Offset>) -> Option<Supply>;
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unmended {
    #[error("the damaged records from offset {0} on are not known to be committed")]
    Uncommitted(Offset),
    #[error("no other replica has supplied offsets {} to {}", .0.start, .0.end + -1)]
    NoCopy(Range<Offset>),
    #[error("the log has changed")]
    Interrupted,
    #[error("a new segment would fill the disk")]
    NoRoom,
    #[error(transparent)]
    Storage(#[from] StorageError),
}

impl From<Stop> for Unmended {
    fn from(stop: Stop) -> Unmended {
        match stop {
            Stop::Interrupted => Unmended::Interrupted,
            Stop::NoRoom => Unmended::NoRoom,
            Stop::Input(_, cause) | Stop::Output(cause) => Unmended::Storage(cause),
        }
    }
}

impl Store {
    /// Tries each segment that is known to be damaged, and returns why the first that still is
    /// could not be mended. The future must be run to its end.
    pub(crate) async fn mend(
        self: &Rc<Self>,
        id: PartitionId,
        sources: &impl Sources,
    ) -> Result<(), Unmended> {
        // A partition that comes back from being offline finds its damage again.
        let Ok(shared) = self.readable(id) else { return Ok(()) };
        let (mut all, mut result): (Vec<_>, _) = (shared.borrow().damage().collect(), Ok(()));
        // The newest first, so that a tombstone is back before the records that it deletes can be.
        all.sort_by_key(|damage| Reverse(damage.segment.base));
        for damage in all {
            let mended = self.mend_segment(&shared, damage, sources).await;
            // What is not committed is the more pressing: followers cannot get past it.
            result = if let Err(Unmended::Uncommitted(_)) = mended {
                mended
            } else {
                result.and(mended)
            };
        }
        result
    }

    async fn mend_segment(
        self: &Rc<Self>,
        shared: &PartitionRef,
        damage: Damage,
        sources: &impl Sources,
    ) -> Result<(), Unmended> {
        // A compaction stops as soon as it sees the damage.
        self.until(|| !shared.borrow().is_rewriting).await;
        let is_listed = || shared.borrow().log.segment_of(damage.segment.base).id == damage.segment;
        let job = Job::begin(self, shared, &is_listed);
        let mut mending = Mending {
            job: &job,
            sources,
            damage,
            clean_end: Offset(i64::MAX),
            expired_end: Offset(0),
            fetched_bytes: 0,
        };
        // So that no segment is rolled or copied again and again while nobody can help.
        if let Stretch { offsets, bytes: Err(_) } = mending.stretch_at(damage.offset).await?
            && let Some(wanted) = mending.wanted(offsets)?
        {
            mending.fetch(wanted, Offset(0)).await?;
        }
        if shared.borrow().log.active.id == damage.segment {
            self.seal_active(shared).await.map_err(|_| Unmended::Interrupted)?;
        }
        job.check()?;
        let input = *shared.borrow().log.segment_of(damage.segment.base);
        let mut output = Output::new(&job, &input);
        let swapped = async {
            mending.fill(&mut output, &input).await?;
            let output = output.finish(&[input]).await?;
            job.check()?;
            let Mending { clean_end, expired_end, .. } = mending;
            let edit = Edit::Mend { input: input.id, output, clean_end, expired_end };
            self.edit(shared, job.generation, edit).await.map_err(|_| Unmended::Interrupted)
        };
        if let Err(why) = swapped.await {
            output.abandon().await;
            return Err(why);
        }
        let id = shared.borrow().id;
        info!(
            "partition {id}: mended {} with {} bytes from other replicas",
            self.volume.segment(id, input.id).display(),
            mending.fetched_bytes,
        );
        Ok(())
    }

    /// The first part of `offsets` for a replica that mends, if it is committed and intact here.
    pub(crate) async fn supply(
        self: &Rc<Self>,
        id: PartitionId,
        offsets: Range<Offset>,
    ) -> Option<Supply> {
        // Taken first: the batches are then at least as clean as is said.
        let clean_end = self.readable(id).ok()?.borrow().log.compacted.clean_end;
        let (oversize, transfer) = (Oversize::Allow, Transfer::Checked);
        let read = Read {
            partition: id,
            offset: offsets.start,
            max_bytes: SCAN_BYTES,
            oversize,
            transfer,
        };
        let records = self.read(read).await.ok()?;
        let mut bytes = records.memory.concat();
        let wanted = batches(&bytes).take_while(|(_, batch)| batch.base_offset < offsets.end);
        let len = wanted.last().map_or(0, |(place, _)| place.end);
        bytes.truncate(len);
        let end = records.next.min(offsets.end);
        (end > offsets.start).then_some(Supply { end, clean_end, bytes })
    }
}

struct Mending<'a, S> {
    job: &'a Job<'a>,
    sources: &'a S,
    damage: Damage,
    /// What was fetched may bring back records that a compaction beyond this had removed here.
    clean_end: Offset,
    /// A marker before this had expired at its source, so no replica has the records that it aborted.
    expired_end: Offset,
    fetched_bytes: usize,
}

impl<S: Sources> Mending<'_, S> {
    async fn stretch_at(&self, offset: Offset) -> Result<Stretch, Unmended> {
        self.job.check()?;
        let view = self.job.store.view(&self.job.shared.borrow(), self.damage.segment.base);
        Ok(view.stretch_at(offset).await?)
    }

    async fn fill(&mut self, output: &mut Output<'_>, input: &Segment) -> Result<(), Unmended> {
        let mut reached = input.id.base;
        while reached < input.end.offset {
            let Stretch { offsets, bytes } = self.stretch_at(reached).await?;
            // An index that is found to be lost or whole again does not move the marks.
            assert_eq!(offsets.start, reached);
            reached = offsets.end;
            match bytes {
                Ok(bytes) => output.take(&mut bytes.to_vec()),
                Err(_) => self.replace(output, offsets).await?,
            }
            output.write().await?;
            self.job.store.volume.scheduler.yield_if_needed().await;
        }
        // The source had compacted the last batch away, but the next segment begins after it.
        if output.end() < reached {
            let epoch = self.job.shared.borrow().log.epochs.at(reached + -1);
            output.take(&mut empty_batch(reached + -1, epoch.unwrap_or_default()));
        }
        Ok(())
    }

    async fn replace(
        &mut self,
        output: &mut Output<'_>,
        mut offsets: Range<Offset>,
    ) -> Result<(), Unmended> {
        while let Some(wanted) = self.wanted(offsets.clone())? {
            let mut supply = self.fetch(wanted.clone(), output.end()).await?;
            self.clean_end = self.clean_end.min(supply.clean_end.max(wanted.start));
            self.note_expired_markers(wanted.start, &supply);
            self.fetched_bytes += supply.bytes.len();
            output.take(&mut supply.bytes);
            output.write().await?;
            offsets.start = supply.end;
        }
        Ok(())
    }

    fn note_expired_markers(&mut self, start: Offset, supply: &Supply) {
        let markers =
            batches(&supply.bytes).filter(|(_, it)| it.is_control() && it.record_count > 0);
        let markers = BTreeSet::from_iter(markers.map(|(_, it)| it.base_offset));
        for it in self.job.shared.borrow().log.transactions.aborted_in(start..supply.end) {
            if it.marker < supply.end && !markers.contains(&it.marker) {
                self.expired_end = self.expired_end.max(it.marker + 1);
            }
        }
    }

    /// What of a bad stretch is needed: nothing below the log start is.
    fn wanted(&self, offsets: Range<Offset>) -> Result<Option<Range<Offset>>, Unmended> {
        self.job.check()?;
        let mut partition = self.job.shared.borrow_mut();
        let bounds = partition.bounds();
        let wanted = offsets.start.max(bounds.log_start)..offsets.end;
        if wanted.is_empty() {
            return Ok(None);
        }
        // The next attempt begins with what this one may fail at.
        partition.set_damage(self.damage.segment, Some(wanted.start));
        if wanted.end > bounds.high_watermark {
            return Err(Unmended::Uncommitted(offsets.start));
        }
        Ok(Some(wanted))
    }

    /// The first part of `wanted`, in batches that begin at `after` or later.
    async fn fetch(&self, wanted: Range<Offset>, after: Offset) -> Result<Supply, Unmended> {
        for node in self.sources.nodes() {
            let Some(supply) = self.sources.fetch(node, wanted.clone()).await else { continue };
            self.job.check()?;
            match self.check(&supply, &wanted, after) {
                Ok(()) => return Ok(supply),
                Err(what) => {
                    let id = self.job.shared.borrow().id;
                    warn!(
                        "partition {id}: node {node}'s copy of offset {} is not used: {what}",
                        wanted.start
                    );
                }
            }
        }
        Err(Unmended::NoCopy(wanted))
    }

    /// An offset and the leader epoch that wrote it name one record in the whole cluster.
    fn check(
        &self,
        supply: &Supply,
        wanted: &Range<Offset>,
        mut after: Offset,
    ) -> Result<(), String> {
        if supply.end <= wanted.start || supply.end > wanted.end {
            return Err(format!("it ends at offset {}", supply.end));
        }
        let (partition, mut bytes) = (self.job.shared.borrow(), &supply.bytes[..]);
        while !bytes.is_empty() {
            let header = batch::verify(bytes).map_err(|error| error.to_string())?;
            let (base, end) = (header.base_offset, header.end_offset());
            if base < after || end <= wanted.start || end > supply.end {
                return Err(format!("the batch at offset {base} is out of place"));
            }
            if header.is_transactional() && !header.is_control() && base < partition.log.unseen_end
            {
                return Err(format!(
                    "the batch at offset {base} may be aborted, and is not compacted yet"
                ));
            }
            // A log that was copied from a compacted one may begin with a gap.
            let epochs = &partition.log.epochs;
            let is_earlier =
                || epochs.all().first().is_some_and(|&(first, _)| header.leader_epoch <= first);
            if !epochs.at(base).map_or_else(is_earlier, |epoch| epoch == header.leader_epoch) {
                return Err(format!("the batch at offset {base} is of another leader epoch"));
            }
            (after, bytes) = (end, &bytes[header.size_bytes..]);
        }
        Ok(())
    }
}

fn empty_batch(base_offset: Offset, leader_epoch: LeaderEpoch) -> Vec<u8> {
    let mut header = BatchHeader {
        base_offset,
        size_bytes: HEADER_BYTES,
        leader_epoch,
        crc: 0,
        attributes: 0,
        last_offset_delta: 0,
        base_timestamp: NO_TIMESTAMP,
        max_timestamp: NO_TIMESTAMP,
        producer_id: ProducerId(-1),
        producer_epoch: -1,
        base_sequence: -1,
        record_count: 0,
    };
    header.seal(&[]);
    header.encode().to_vec()
}
