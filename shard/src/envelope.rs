//! Stored values as this crate handles them: in whole blocks, and with errors that name the file.

use std::path::Path;

use bytes::Bytes;
pub(crate) use corelog_wire::envelope::Stored;
use corelog_wire::envelope::{self, Unreadable};

use crate::StorageError;
use crate::buffer::Buffer;

/// `value` in its envelope, padded to whole blocks.
pub(crate) fn seal<T: Stored>(value: &T) -> Bytes {
    Buffer::blocks_of(&[&envelope::seal(value)])
}

pub(crate) fn unreadable(why: Unreadable, path: &Path, position: u64) -> StorageError {
    match why {
        Unreadable::Damaged => StorageError::damaged(path, position, "its checksum does not match"),
        Unreadable::NewerFormat(version) => {
            StorageError::NewerFormat { path: path.to_owned(), version }
        }
    }
}
