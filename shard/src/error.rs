//! What can go wrong with a file, always with its name.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("{} is damaged at byte {position}: {what}", path.display())]
    Damaged { path: PathBuf, position: u64, what: String },
    #[error(
        "{} has format version {version}, from a newer corelog: run that release or a later one",
        path.display()
    )]
    NewerFormat { path: PathBuf, version: u32 },
}

impl StorageError {
    pub fn damaged(path: &Path, position: u64, what: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), position, what: what.to_string() }
    }

    pub(crate) fn path(&self) -> &Path {
        let (Self::Io { path, .. } | Self::Damaged { path, .. } | Self::NewerFormat { path, .. }) =
            self;
        path
    }

    pub(crate) fn is_missing(&self) -> bool {
        matches!(self, Self::Io { source, .. } if source.kind() == io::ErrorKind::NotFound)
    }

    /// Whether a file is not as it was written, which no further try will change.
    pub(crate) fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged { .. }) || self.is_missing()
    }

    /// Whether the device could not read or write the bytes.
    pub(crate) fn is_bad_block(&self) -> bool {
        matches!(self, Self::Io { source, .. } if source.raw_os_error() == Some(nix::libc::EIO))
    }

    /// Whether the file system, or the user's quota on it, has no room.
    pub fn is_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { source, .. } if matches!(source.kind(), StorageFull | QuotaExceeded))
    }
}
