//! The data directory. While a [`DataDir`] lives, no other node can open the same one.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{self, Path, PathBuf};
use std::thread;
use std::time::Instant;

use corelog_wire::NodeId;
use nix::unistd::{AccessFlags, access};

use crate::limits::{LOCK_PATIENCE, LOCK_RETRY_INTERVAL};

#[derive(Debug)]
pub struct DataDir {
    path: PathBuf,
    /// The directory itself: unlike a lock file, it cannot be removed from under the data.
    lock: File,
}

#[derive(Debug, thiserror::Error)]
pub enum DataDirError {
    #[error(
        "the data directory {0} is locked by another process; \
         stop that node, or choose another --data-dir"
    )]
    Locked(PathBuf),
    #[error(
        "cannot write to the data directory {path}: {error}; \
         give this user write permission, or choose another --data-dir"
    )]
    Unwritable { path: PathBuf, error: io::Error },
    #[error(
        "cannot use the data directory {path}: {error}; fix that, or choose another --data-dir"
    )]
    Unusable { path: PathBuf, error: io::Error },
    #[error(
        "the file system of {0} does not support O_DIRECT; \
         choose a --data-dir on one that does, such as ext4 or XFS"
    )]
    NoDirectIo(PathBuf),
    #[error(
        "{0} is a Kafka log directory (it holds meta.properties), which corelog cannot read; \
         choose an empty --data-dir"
    )]
    Kafka(PathBuf),
    #[error(
        "the data directory {path} belongs to node {owner}, and this is node {node_id}; \
         start with --node-id {owner}, or choose another --data-dir"
    )]
    OtherNode { path: PathBuf, owner: NodeId, node_id: NodeId },
    #[error("{path} is in format version {version}, from a newer corelog; upgrade corelog")]
    NewerFormat { path: PathBuf, version: u32 },
    #[error(
        "{0} is damaged at offset 0, or is not corelog's; if this is the node's data directory, \
         remove that file, and the next start writes it again"
    )]
    DamagedIdentity(PathBuf),
}

impl DataDirError {
    pub fn from_io(path: &Path, error: io::Error) -> DataDirError {
        let path = path.to_owned();
        match error.kind() {
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                DataDirError::Unwritable { path, error }
            }
            _ => DataDirError::Unusable { path, error },
        }
    }
}

impl DataDir {
    /// Makes the directory durably if it is missing, and locks it.
    pub fn open(path: &Path) -> Result<DataDir, DataDirError> {
        let failed = |error| DataDirError::from_io(path, error);
        let path = path::absolute(path).map_err(failed)?;
        create_durably(&path).map_err(failed)?;
        access(&path, AccessFlags::W_OK).map_err(|errno| failed(errno.into()))?;
        let lock = File::open(&path).map_err(failed)?;
        match lock_patiently(|| lock.try_lock()) {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(failed(error)),
            Err(TryLockError::WouldBlock) => return Err(DataDirError::Locked(path)),
        }
        if path.join("meta.properties").exists() {
            return Err(DataDirError::Kafka(path));
        }
        Ok(DataDir { path, lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The lock lasts as long as anything refers to this descriptor's open file.
    pub fn lock_fd(&self) -> BorrowedFd<'_> {
        self.lock.as_fd()
    }
}

/// Tries for as long as a node that was just killed may still hold its lock.
pub fn lock_patiently(try_lock: impl Fn() -> Result<(), TryLockError>) -> Result<(), TryLockError> {
    let deadline = Instant::now() + LOCK_PATIENCE;
    loop {
        match try_lock() {
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                thread::sleep(LOCK_RETRY_INTERVAL);
            }
            result => return result,
        }
    }
}

/// Makes the creates, renames and removals in a directory durable.
pub fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Makes a directory and those above it, where they are missing. The path must be absolute.
pub fn create_durably(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else {
        return Ok(());
    };
    create_durably(parent)?;
    match fs::create_dir(path) {
        Err(_) if path.is_file() => Err(ErrorKind::NotADirectory.into()),
        // Another node may have made a directory that both are under.
        Err(error) if !path.is_dir() => Err(error),
        _ => sync_directory(parent),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_is_made_and_stays_locked_while_its_descriptor_lives() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("a/b");
        let open = || DataDir::open(&path);
        let held = open().unwrap().lock_fd().try_clone_to_owned().unwrap();
        assert!(matches!(open(), Err(DataDirError::Locked(_))));
        drop(held);
        assert_eq!(open().unwrap().path(), path);
    }

    #[test]
    fn kafkas_directory_and_a_plain_file_are_refused_untouched() {
        let root = tempfile::tempdir().unwrap();
        let file = root.path().join("meta.properties");
        fs::write(&file, "version=1").unwrap();
        assert!(matches!(DataDir::open(root.path()), Err(DataDirError::Kafka(_))));
        let message = DataDir::open(&file).unwrap_err().to_string();
        assert!(message.contains("not a directory"), "{message}");
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    }
}
