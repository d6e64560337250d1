//! Carries values into FlatBuffers and out again. This file has numbers, texts, lists and payloads;
//! `messages` builds the rest from them.
//!
//! Writing and reading check the same bounds, and meet payloads in the same order. A header holds
//! only their lengths, so no two can overlap.

#[macro_use]
mod mapping;
mod messages;

use std::time::Duration;

use bytes::Bytes;
use flatbuffers::{FlatBufferBuilder, Follow, Push, Vector, WIPOffset};

use super::frame::{PeerError, bound};
use crate::limits::{MAX_PEER_LIST_ITEMS, MAX_PEER_PAYLOAD_BYTES, MAX_PEER_TEXT_BYTES};
use crate::{DirectoryId, FormatVersion, LeaderEpoch, NodeEpoch, NodeId, Offset, PartitionEpoch};

type Result<T> = std::result::Result<T, PeerError>;

pub(super) trait Write {
    /// A number, a FlatBuffers struct, or the place of what has been put into the builder.
    type Written;

    fn write(&self, writer: &mut Writer) -> Result<Self::Written>;
}

/// `Verified` is what the generated accessor returns.
pub(super) trait Read<Verified>: Sized {
    fn read(verified: Verified, reader: &mut Reader) -> Result<Self>;
}

pub(super) struct Writer {
    pub builder: FlatBufferBuilder<'static>,
    pub payloads: Vec<Bytes>,
    max_header_bytes: usize,
}

impl Writer {
    pub fn new(max_header_bytes: usize) -> Writer {
        // Enough for a heartbeat, or for one partition's records, without growing.
        let builder = FlatBufferBuilder::with_capacity(256);
        Writer { builder, payloads: Vec::new(), max_header_bytes }
    }

    /// Sends `pieces` as one payload, and returns its length.
    fn payload(&mut self, pieces: &[Bytes]) -> Result<u32> {
        let bytes = pieces.iter().map(Bytes::len).sum();
        bound("bytes of payload", bytes, MAX_PEER_PAYLOAD_BYTES)?;
        self.payloads.extend(pieces.iter().filter(|piece| !piece.is_empty()).cloned());
        Ok(bytes as u32)
    }
}

pub(super) struct Reader {
    /// What no field has claimed yet.
    pub payload: Bytes,
}

/// Maps `$rust` to a number, by the two conversions.
macro_rules! number {
    ($rust:ty, $number:ty, $write:expr, $read:expr) => {
        impl Write for $rust {
            type Written = $number;

            fn write(&self, _: &mut Writer) -> Result<$number> {
                Ok($write(*self))
            }
        }

        impl Read<$number> for $rust {
            fn read(number: $number, _: &mut Reader) -> Result<Self> {
                Ok($read(number))
            }
        }
    };
    ($($plain:ty),*; $($id:ident($inner:ty)),*) => {
        $(number!($plain, $plain, std::convert::identity, std::convert::identity);)*
        $(number!($id, $inner, |id: $id| id.0, $id);)*
    };
}

number! {
    bool, u16, i32, u64;
    DirectoryId(u64), FormatVersion(u32), LeaderEpoch(i32), NodeEpoch(i64), NodeId(i32), Offset(i64),
    PartitionEpoch(i32)
}
number!(Duration, u64, nanoseconds, Duration::from_nanos);

/// Stops at 584 years.
fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Write for String {
    type Written = WIPOffset<&'static str>;

    fn write(&self, writer: &mut Writer) -> Result<Self::Written> {
        bound("bytes in a text", self.len(), MAX_PEER_TEXT_BYTES)?;
        Ok(writer.builder.create_string(self))
    }
}

impl Read<&str> for String {
    fn read(text: &str, _: &mut Reader) -> Result<String> {
        bound("bytes in a text", text.len(), MAX_PEER_TEXT_BYTES)?;
        Ok(text.to_owned())
    }
}

impl Write for Bytes {
    type Written = u32;

    fn write(&self, writer: &mut Writer) -> Result<u32> {
        writer.payload(std::slice::from_ref(self))
    }
}

impl Read<u32> for Bytes {
    fn read(bytes: u32, reader: &mut Reader) -> Result<Bytes> {
        if bytes as usize > reader.payload.len() {
            return Err(PeerError::PayloadMismatch);
        }
        Ok(reader.payload.split_to(bytes as usize))
    }
}

impl<T: Write> Write for Option<T> {
    type Written = Option<T::Written>;

    fn write(&self, writer: &mut Writer) -> Result<Self::Written> {
        self.as_ref().map(|value| value.write(writer)).transpose()
    }
}

impl<Verified, T: Read<Verified>> Read<Option<Verified>> for Option<T> {
    fn read(verified: Option<Verified>, reader: &mut Reader) -> Result<Self> {
        verified.map(|value| T::read(value, reader)).transpose()
    }
}

impl<T: Write<Written: Push + 'static>> Write for Vec<T> {
    type Written = WIPOffset<Vector<'static, <T::Written as Push>::Output>>;

    fn write(&self, writer: &mut Writer) -> Result<Self::Written> {
        bound("items in a list", self.len(), MAX_PEER_LIST_ITEMS)?;
        let mut items = Vec::with_capacity(self.len());
        for item in self {
            items.push(item.write(writer)?);
            // The builder panics at 2 GiB, so the finished header is too late to check.
            let header_bytes = writer.builder.unfinished_data().len();
            bound("bytes of header", header_bytes, writer.max_header_bytes)?;
        }
        Ok(writer.builder.create_vector(&items))
    }
}

impl<'a, Item: Follow<'a> + 'a, T: Read<Item::Inner>> Read<Vector<'a, Item>> for Vec<T> {
    fn read(list: Vector<'a, Item>, reader: &mut Reader) -> Result<Self> {
        bound("items in a list", list.len(), MAX_PEER_LIST_ITEMS)?;
        let mut items = Vec::with_capacity(list.len());
        for item in list {
            items.push(T::read(item, reader)?);
        }
        Ok(items)
    }
}
