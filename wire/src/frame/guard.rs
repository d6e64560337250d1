//! Bounds what kafka-protocol allocates while it decodes.
//!
//! Its decoders reserve an array's memory from the length on the wire, unchecked, so four bytes can
//! abort the process. They read through a [`Guard`], which cannot know what a number means, and so:
//!
//! - It ends the input after a fixed number of fields, which bounds the elements that are real.
//! - It lowers any number that is too large to be an array's true length to just above what could
//!   be true. If it was an array's length, little is reserved and the decoder runs out of input. If
//!   it was the length of some bytes, the next call asks for them, and gets them all.
//! - A lowered `i32` may also have been a plain value. A decode that succeeds has proved every array
//!   length, so it is then repeated with the `i32`s as they are. A large Produce needs one pass.
//!
//! Varints stay lowered in both passes. That can renumber an unknown tag above 1,024, which nothing
//! reads, and garble what follows a boolean of 0x80 or more, which the protocol forbids writers.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

use super::FrameError;
use crate::limits::TRUSTED_ARRAY_LENGTH;
use crate::varint;

pub(super) fn decode<M: Decodable>(
    bytes: &Bytes,
    version: i16,
    max_fields: usize,
) -> Result<M, FrameError> {
    let mut guard = Guard::new(bytes, max_fields, Int32s::Lowered);
    let message = guard.decode(version)?;
    if guard.altered_int32s == 0 {
        return Ok(message);
    }
    drop(message);
    Guard::new(bytes, max_fields, Int32s::Exact).decode(version)
}

/// Takes a header off `frame`. Headers have no arrays, so one pass is enough.
pub(super) fn take_header<H: Decodable>(
    frame: &mut Bytes,
    version: i16,
    max_fields: usize,
) -> Result<H, FrameError> {
    let mut guard = Guard::new(frame, max_fields, Int32s::Exact);
    let header = guard.decode(version)?;
    frame.advance(guard.position());
    Ok(header)
}

#[derive(Clone, Copy, PartialEq)]
enum Int32s {
    Lowered,
    Exact,
}

/// By how much the number that was read last has been lowered.
#[derive(Clone, Copy)]
enum Withheld {
    Nothing,
    FromInt32(usize),
    FromVarint(usize),
}

struct Guard<'a> {
    whole: &'a Bytes,
    unread: &'a [u8],
    fields: usize,
    max_fields: usize,
    int32s: Int32s,
    altered_int32s: usize,
    withheld: Withheld,
    /// The decoder reads a varint a byte at a time. These are the bits of a lowered one that it has
    /// yet to get, and the number of bytes to spread them over.
    substitute: (usize, usize),
}

impl<'a> Guard<'a> {
    fn new(whole: &'a Bytes, max_fields: usize, int32s: Int32s) -> Guard<'a> {
        Guard {
            whole,
            unread: whole,
            fields: 0,
            max_fields,
            int32s,
            altered_int32s: 0,
            withheld: Withheld::Nothing,
            substitute: (0, 0),
        }
    }

    fn decode<M: Decodable>(&mut self, version: i16) -> Result<M, FrameError> {
        M::decode(self, version).map_err(|cause| {
            if self.fields >= self.max_fields {
                FrameError::TooManyFields(self.max_fields)
            } else {
                FrameError::Malformed(cause.to_string().trim_end().to_owned())
            }
        })
    }

    fn position(&self) -> usize {
        self.whole.len() - self.unread.len()
    }

    /// The largest number that the decoder gets to see. An element takes at least one byte and one
    /// field, so an array of this length fails, even in the compact form, which adds one.
    #[inline]
    fn ceiling(&self) -> usize {
        let max_elements = self.unread.len().min(self.max_fields.saturating_sub(self.fields));
        max_elements.max(TRUSTED_ARRAY_LENGTH) + 2
    }

    #[inline]
    fn take<const N: usize>(&mut self) -> Result<[u8; N], TryGetError> {
        match self.unread.first_chunk() {
            Some(bytes) if self.fields < self.max_fields => {
                self.advance(N);
                Ok(*bytes)
            }
            _ => Err(TryGetError { requested: N, available: self.remaining() }),
        }
    }

    /// Looks at the varint of two bytes or more that starts here, and prepares a lower one of the
    /// same width if need be. It may instead be the tail of a varint, which is below the ceiling
    /// since the whole was, or a boolean that is neither 0 nor 1.
    fn screen_varint(&mut self) -> Result<(), TryGetError> {
        let mut after = self.unread;
        match varint::take_unsigned_varint(&mut after) {
            Some(value) if value > self.ceiling() as u64 => {
                self.withheld = Withheld::FromVarint(value as usize - self.ceiling());
                self.substitute = (self.ceiling(), self.unread.len() - after.len());
                Ok(())
            }
            // The decoder would stop after five bytes and use what it has.
            None if self.unread.len() >= 5 => Err(TryGetError { requested: 6, available: 5 }),
            _ => Ok(()),
        }
    }
}

impl Buf for Guard<'_> {
    #[inline]
    fn remaining(&self) -> usize {
        self.chunk().len()
    }

    #[inline]
    fn chunk(&self) -> &[u8] {
        if self.fields < self.max_fields { self.unread } else { &[] }
    }

    #[inline]
    fn advance(&mut self, bytes: usize) {
        self.unread = &self.unread[bytes..];
        self.fields += 1;
    }

    #[inline]
    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        if self.substitute.1 == 0 {
            self.withheld = Withheld::Nothing;
            if self.unread.first().is_some_and(|&byte| byte >= 0x80) {
                self.screen_varint()?;
            }
        }
        let [byte] = self.take()?;
        let (bits, width) = self.substitute;
        if width == 0 {
            return Ok(byte);
        }
        self.substitute = (bits >> 7, width - 1);
        Ok(bits as u8 & 0x7f | if width > 1 { 0x80 } else { 0 })
    }

    #[inline]
    fn try_get_i16(&mut self) -> Result<i16, TryGetError> {
        self.withheld = Withheld::Nothing;
        self.take().map(i16::from_be_bytes)
    }

    #[inline]
    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        self.withheld = Withheld::Nothing;
        let value = i32::from_be_bytes(self.take()?);
        let ceiling = self.ceiling();
        if self.int32s == Int32s::Exact || i64::from(value) <= ceiling as i64 {
            return Ok(value);
        }
        self.withheld = Withheld::FromInt32(value as usize - ceiling);
        self.altered_int32s += 1;
        Ok(ceiling as i32)
    }
}

impl ByteBuf for Guard<'_> {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.whole.slice_ref(&self.unread[range])
    }

    #[inline]
    fn get_bytes(&mut self, size: usize) -> Bytes {
        let start = self.position();
        self.advance(size);
        self.whole.slice(start..start + size)
    }

    #[inline]
    fn try_get_bytes(&mut self, size: usize) -> Result<Bytes, NotEnoughBytesError> {
        let true_size = match std::mem::replace(&mut self.withheld, Withheld::Nothing) {
            Withheld::Nothing => size,
            Withheld::FromVarint(bytes) => size + bytes,
            Withheld::FromInt32(bytes) => {
                self.altered_int32s -= 1;
                size + bytes
            }
        };
        if true_size > self.remaining() {
            return Err(NotEnoughBytesError);
        }
        Ok(self.get_bytes(true_size))
    }
}
