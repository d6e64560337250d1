//! Every message, beside its type in wire/schemas.

use bytes::Bytes;
use flatbuffers::WIPOffset;
use uuid::Uuid;

use super::mapping::Argument;
use super::{Read, Reader, Result, Write, Writer};
use crate::limits::MAX_DATA_MESSAGES;
use crate::peer::frame::bound;
use crate::peer::{self, Batches, DataFrame, PeerError, generated as fb};
use crate::{NodeEpoch, NodeId, PartitionId, TopicId, formats, ids};

enums! {
    Purpose { Liveness, Control, Data };
    Role { Voter, Nominee, Learner };
    VoteKind { PreVote, Election, TakeOver };
    InSyncRefusal { Outdated, Ineligible, Invalid };
}

structs! {
    formats::FormatRange { oldest, newest };
    ids::PartitionId { topic, index };
    peer::EntryId { index, term };
    peer::Session { node_epoch, number };
    peer::Progress { synced, log_start, clean_end, credit_bytes };
    peer::Marks { log_start, high_watermark, compaction_floor };
}

tables! {
    Hello, HelloArgs { oldest_version, newest_version, from, to, purpose };
    Identity, IdentityArgs { cluster, node, directory };

    Heartbeat, HeartbeatArgs { node_epoch, sent, applied, stopping };
    Registration, RegistrationArgs {
        node, directory, incarnation, replaces, client_address, peer_address, rack, lost, session,
        formats
    };
    InSyncChange, InSyncChangeArgs { partition, leader_epoch, partition_epoch, in_sync };
    InSyncRefused, InSyncRefusedArgs { change, reason };

    Charter, CharterArgs { cluster, founders };
    Member, MemberArgs { node, directory, address, role };
    Entry, EntryArgs { term, payload };
    SnapshotChunk, SnapshotChunkArgs { last, members, total_bytes, position, data };

    ReplicationMessage, ReplicationMessageArgs { partition, leader_epoch, session, body };
    Call, CallArgs { id, is_answer, body };
    Records, RecordsArgs { sequence, begins_again, marks, batches };
}

union! {
    ControlMessage, ControlMessageArgs, ControlVariant;
    fields {
        Lease, LeaseArgs, variant_as_lease { node_epoch, sent, index };
        Request, RequestArgs, variant_as_request { incarnation, number, term, request };
        Reply, ReplyArgs, variant_as_reply { incarnation, number, index, refused };
        Forward, ForwardArgs, variant_as_forward { id, request };
        Forwarded, ForwardedArgs, variant_as_forwarded { id, response };
    }
    wrappers {
        Quorum, variant_as_quorum;
        Heartbeat, variant_as_heartbeat;
    }
}

union! {
    NodeRequest, NodeRequestArgs, RequestVariant;
    fields {
        ChangeInSync, ChangeInSyncArgs, variant_as_change_in_sync { node_epoch, changes };
        ReportLoss, ReportLossArgs, variant_as_report_loss { node_epoch, partitions };
        Resign, ResignArgs, variant_as_resign { node_epoch, partitions };
        ConfirmRemoved, ConfirmRemovedArgs, variant_as_confirm_removed {
            node_epoch, topics, partitions
        };
        Stop, StopArgs, variant_as_stop { node_epoch };
    }
    wrappers {
        Register, variant_as_register;
    }
}

union! {
    QuorumMessage, QuorumMessageArgs, QuorumVariant;
    fields {
        Probe, ProbeArgs, variant_as_probe { ticket, address };
        Empty, EmptyArgs, variant_as_empty { ticket, voters };
        Founded, FoundedArgs, variant_as_founded { ticket, charter, controller };
        Join, JoinArgs, variant_as_join { address, listed };
        Refused, RefusedArgs, variant_as_refused { directory, reason };
        Raft, RaftArgs, variant_as_raft { to, term, message };
    }
    wrappers {}
}

union! {
    RaftMessage, RaftMessageArgs, RaftVariant;
    fields {
        RequestVote, RequestVoteArgs, variant_as_request_vote { kind, last, committed };
        Vote, VoteArgs, variant_as_vote { kind, granted, committed };
        Append, AppendArgs, variant_as_append { previous, entries, committed };
        Appended, AppendedArgs, variant_as_appended { index };
        Rejected, RejectedArgs, variant_as_rejected { index, hint };
        Ping, PingArgs, variant_as_ping { round, committed };
        Pong, PongArgs, variant_as_pong { round };
        TakeOver, TakeOverArgs, variant_as_take_over {};
        SnapshotReceived, SnapshotReceivedArgs, variant_as_snapshot_received { index, bytes };
    }
    wrappers {
        SnapshotChunk, variant_as_snapshot_chunk;
    }
}

union! {
    Payload, PayloadArgs, PayloadVariant;
    fields {
        Data, DataArgs, variant_as_data { data = 0 };
        Members, MembersArgs, variant_as_members { members = 0 };
    }
    wrappers {}
}

union! {
    Replication, ReplicationArgs, ReplicationVariant;
    fields {
        Invite, InviteArgs, variant_as_invite {};
        Subscribe, SubscribeArgs, variant_as_subscribe { end, last_epoch, progress };
        Diverged, DivergedArgs, variant_as_diverged { epoch, end };
        Ack, AckArgs, variant_as_ack { received, progress };
        Wanted, WantedArgs, variant_as_wanted { start, end };
        Supplied, SuppliedArgs, variant_as_supplied { start, end, clean_end, batches };
    }
    wrappers {
        Records, variant_as_records;
    }
}

impl Write for DataFrame {
    type Written = WIPOffset<fb::DataFrame<'static>>;

    fn write(&self, writer: &mut Writer) -> Result<Self::Written> {
        let DataFrame { messages, calls } = self;
        bound("messages", messages.len() + calls.len(), MAX_DATA_MESSAGES)?;
        Ok(create!(writer, DataFrame, DataFrameArgs { messages, calls }))
    }
}

impl Read<fb::DataFrame<'_>> for DataFrame {
    fn read(table: fb::DataFrame, reader: &mut Reader) -> Result<Self> {
        bound("messages", table.messages().len() + table.calls().len(), MAX_DATA_MESSAGES)?;
        let messages = Read::read(table.messages(), reader)?;
        Ok(DataFrame { messages, calls: Read::read(table.calls(), reader)? })
    }
}

impl Write for Batches {
    type Written = WIPOffset<fb::Batches<'static>>;

    fn write(&self, writer: &mut Writer) -> Result<Self::Written> {
        let Batches { base, end, pieces } = self;
        let args = fb::BatchesArgs { base: base.0, end: end.0, bytes: writer.payload(pieces)? };
        Ok(fb::Batches::create(&mut writer.builder, &args))
    }
}

/// However they were cut when sent, batches arrive in one piece.
impl Read<fb::Batches<'_>> for Batches {
    fn read(table: fb::Batches, reader: &mut Reader) -> Result<Self> {
        Ok(Batches {
            base: Read::read(table.base(), reader)?,
            end: Read::read(table.end(), reader)?,
            pieces: vec![Bytes::read(table.bytes(), reader)?],
        })
    }
}

impl Write for TopicId {
    type Written = fb::TopicId;

    fn write(&self, _: &mut Writer) -> Result<fb::TopicId> {
        let (high, low) = self.0.as_u64_pair();
        Ok(fb::TopicId::new(high, low))
    }
}

impl Read<&fb::TopicId> for TopicId {
    fn read(id: &fb::TopicId, _: &mut Reader) -> Result<Self> {
        Ok(TopicId(Uuid::from_u64_pair(id.high(), id.low())))
    }
}

impl<Epoch: Write<Written = i32>> Write for (PartitionId, Epoch) {
    type Written = fb::PartitionInEpoch;

    fn write(&self, writer: &mut Writer) -> Result<fb::PartitionInEpoch> {
        Ok(fb::PartitionInEpoch::new(&self.0.write(writer)?, self.1.write(writer)?))
    }
}

impl<Epoch: Read<i32>> Read<&fb::PartitionInEpoch> for (PartitionId, Epoch) {
    fn read(pair: &fb::PartitionInEpoch, reader: &mut Reader) -> Result<Self> {
        Ok((Read::read(pair.partition(), reader)?, Read::read(pair.epoch(), reader)?))
    }
}

impl Write for (NodeId, Option<NodeEpoch>) {
    type Written = WIPOffset<fb::InSyncMember<'static>>;

    fn write(&self, writer: &mut Writer) -> Result<Self::Written> {
        let (node, joins_in) = self;
        Ok(create!(writer, InSyncMember, InSyncMemberArgs { node, joins_in }))
    }
}

impl Read<fb::InSyncMember<'_>> for (NodeId, Option<NodeEpoch>) {
    fn read(table: fb::InSyncMember, _: &mut Reader) -> Result<Self> {
        Ok((NodeId(table.node()), table.joins_in().map(NodeEpoch)))
    }
}
