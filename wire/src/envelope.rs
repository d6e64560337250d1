//! The wrapping of every value that is stored on disk: a magic, a format version, a length and two
//! checksums.
//!
//! The header is the same in every format version, so a newer file is never taken for damage.

use bytes::{Buf, BufMut};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The [`FormatVersion`](crate::FormatVersion) in which the layouts of these values last changed.
const FORMAT_VERSION: u32 = 1;
const HEADER_BYTES: usize = 24;

/// A kind of stored value.
pub trait Stored: Serialize + DeserializeOwned {
    const MAGIC: [u8; 8];
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    Damaged,
    NewerFormat(u32),
}

pub fn seal<T: Stored>(value: &T) -> Vec<u8> {
    seal_as(FORMAT_VERSION, value)
}

/// For tests of what a newer release would have written.
pub fn seal_as<T: Stored>(version: u32, value: &T) -> Vec<u8> {
    let payload = postcard::to_stdvec(value).expect("stored values have known lengths");
    let mut sealed = Vec::with_capacity(HEADER_BYTES + payload.len());
    sealed.put_slice(&T::MAGIC);
    sealed.put_u32_le(version);
    sealed.put_u32_le(payload.len().try_into().expect("stored values are bounded"));
    sealed.put_u32_le(crc32fast::hash(&payload));
    sealed.put_u32_le(crc32fast::hash(&sealed));
    sealed.put_slice(&payload);
    sealed
}

/// The length of the envelope that `bytes` begin.
pub fn length<T: Stored>(bytes: &[u8]) -> Result<usize, Unreadable> {
    let header = bytes
        .get(..HEADER_BYTES)
        .filter(|header| header[..8] == T::MAGIC)
        .filter(|header| crc32fast::hash(&header[..20]) == (&header[20..]).get_u32_le())
        .ok_or(Unreadable::Damaged)?;
    match (&header[8..]).get_u32_le() {
        FORMAT_VERSION => Ok(HEADER_BYTES + (&header[12..]).get_u32_le() as usize),
        version => Err(Unreadable::NewerFormat(version)),
    }
}

pub fn open<T: Stored>(bytes: &[u8]) -> Result<T, Unreadable> {
    bytes
        .get(HEADER_BYTES..length::<T>(bytes)?)
        .filter(|payload| crc32fast::hash(payload) == (&bytes[16..]).get_u32_le())
        .and_then(|payload| postcard::from_bytes(payload).ok())
        .ok_or(Unreadable::Damaged)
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
        assert_eq!(open::<String>(&sealed).unwrap(), "some value");
        for bit in 0..8 * sealed.len() {
            let mut flipped = sealed.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(open::<String>(&flipped), Err(Unreadable::Damaged));
        }
    }

    #[test]
    fn a_newer_version_is_not_taken_for_damage() {
        assert_eq!(open::<String>(&seal_as(2, &String::new())), Err(Unreadable::NewerFormat(2)));
    }
}
