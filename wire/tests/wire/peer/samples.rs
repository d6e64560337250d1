//! Seeded messages. A few thousand of them cover every variant, with numbers at their extremes.

use std::time::Duration;

use bytes::Bytes;
use corelog_wire::peer::*;
use corelog_wire::*;
use fastrand::Rng;
use uuid::Uuid;

/// Often zero, which FlatBuffers leaves out of a table.
fn number(rng: &mut Rng) -> u64 {
    [0, 0, 1, u64::MAX, rng.u64(..), rng.u64(..)][rng.usize(..6)]
}

fn list<T>(rng: &mut Rng, item: impl Fn(&mut Rng) -> T) -> Vec<T> {
    (0..rng.usize(..4)).map(|_| item(rng)).collect()
}

fn maybe<T>(rng: &mut Rng, value: impl Fn(&mut Rng) -> T) -> Option<T> {
    rng.bool().then(|| value(rng))
}

fn text(rng: &mut Rng) -> String {
    list(rng, |rng| ["\0", "é", "host:9093", "\n"][rng.usize(..4)]).concat()
}

fn payload(rng: &mut Rng) -> Bytes {
    list(rng, |rng| rng.u64(..).to_le_bytes()).concat().into()
}

fn node(rng: &mut Rng) -> NodeId {
    NodeId(number(rng) as i32)
}

fn directory(rng: &mut Rng) -> DirectoryId {
    DirectoryId(number(rng))
}

fn node_epoch(rng: &mut Rng) -> NodeEpoch {
    NodeEpoch(number(rng) as i64)
}

fn leader_epoch(rng: &mut Rng) -> LeaderEpoch {
    LeaderEpoch(number(rng) as i32)
}

fn offset(rng: &mut Rng) -> Offset {
    Offset(number(rng) as i64)
}

fn topic(rng: &mut Rng) -> TopicId {
    TopicId(Uuid::from_u128(rng.u128(..)))
}

pub fn partition(rng: &mut Rng) -> PartitionId {
    PartitionId { topic: topic(rng), index: number(rng) as i32 }
}

pub fn hello(rng: &mut Rng) -> Hello {
    Hello {
        oldest_version: number(rng) as u16,
        newest_version: number(rng) as u16,
        from: Identity { cluster: maybe(rng, text), node: node(rng), directory: directory(rng) },
        to: node(rng),
        purpose: rng.choice([Purpose::Liveness, Purpose::Control, Purpose::Data]).unwrap(),
    }
}

pub fn control(rng: &mut Rng) -> ControlMessage {
    use ControlMessage::*;
    let [a, b, c] = [(); 3].map(|()| number(rng));
    let (node_epoch, sent) = (node_epoch(rng), Duration::from_nanos(a));
    match rng.u8(..14) {
        0 => Heartbeat(peer::Heartbeat { node_epoch, sent, applied: b, stopping: rng.bool() }),
        1 => Lease { node_epoch, sent, index: b },
        2 => Reply { incarnation: a, number: b, index: c, refused: list(rng, refused) },
        3 => Forward { id: a, request: payload(rng) },
        4 => Forwarded { id: a, response: maybe(rng, payload) },
        5..8 => Request { incarnation: a, number: b, term: c, request: request(rng) },
        _ => Quorum(quorum(rng)),
    }
}

fn request(rng: &mut Rng) -> NodeRequest {
    use NodeRequest::*;
    let node_epoch = node_epoch(rng);
    let partitions = list(rng, partition);
    match rng.u8(..6) {
        0 => Register(Registration {
            node: node(rng),
            directory: directory(rng),
            incarnation: number(rng),
            replaces: rng.bool().then_some(node_epoch),
            client_address: text(rng),
            peer_address: text(rng),
            session: Duration::from_nanos(number(rng)),
            rack: maybe(rng, text),
            lost: partitions,
            formats: FormatRange::new(number(rng) as u32, number(rng) as u32),
        }),
        1 => ChangeInSync { node_epoch, changes: list(rng, change) },
        2 => ReportLoss { node_epoch, partitions },
        3 => {
            Resign { node_epoch, partitions: list(rng, |rng| (partition(rng), leader_epoch(rng))) }
        }
        4 => ConfirmRemoved {
            node_epoch,
            topics: list(rng, topic),
            partitions: list(rng, |rng| (partition(rng), PartitionEpoch(rng.i32(..)))),
        },
        _ => Stop { node_epoch },
    }
}

pub fn change(rng: &mut Rng) -> InSyncChange {
    InSyncChange {
        partition: partition(rng),
        leader_epoch: leader_epoch(rng),
        partition_epoch: PartitionEpoch(number(rng) as i32),
        in_sync: list(rng, |rng| (node(rng), maybe(rng, node_epoch))),
    }
}

fn refused(rng: &mut Rng) -> InSyncRefused {
    use InSyncRefusal::*;
    InSyncRefused {
        change: change(rng),
        reason: rng.choice([Outdated, Ineligible, Invalid]).unwrap(),
    }
}

fn member(rng: &mut Rng) -> Member {
    let role = rng.choice([Role::Voter, Role::Nominee, Role::Learner]).unwrap();
    Member { node: node(rng), directory: directory(rng), address: text(rng), role }
}

fn quorum(rng: &mut Rng) -> QuorumMessage {
    use QuorumMessage::*;
    let ticket = number(rng);
    match rng.u8(..15) {
        0 => Probe { ticket, address: text(rng) },
        1 => Empty { ticket, voters: list(rng, node) },
        2 => {
            let charter = Charter { cluster: text(rng), founders: list(rng, member) };
            Founded { ticket, charter, controller: maybe(rng, member) }
        }
        3 => Join { address: text(rng), listed: rng.bool() },
        4 => Refused { directory: directory(rng), reason: text(rng) },
        _ => Raft { to: directory(rng), term: number(rng), message: raft(rng) },
    }
}

fn entry(rng: &mut Rng) -> Entry {
    let payload =
        if rng.bool() { Payload::Data(payload(rng)) } else { Payload::Members(list(rng, member)) };
    Entry { term: number(rng), payload }
}

fn raft(rng: &mut Rng) -> RaftMessage {
    use RaftMessage::*;
    let [a, b] = [(); 2].map(|()| number(rng));
    let [last, committed] = [(); 2].map(|()| EntryId { index: number(rng), term: number(rng) });
    let kind = rng.choice([VoteKind::PreVote, VoteKind::Election, VoteKind::TakeOver]).unwrap();
    match rng.u8(..12) {
        0 => RequestVote { kind, last, committed },
        1 => Vote { kind, granted: rng.bool(), committed },
        2 => Appended { index: a },
        3 => Rejected { index: a, hint: last },
        4 => Ping { round: a, committed: b },
        5 => Pong { round: a },
        6 => TakeOver,
        7 => SnapshotChunk(peer::SnapshotChunk {
            last,
            members: list(rng, member),
            total_bytes: a,
            position: b,
            data: payload(rng),
        }),
        8 => SnapshotReceived { index: a, bytes: b },
        _ => Append { previous: last, entries: list(rng, entry), committed: a },
    }
}

pub fn data(rng: &mut Rng) -> DataFrame {
    let call = |rng: &mut Rng| Call { id: rng.u64(..), is_answer: rng.bool(), body: "call".into() };
    DataFrame { messages: list(rng, replication), calls: list(rng, call) }
}

pub fn replication(rng: &mut Rng) -> ReplicationMessage {
    use Replication::*;
    let [a, b, c] = [(); 3].map(|()| offset(rng));
    let progress = Progress { synced: a, log_start: b, clean_end: c, credit_bytes: number(rng) };
    let body = match rng.u8(..8) {
        0 => Invite,
        1 => Subscribe { end: offset(rng), last_epoch: maybe(rng, leader_epoch), progress },
        2 => Diverged { epoch: leader_epoch(rng), end: a },
        3 => Ack { received: number(rng), progress },
        4 => Wanted { start: a, end: b },
        5 => Supplied { start: a, end: b, clean_end: c, batches: maybe(rng, batches) },
        _ => Records(peer::Records {
            sequence: number(rng),
            begins_again: rng.bool(),
            marks: Marks { log_start: a, high_watermark: b, compaction_floor: c },
            batches: maybe(rng, batches),
        }),
    };
    let session = Session { node_epoch: node_epoch(rng), number: number(rng) };
    ReplicationMessage { partition: partition(rng), leader_epoch: leader_epoch(rng), session, body }
}

fn batches(rng: &mut Rng) -> Batches {
    Batches { base: offset(rng), end: offset(rng), pieces: vec![payload(rng)] }
}

/// A message with every field set, which makes it the largest in a header.
pub fn records(pieces: Vec<Bytes>) -> ReplicationMessage {
    let batches = Some(Batches { base: Offset(7), end: Offset(9), pieces });
    let records = Records { sequence: 1, begins_again: true, marks: Marks::default(), batches };
    ReplicationMessage {
        leader_epoch: LeaderEpoch(1),
        body: Replication::Records(records),
        ..replication(&mut Rng::with_seed(0))
    }
}
