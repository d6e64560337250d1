//! A frame between nodes: a fixed prefix, a FlatBuffers header, and then the payloads.
//!
//! Every byte is under a checksum, and no length is believed before its checksum and its bound have
//! been checked. Whatever can be encoded can be decoded. Payloads are never copied.

use bytes::{BufMut, Bytes};
use flatbuffers::{Follow, Verifiable, VerifierOptions, WIPOffset};

use super::codec::{Read, Reader, Write, Writer};
use super::{ControlMessage, Hello, ReplicationMessage, generated as fb};
use crate::limits::{
    MAX_CONTROL_HEADER_BYTES, MAX_DATA_HEADER_BYTES, MAX_HELLO_HEADER_BYTES,
    MAX_PEER_HEADER_VISITS, MAX_PEER_PAYLOAD_BYTES, MAX_PEER_TABLE_DEPTH, MIN_PEER_TABLE_BYTES,
};

/// Six little-endian words: the magic, the kind, the lengths of header and payload, the checksum of
/// those two parts, and the checksum of the five words before.
pub const PREFIX_BYTES: usize = 24;

const MAGIC: u32 = u32::from_le_bytes(*b"CLOG");

/// The messages of any number of partitions, in the order in which they are to be received.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DataFrame {
    pub messages: Vec<ReplicationMessage>,
    pub calls: Vec<Call>,
}

/// A question about a transaction, or the answer to the one with the same id. Either may be lost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub id: u64,
    pub is_answer: bool,
    pub body: Bytes,
}

/// What can be sent on a link. A receiver always knows which of these comes next: it reads
/// [`PREFIX_BYTES`], asks for the frame's length, reads the rest, and decodes the whole. After an
/// error it closes the link.
pub trait PeerFrame: Sized {
    /// The pieces to send, none of them empty: prefix and header, then the payloads where they lie.
    fn encode(&self) -> Result<Vec<Bytes>, PeerError>;

    /// The length of the frame that begins with `prefix`, the prefix included.
    fn frame_bytes(prefix: &[u8; PREFIX_BYTES]) -> Result<usize, PeerError>;

    /// Payloads are slices of `frame`, so each one keeps all of it in memory.
    fn decode(frame: &Bytes) -> Result<Self, PeerError>;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PeerError {
    #[error("the other end does not speak corelog's peer protocol. Check its address and port")]
    NotAPeer,
    #[error("the {part} of a peer's frame does not match its checksum")]
    Damaged { part: &'static str },
    #[error("a peer sent a frame of kind {found} where a {expected} frame belongs")]
    WrongKind { expected: &'static str, found: u32 },
    #[error("a peer's frame has {found} bytes, and should have {expected}")]
    WrongLength { expected: usize, found: usize },
    #[error("a frame between nodes has {found} {what}, and the limit is {limit}")]
    TooLarge { what: &'static str, found: usize, limit: usize },
    #[error("the header of a peer's frame is malformed: {0}")]
    Malformed(String),
    #[error("a peer sent variant {number} of {name}, which the agreed version does not have")]
    UnknownVariant { name: &'static str, number: u8 },
    #[error("the payload of a peer's frame is not as long as its header says")]
    PayloadMismatch,
}

pub(super) fn bound(what: &'static str, found: usize, limit: usize) -> Result<(), PeerError> {
    if found > limit { Err(PeerError::TooLarge { what, found, limit }) } else { Ok(()) }
}

macro_rules! frames {
    ($($root:ident: $kind:expr;)*) => {$(
        impl PeerFrame for $root {
            fn encode(&self) -> Result<Vec<Bytes>, PeerError> {
                $kind.encode(self)
            }

            fn frame_bytes(prefix: &[u8; PREFIX_BYTES]) -> Result<usize, PeerError> {
                $kind.check_prefix(prefix).map(|prefix| prefix.frame_bytes)
            }

            fn decode(frame: &Bytes) -> Result<Self, PeerError> {
                $kind.decode::<fb::$root, _>(frame)
            }
        }
    )*};
}

frames! {
    Hello: Kind::HELLO;
    ControlMessage: Kind::CONTROL;
    DataFrame: Kind::DATA;
}

struct Kind {
    number: u32,
    name: &'static str,
    max_header_bytes: usize,
    max_payload_bytes: usize,
}

struct Prefix {
    header_bytes: usize,
    frame_bytes: usize,
    body_checksum: u32,
}

impl Kind {
    const HELLO: Kind = Kind {
        number: 1,
        name: "hello",
        max_header_bytes: MAX_HELLO_HEADER_BYTES,
        max_payload_bytes: 0,
    };
    const CONTROL: Kind = Kind {
        number: 2,
        name: "control",
        max_header_bytes: MAX_CONTROL_HEADER_BYTES,
        max_payload_bytes: MAX_PEER_PAYLOAD_BYTES,
    };
    const DATA: Kind = Kind {
        number: 3,
        name: "data",
        max_header_bytes: MAX_DATA_HEADER_BYTES,
        max_payload_bytes: MAX_PEER_PAYLOAD_BYTES,
    };

    fn check_lengths(&self, header_bytes: usize, payload_bytes: usize) -> Result<(), PeerError> {
        bound("bytes of header", header_bytes, self.max_header_bytes)?;
        bound("bytes of payload", payload_bytes, self.max_payload_bytes)
    }

    fn encode<T>(
        &self,
        message: &impl Write<Written = WIPOffset<T>>,
    ) -> Result<Vec<Bytes>, PeerError> {
        let mut writer = Writer::new(self.max_header_bytes);
        let root = message.write(&mut writer)?;
        let Writer { mut builder, payloads: mut pieces, .. } = writer;
        builder.finish_minimal(root);
        let header = builder.finished_data();
        let payload_bytes = pieces.iter().map(Bytes::len).sum();
        self.check_lengths(header.len(), payload_bytes)?;

        let mut body = crc32fast::Hasher::new();
        body.update(header);
        pieces.iter().for_each(|piece| body.update(piece));
        let mut first = Vec::with_capacity(PREFIX_BYTES + header.len());
        for word in [MAGIC, self.number, header.len() as u32, payload_bytes as u32, body.finalize()]
        {
            first.put_u32_le(word);
        }
        first.put_u32_le(crc32fast::hash(&first));
        first.put_slice(header);
        pieces.insert(0, first.into());
        Ok(pieces)
    }

    fn check_prefix(&self, prefix: &[u8; PREFIX_BYTES]) -> Result<Prefix, PeerError> {
        let words = prefix.as_chunks().0;
        let [magic, kind, header_bytes, payload_bytes, body_checksum, checksum] =
            std::array::from_fn(|index| u32::from_le_bytes(words[index]));
        if magic != MAGIC {
            return Err(PeerError::NotAPeer);
        }
        if checksum != crc32fast::hash(&prefix[..PREFIX_BYTES - size_of::<u32>()]) {
            return Err(PeerError::Damaged { part: "prefix" });
        }
        if kind != self.number {
            return Err(PeerError::WrongKind { expected: self.name, found: kind });
        }
        let (header_bytes, payload_bytes) = (header_bytes as usize, payload_bytes as usize);
        self.check_lengths(header_bytes, payload_bytes)?;
        let frame_bytes = PREFIX_BYTES + header_bytes + payload_bytes;
        Ok(Prefix { header_bytes, frame_bytes, body_checksum })
    }

    fn decode<'a, Root, T>(&self, frame: &'a Bytes) -> Result<T, PeerError>
    where
        Root: Follow<'a> + Verifiable + 'a,
        T: Read<Root::Inner>,
    {
        let wrong_length = |expected| PeerError::WrongLength { expected, found: frame.len() };
        let (prefix, body) = frame.split_first_chunk().ok_or_else(|| wrong_length(PREFIX_BYTES))?;
        let prefix = self.check_prefix(prefix)?;
        if frame.len() != prefix.frame_bytes {
            return Err(wrong_length(prefix.frame_bytes));
        }
        if crc32fast::hash(body) != prefix.body_checksum {
            return Err(PeerError::Damaged { part: "body" });
        }

        let header = &body[..prefix.header_bytes];
        // Reading makes a copy for each reference to a table, list or text. Limits in proportion to
        // the header keep time and memory so too, however often it refers to the same one.
        let limits = VerifierOptions {
            max_depth: MAX_PEER_TABLE_DEPTH,
            max_tables: header.len() / MIN_PEER_TABLE_BYTES,
            max_apparent_size: header.len() * MAX_PEER_HEADER_VISITS,
            ignore_missing_null_terminator: false,
        };
        let root = flatbuffers::root_with_opts::<Root>(&limits, header).map_err(|error| {
            PeerError::Malformed(error.to_string().split_whitespace().collect::<Vec<_>>().join(" "))
        })?;
        let mut reader = Reader { payload: frame.slice(PREFIX_BYTES + header.len()..) };
        let message = T::read(root, &mut reader)?;
        if reader.payload.is_empty() { Ok(message) } else { Err(PeerError::PayloadMismatch) }
    }
}
