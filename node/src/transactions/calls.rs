//! What nodes ask each other about transactions, over their data links. A call or its answer may be
//! lost, and every call may be repeated.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use corelog_coordination::transactions::Enlisted;
use corelog_shard::runtime;
use corelog_wire::batch::Marker;
use corelog_wire::peer::Call;
use corelog_wire::{NodeId, PartitionId};
use futures_lite::FutureExt;
use kafka_protocol::ResponseError::{self, CoordinatorNotAvailable};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tracing::warn;

use super::Enlist;
use super::markers::{self, Places};
use crate::limits::{CALL_CHECK_INTERVAL, CALL_PATIENCE};
use crate::server::Shard;
use crate::server::shards::ShardId;

/// The low bits of a call's id name the shard that waits for it.
const SHARD_BITS: u32 = 16;

#[derive(Serialize, Deserialize)]
enum Question {
    Enlist(Enlist),
    Mark(Marker, Places),
}

#[derive(Serialize, Deserialize)]
enum Answer {
    /// The error is Kafka's code.
    Enlisted(Result<Enlisted, i16>),
    /// The partitions that have it, replicated.
    Marked(Vec<PartitionId>),
}

/// Those that one shard has made.
pub struct Calls {
    /// It begins anywhere, so that an answer to an earlier process fits no call.
    count: Cell<u64>,
    awaited: RefCell<BTreeMap<u64, oneshot::Sender<Answer>>>,
}

impl Default for Calls {
    fn default() -> Calls {
        Calls { count: Cell::new(fastrand::u64(..) >> SHARD_BITS), awaited: RefCell::default() }
    }
}

struct Awaited<'a>(&'a Calls, u64);

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.0.awaited.borrow_mut().remove(&self.1);
    }
}

pub(super) async fn enlist(
    shard: &Shard,
    peer: NodeId,
    enlist: Enlist,
) -> Result<Enlisted, ResponseError> {
    let Some(Answer::Enlisted(verdict)) = call(shard, peer, Question::Enlist(enlist)).await else {
        return Err(CoordinatorNotAvailable);
    };
    verdict.map_err(|code| ResponseError::try_from_code(code).unwrap_or(CoordinatorNotAvailable))
}

/// Returns the partitions that are known to have the marker.
pub(super) async fn mark(
    shard: &Shard,
    peer: NodeId,
    marker: Marker,
    partitions: Places,
) -> Vec<PartitionId> {
    match call(shard, peer, Question::Mark(marker, partitions)).await {
        Some(Answer::Marked(partitions)) => partitions,
        _ => Vec::new(),
    }
}

async fn call(shard: &Shard, peer: NodeId, question: Question) -> Option<Answer> {
    let (calls, (sender, answer)) = (&shard.calls, oneshot::channel());
    let id = calls.count.replace(calls.count.get() + 1) << SHARD_BITS | shard.id.0 as u64;
    calls.awaited.borrow_mut().insert(id, sender);
    let _awaited = Awaited(calls, id);
    send(shard, peer, id, false, &question).then_some(())?;
    let given_up = async {
        let deadline = runtime::uptime() + CALL_PATIENCE;
        loop {
            runtime::sleep(CALL_CHECK_INTERVAL).await;
            if runtime::uptime() >= deadline || !shard.context.image().is_active(peer) {
                return None;
            }
        }
    };
    async { answer.await.ok() }.or(given_up).await
}

fn send(shard: &Shard, peer: NodeId, id: u64, is_answer: bool, body: &impl Serialize) -> bool {
    let body = postcard::to_stdvec(body).expect("its lengths are known").into();
    shard.replicas.send_call(peer, Call { id, is_answer, body })
}

pub fn receive(shard: &Rc<Shard>, peer: NodeId, Call { id, is_answer, body }: Call) {
    let taken = match is_answer {
        true => postcard::from_bytes(&body).map(|answer| hand_over(shard, id, answer)),
        false => postcard::from_bytes(&body)
            .map(|question| runtime::spawn(serve(shard.clone(), peer, id, question))),
    };
    if let Err(error) = taken {
        warn!("a call from node {peer} cannot be read: {error}");
    }
}

fn hand_over(shard: &Rc<Shard>, id: u64, answer: Answer) {
    let caller = ShardId(id as usize % (1 << SHARD_BITS));
    let wake = move |caller: &Rc<Shard>| {
        if let Some(waiter) = caller.calls.awaited.borrow_mut().remove(&id) {
            drop(waiter.send(answer));
        }
    };
    if caller == shard.id {
        wake(shard);
    } else if caller.0 < shard.mailboxes.ids().count() {
        shard.mailboxes.send(caller, wake);
    }
}

async fn serve(shard: Rc<Shard>, peer: NodeId, id: u64, question: Question) {
    let answer = match question {
        Question::Enlist(it) => {
            Answer::Enlisted(it.here(&shard).await.map_err(|error| error.code()))
        }
        Question::Mark(marker, partitions) => {
            Answer::Marked(markers::mark_here(&shard, marker, partitions).await)
        }
    };
    send(&shard, peer, id, true, &answer);
}

#[test]
fn calls_keep_their_encoding() {
    crate::control::encodings::check::<Question>("Question");
    crate::control::encodings::check::<Answer>("Answer");
}
