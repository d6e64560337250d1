//! The file that says whose data a directory holds.
//!
//! It is drafted first, and gets its name only once the metadata log exists. So a directory with
//! an identity and no log has lost its log, and is never taken for a new one.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use corelog_wire::envelope::{self, Stored, Unreadable};
use corelog_wire::{DirectoryId, NodeId};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{BLOCK_BYTES, BlockFile, DataDirError, sync_directory};

pub const FILE: &str = "identity";
pub const DRAFT: &str = "identity.new";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub node_id: NodeId,
    pub directory_id: DirectoryId,
}

impl Stored for Identity {
    const MAGIC: [u8; 8] = *b"corelgid";
}

pub fn exists(directory: &Path) -> io::Result<bool> {
    directory.join(FILE).try_exists()
}

/// Checks the directory's identity, or drafts one. Either is done with O_DIRECT, so this is also
/// the probe for it, and needs no space in a directory that has been used.
pub fn check_or_draft(directory: &Path, node_id: NodeId) -> Result<Identity, DataDirError> {
    let failed = |error: io::Error| match error.kind() {
        ErrorKind::InvalidInput => DataDirError::NoDirectIo(directory.to_owned()),
        _ => DataDirError::from_io(directory, error),
    };
    if !exists(directory).map_err(failed)? {
        // This half of a UUID holds its variant, and so is never 0.
        let directory_id = DirectoryId(Uuid::new_v4().as_u64_pair().1);
        let identity = Identity { node_id, directory_id };
        return draft(directory, identity).map(|()| identity).map_err(failed);
    }
    let path = directory.join(FILE);
    let block =
        BlockFile::open(&path).and_then(|file| file.read(0, BLOCK_BYTES)).map_err(failed)?;
    match read(&block) {
        Ok(identity) if identity.node_id == node_id => Ok(identity),
        Ok(Identity { node_id: owner, .. }) => {
            Err(DataDirError::OtherNode { path: directory.to_owned(), owner, node_id })
        }
        Err(Unreadable::NewerFormat(version)) => Err(DataDirError::NewerFormat { path, version }),
        Err(Unreadable::Damaged) => Err(DataDirError::DamagedIdentity(path)),
    }
}

/// What the file's first block says.
pub fn read(block: &[u8]) -> Result<Identity, Unreadable> {
    envelope::open(block)
}

pub fn draft(directory: &Path, identity: Identity) -> io::Result<()> {
    let path = directory.join(DRAFT);
    File::create(&path)?;
    BlockFile::open(&path)?.write(0, &envelope::seal(&identity))
}

/// Makes the draft, if there is one, the directory's identity. Returns once that is durable.
pub fn confirm(directory: &Path) -> io::Result<()> {
    if !exists(directory)? {
        fs::rename(directory.join(DRAFT), directory.join(FILE))?;
    }
    sync_directory(directory)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_node_and_format_may_use_a_directory_again() {
        let directory = tempfile::tempdir().unwrap();
        let directory = directory.path();
        let check = |node| check_or_draft(directory, NodeId(node));
        let identity = check(1).unwrap();
        confirm(directory).unwrap();
        assert_eq!(check(1).unwrap(), identity);
        assert!(matches!(check(2), Err(DataDirError::OtherNode { owner: NodeId(1), .. })));

        let mut sealed = envelope::seal_as(2, &identity);
        let file = BlockFile::open(&directory.join(FILE)).unwrap();
        file.write(0, &sealed).unwrap();
        assert!(matches!(check(1), Err(DataDirError::NewerFormat { version: 2, .. })));

        sealed[8] = 1;
        file.write(0, &sealed).unwrap();
        assert!(matches!(check(1), Err(DataDirError::DamagedIdentity(_))));
    }
}
