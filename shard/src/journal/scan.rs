//! Reads a journal back, and tells a torn last frame from damage before it.
//!
//! Every block is looked at, so a bad frame hides nothing after it. The newest intact frame is the
//! head, and each frame names the one before it, down to the tail.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use corelog_wire::{PartitionId, envelope};
use futures_util::{StreamExt, TryStreamExt, stream};
use tracing::warn;

use super::frame::{Body, FrameHeader};
use super::{Entry, EntryHeader, Journal, Label, RING_START, Rest};
use crate::buffer::align_up;
use crate::limits::{BLOCK_BYTES, CONCURRENT_SCANS, SCAN_BYTES};
use crate::{StorageError, Volume};

/// Each partition's entries, oldest first.
pub(crate) type Entries = BTreeMap<PartitionId, Vec<Entry>>;

/// What a scan gets past.
pub(crate) enum Flaw {
    /// The first copy of the label.
    Label(StorageError),
    /// The last write.
    Torn { position: u64 },
    /// A synced frame. Without its header, `position` is where the frame before it ends, or
    /// failing that, `next`.
    Lost { position: u64, next: u64 },
}

pub(crate) fn warn_about(path: &Path) -> impl FnMut(Flaw) {
    let path = path.display();
    move |flaw| match flaw {
        Flaw::Label(damage) => warn!("{damage}; using the second copy of its label"),
        Flaw::Torn { position } => {
            warn!("{path}: the last write, at byte {position}, did not finish and is cut");
        }
        Flaw::Lost { next, .. } => warn!("{path}: the synced write before byte {next} is damaged"),
    }
}

/// Reads a journal that nothing writes to.
pub(crate) async fn examine(
    volume: &Volume,
    path: &Path,
    notice: &mut dyn FnMut(Flaw),
) -> Result<(Journal, Entries), StorageError> {
    let label = match volume.read_stored(path, 0).await {
        Err(damage @ StorageError::Damaged { .. }) => {
            notice(Flaw::Label(damage));
            volume.read_stored(path, BLOCK_BYTES as u64).await?
        }
        first => first?,
    };
    if let Some(rest) = find_rest(volume, path, label).await? {
        let journal = Journal::resume(path.to_owned(), label, rest.sequence, rest.ring_position);
        return Ok((journal, Entries::new()));
    }
    let mut found = find_frames(volume, path, label).await?;
    found.sort_by_key(|frame| Reverse(frame.header.sequence));
    for (newer, head) in found.iter().enumerate() {
        let bytes = volume.read(path, head.position, head.header.len).await?;
        if Body::decode(&head.header, &bytes).is_none() {
            notice(Flaw::Torn { position: head.position });
            continue;
        }
        let FrameHeader { sequence, tail, .. } = head.header;
        check_torn(path, &found[..newer], sequence)?;
        let entries = follow(volume, path, &found[newer..], sequence, tail, notice).await?;
        let journal = Journal::resume(path.to_owned(), label, sequence, head.end() - RING_START);
        return Ok((journal, entries));
    }
    check_torn(path, &found, 0)?;
    Ok((Journal::resume(path.to_owned(), label, 0, 0), Entries::new()))
}

/// A mark that is torn or damaged only costs the search. Its block must exist: frames and zeros make
/// a file that was cut under a running node longer again, but never this long.
async fn find_rest(
    volume: &Volume,
    path: &Path,
    label: Label,
) -> Result<Option<Rest>, StorageError> {
    let block = read_whole(volume, path, label.ring_end(), BLOCK_BYTES).await?;
    Ok(envelope::open::<Rest>(&block).ok().filter(|rest| rest.salt == label.salt))
}

async fn read_whole(
    volume: &Volume,
    path: &Path,
    start: u64,
    len: usize,
) -> Result<Bytes, StorageError> {
    let blocks = volume.read(path, start, len).await?;
    if blocks.len() < len {
        let at = start + blocks.len() as u64;
        return Err(StorageError::damaged(path, at, "the file has been cut short"));
    }
    Ok(blocks)
}

/// A torn frame may not know of a synced one after `head`, the newest that is intact.
fn check_torn(path: &Path, torn: &[FoundFrame], head: u64) -> Result<(), StorageError> {
    match torn.iter().find(|torn| torn.header.previous > head) {
        Some(torn) => Err(unattributable(path, torn.position)),
        None => Ok(()),
    }
}

/// Reads the frames from `tail` to `head` of a journal in use. They must be synced and pinned.
pub(crate) async fn read_pinned(
    volume: &Volume,
    path: &Path,
    label: Label,
    tail: u64,
    head: u64,
) -> Result<Entries, StorageError> {
    let found = find_frames(volume, path, label).await?;
    follow(volume, path, &found, head, tail, &mut warn_about(path)).await
}

#[derive(Clone, Copy)]
struct FoundFrame {
    position: u64,
    header: FrameHeader,
}

impl FoundFrame {
    fn end(&self) -> u64 {
        self.position + align_up(self.header.len as u64)
    }
}

async fn find_frames(
    volume: &Volume,
    path: &Path,
    label: Label,
) -> Result<Vec<FoundFrame>, StorageError> {
    let end = label.ring_end();
    let read = async |start: u64| {
        let len = SCAN_BYTES.min((end - start) as usize);
        read_whole(volume, path, start, len).await.map(|blocks| (start, blocks))
    };
    let mut reads =
        stream::iter((RING_START..end).step_by(SCAN_BYTES)).map(read).buffered(CONCURRENT_SCANS);
    let mut found = Vec::new();
    while let Some((start, blocks)) = reads.try_next().await? {
        for (position, block) in (start..).step_by(BLOCK_BYTES).zip(blocks.chunks(BLOCK_BYTES)) {
            let header = FrameHeader::decode(label.salt, block);
            found.extend(header.map(|header| FoundFrame { position, header }));
        }
    }
    Ok(found)
}

/// The intact ones among `frames`, by sequence. Neighbours are read together.
async fn read_bodies(
    volume: &Volume,
    path: &Path,
    mut frames: Vec<FoundFrame>,
) -> Result<BTreeMap<u64, (FoundFrame, Body)>, StorageError> {
    frames.sort_by_key(|frame| frame.position);
    let mut bodies = BTreeMap::new();
    let together = |a: &FoundFrame, b: &FoundFrame| {
        a.end() == b.position && a.position / SCAN_BYTES as u64 == b.position / SCAN_BYTES as u64
    };
    for run in frames.chunk_by(together) {
        let (start, end) = (run[0].position, run[run.len() - 1].end());
        let bytes = volume.read(path, start, (end - start) as usize).await?;
        for frame in run {
            let from = bytes.len().min((frame.position - start) as usize);
            if let Some(body) = Body::decode(&frame.header, &bytes.slice(from..)) {
                bodies.insert(frame.header.sequence, (*frame, body));
            }
        }
    }
    Ok(bodies)
}

/// The entries of the chain of frames from `head` back to `tail`.
async fn follow(
    volume: &Volume,
    path: &Path,
    found: &[FoundFrame],
    head: u64,
    tail: u64,
    notice: &mut dyn FnMut(Flaw),
) -> Result<Entries, StorageError> {
    let needed = found.iter().filter(|frame| (tail..=head).contains(&frame.header.sequence));
    let mut bodies = read_bodies(volume, path, needed.copied().collect()).await?;
    let mut newest_first: Vec<Entry> = Vec::new();
    // The frame that was read last: where it lies, and what it says of the one before it.
    let mut witness: Option<(u64, Vec<EntryHeader>)> = None;
    let (mut sequence, mut lost_before) = (head, RING_START);
    while sequence >= tail {
        if let Some((frame, body)) = bodies.remove(&sequence) {
            newest_first.extend(body.entries.into_iter().rev());
            witness = Some((frame.position, body.witnesses));
            sequence = frame.header.previous;
            continue;
        }
        let (position, headers) =
            witness.take().ok_or_else(|| unattributable(path, lost_before))?;
        let with_sequence = |wanted| found.iter().find(|frame| frame.header.sequence == wanted);
        let start = (with_sequence(sequence).map(|frame| frame.position))
            .or_else(|| with_sequence(sequence - 1).map(FoundFrame::end));
        notice(Flaw::Lost { position: start.unwrap_or(position), next: position });
        let lost = headers.into_iter().rev().map(|header| Entry { header, bytes: Bytes::new() });
        newest_first.extend(lost);
        (sequence, lost_before) = (sequence - 1, position);
    }
    let mut entries = Entries::new();
    for entry in newest_first.into_iter().rev() {
        entries.entry(entry.header.partition).or_default().push(entry);
    }
    Ok(entries)
}

fn unattributable(path: &Path, position: u64) -> StorageError {
    let what = "synced writes before this byte are unreadable, so any partition may lack \
                acknowledged records. Restore the file, or remove it to go on without what it holds";
    StorageError::damaged(path, position, what)
}
