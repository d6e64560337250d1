//! The partitions that a client fetches, and which of them need a look.
//!
//! A partition that was caught up is not read again until its owner says that it has changed, so
//! idle partitions cost nothing. A session belongs to its connection. A fetch without one uses a
//! session that ends with it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::rc::{self, Rc};
use std::sync::Arc;

use corelog_coordination::limits::MAX_TOPIC_NAME_BYTES;
use corelog_coordination::replica::ReadFrom;
use corelog_shard::Watch;
use corelog_wire::Offset;
use corelog_wire::acl::Operation::{ClusterAction, Read};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use tokio::sync::mpsc;
use uuid::Uuid;

use crate::api::READ_COMMITTED;
use crate::limits::SESSION_PARTITION_BYTES;
use crate::security::{Client, Resource};
use crate::server::Shard;
use crate::server::budget::Charge;
use crate::server::routes::{Route, Routes};

pub(super) const NONE: i32 = 0;
const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;
const FIRST_WITH_ZSTD: i16 = 10;
const FIRST_FROM_FOLLOWERS: i16 = 11;
const FIRST_WITH_TOPIC_IDS: i16 = 13;

/// A partition's place in line. One that returns records goes to the back, so none starves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn(u64);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum TopicKey {
    Name(Arc<str>),
    Id(Uuid),
}

pub(super) struct Slot {
    pub topic: TopicKey,
    pub index: i32,
    pub offset: Offset,
    pub max_bytes: usize,
    pub current_leader_epoch: i32,
    pub last_fetched_epoch: i32,
    /// The log start, last stable offset and high watermark that the client was last told.
    pub reported: Option<(Offset, Offset, Offset)>,
    /// The owner holds it weakly, so replacing it withdraws it.
    watcher: Option<Arc<Watcher>>,
}

pub(super) struct Watcher {
    turn: Turn,
    /// Each watcher sends once, which bounds the channel.
    changes: mpsc::UnboundedSender<Turn>,
}

impl Watch for Watcher {
    fn changed(&self) {
        // The session may just have ended.
        let _ = self.changes.send(self.turn);
    }
}

pub struct Session {
    id: i32,
    next_epoch: i32,
    uses_topic_ids: bool,
    /// Whether the latest request's version says that the client can read zstd.
    pub(super) reads_zstd: bool,
    pub(super) reads_committed: bool,
    is_replica: bool,
    pub(super) read_from: ReadFrom,
    /// The rack in which the client would rather read.
    pub(super) rack: Option<Box<str>>,
    /// Those of the latest request.
    routes: rc::Weak<Routes>,
    slots: BTreeMap<Turn, Slot>,
    turns: HashMap<(TopicKey, i32), Turn>,
    last_turn: Turn,
    due: BTreeSet<Turn>,
    sender: mpsc::UnboundedSender<Turn>,
    changes: mpsc::UnboundedReceiver<Turn>,
    name_bytes: usize,
    /// `None` if the shard's memory for sessions is used up.
    charge: Option<Charge>,
}

impl Session {
    /// The session that `request` opens or continues, with the request's changes applied.
    pub(super) fn for_request(
        shard: &Shard,
        kept: &mut Option<Session>,
        version: i16,
        request: FetchRequest,
    ) -> Result<Session, ResponseError> {
        // A name is hashed and checked for each of its partitions.
        let forgotten = request.forgotten_topics_data.iter().map(|it| &it.topic);
        if request
            .topics
            .iter()
            .map(|it| &it.topic)
            .chain(forgotten)
            .any(|name| name.len() > MAX_TOPIC_NAME_BYTES)
        {
            return Err(ResponseError::InvalidRequest);
        }
        let uses_topic_ids = version >= FIRST_WITH_TOPIC_IDS;
        let is_named = |session: &mut Session| session.id == request.session_id;
        let is_full = matches!(request.session_epoch, OPENING_EPOCH | CLOSING_EPOCH);
        let mut session = if is_full {
            let opens = request.session_epoch == OPENING_EPOCH;
            kept.take_if(|session| opens || is_named(session));
            Session::new(if opens { fastrand::i32(1..) } else { NONE }, uses_topic_ids)
        } else {
            match kept.as_ref().filter(|session| session.id == request.session_id) {
                None => Err(ResponseError::FetchSessionIdNotFound),
                Some(session) if session.next_epoch != request.session_epoch => {
                    Err(ResponseError::InvalidFetchSessionEpoch)
                }
                Some(session) if session.uses_topic_ids != uses_topic_ids => {
                    Err(ResponseError::FetchSessionTopicIdError)
                }
                Some(_) => Ok(()),
            }?;
            kept.take().expect("just seen")
        };
        session.next_epoch = session.next_epoch.checked_add(1).unwrap_or(1);
        session.reads_zstd = version >= FIRST_WITH_ZSTD;
        session.reads_committed = request.isolation_level == READ_COMMITTED;
        // No node copies by Fetch, so a client that says it is one reads like any old consumer.
        session.is_replica = request.replica_id.0.max(request.replica_state.replica_id.0) >= 0;
        let may_follow = version >= FIRST_FROM_FOLLOWERS && !session.is_replica;
        session.read_from = if may_follow { ReadFrom::AnyInSync } else { ReadFrom::Leader };
        session.rack =
            (may_follow && !request.rack_id.is_empty()).then(|| request.rack_id.as_str().into());
        session.doubt_if_need_be(shard);
        session.apply(request);

        session.charge = None;
        let bytes = session.slots.len() * SESSION_PARTITION_BYTES
            + session.name_bytes
            + session.rack.as_deref().map_or(0, str::len);
        if bytes <= shard.sessions.free_bytes() {
            session.charge = Some(shard.sessions.charge(bytes));
        } else if is_full {
            session.id = NONE;
        } else {
            return Err(ResponseError::FetchSessionIdNotFound);
        }
        Ok(session)
    }

    fn new(id: i32, uses_topic_ids: bool) -> Session {
        let (sender, changes) = mpsc::unbounded_channel();
        let (slots, turns, due, name_bytes, charge) = Default::default();
        let (next_epoch, last_turn) = (OPENING_EPOCH, Turn(0));
        Session {
            id,
            next_epoch,
            uses_topic_ids,
            reads_zstd: true,
            reads_committed: false,
            is_replica: false,
            read_from: ReadFrom::Leader,
            rack: None,
            routes: rc::Weak::new(),
            slots,
            turns,
            last_turn,
            due,
            sender,
            changes,
            name_bytes,
            charge,
        }
    }

    /// An idle partition does not tell of a lease that ran out or of a follower that fell out of
    /// sync, and its client would wait for records that go elsewhere.
    fn doubt_if_need_be(&mut self, shard: &Shard) {
        let routes = shard.routes();
        if self.routes.as_ptr() != Rc::as_ptr(&routes) {
            self.routes = Rc::downgrade(&routes);
        } else if shard.context.lease.is_held() {
            return;
        }
        self.due.extend(self.slots.keys());
    }

    fn apply(&mut self, request: FetchRequest) {
        for topic in request.topics {
            let key = self.key(&topic.topic, topic.topic_id);
            for asked in topic.partitions {
                let known = self.turns.get(&(key.clone(), asked.partition)).copied();
                let slot = Slot {
                    topic: key.clone(),
                    index: asked.partition,
                    offset: Offset(asked.fetch_offset),
                    max_bytes: asked.partition_max_bytes.max(0) as usize,
                    current_leader_epoch: asked.current_leader_epoch,
                    last_fetched_epoch: asked.last_fetched_epoch,
                    reported: known.and_then(|turn| self.slots[&turn].reported),
                    watcher: None,
                };
                if let Some(turn) = known {
                    self.slots.insert(turn, slot);
                    self.due.insert(turn);
                } else {
                    self.name_bytes += topic.topic.len();
                    self.push(slot);
                }
            }
        }
        for topic in request.forgotten_topics_data {
            let key = self.key(&topic.topic, topic.topic_id);
            for index in topic.partitions {
                if let Some(turn) = self.turns.remove(&(key.clone(), index)) {
                    self.name_bytes -= topic.topic.len();
                    self.slots.remove(&turn);
                }
            }
        }
    }

    fn key(&self, name: &str, id: Uuid) -> TopicKey {
        if self.uses_topic_ids { TopicKey::Id(id) } else { TopicKey::Name(name.into()) }
    }

    fn push(&mut self, slot: Slot) {
        self.last_turn.0 += 1;
        self.turns.insert((slot.topic.clone(), slot.index), self.last_turn);
        self.slots.insert(self.last_turn, slot);
        self.due.insert(self.last_turn);
    }

    /// Each look checks the right, and a change to the ACLs makes every partition due.
    pub(super) fn route<'a>(
        &self,
        client: &Client,
        routes: &'a Routes,
        topic: &TopicKey,
    ) -> Result<&'a Route, ResponseError> {
        if self.is_replica {
            let denied = |_| ResponseError::TopicAuthorizationFailed;
            client.check(ClusterAction, Resource::Cluster).map_err(denied)?;
        }
        match topic {
            TopicKey::Name(name) if self.is_replica => routes.by_name(name),
            TopicKey::Id(id) if self.is_replica => routes.by_id(*id),
            TopicKey::Name(name) => client.route(Read, routes, name),
            TopicKey::Id(id) => client.route_by_id(Read, routes, *id),
        }
    }

    pub(super) fn id(&self) -> i32 {
        self.id
    }

    pub(super) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub(super) fn may_wait(&self) -> bool {
        self.charge.is_some()
    }

    pub(super) fn slot(&self, turn: Turn) -> &Slot {
        &self.slots[&turn]
    }

    pub(super) fn slot_mut(&mut self, turn: Turn) -> &mut Slot {
        self.slots.get_mut(&turn).expect("only the turns of slots are given out")
    }

    /// The partitions that need a look, in their order.
    pub(super) fn take_due(&mut self) -> Vec<Turn> {
        while let Ok(turn) = self.changes.try_recv() {
            self.due.insert(turn);
        }
        mem::take(&mut self.due).into_iter().filter(|turn| self.slots.contains_key(turn)).collect()
    }

    /// Waits until a partition needs a look.
    pub(super) async fn changed(&mut self) {
        let turn = self.changes.recv().await.expect("the session holds a sender");
        self.due.insert(turn);
    }

    /// A new watcher for the partition, in place of its last.
    pub(super) fn watcher(&mut self, turn: Turn) -> &Arc<Watcher> {
        let watcher = Arc::new(Watcher { turn, changes: self.sender.clone() });
        self.slot_mut(turn).watcher.insert(watcher)
    }

    /// Has the next fetch look at the partition again.
    pub(super) fn keep_due(&mut self, turn: Turn) {
        self.due.insert(turn);
    }

    pub(super) fn send_to_back(&mut self, turn: Turn) {
        let slot = self.slots.remove(&turn).expect("only the turns of slots are given out");
        self.push(Slot { watcher: None, ..slot });
    }
}
