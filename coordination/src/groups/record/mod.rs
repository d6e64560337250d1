//! The records of `__consumer_offsets`, in Kafka's formats, so that its tools can read them.
//!
//! A key is a type, the group id, and what else names the slot. A value is a version and a
//! flexible structure. `None` stands for a tombstone throughout.

mod classic;
mod consumer;
mod offset;

use bytes::Bytes;
pub use classic::{Generation, GenerationMember, encode_generation};
pub use consumer::{ClassicProfile, ConsumerRecord, GroupEpoch, Held, Profile, Progress, Step};
pub use offset::{Committed, OffsetRecord, read_committed, write_committed};

use crate::coordinator::codec::{Lengths, Reader, Writer};
use crate::coordinator::{Name, ReplayError};

const OFFSET: i16 = 1;
const GENERATION: i16 = 2;
const GROUP_EPOCH: i16 = 3;
const PROFILE: i16 = 5;
const ASSIGNMENT_EPOCH: i16 = 6;
const TARGET: i16 = 7;
const PROGRESS: i16 = 8;
const MATCHES: i16 = 16;

fn value_version(kind: i16) -> i16 {
    if matches!(kind, OFFSET | GENERATION) { 4 } else { 0 }
}

pub enum Record {
    Offset(OffsetRecord),
    Classic(Option<Generation>),
    Consumer(ConsumerRecord),
}

/// What a member of either protocol tells about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Client {
    pub instance_id: Option<Name>,
    pub id: Name,
    pub host: Name,
    pub rebalance_timeout_ms: i32,
}

/// One of the ways in which a classic member can be assigned, such as "range".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Protocol {
    pub name: Name,
    pub metadata: Bytes,
}

impl Record {
    /// Gives the group id too.
    pub fn decode<'a>(
        key: &'a [u8],
        value: Option<&[u8]>,
    ) -> Result<(&'a str, Record), ReplayError> {
        let mut key = Reader::new(key, Lengths::Fixed);
        let kind = key.i16().ok_or(ReplayError::Malformed)?;
        let group_id = key.string().ok_or(ReplayError::Malformed)?;
        let record = match kind {
            OFFSET => Record::Offset(OffsetRecord::decode(&mut key, value)?),
            GENERATION => Record::Classic(decode(kind, value, classic::read_generation)?),
            _ => Record::Consumer(ConsumerRecord::decode(kind, &mut key, value)?),
        };
        Ok((group_id, record))
    }
}

type Encoded = (Bytes, Option<Bytes>);

fn encode<T>(
    kind: i16,
    group_id: &str,
    write_key: impl FnOnce(&mut Writer),
    value: Option<T>,
    write_value: impl FnOnce(&mut Writer, T),
) -> Encoded {
    let mut key = Writer::starting_with(kind, Lengths::Fixed);
    key.string(group_id);
    write_key(&mut key);
    let value = value.map(|value| {
        let mut writer = Writer::starting_with(value_version(kind), Lengths::Compact);
        write_value(&mut writer, value);
        writer.finish()
    });
    (key.finish(), value)
}

fn decode<T>(
    kind: i16,
    value: Option<&[u8]>,
    read: impl FnOnce(&mut Reader) -> Option<T>,
) -> Result<Option<T>, ReplayError> {
    let Some(value) = value else {
        return Ok(None);
    };
    let mut value = Reader::new(value, Lengths::Compact);
    let version = value.i16().ok_or(ReplayError::Malformed)?;
    if version != value_version(kind) {
        return Err(ReplayError::UnknownVersion { kind, version });
    }
    read(&mut value).map(Some).ok_or(ReplayError::Malformed)
}
