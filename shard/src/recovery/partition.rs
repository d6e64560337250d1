//! Brings one partition from its checkpoint to the end of its last journal entry.
//!
//! That end is known exactly, since nothing is acknowledged without an entry. What lies beyond it
//! in the segment is a torn tail, and is cut. A fault before it is damage, and nothing is changed.

use bytes::Bytes;
use corelog_wire::Offset;
use tracing::{info, warn};

use super::roster;
use crate::StorageError;
use crate::buffer::{Buffer, align_down, align_up};
use crate::disk::Change;
use crate::journal::{Entry, EntryHeader};
use crate::log::checkpoint::{self, Checkpoint, Copies};
use crate::log::files::{OnDisk, PartitionFiles};
use crate::log::segment::{SegmentBytes, SegmentId};
use crate::log::state::LogState;

pub(crate) struct Recovered {
    pub log: LogState,
    pub last_block: Bytes,
    pub on_disk: OnDisk,
    /// The sealed segments whose files are missing or cut short.
    pub short: Vec<SegmentId>,
}

impl Recovered {
    pub fn empty() -> Recovered {
        let log = LogState::empty(SegmentId::default());
        Recovered { log, last_block: Bytes::new(), on_disk: OnDisk::default(), short: Vec::new() }
    }
}

/// Returns once the partition's own files hold all of `entries`, durably. It can be repeated.
pub(crate) async fn recover(
    mut files: PartitionFiles<'_>,
    entries: &[Entry],
) -> Result<Recovered, StorageError> {
    let (volume, id) = (files.volume, files.id);
    let listing = volume.list(&volume.partition(id)).await?;
    let (mut log, mut last_block) = match read_checkpoint(&files, &listing).await? {
        Some(found) => {
            files.on_disk.sequence = found.sequence;
            (found.log, found.last_block)
        }
        None => {
            roster::check_is_new(volume, id).await?;
            (LogState::empty(SegmentId::default()), Bytes::new())
        }
    };
    let short = short_segments(&files, &log, &listing);
    let orphans = orphans(&files, &log, &listing, short.is_empty())?;
    let path = volume.segment(id, log.active.id);
    let name = format!("{}.log", log.active.id);
    let file_bytes = listing.iter().find(|(found, _)| *found == name).map(|&(_, len)| len);
    files.on_disk.newest_segment = file_bytes.map(|_| log.active.id);

    let entries = entries_after(&files, &log, entries)?;
    let in_file = entries.iter().map(|entry| entry.header.synced).max().unwrap_or(0);
    let in_file = in_file.max(align_down(log.end().position));
    if file_bytes.unwrap_or(0) < in_file {
        let what = format!("the file is missing or cut short: {in_file} bytes were synced");
        return Err(StorageError::damaged(&path, file_bytes.unwrap_or(0), what));
    }
    if let Some(last) = entries.last().map(|entry| entry.header) {
        let mut bytes =
            SegmentBytes { path: path.clone(), file_bytes: in_file, rest: Bytes::new() };
        let known = if in_file <= log.end().position { &last_block[..] } else { &[] };
        bytes.rest = join(&bytes, known, &entries)?;
        let (from, now_ms) = (log.end(), volume.scheduler.now_ms());
        let end = (last.end, last.end_digest);
        bytes.scan(volume, from, end, |_, batch, body| log.apply(batch, body, now_ms)).await?;

        files.write_segment(log.active.id, in_file, Buffer::blocks_of(&[&bytes.rest])).await?;
        last_block =
            Bytes::copy_from_slice(&bytes.rest[(align_down(last.end) - in_file) as usize..]);
        files.page_out_whole_pages(&mut log).await?;
        log = files.checkpoint(log, &last_block).await?;
    }
    // Only when the operator has given up a journal. Left so, it would hide the next records.
    if log.confine_start() {
        log = files.checkpoint(log, &last_block).await?;
    }
    let padded_end = align_up(log.end().position);
    if let Some(file_bytes) = file_bytes.filter(|&len| len > padded_end) {
        let torn = file_bytes - padded_end;
        info!("{}: cutting {torn} bytes that were never acknowledged", path.display());
        files.change(&path, Change::SetLength(padded_end)).await?;
    }
    for orphan in orphans {
        files.change(&volume.partition(id).join(orphan), Change::RemoveFile).await?;
    }
    Ok(Recovered { log, last_block, on_disk: files.on_disk, short })
}

/// The newest checkpoint, with both copies made equal. `None` for a log that never had one.
async fn read_checkpoint(
    files: &PartitionFiles<'_>,
    listing: &[(String, u64)],
) -> Result<Option<Checkpoint>, StorageError> {
    if listing.is_empty() {
        return Ok(None);
    }
    match checkpoint::read(files.volume, files.id).await? {
        Copies::Equal(checkpoint) => Ok(Some(checkpoint)),
        Copies::OneGood { good, other } => {
            files.write_copy(other, &good).await?;
            let path = files.volume.checkpoint(files.id, other);
            info!("{} was behind or unreadable, and is restored from its twin", path.display());
            Ok(Some(good))
        }
        // The first copy is synced before any other file is made, so this one was torn.
        Copies::NoneGood(_) if matches!(listing, [(only, _)] if only == "0.checkpoint") => Ok(None),
        Copies::NoneGood(damage) => Err(damage),
    }
}

fn short_segments(
    files: &PartitionFiles<'_>,
    log: &LogState,
    listing: &[(String, u64)],
) -> Vec<SegmentId> {
    let mut short = Vec::new();
    for segment in &log.sealed {
        let name = format!("{}.log", segment.id);
        let found = listing.binary_search_by(|(found, _)| found.cmp(&name));
        if found.map_or(0, |at| listing[at].1) < segment.end.position {
            short.push(segment.id);
            warn!(
                "{} is missing or cut short: reads of offsets {} to {} may fail",
                files.volume.segment(files.id, segment.id).display(),
                segment.id.base,
                segment.end.offset + -1,
            );
        }
    }
    short
}

/// The files that a truncation, retention or an unfinished compaction left. While a segment is
/// missing, any of them may be its only copy.
fn orphans<'a>(
    files: &PartitionFiles<'_>,
    log: &LogState,
    listing: &'a [(String, u64)],
    is_whole: bool,
) -> Result<Vec<&'a str>, StorageError> {
    let is_earlier =
        |id: SegmentId| (id.generation, id.base) < (log.generation, log.active.id.base);
    let mut orphans = Vec::new();
    for (name, _) in listing {
        match SegmentId::of_file(name) {
            Some(id) if log.segment_of(id.base).id == id => {}
            Some(id) if is_earlier(id) && is_whole => orphans.push(name.as_str()),
            // A compacted one beside a missing segment looks like the work of a later checkpoint.
            Some(id) if is_earlier(id) && id.rewrite == 0 => {}
            Some(_) => {
                let path = files.volume.partition(files.id).join(name);
                return Err(StorageError::damaged(&path, 0, "the checkpoint does not know it"));
            }
            None => {}
        }
    }
    Ok(orphans)
}

/// The entries that reach past the end of `log`.
fn entries_after<'a>(
    files: &PartitionFiles<'_>,
    log: &LogState,
    entries: &'a [Entry],
) -> Result<Vec<&'a Entry>, StorageError> {
    let segment =
        |header: &EntryHeader| -> (u32, Offset) { (header.generation, header.segment_base) };
    let active = (log.generation, log.active.id.base);
    if entries.iter().any(|entry| segment(&entry.header) > active) {
        let path = files.volume.checkpoint(files.id, 0);
        return Err(StorageError::damaged(&path, 0, "the journal knows of a later segment"));
    }
    let reaches =
        |header: &EntryHeader| segment(header) == active && header.end > log.end().position;
    Ok(entries.iter().filter(|entry| reaches(&entry.header)).collect())
}

/// The bytes that follow the synced part of the file: `known`, continued by the entries.
fn join(file: &SegmentBytes, known: &[u8], entries: &[&Entry]) -> Result<Bytes, StorageError> {
    let mut joined = known.to_vec();
    for Entry { header, bytes } in entries {
        let reached = file.file_bytes + joined.len() as u64;
        if header.end > reached {
            let missing = (header.end - reached) as usize;
            let skip = bytes.len().checked_sub(missing).ok_or_else(|| {
                let lost = header.end_offset;
                file.damaged(reached, format!("the journal lost its records below offset {lost}"))
            })?;
            joined.extend_from_slice(&bytes[skip..]);
        }
    }
    Ok(joined.into())
}
