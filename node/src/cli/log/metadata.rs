//! The files of a data directory that no shard owns: its identity, and the metadata log.

use std::io;
use std::path::Path;

use corelog_coordination::metadata::Image;
use corelog_shard::StorageError;
use corelog_shard::inspect::{Finding, NO_START};
use corelog_wire::envelope::Unreadable;

use crate::control::{self, MetadataError};
use crate::host::{BLOCK_BYTES, BlockFile, identity};

const REJOINS: &str = "A lone node does not start. One with other voters gets their metadata.";

/// The image that a start would have, if it would have one.
pub fn read(root: &Path, findings: &mut Vec<Finding>) -> Option<Image> {
    if let Err(error) = check_identity(root) {
        let effect =
            "A lone node does not start until it is removed. One with other voters rejoins.";
        findings.push(Finding::damage(error, effect));
    }
    if !root.join(identity::FILE).exists() && !control::is_in(root) {
        // The first start was cut short.
        return Some(Image::default());
    }
    match control::read_image(root) {
        Ok((image, mark)) => {
            let effect = "A start uses the other mark, and loses nothing.";
            findings.extend(mark.map(|damage| Finding::damage(at_file(root, damage), effect)));
            Some(image)
        }
        Err(error) => {
            let effect = if error.is_loss() { REJOINS } else { NO_START };
            findings.push(Finding::damage(at_file(root, error), effect));
            None
        }
    }
}

fn check_identity(root: &Path) -> Result<(), StorageError> {
    let path = root.join(identity::FILE);
    let block = match BlockFile::open_read_only(&path).and_then(|file| file.read(0, BLOCK_BYTES)) {
        Ok(block) => block,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(source) => return Err(StorageError::Io { path, source }),
    };
    identity::read(&block).map(drop).map_err(|why| match why {
        Unreadable::NewerFormat(version) => StorageError::NewerFormat { path, version },
        Unreadable::Damaged => StorageError::damaged(&path, 0, "its checksum does not match"),
    })
}

fn at_file(root: &Path, error: MetadataError) -> StorageError {
    match error {
        MetadataError::Damaged { path, offset } => {
            StorageError::damaged(&path, offset, "synced metadata is unreadable")
        }
        MetadataError::Missing(path) => StorageError::damaged(&path, 0, "the file is missing"),
        MetadataError::NewerFormat { path, version } => StorageError::NewerFormat { path, version },
        MetadataError::Io { path, error } => StorageError::Io { path, source: error },
        other => StorageError::Io { path: root.to_owned(), source: io::Error::other(other) },
    }
}
