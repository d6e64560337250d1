//! Reads the metadata log at a start, and tells a torn tail from damage.
//!
//! A frame that does not check out is damage below the newest mark, and the end of the log above.

use corelog_wire::envelope::{self, Stored, Unreadable};
use tracing::warn;

use super::MetadataError;
use super::error::AtPath;
use super::format::{Body, Contents, Frame, Mark};
use crate::host::{BLOCK_BYTES, BlockFile};

/// Where the log lies in its file.
#[derive(Debug)]
pub struct Extent {
    pub base_bytes: u64,
    pub end: u64,
}

/// If the newest mark is unreadable, this is the one before it, and the frames between the two
/// are still found.
pub fn newest_mark(marks: &BlockFile) -> Result<Mark, MetadataError> {
    let (mark, unreadable) = read_marks(marks)?;
    if let Some(offset) = unreadable {
        let path = marks.path().display();
        warn!(
            "{path} is unreadable at offset {offset}, as after a power cut; using its other mark"
        );
    }
    Ok(mark)
}

/// The newest mark that can be read, and the place of one that cannot.
pub fn read_marks(marks: &BlockFile) -> Result<(Mark, Option<u64>), MetadataError> {
    let both = [read::<Mark>(marks, 0)?, read(marks, BLOCK_BYTES)?];
    let unreadable = both.iter().position(Option::is_none).map(|slot| slot as u64 * BLOCK_BYTES);
    let readable = both.into_iter().flatten().map(|(mark, _)| mark);
    let newest = readable.max_by_key(|mark| mark.sequence).ok_or_else(|| damaged(marks, 0))?;
    Ok((newest, unreadable))
}

pub fn read_log(log: &BlockFile, mark: Mark) -> Result<(Contents, Extent), MetadataError> {
    let frame_at = |position| {
        let belongs =
            |frame: &Frame| frame.generation == mark.generation && frame.position == position;
        read(log, position).map(|found| found.filter(|(frame, _)| belongs(frame)))
    };
    let Some((Frame { body: Body::Base(mut contents), .. }, base_bytes)) = frame_at(0)? else {
        return Err(damaged(log, 0));
    };
    let mut end = base_bytes;
    while let Some((frame, bytes)) = frame_at(end)? {
        let Body::Writes(writes) = frame.body else { return Err(damaged(log, end)) };
        writes.into_iter().for_each(|write| contents.stored.apply(write));
        end += bytes;
    }
    if end < mark.synced_bytes {
        return Err(damaged(log, end));
    }
    Ok((*contents, Extent { base_bytes, end }))
}

/// The value at `position` and the length of its blocks, if an intact one is there.
fn read<T: Stored>(file: &BlockFile, position: u64) -> Result<Option<(T, u64)>, MetadataError> {
    let mut bytes = file.read(position, BLOCK_BYTES).at(file.path())?;
    if let Ok(length) = envelope::length::<T>(&bytes)
        && length > bytes.len()
    {
        bytes = file.read(position, length as u64).at(file.path())?;
    }
    match envelope::open(&bytes) {
        Ok(value) => Ok(Some((value, bytes.len() as u64))),
        Err(Unreadable::Damaged) => Ok(None),
        Err(Unreadable::NewerFormat(version)) => {
            Err(MetadataError::NewerFormat { path: file.path().to_owned(), version })
        }
    }
}

pub fn damaged(file: &BlockFile, offset: u64) -> MetadataError {
    MetadataError::Damaged { path: file.path().to_owned(), offset }
}
