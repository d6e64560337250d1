//! The one record of a classic group.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{Client, Encoded, GENERATION, encode};
use crate::coordinator::Name;
use crate::coordinator::codec::{Reader, Writer};

/// A classic group as it was when its last rebalance ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Generation {
    pub protocol_type: Name,
    pub id: i32,
    pub protocol: Option<Name>,
    /// A generation with members and no leader must rebalance.
    pub leader: Option<Name>,
    pub since_ms: i64,
    pub members: BTreeMap<Name, GenerationMember>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GenerationMember {
    pub client: Client,
    pub session_timeout_ms: i32,
    pub subscription: Bytes,
    pub assignment: Bytes,
}

pub fn encode_generation(group_id: &str, generation: Option<&Generation>) -> Encoded {
    encode(GENERATION, group_id, |_| (), generation, write_generation)
}

fn write_generation(out: &mut Writer, generation: &Generation) {
    out.string(&generation.protocol_type);
    out.i32(generation.id);
    out.nullable_string(generation.protocol.as_deref());
    out.nullable_string(generation.leader.as_deref());
    out.i64(generation.since_ms);
    out.array(&generation.members, |out, (id, member)| {
        out.string(id);
        out.nullable_string(member.client.instance_id.as_deref());
        out.string(&member.client.id);
        out.string(&member.client.host);
        out.i32(member.client.rebalance_timeout_ms);
        out.i32(member.session_timeout_ms);
        out.bytes(&member.subscription);
        out.bytes(&member.assignment);
        out.no_tags();
    });
    out.no_tags();
}

pub(super) fn read_generation(value: &mut Reader) -> Option<Generation> {
    Some(Generation {
        protocol_type: value.name()?,
        id: value.i32()?,
        protocol: value.nullable_name()?,
        leader: value.nullable_name()?,
        since_ms: value.i64()?,
        members: value.array(|value| {
            let id = value.name()?;
            let member = GenerationMember {
                client: Client {
                    instance_id: value.nullable_name()?,
                    id: value.name()?,
                    host: value.name()?,
                    rebalance_timeout_ms: value.i32()?,
                },
                session_timeout_ms: value.i32()?,
                subscription: Bytes::copy_from_slice(value.bytes()?),
                assignment: Bytes::copy_from_slice(value.bytes()?),
            };
            value.skip_tags()?;
            Some((id, member))
        })?,
    })
}
