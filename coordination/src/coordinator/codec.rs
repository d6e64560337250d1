//! Kafka's primitive encodings, for the formats that `kafka-protocol` lacks or reads unguarded.
//!
//! The reader never allocates from a length that it has not checked against the input.

use bytes::{BufMut, Bytes};
use uuid::Uuid;

use super::Name;

/// How lengths are written: in two or four bytes, or as varints.
#[derive(Clone, Copy, PartialEq)]
pub enum Lengths {
    Fixed,
    Compact,
}

pub struct Writer {
    out: Vec<u8>,
    lengths: Lengths,
}

impl Writer {
    pub fn new(lengths: Lengths) -> Writer {
        Writer { out: Vec::with_capacity(64), lengths }
    }

    /// Keys, values and the consumer protocol all begin with a type or a version.
    pub fn starting_with(version: i16, lengths: Lengths) -> Writer {
        let mut writer = Writer::new(lengths);
        writer.out.put_i16(version);
        writer
    }

    pub fn finish(self) -> Bytes {
        self.out.into()
    }

    pub fn i8(&mut self, value: i8) {
        self.out.put_i8(value);
    }

    pub fn i16(&mut self, value: i16) {
        self.out.put_i16(value);
    }

    pub fn i32(&mut self, value: i32) {
        self.out.put_i32(value);
    }

    pub fn i64(&mut self, value: i64) {
        self.out.put_i64(value);
    }

    pub fn uuid(&mut self, value: Uuid) {
        self.out.put_slice(value.as_bytes());
    }

    pub fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.out.put_u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.out.put_u8(value as u8);
    }

    pub fn string(&mut self, value: &str) {
        match self.lengths {
            Lengths::Fixed => self.out.put_i16(value.len().try_into().expect("checked on entry")),
            Lengths::Compact => self.varint(value.len() + 1),
        }
        self.out.put_slice(value.as_bytes());
    }

    pub fn nullable_string(&mut self, value: Option<&str>) {
        match (value, self.lengths) {
            (Some(value), _) => self.string(value),
            (None, Lengths::Fixed) => self.out.put_i16(-1),
            (None, Lengths::Compact) => self.varint(0),
        }
    }

    pub fn bytes(&mut self, value: &[u8]) {
        self.length(value.len());
        self.out.put_slice(value);
    }

    pub fn array<I>(&mut self, items: I, mut write: impl FnMut(&mut Writer, I::Item))
    where
        I: IntoIterator<IntoIter: ExactSizeIterator>,
    {
        let items = items.into_iter();
        self.length(items.len());
        items.for_each(|item| write(self, item));
    }

    /// Ends a structure that has no tagged field.
    pub fn no_tags(&mut self) {
        self.varint(0);
    }

    /// One tagged field. Their count comes first, as a varint.
    pub fn tag(&mut self, tag: usize, write: impl FnOnce(&mut Writer)) {
        let mut field = Writer::new(self.lengths);
        write(&mut field);
        self.varint(tag);
        self.varint(field.out.len());
        self.out.put_slice(&field.out);
    }

    fn length(&mut self, length: usize) {
        match self.lengths {
            Lengths::Fixed => self.out.put_i32(length as i32),
            Lengths::Compact => self.varint(length + 1),
        }
    }
}

/// Every method gives `None` for input that is cut short or malformed.
pub struct Reader<'a> {
    rest: &'a [u8],
    lengths: Lengths,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], lengths: Lengths) -> Reader<'a> {
        Reader { rest: bytes, lengths }
    }

    pub fn i8(&mut self) -> Option<i8> {
        self.fixed().map(i8::from_be_bytes)
    }

    pub fn i16(&mut self) -> Option<i16> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Option<i32> {
        self.fixed().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Option<i64> {
        self.fixed().map(i64::from_be_bytes)
    }

    pub fn uuid(&mut self) -> Option<Uuid> {
        self.fixed().map(Uuid::from_bytes)
    }

    pub fn nullable_string(&mut self) -> Option<Option<&'a str>> {
        let length = match self.lengths {
            Lengths::Fixed => usize::try_from(self.i16()?).ok(),
            Lengths::Compact => self.varint()?.checked_sub(1),
        };
        match length {
            Some(length) => str::from_utf8(self.take(length)?).ok().map(Some),
            None => Some(None),
        }
    }

    pub fn string(&mut self) -> Option<&'a str> {
        self.nullable_string()?
    }

    pub fn name(&mut self) -> Option<Name> {
        self.string().map(Name::from)
    }

    pub fn nullable_name(&mut self) -> Option<Option<Name>> {
        Some(self.nullable_string()?.map(Name::from))
    }

    /// Null is read as empty.
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.length()?;
        self.take(length)
    }

    /// Null is read as empty. `read` must consume input, which bounds the loop.
    pub fn array<T, C: FromIterator<T>>(
        &mut self,
        mut read: impl FnMut(&mut Reader<'a>) -> Option<T>,
    ) -> Option<C> {
        (0..self.length()?).map(|_| read(self)).collect()
    }

    /// Ends a structure, and hands each of its tagged fields to `read`.
    pub fn tags(&mut self, mut read: impl FnMut(usize, Reader<'a>) -> Option<()>) -> Option<()> {
        for _ in 0..self.varint()? {
            let (tag, length) = (self.varint()?, self.varint()?);
            read(tag, Reader::new(self.take(length)?, self.lengths))?;
        }
        Some(())
    }

    pub fn skip_tags(&mut self) -> Option<()> {
        self.tags(|_, _| Some(()))
    }

    fn length(&mut self) -> Option<usize> {
        Some(match self.lengths {
            Lengths::Fixed => usize::try_from(self.i32()?).unwrap_or(0),
            Lengths::Compact => self.varint()?.saturating_sub(1),
        })
    }

    fn varint(&mut self) -> Option<usize> {
        let mut value = 0;
        for shift in (0..35).step_by(7) {
            let [byte] = self.fixed()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    fn fixed<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..length)
    }
}
