//! Reads the metadata log of a node that is not running, and writes nothing.

use std::io;
use std::path::Path;

use corelog_coordination::metadata::{Controller, DecodeError, Image, decode_records};
use corelog_wire::FormatRange;

use super::error::AtPath;
use super::format::{Contents, LOG_FILES, MARKS_FILE};
use super::{MetadataError, recovery};
use crate::host::BlockFile;

pub fn is_in(data_dir: &Path) -> bool {
    data_dir.join(super::DIRECTORY).join(MARKS_FILE).exists()
}

/// The image of every entry in the log, and the damage that a start would get past. In a cluster
/// the last entries may not be committed.
pub fn read_image(data_dir: &Path) -> Result<(Image, Option<MetadataError>), MetadataError> {
    read(data_dir).map(|(_, image, damage)| (image, damage))
}

pub fn read(data_dir: &Path) -> Result<(Contents, Image, Option<MetadataError>), MetadataError> {
    let open = |name| {
        let path = data_dir.join(super::DIRECTORY).join(name);
        BlockFile::open_read_only(&path).at(&path)
    };
    let (marks, logs) = (open(MARKS_FILE)?, [open(LOG_FILES[0])?, open(LOG_FILES[1])?]);
    let (mark, unreadable) = recovery::read_marks(&marks)?;
    let log = &logs[mark.generation.file()];
    let (contents, _) = recovery::read_log(log, mark)?;
    let stored = &contents.stored;
    let mut controller = Controller::default();
    let entries = stored.entries.iter().map(|entry| &entry.data);
    for data in [&stored.snapshot.data].into_iter().chain(entries) {
        let records = match decode_records(FormatRange::SUPPORTED, data) {
            Err(DecodeError::Newer(newer)) => {
                let (path, version) = (log.path().to_owned(), newer.in_force.0);
                return Err(MetadataError::NewerFormat { path, version });
            }
            decoded => decoded.map_err(io::Error::other).at(log.path())?,
        };
        records.into_iter().for_each(|record| controller.apply(record));
    }
    let damage = unreadable.map(|offset| recovery::damaged(&marks, offset));
    Ok((contents, controller.image().clone(), damage))
}
