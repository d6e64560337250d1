//! Why the metadata log could not be opened or written.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use corelog_coordination::lost_quorum::Unrecoverable;
use corelog_wire::NodeId;

use crate::host::DataDirError;
use crate::limits::MAX_METADATA_BYTES;

/// Each message is what was found, a semicolon, and what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum MetadataError {
    #[error(
        "the metadata log {path} is damaged at offset {offset}, in data that was synced; \
         check the disk, and restore the data directory from a backup"
    )]
    Damaged { path: PathBuf, offset: u64 },
    #[error(
        "{0} is missing, though this data directory has been used; \
         restore the data directory from a backup, or choose an empty --data-dir"
    )]
    Missing(PathBuf),
    #[error("{path} is in format version {version}, from a newer corelog; upgrade corelog")]
    NewerFormat { path: PathBuf, version: u32 },
    #[error("the metadata log in {path} belongs to node {owner}; start with --node-id {owner}")]
    OtherNode { path: PathBuf, owner: NodeId },
    #[error(
        "the metadata log in {0} was written in another data directory than the file `identity` \
         beside it; restore the whole data directory from one backup"
    )]
    OtherDirectory(PathBuf),
    #[error(
        "the data directory {path} belongs to a cluster with other nodes ({others}), and cannot \
         run alone; start it with that cluster's --voters or, if its quorum is lost for good, see \
         `corelog log recover-quorum`"
    )]
    NotAlone { path: PathBuf, others: String },
    #[error(
        "the data directory {0} has lost its metadata, and has yet to get it back from its \
         cluster; start it with that cluster's --voters"
    )]
    Rejoining(PathBuf),
    #[error("cannot recover the quorum from {path}: {cause}")]
    Unrecoverable { path: PathBuf, cause: Unrecoverable },
    #[error(transparent)]
    Identity(#[from] DataDirError),
    #[error("the disk has no room for the metadata log {0}; free some space, or delete topics")]
    DiskFull(PathBuf),
    #[error(
        "the metadata would take more than {MAX_METADATA_BYTES} bytes; \
         delete topics, or give them shorter settings"
    )]
    TooLarge,
    #[error("cannot read or write {path}: {error}; check the disk, then restart the node")]
    Io { path: PathBuf, error: io::Error },
}

impl MetadataError {
    /// Whether something that was synced is gone for good.
    pub fn is_loss(&self) -> bool {
        matches!(
            self,
            MetadataError::Damaged { .. }
                | MetadataError::Missing(_)
                | MetadataError::Identity(DataDirError::DamagedIdentity(_))
        )
    }

    /// The message without its advice.
    pub(super) fn finding(&self) -> String {
        let mut message = self.to_string();
        message.truncate(message.rfind(';').unwrap_or(message.len()));
        message
    }
}

/// Names the file that an I/O error is about.
pub(super) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T, MetadataError>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, MetadataError> {
        self.map_err(|error| match (error.kind(), path.to_owned()) {
            (ErrorKind::NotFound, path) => MetadataError::Missing(path),
            (ErrorKind::StorageFull | ErrorKind::QuotaExceeded, path) => {
                MetadataError::DiskFull(path)
            }
            (_, path) => MetadataError::Io { path, error },
        })
    }
}
