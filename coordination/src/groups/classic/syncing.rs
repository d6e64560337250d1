//! The second half of a rebalance: storing the leader's assignment, and handing it out.

use std::collections::BTreeMap;

use bytes::Bytes;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::{ClassicGroup, Phase, generation_bytes};
use crate::groups::context::Context;
use crate::groups::join::metadata_for;
use crate::groups::record::{Generation, GenerationMember};
use crate::groups::routing::{Sender, sync_refusal};
use crate::groups::{Name, Reply, Ticket, text};

impl ClassicGroup {
    /// After an error the reply is left to the caller.
    pub fn sync(
        &mut self,
        cx: &mut Context,
        ticket: Ticket,
        sender: Sender,
        request: &SyncGroupRequest,
    ) -> Result<(), ResponseError> {
        let id = self.identify_in(sender, request.generation_id)?;
        if request.protocol_type.as_deref().is_some_and(|name| name != self.protocol_type())
            || (request.protocol_name.as_deref())
                .is_some_and(|name| Some(name) != self.protocol.as_deref())
        {
            return Err(InconsistentGroupProtocol);
        }
        if self.is_joining() {
            return Err(RebalanceInProgress);
        }
        if self.phase == Phase::Syncing && self.is_leader(&id) {
            self.store_assignment(cx, request)?;
        }
        let member = self.members.get_mut(&id).expect("just identified");
        member.owes_sync = false;
        if self.phase == Phase::Stable {
            self.answer_sync(cx, ticket, &id);
        } else if let Some(superseded) = member.syncer.replace(ticket) {
            cx.reply(superseded, sync_refusal(RebalanceInProgress));
        }
        Ok(())
    }

    fn store_assignment(
        &mut self,
        cx: &mut Context,
        request: &SyncGroupRequest,
    ) -> Result<(), ResponseError> {
        let assignments: BTreeMap<&str, &Bytes> = (request.assignments.iter())
            .map(|entry| (entry.member_id.as_str(), &entry.assignment))
            .collect();
        let generation = self.next_generation(cx.now_ms, |id| {
            assignments.get(id).map(|bytes| Bytes::copy_from_slice(bytes)).unwrap_or_default()
        });
        if !cx.has_room(self.stored_bytes, generation_bytes(&generation)) {
            self.rebalance(cx);
            return Err(GroupMaxSizeReached);
        }
        self.write(cx, Some(generation));
        self.phase = Phase::Stable;
        let syncers: Vec<_> = (self.members.iter_mut())
            .filter_map(|(id, member)| Some((member.syncer.take()?, id.clone())))
            .collect();
        for (ticket, id) in syncers {
            self.answer_sync(cx, ticket, &id);
        }
        Ok(())
    }

    pub(super) fn next_generation(
        &self,
        now_ms: i64,
        assignment: impl Fn(&str) -> Bytes,
    ) -> Generation {
        let members = self.members.iter().map(|(id, member)| {
            let member = GenerationMember {
                client: member.client.clone(),
                session_timeout_ms: member.session_timeout_ms,
                subscription: metadata_for(&member.protocols, self.protocol.as_ref()),
                assignment: assignment(id),
            };
            (id.clone(), member)
        });
        Generation {
            protocol_type: self.protocol_type.clone(),
            id: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            since_ms: now_ms,
            members: members.collect(),
        }
    }

    fn answer_sync(&self, cx: &mut Context, ticket: Ticket, id: &Name) {
        self.renew_session(cx, id);
        let response = SyncGroupResponse::default()
            .with_protocol_type(Some(text(&self.protocol_type)))
            .with_protocol_name(self.protocol.as_deref().map(text))
            .with_assignment(self.assignment(id));
        cx.reply(ticket, Reply::SyncGroup(response));
    }
}
