//! The wrapping of every stored value: a magic, a format version, a length and two checksums.

use std::path::Path;

use bytes::{Buf, BufMut, Bytes};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::StorageError;
use crate::buffer::Buffer;

const FORMAT_VERSION: u32 = 1;
const HEADER_BYTES: usize = 24;

/// A kind of stored value.
pub(crate) trait Stored: Serialize + DeserializeOwned {
    const MAGIC: [u8; 8];
}

/// `value` in its envelope, padded to whole blocks.
pub(crate) fn seal<T: Stored>(value: &T) -> Bytes {
    seal_as(FORMAT_VERSION, value)
}

fn seal_as<T: Stored>(version: u32, value: &T) -> Bytes {
    let payload = postcard::to_stdvec(value).expect("stored values have known lengths");
    let mut header = Vec::with_capacity(HEADER_BYTES);
    header.put_slice(&T::MAGIC);
    header.put_u32_le(version);
    header.put_u32_le(payload.len().try_into().expect("stored values are bounded"));
    header.put_u32_le(crc32fast::hash(&payload));
    header.put_u32_le(crc32fast::hash(&header));
    Buffer::blocks_of(&[&header, &payload])
}

/// The length of the envelope that `bytes` begin, read at `position` of `path`.
pub(crate) fn length<T: Stored>(
    bytes: &[u8],
    path: &Path,
    position: u64,
) -> Result<usize, StorageError> {
    let header = bytes
        .get(..HEADER_BYTES)
        .filter(|header| header[..8] == T::MAGIC)
        .filter(|header| crc32fast::hash(&header[..20]) == (&header[20..]).get_u32_le())
        .ok_or_else(|| StorageError::damaged(path, position, "its header is not valid"))?;
    match (&header[8..]).get_u32_le() {
        FORMAT_VERSION => Ok(HEADER_BYTES + (&header[12..]).get_u32_le() as usize),
        version => Err(StorageError::NewerFormat { path: path.to_owned(), version }),
    }
}

pub(crate) fn open<T: Stored>(bytes: &[u8], path: &Path, position: u64) -> Result<T, StorageError> {
    let payload = bytes
        .get(HEADER_BYTES..length::<T>(bytes, path, position)?)
        .filter(|payload| crc32fast::hash(payload) == (&bytes[16..]).get_u32_le())
        .ok_or_else(|| StorageError::damaged(path, position, "its checksum does not match"))?;
    postcard::from_bytes(payload).map_err(|error| StorageError::damaged(path, position, error))
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Stored for String {
        const MAGIC: [u8; 8] = *b"testtest";
    }

    #[test]
    fn every_flipped_bit_is_damage() {
        let sealed = seal(&"some value".to_owned());
        let path = Path::new("file");
        assert_eq!(open::<String>(&sealed, path, 0).unwrap(), "some value");
        for bit in 0..8 * length::<String>(&sealed, path, 0).unwrap() {
            let mut flipped = sealed.to_vec();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(matches!(open::<String>(&flipped, path, 0), Err(StorageError::Damaged { .. })));
        }
    }

    #[test]
    fn a_newer_version_is_not_taken_for_damage() {
        let error = open::<String>(&seal_as(2, &String::new()), Path::new("file"), 0).unwrap_err();
        assert!(matches!(error, StorageError::NewerFormat { version: 2, .. }));
    }
}
