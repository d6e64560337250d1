//! Recovers one partition in memory and reads all of it, an index interval at a time, as a fetch
//! does. Damage costs the interval that it lies in, and the reading goes on.

use std::io;
use std::rc::Rc;

use bytes::Bytes;
use corelog_wire::batch::{Batch, HEADER_BYTES};
use corelog_wire::{Offset, PartitionId};

use super::{Finding, Inspection, Observer, StoredBatch};
use crate::buffer::align_down;
use crate::limits::PAGE_MARKS;
use crate::log::checkpoint::{self, Checkpoint};
use crate::log::index::{PageCache, SegmentView};
use crate::log::lease::Lease;
use crate::log::segment::{SegmentBytes, batches};
use crate::recovery::partition::{Recovered, recover};
use crate::recovery::{files_of, load};
use crate::{StorageError, Volume};

const OFFLINE: &str = "The partition is offline.";
const REFUSED: &str = "Reads that meet it are refused.";

pub(super) async fn read(
    inspection: &Inspection,
    id: PartitionId,
    observer: &mut dyn Observer,
) -> io::Result<()> {
    let volume = inspection.volume();
    let (newest, spare_copies) = check_checkpoints(&volume, id).await;
    let last_block = match &newest {
        Some(checkpoint) => checkpoint.check_last_block(&volume).await.err(),
        None => None,
    };
    let entries = inspection.entries.get(&id).map_or(&[][..], Vec::as_slice);
    // As at a start, what is held for a partition comes before what a journal has.
    let recovered = match volume.held(id).exists() || volume.loss_mark(id).exists() {
        true => load(&volume, id).await,
        false => recover(files_of(&volume, id), entries).await,
    };
    let Recovered { log, last_block: rest, .. } = match recovered {
        Ok(recovered) => recovered,
        Err(error) => {
            let known = newest.map(|Checkpoint { log, .. }| log.start()..log.end().offset);
            let known = known.unwrap_or_default();
            let end = entries.last().map_or(known.end, |last| last.header.end_offset);
            let offsets = known.start..known.end.max(end);
            return observer.finding(Finding::damage(error, OFFLINE).costing(offsets));
        }
    };
    for damage in spare_copies {
        observer.finding(Finding::damage(damage, "A start writes it again, and loses nothing."))?;
    }
    // A block that has been filled since is read from the file, and its damage is found there.
    let whole_blocks = align_down(log.end().position);
    let is_still_last = |known: Checkpoint| align_down(known.log.end().position) == whole_blocks;
    if let Some(damage) = last_block.filter(|_| newest.is_some_and(is_still_last)) {
        observer.finding(Finding::damage(damage, "The node uses the checkpoint's copy."))?;
    }
    for &segment in log.segments().filter(|segment| segment.end.position > 0) {
        let (path, end) = (volume.segment(id, segment.id), segment.end.position);
        let (volume, recent_marks, bytes) = if segment.id == log.active.id {
            let bytes = SegmentBytes { path, file_bytes: align_down(end), rest: rest.clone() };
            (volume.clone(), log.recent_marks.clone(), bytes)
        } else {
            // With a volume of its own, a rebuilt index is forgotten when its segment is done.
            let bytes = SegmentBytes { path, file_bytes: end, rest: Bytes::new() };
            (inspection.volume(), Rc::default(), bytes)
        };
        let (volume, pages, lease) = (&*volume, &PageCache::default(), Lease::default());
        let view =
            SegmentView { volume, pages, partition: id, segment, recent_marks, bytes, lease };
        read_segment(&view, log.start(), observer).await?;
    }
    Ok(())
}

/// The newest checkpoint, and the copies that are unreadable although they were once written.
async fn check_checkpoints(
    volume: &Volume,
    id: PartitionId,
) -> (Option<Checkpoint>, Vec<StorageError>) {
    let (mut good, mut bad) = (Vec::new(), Vec::new());
    for copy in 0..2 {
        match checkpoint::read_copy(volume, id, copy).await.flatten() {
            Ok(checkpoint) => good.push(checkpoint),
            Err(error) => bad.push((copy, error)),
        }
    }
    let newest = good.into_iter().max_by_key(|checkpoint| checkpoint.sequence);
    // Copy 0 is first written with sequence 1, and copy 1 with sequence 2.
    let reached = newest.as_ref().map_or(0, |checkpoint| checkpoint.sequence);
    let has_bytes = |error: &StorageError| error.path().metadata().is_ok_and(|file| file.len() > 0);
    bad.retain(|(copy, error)| reached > *copy as u64 || has_bytes(error));
    (newest, bad.into_iter().map(|(_, error)| error).collect())
}

async fn read_segment(
    view: &SegmentView<'_>,
    log_start: Offset,
    observer: &mut dyn Observer,
) -> io::Result<()> {
    for page in 0..view.segment.paged_marks.div_ceil(PAGE_MARKS) {
        if let Err(error) = view.read_page(page).await {
            let effect = "An index is rebuildable: the node makes it again from its segment.";
            observer.finding(Finding::note(error, effect))?;
            break;
        }
    }
    let refused =
        |error, from: Offset, to| Finding::damage(error, REFUSED).costing(from.max(log_start)..to);
    let mut reached = view.segment.id.base;
    for number in 0..view.last() {
        let interval = async {
            let (from, to) = (view.mark(number).await?, view.mark(number + 1).await?);
            if to.offset <= log_start {
                return Ok(None);
            }
            Ok(Some((from, to, view.bytes.read(view.volume, from.position..to.position).await?)))
        };
        let (from, to, bytes) = match interval.await {
            Ok(Some(interval)) => interval,
            Ok(None) => continue,
            Err(error) => {
                return observer.finding(refused(error, reached, view.segment.end.offset));
            }
        };
        reached = to.offset;
        if let Err(damage) = view.bytes.check(&bytes, from, to) {
            observer.finding(refused(damage, from.offset, to.offset))?;
            continue;
        }
        for (place, header) in batches(&bytes).filter(|(_, batch)| batch.end_offset() > log_start) {
            observer.batch(StoredBatch {
                batch: Batch { header, body: bytes.slice(place.start + HEADER_BYTES..place.end) },
                segment: &view.bytes.path,
                position: from.position + place.start as u64,
                log_start,
            })?;
        }
    }
    Ok(())
}
