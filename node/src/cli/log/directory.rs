//! Finds out what a path given to `corelog log` is, and keeps nodes out of it meanwhile.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use corelog_shard::Volume;
use corelog_wire::{PartitionId, TopicId};

use crate::control;
use crate::host::{identity, lock_patiently};

#[derive(Debug, thiserror::Error)]
pub enum DirectoryError {
    #[error("cannot read {path}: {error}")]
    Unreadable { path: PathBuf, error: io::Error },
    #[error(
        "{0} is locked by a running node, whose files keep changing; \
         stop the node, or read its records with `corelog consume`"
    )]
    Locked(PathBuf),
    #[error(
        "{0} is neither a data directory of corelog, which holds `identity`, \
         nor a partition's directory, which holds `0.checkpoint`"
    )]
    Unknown(PathBuf),
    #[error("{0} has no metadata log; name the data directory of a node that has kept its own")]
    NoMetadata(PathBuf),
    #[error("{0} is in use; stop its node, and wait for any other `corelog log` to end")]
    InUse(PathBuf),
}

pub enum Directory {
    Data {
        root: PathBuf,
        /// The partition whose directory was named.
        only: Option<PartitionId>,
        _lock: File,
    },
    LonePartition(PathBuf),
}

impl Directory {
    pub fn open(given: &Path) -> Result<Directory, DirectoryError> {
        let unreadable = |error| DirectoryError::Unreadable { path: given.to_owned(), error };
        let path = given.canonicalize().map_err(unreadable)?;
        path.read_dir().map_err(unreadable)?;
        let (root, only) = match place_in_data_dir(&path) {
            Some((root, id)) => (root.to_owned(), Some(id)),
            None if is_data_dir(&path) => (path, None),
            None if holds_any(&path, &["0.checkpoint", "1.checkpoint"]) => {
                return Ok(Directory::LonePartition(path));
            }
            None => return Err(DirectoryError::Unknown(given.to_owned())),
        };
        let lock = File::open(&root).map_err(unreadable)?;
        match lock_patiently(|| lock.try_lock_shared()) {
            Ok(()) => Ok(Directory::Data { root, only, _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(DirectoryError::Locked(root)),
            Err(TryLockError::Error(error)) => Err(unreadable(error)),
        }
    }
}

/// Keeps nodes and readers out of a data directory for as long as the file is open.
pub fn lock_alone(root: &Path) -> Result<File, DirectoryError> {
    let unreadable = |error| DirectoryError::Unreadable { path: root.to_owned(), error };
    let lock = File::open(root).map_err(unreadable)?;
    if !control::is_in(root) {
        return Err(DirectoryError::NoMetadata(root.to_owned()));
    }
    match lock_patiently(|| lock.try_lock()) {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(DirectoryError::InUse(root.to_owned())),
        Err(TryLockError::Error(error)) => Err(unreadable(error)),
    }
}

fn holds_any(directory: &Path, names: &[&str]) -> bool {
    names.iter().any(|name| directory.join(name).exists())
}

fn is_data_dir(path: &Path) -> bool {
    holds_any(path, &[identity::FILE, identity::DRAFT]) || control::is_in(path)
}

/// The data directory above a partition's directory, and which partition that is.
fn place_in_data_dir(path: &Path) -> Option<(&Path, PartitionId)> {
    let topic = path.parent()?;
    let root = topic.parent()?.parent()?;
    let id = PartitionId {
        topic: TopicId(topic.file_name()?.to_str()?.parse().ok()?),
        index: path.file_name()?.to_str()?.parse().ok()?,
    };
    (topic.parent()? == Volume::topics_in(root) && is_data_dir(root)).then_some((root, id))
}
