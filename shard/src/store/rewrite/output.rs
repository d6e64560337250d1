//! A segment that compaction or mending writes. Nobody reads it until a checkpoint names it.

use corelog_wire::Offset;

use super::job::{Job, Stop};
use crate::buffer::{Buffer, align_down};
use crate::disk::Change;
use crate::limits::SCAN_BYTES;
use crate::log::files::{GiveUp, OnDisk, PartitionFiles};
use crate::log::segment::{Segment, SegmentId, batches};
use crate::log::state::LogState;

pub(in crate::store) struct Output<'a> {
    job: &'a Job<'a>,
    files: PartitionFiles<'a>,
    /// Its active segment is this one.
    log: LogState,
    unwritten: Vec<u8>,
    written_bytes: u64,
    /// The free space that no write may go below.
    floor_bytes: u64,
}

impl<'a> Output<'a> {
    pub fn new(job: &'a Job<'a>, first_input: &Segment) -> Output<'a> {
        let (volume, id) = (&*job.store.volume, job.shared.borrow().id);
        let rewrite = volume.scheduler.secret().max(1);
        let segment = SegmentId { base: first_input.id.base, generation: job.generation, rewrite };
        let on_disk = OnDisk { newest_segment: None, ..job.shared.borrow().on_disk };
        Output {
            job,
            files: PartitionFiles { volume, id, on_disk, when_full: Box::new(GiveUp) },
            log: LogState::empty(segment),
            unwritten: Vec::new(),
            written_bytes: 0,
            floor_bytes: job.store.compaction_floor_bytes(),
        }
    }

    fn id(&self) -> SegmentId {
        self.log.active.id
    }

    pub fn end(&self) -> Offset {
        self.log.end().offset
    }

    /// Removes its files, unless a checkpoint that failed may name them. Recovery will know.
    pub async fn abandon(self) {
        if self.job.shared.borrow().is_online() {
            self.job.store.remove_segment(self.job.shared, self.id()).await;
        }
    }

    /// Whether all of `input` would fit the segment and the disk.
    pub fn has_room_for(&self, input: &Segment, segment_bytes: u64) -> bool {
        let more_bytes = self.unwritten.len() as u64 + input.end.position;
        self.written_bytes + more_bytes <= segment_bytes
            && self.job.store.has_free(self.floor_bytes + more_bytes)
    }

    /// Takes whole batches, and leaves `bytes` empty.
    pub fn take(&mut self, bytes: &mut Vec<u8>) {
        batches(bytes).for_each(|(_, header)| self.log.extend(&header, 0));
        self.unwritten.append(bytes);
    }

    /// Writes the whole blocks that have gathered, if they are worth a write.
    pub async fn write(&mut self) -> Result<(), Stop> {
        if self.unwritten.len() >= SCAN_BYTES / 2 {
            self.write_first(align_down(self.unwritten.len() as u64) as usize).await?;
        }
        Ok(())
    }

    async fn write_first(&mut self, len: usize) -> Result<(), Stop> {
        let blocks = Buffer::blocks_of(&[&self.unwritten[..len]]);
        if !self.job.store.has_free(self.floor_bytes + blocks.len() as u64) {
            return Err(Stop::NoRoom);
        }
        let written = self.files.write_segment(self.id(), self.written_bytes, blocks).await;
        written.map_err(Stop::Output)?;
        self.unwritten.drain(..len);
        self.written_bytes += len as u64;
        Ok(())
    }

    /// Returns the segment that can replace `inputs`, once its name and its bytes are synced.
    pub async fn finish(&mut self, inputs: &[Segment]) -> Result<Segment, Stop> {
        assert_eq!(Some(self.log.end().offset), inputs.last().map(|last| last.end.offset));
        self.write_first(self.unwritten.len()).await?;
        let (files, marks) = (&self.files, self.log.recent_marks.len());
        let path = files.volume.segment(files.id, self.id());
        files.change(&path, Change::SetLength(self.written_bytes)).await.map_err(Stop::Output)?;
        files.page_out(&mut self.log, marks).await.map_err(Stop::Output)?;
        Ok(Segment {
            oldest_ms: inputs.iter().map(|input| input.oldest_ms).fold(i64::MAX, i64::min),
            last_append_ms: inputs
                .iter()
                .map(|input| input.last_append_ms)
                .fold(i64::MIN, i64::max),
            ..self.log.active
        })
    }
}
