//! Hands each request to the protocol that its group runs.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{
    HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, LeaveGroupRequest, LeaveGroupResponse,
    SyncGroupRequest, SyncGroupResponse,
};

use super::context::Context;
use super::group::Group;
use super::join::{Join, Joiner};
use super::{Caller, Reply, Request, Ticket, error_code};
use crate::limits::MAX_GROUP_STRING_BYTES;

/// How a request of the classic protocol names its sender.
#[derive(Clone, Copy)]
pub struct Sender<'a> {
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
}

pub fn check_group_id(id: &str) -> Result<(), ResponseError> {
    if (1..=MAX_GROUP_STRING_BYTES).contains(&id.len()) { Ok(()) } else { Err(InvalidGroupId) }
}

pub fn sync_refusal(error: ResponseError) -> Reply {
    Reply::SyncGroup(SyncGroupResponse::default().with_error_code(error.code()))
}

impl Group {
    /// `None` if the reply is left to the protocol, which may hold it back.
    pub fn handle(
        &mut self,
        cx: &mut Context,
        ticket: Ticket,
        caller: &Caller,
        version: i16,
        request: Request,
    ) -> Option<Reply> {
        Some(match request {
            Request::JoinGroup(request) => {
                let joiner = Joiner { ticket, version };
                if let Err(error) = self.join(cx, joiner, caller, &request) {
                    joiner.refuse(cx, &request.member_id, error);
                }
                return None;
            }
            Request::SyncGroup(request) => sync_refusal(self.sync(cx, ticket, &request).err()?),
            Request::Heartbeat(request) => {
                let code = error_code(&self.heartbeat(cx, &request));
                Reply::Heartbeat(HeartbeatResponse::default().with_error_code(code))
            }
            Request::LeaveGroup(request) => Reply::LeaveGroup(self.leave(cx, version, request)),
            Request::ConsumerGroupHeartbeat(request) => {
                let response = self.consumer_heartbeat(cx, caller, version, &request);
                Reply::ConsumerGroupHeartbeat(response)
            }
            Request::OffsetCommit(request) => {
                Reply::OffsetCommit(self.commit_offsets(cx, version, &request))
            }
            Request::OffsetDelete(request) => {
                Reply::OffsetDelete(self.delete_offsets(cx, &request))
            }
            Request::OffsetFetch(request) | Request::StableOffsetFetch(request) => {
                Reply::OffsetFetch(self.fetch_offsets(cx, &request))
            }
            Request::DescribeGroup(id) => Reply::DescribeGroup(self.describe_classic(id, version)),
            Request::ConsumerGroupDescribe(id) => {
                Reply::ConsumerGroupDescribe(self.describe_consumer(cx, id))
            }
            Request::DeleteGroup(id) => Reply::DeleteGroup(self.delete_if_empty(cx, id)),
            Request::ListGroups(_) | Request::Marker(_) | Request::TxnOffsetCommit(..) => {
                unreachable!("the coordinator answers these")
            }
        })
    }

    fn join(
        &mut self,
        cx: &mut Context,
        joiner: Joiner,
        caller: &Caller,
        request: &JoinGroupRequest,
    ) -> Result<(), ResponseError> {
        check_group_id(cx.group_id)?;
        let join = Join::check(cx, joiner, caller, request)?;
        if self.consumer.has_members() {
            if self.consumer.classic_join(cx, join, caller)? {
                self.downgrade_if_all_classic(cx);
            }
            return Ok(());
        }
        if !self.classic.exists() && !join.member_id.is_empty() {
            return Err(UnknownMemberId);
        }
        self.classic.admit(cx, &join)?;
        self.consumer.dissolve(cx);
        self.classic.join(cx, join);
        Ok(())
    }

    fn sync(
        &mut self,
        cx: &mut Context,
        ticket: Ticket,
        request: &SyncGroupRequest,
    ) -> Result<(), ResponseError> {
        check_group_id(cx.group_id)?;
        let instance_id = request.group_instance_id.as_deref();
        let sender = Sender { member_id: &request.member_id, instance_id };
        if self.consumer.exists() {
            let response = self.consumer.classic_sync(cx, sender, request)?;
            cx.reply(ticket, Reply::SyncGroup(response));
            Ok(())
        } else {
            self.classic.sync(cx, ticket, sender, request)
        }
    }

    fn heartbeat(
        &mut self,
        cx: &mut Context,
        request: &HeartbeatRequest,
    ) -> Result<(), ResponseError> {
        check_group_id(cx.group_id)?;
        let instance_id = request.group_instance_id.as_deref();
        let sender = Sender { member_id: &request.member_id, instance_id };
        if self.consumer.exists() {
            self.consumer.classic_heartbeat(cx, sender, request.generation_id)
        } else {
            self.classic.heartbeat(cx, sender, request.generation_id)
        }
    }

    fn leave(
        &mut self,
        cx: &mut Context,
        version: i16,
        request: LeaveGroupRequest,
    ) -> LeaveGroupResponse {
        let response = LeaveGroupResponse::default();
        if let Err(error) = check_group_id(cx.group_id) {
            return response.with_error_code(error.code());
        }
        let senders: Vec<_> = match version {
            ..3 => vec![Sender { member_id: &request.member_id, instance_id: None }],
            _ => (request.members.iter())
                .map(|member| Sender {
                    member_id: &member.member_id,
                    instance_id: member.group_instance_id.as_deref(),
                })
                .collect(),
        };
        let results = if self.consumer.exists() {
            let results = self.consumer.classic_leave(cx, &senders);
            if results.iter().any(Result::is_ok) {
                self.downgrade_if_all_classic(cx);
            }
            results
        } else {
            self.classic.leave(cx, &senders)
        };
        if version < 3 {
            return response.with_error_code(error_code(&results[0]));
        }
        let members = request.members.into_iter().zip(&results).map(|(member, result)| {
            MemberResponse::default()
                .with_member_id(member.member_id)
                .with_group_instance_id(member.group_instance_id)
                .with_error_code(error_code(result))
        });
        response.with_members(members.collect())
    }
}
