//! The record of one committed offset.

use corelog_wire::TopicId;

use super::{Encoded, OFFSET, decode, encode};
use crate::coordinator::codec::{Reader, Writer};
use crate::coordinator::{Name, ReplayError};

/// Kafka has no value version with both an expiry time and a topic id. Its readers skip this tag.
const EXPIRY_TAG: usize = 10_000;

pub struct OffsetRecord {
    pub topic: Name,
    pub partition: i32,
    pub committed: Option<Committed>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Committed {
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: Box<str>,
    pub commit_ms: i64,
    /// Only old versions of OffsetCommit can choose one.
    pub expiry_ms: Option<i64>,
    pub topic_id: TopicId,
}

impl OffsetRecord {
    pub fn encode(&self, group_id: &str) -> Encoded {
        let write_key = |key: &mut Writer| {
            key.string(&self.topic);
            key.i32(self.partition);
        };
        encode(OFFSET, group_id, write_key, self.committed.as_ref(), write_committed)
    }

    /// `key` is what follows the group id.
    pub(super) fn decode(key: &mut Reader, value: Option<&[u8]>) -> Result<Self, ReplayError> {
        Ok(OffsetRecord {
            topic: key.name().ok_or(ReplayError::Malformed)?,
            partition: key.i32().ok_or(ReplayError::Malformed)?,
            committed: decode(OFFSET, value, read_committed)?,
        })
    }
}

pub fn write_committed(out: &mut Writer, committed: &Committed) {
    out.i64(committed.offset);
    out.i32(committed.leader_epoch);
    out.string(&committed.metadata);
    out.i64(committed.commit_ms);
    out.varint(1 + usize::from(committed.expiry_ms.is_some()));
    out.tag(0, |out| out.uuid(committed.topic_id.0));
    if let Some(expiry_ms) = committed.expiry_ms {
        out.tag(EXPIRY_TAG, |out| out.i64(expiry_ms));
    }
}

pub fn read_committed(value: &mut Reader) -> Option<Committed> {
    let mut committed = Committed {
        offset: value.i64()?,
        leader_epoch: value.i32()?,
        metadata: value.string()?.into(),
        commit_ms: value.i64()?,
        expiry_ms: None,
        topic_id: TopicId::default(),
    };
    value.tags(|tag, mut field| {
        match tag {
            0 => committed.topic_id = TopicId(field.uuid()?),
            EXPIRY_TAG => committed.expiry_ms = Some(field.i64()?),
            _ => {}
        }
        Some(())
    })?;
    Some(committed)
}
