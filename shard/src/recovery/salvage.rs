//! Makes a log of what is left of a replica that lost records: the longest prefix that its
//! checkpoint vouches for. No byte is overwritten or removed. The rest stays at the end of the last
//! segment's file, or is moved aside.

use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;
use corelog_wire::{Offset, PartitionId};

use super::partition::{Recovered, recover};
use super::{files_of, roster};
use crate::buffer::align_down;
use crate::disk::Change;
use crate::log::checkpoint::{self, Copies};
use crate::log::index::{PageCache, SegmentView};
use crate::log::lease::Lease;
use crate::log::segment::{Segment, SegmentBytes, SegmentId};
use crate::log::state::LogState;
use crate::{StorageError, Volume};

/// What a shard knew of the replica before it was lost.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Loss {
    /// The journal may still have entries of this generation.
    pub generation: u32,
    /// The log is damaged here, where it cannot be mended.
    pub bad_from: Option<Offset>,
}

/// The controller must know of the loss. Returns once the log is durable. It can be repeated.
pub(crate) async fn salvage(
    volume: &Volume,
    id: PartitionId,
    loss: Loss,
) -> Result<Recovered, StorageError> {
    if roster::check_mark(volume, id).await.is_ok() {
        roster::mark_lost(volume, [id]).await?;
    }
    let (mut files, listing) = (files_of(volume, id), volume.list(&volume.partition(id)).await?);
    let mut log = LogState::empty(SegmentId::default());
    let good = match checkpoint::read(volume, id).await? {
        Copies::Equal(good) => Some(good),
        Copies::OneGood { good, other } => {
            files.write_copy(other, &good).await.map(|()| Some(good))?
        }
        Copies::NoneGood(_) => None,
    };
    if let Some(good) = good {
        files.on_disk.sequence = good.sequence;
        let name = format!("{}.log", good.log.active.id);
        let file_bytes =
            listing.iter().find(|(found, _)| *found == name).map_or(0, |&(_, len)| len);
        let good_bytes = match good.check_last_block(volume).await {
            Ok(()) => file_bytes,
            Err(damage) if damage.is_damage() => {
                file_bytes.min(align_down(good.log.end().position))
            }
            Err(error) => return Err(error),
        };
        log = good.log;
        let marks = log.recent_marks.len();
        files.page_out(&mut log, marks).await?;
        let end = loss.bad_from.unwrap_or(log.end().offset);
        let last = *log.segment_of(end);
        let good_bytes = if last.id == log.active.id { good_bytes } else { u64::MAX };
        if log.end().position > 0 {
            log.roll();
        }
        let last = shortened(volume, id, last, end, good_bytes).await?;
        log.truncate(last);
    }
    let named = listing.iter().filter_map(|(name, _)| SegmentId::of_file(name));
    let used = named.map(|segment| segment.generation).fold(loss.generation, u32::max);
    log.begin_generation(used.max(log.generation) + 1);

    let tag = volume.scheduler.secret();
    let set_aside = async |path: &Path| {
        let name = path.file_name().expect("it is a file").display();
        let aside = volume.aside(id).join(format!("{tag:016x}-{name}"));
        match volume.change(path, Change::RenameTo(aside)).await {
            Err(error) if error.is_missing() => Ok(()),
            moved => moved,
        }
    };
    set_aside(&volume.held(id)).await?;
    for (name, _) in &listing {
        let stays = match SegmentId::of_file(name) {
            Some(segment) => log.segment_of(segment.base).id == segment,
            None => files.on_disk.sequence > 0,
        };
        if !stays {
            set_aside(&volume.partition(id).join(name)).await?;
        }
    }
    for directory in [volume.aside(id), volume.journals()] {
        volume.change(&directory, Change::SyncDirectory).await?;
    }
    log.committed = log.committed.min(log.end().offset);
    files.checkpoint(log, &[]).await?;
    volume.change(&volume.partition(id), Change::SyncDirectory).await?;
    let recovered = recover(files_of(volume, id), &[]).await?;
    volume.change(&volume.loss_mark(id), Change::RemoveFile).await?;
    volume.change(&volume.aside(id), Change::SyncDirectory).await?;
    Ok(recovered)
}

/// The sealed `segment`, up to its last mark that is beyond neither limit.
async fn shortened(
    volume: &Volume,
    partition: PartitionId,
    segment: Segment,
    end: Offset,
    good_bytes: u64,
) -> Result<Segment, StorageError> {
    if segment.end.offset <= end && segment.end.position <= good_bytes {
        return Ok(segment);
    }
    let path = volume.segment(partition, segment.id);
    let bytes = SegmentBytes { path, file_bytes: segment.end.position, rest: Bytes::new() };
    let (pages, recent_marks, lease) = (&PageCache::default(), Rc::default(), Lease::default());
    let view = SegmentView { volume, pages, partition, segment, recent_marks, bytes, lease };
    let kept = async {
        let number =
            view.last_where(0, |mark| mark.offset <= end && mark.position <= good_bytes).await?;
        // A mark at the very end of a segment is not one of its index's.
        Ok::<_, StorageError>(Segment {
            end: view.mark(number).await?,
            paged_marks: number.saturating_sub(1),
            ..segment
        })
    };
    match kept.await {
        Err(error) if error.is_damage() => Ok(Segment::empty(segment.id)),
        kept => kept,
    }
}
