//! The records of `__transaction_state`, in Kafka's format, so that its tools can read them. What
//! that format lacks is in tagged fields, which they skip.

use std::collections::BTreeSet;

use bytes::Bytes;
use corelog_wire::{ProducerId, TopicId};

use super::{Producer, State, Transaction};
use crate::coordinator::codec::{Lengths, Reader, Writer};
use crate::coordinator::{Name, ReplayError};

const TYPE: i16 = 0;
const VERSION: i16 = 1;

const NEXT_ID_TAG: usize = 1;
const NUMBER_TAG: usize = 10_000;
const PREVIOUS_TAG: usize = 10_001;
const TOPIC_ID_TAG: usize = 10_000;

pub fn encode(id: &str, transaction: Option<&Transaction>) -> (Bytes, Option<Bytes>) {
    let mut key = Writer::starting_with(TYPE, Lengths::Fixed);
    key.string(id);
    (key.finish(), transaction.map(write))
}

pub fn decode(
    key: &[u8],
    value: Option<&[u8]>,
) -> Result<(Name, Option<Transaction>), ReplayError> {
    use ReplayError::Malformed;
    let mut key = Reader::new(key, Lengths::Fixed);
    let id = match key.i16().ok_or(Malformed)? {
        TYPE => key.name().ok_or(Malformed)?,
        other => return Err(ReplayError::UnknownType(other)),
    };
    let Some(value) = value else { return Ok((id, None)) };
    let mut value = Reader::new(value, Lengths::Compact);
    match value.i16().ok_or(Malformed)? {
        VERSION => Ok((id, Some(read(&mut value).ok_or(Malformed)?))),
        version => Err(ReplayError::UnknownVersion { kind: TYPE, version }),
    }
}

fn write(it: &Transaction) -> Bytes {
    let mut out = Writer::starting_with(VERSION, Lengths::Compact);
    write_producer(&mut out, it.producer);
    out.i32(it.timeout_ms);
    out.i8(it.state.number() as i8);
    out.array(&it.topics, |out, (id, (name, partitions))| {
        out.string(name);
        out.array(partitions.iter().copied(), Writer::i32);
        out.varint(1);
        out.tag(TOPIC_ID_TAG, |out| out.uuid(id.0));
    });
    out.i64(it.updated_ms);
    out.i64(it.started_ms);
    out.varint(1 + usize::from(it.next_id.is_some()) + usize::from(it.previous.is_some()));
    if let Some(id) = it.next_id {
        out.tag(NEXT_ID_TAG, |out| out.i64(id.0));
    }
    out.tag(NUMBER_TAG, |out| out.i64(it.number as i64));
    if let Some(previous) = it.previous {
        out.tag(PREVIOUS_TAG, |out| write_producer(out, previous));
    }
    out.finish()
}

fn read(value: &mut Reader) -> Option<Transaction> {
    let mut it = Transaction {
        producer: read_producer(value)?,
        timeout_ms: value.i32()?,
        state: State::ALL.get(value.i8()? as usize)?.0,
        topics: value.array(read_topic)?,
        updated_ms: value.i64()?,
        started_ms: value.i64()?,
        previous: None,
        next_id: None,
        number: 0,
    };
    value.tags(|tag, mut field| {
        match tag {
            NEXT_ID_TAG => it.next_id = Some(ProducerId(field.i64()?)),
            NUMBER_TAG => it.number = u64::try_from(field.i64()?).ok()?,
            PREVIOUS_TAG => it.previous = Some(read_producer(&mut field)?),
            _ => {}
        }
        Some(())
    })?;
    Some(it)
}

fn read_topic(value: &mut Reader) -> Option<(TopicId, (Name, BTreeSet<i32>))> {
    let (topic, mut id) = ((value.name()?, value.array(Reader::i32)?), None);
    value.tags(|tag, mut field| {
        if tag == TOPIC_ID_TAG {
            id = Some(TopicId(field.uuid()?));
        }
        Some(())
    })?;
    Some((id?, topic))
}

fn write_producer(out: &mut Writer, producer: Producer) {
    out.i64(producer.id.0);
    out.i16(producer.epoch);
}

fn read_producer(value: &mut Reader) -> Option<Producer> {
    Some(Producer { id: ProducerId(value.i64()?), epoch: value.i16()? })
}
