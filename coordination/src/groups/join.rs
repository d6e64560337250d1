//! A JoinGroup request that has been checked and copied, and the answers to one.

use bytes::Bytes;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use super::context::Context;
use super::record::{Client, Protocol};
use super::{Caller, Name, Reply, Ticket, text};
use crate::limits::{MAX_GROUP_STRING_BYTES, MAX_PROTOCOLS_PER_MEMBER, MEMBER_OVERHEAD_BYTES};

pub struct Join {
    pub joiner: Joiner,
    /// Empty for a member that has none yet.
    pub member_id: Name,
    pub client: Client,
    pub session_timeout_ms: i32,
    pub protocol_type: Name,
    /// The member's favourite first. No name occurs twice.
    pub protocols: Vec<Protocol>,
}

/// Where the answer goes.
#[derive(Clone, Copy)]
pub struct Joiner {
    pub ticket: Ticket,
    pub version: i16,
}

impl Join {
    pub fn check(
        cx: &Context,
        joiner: Joiner,
        caller: &Caller,
        request: &JoinGroupRequest,
    ) -> Result<Join, ResponseError> {
        let session_timeout_ms = request.session_timeout_ms;
        let allowed = cx.config.min_session_timeout_ms..=cx.config.max_session_timeout_ms;
        if !allowed.contains(&session_timeout_ms) {
            return Err(InvalidSessionTimeout);
        }
        let mut strings = (request.protocols.iter().map(|protocol| &protocol.name))
            .chain([&request.member_id, &request.protocol_type])
            .chain(&request.group_instance_id);
        if request.protocols.len() > MAX_PROTOCOLS_PER_MEMBER
            || strings.any(|string| string.len() > MAX_GROUP_STRING_BYTES)
        {
            return Err(InvalidRequest);
        }
        let mut protocols: Vec<Protocol> = Vec::new();
        for protocol in &request.protocols {
            if protocols.iter().all(|earlier| *earlier.name != *protocol.name) {
                let metadata = Bytes::copy_from_slice(&protocol.metadata);
                protocols.push(Protocol { name: protocol.name.as_str().into(), metadata });
            }
        }
        let client = Client {
            instance_id: request.group_instance_id.as_deref().map(Name::from),
            id: caller.client_id.as_str().into(),
            host: caller.client_host.as_str().into(),
            rebalance_timeout_ms: match joiner.version {
                0 => session_timeout_ms,
                _ => request.rebalance_timeout_ms,
            },
        };
        Ok(Join {
            joiner,
            member_id: request.member_id.as_str().into(),
            client,
            session_timeout_ms,
            protocol_type: request.protocol_type.as_str().into(),
            protocols,
        })
    }

    /// Such a client is first told its id, so that its retries do not each add a member.
    pub fn needs_id_first(&self) -> bool {
        self.member_id.is_empty() && self.client.instance_id.is_none() && self.joiner.version >= 4
    }

    pub fn new_member_id(&self, cx: &mut Context) -> Name {
        let suffix = format!("-{}", cx.random_uuid());
        let prefix = self.client.instance_id.as_ref().unwrap_or(&self.client.id);
        let end = prefix.floor_char_boundary(MAX_GROUP_STRING_BYTES - suffix.len());
        [&prefix[..end], &suffix].concat().into()
    }
}

impl Joiner {
    pub fn answer(self, cx: &mut Context, response: JoinGroupResponse) {
        cx.reply(self.ticket, Reply::JoinGroup(response));
    }

    pub fn refuse(self, cx: &mut Context, member_id: &str, error: ResponseError) {
        let response = JoinGroupResponse::default()
            .with_error_code(error.code())
            .with_protocol_name((self.version < 7).then(Default::default))
            .with_member_id(text(member_id));
        self.answer(cx, response);
    }
}

/// What a member of either protocol counts against the bound on memory.
pub fn member_bytes(id: &str, client: &Client, protocols: &[Protocol]) -> usize {
    let protocol_bytes = |protocol: &Protocol| {
        2 * size_of::<Protocol>() + protocol.name.len() + protocol.metadata.len()
    };
    MEMBER_OVERHEAD_BYTES
        + id.len()
        + client.instance_id.as_deref().map_or(0, str::len)
        + client.id.len()
        + client.host.len()
        + protocols.iter().map(protocol_bytes).sum::<usize>()
}

pub fn protocol_names(protocols: &[Protocol]) -> impl Iterator<Item = &Name> {
    protocols.iter().map(|protocol| &protocol.name)
}

/// Empty if the member lacks the protocol.
pub fn metadata_for(protocols: &[Protocol], name: Option<&Name>) -> Bytes {
    let protocol = protocols.iter().find(|protocol| Some(&protocol.name) == name);
    protocol.map(|protocol| protocol.metadata.clone()).unwrap_or_default()
}
