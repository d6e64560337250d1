//! One look at a fetch's partitions: every owner reads its share at once, and the results are then
//! cut to the fetch's limit in the order of the request.

use std::iter;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use corelog_coordination::replica::ReadFrom;
use corelog_coordination::transactions::Aborted;
use corelog_shard::runtime::{self, Pipe, SpliceFile};
use corelog_shard::{Bounds, Oversize, Read, ReadError, Source, Transfer};
use corelog_wire::batch::BatchHeader;
use corelog_wire::compression::Compression;
use corelog_wire::{LeaderEpoch, NodeId, Offset, PartitionId};
use kafka_protocol::ResponseError;

use super::nearby;
use super::session::{Session, Turn, Watcher};
use crate::api::offset_for_leader_epoch::end_of_epoch;
use crate::api::{believed_epoch, read_error_code};
use crate::limits::{FETCH_SHARE_BYTES, NEARLY_FULL_FETCH_BYTES};
use crate::security::Client;
use crate::server::Shard;
use crate::server::shards::{ByOwner, ShardId};

pub enum Start {
    /// At the client's offset.
    Asked,
    /// After the records that this fetch has counted already.
    After(Offset),
}

pub enum Outcome {
    Records {
        partition: PartitionId,
        bounds: Bounds,
        memory: Vec<Bytes>,
        source: Source,
        file: Option<Arc<SpliceFile>>,
        next: Offset,
        /// The client may have the records below this.
        ceiling: Offset,
        aborted: Vec<Aborted>,
    },
    /// The client has records of this epoch beyond its end here.
    Diverged {
        bounds: Bounds,
        epoch: LeaderEpoch,
        end: Offset,
    },
    /// The client is to read from this follower, which is in its rack.
    Elsewhere {
        bounds: Bounds,
        follower: NodeId,
    },
    Failed(ResponseError),
}

impl Outcome {
    pub fn bytes(&self) -> usize {
        let Outcome::Records { memory, file, .. } = self else { return 0 };
        memory.iter().map(Bytes::len).sum::<usize>() + file.as_ref().map_or(0, |file| file.len)
    }

    /// Whether all was read, so that the owner will tell of anything new.
    pub fn is_caught_up(&self) -> bool {
        matches!(self, Outcome::Records { next, ceiling, .. } if next >= ceiling)
    }

    fn has_more(&self) -> bool {
        matches!(self, Outcome::Records { .. }) && !self.is_caught_up()
    }

    pub fn let_go(&mut self) {
        if let Outcome::Records { memory, file, .. } = self {
            (*memory, *file) = (Vec::new(), None);
        }
    }

    /// Keeps the leading batches that fit `max_bytes`. They were read from `start`.
    fn cut(&mut self, start: Offset, mut max_bytes: usize) {
        let Outcome::Records { memory, file, next, .. } = self else { return };
        (*file, *next) = (None, start);
        for (count, slice) in memory.iter_mut().enumerate() {
            let mut kept = 0;
            while let Ok(header) = BatchHeader::parse(&slice[kept..])
                && header.size_bytes <= max_bytes
            {
                (kept, max_bytes, *next) =
                    (kept + header.size_bytes, max_bytes - header.size_bytes, header.end_offset());
            }
            if kept < slice.len() {
                slice.truncate(kept);
                memory.truncate(count + usize::from(kept > 0));
                return;
            }
        }
    }
}

struct Look {
    owner: ShardId,
    partition: PartitionId,
    believed: Option<LeaderEpoch>,
    /// The followers that the client may be sent to.
    nearby: Vec<NodeId>,
    offset: Offset,
    max_bytes: usize,
    last_fetched_epoch: LeaderEpoch,
    reads_committed: bool,
    watcher: Weak<Watcher>,
}

/// Returns an outcome for each of `starts`, and the pipe for those that are files.
pub async fn read(
    shard: &Rc<Shard>,
    client: &Client,
    session: &mut Session,
    starts: Vec<(Turn, Start)>,
    max_bytes: usize,
) -> (Vec<(Turn, Outcome)>, Option<Pipe>) {
    let (routes, mut looks, read_from) = (shard.routes(), ByOwner::default(), session.read_from);
    let (mut outcomes, mut asked) =
        (Vec::with_capacity(starts.len()), Vec::with_capacity(starts.len()));
    let (mut wanted_bytes, mut max_batch_bytes) = (0, 0);
    for (place, (turn, start)) in starts.into_iter().enumerate() {
        let watcher = Arc::downgrade(session.watcher(turn));
        let slot = session.slot(turn);
        let (offset, last_fetched_epoch) = match start {
            Start::Asked => (slot.offset, LeaderEpoch(slot.last_fetched_epoch)),
            Start::After(counted) => (counted, LeaderEpoch(-1)),
        };
        let look = session.route(client, &routes, &slot.topic).and_then(|route| {
            let target = route.target(slot.index)?;
            let codec = route.settings.encoding.map(|encoding| encoding.codec);
            if codec == Some(Compression::Zstd) && !session.reads_zstd {
                return Err(ResponseError::UnsupportedCompressionType);
            }
            let nearby = session
                .rack
                .as_deref()
                .map_or(Vec::new(), |rack| nearby::followers(&routes.image, target.id, rack));
            let believed = believed_epoch(slot.current_leader_epoch.max(-1));
            let (partition, max_bytes) = (target.id, slot.max_bytes);
            let look = Look {
                owner: target.owner,
                partition,
                believed,
                nearby,
                offset,
                max_bytes,
                last_fetched_epoch,
                reads_committed: session.reads_committed,
                watcher,
            };
            wanted_bytes += max_bytes;
            max_batch_bytes = max_batch_bytes.max(route.settings.max_message_bytes);
            looks.push(target.owner, place, look);
            Ok(())
        });
        outcomes
            .push((turn, Outcome::Failed(look.err().unwrap_or(ResponseError::UnknownServerError))));
        asked.push((offset, slot.max_bytes));
    }
    let (mut max_bytes, mut pipe) = (max_bytes, None);
    // A fetch at the tail must not wait for a turn behind those that read from disk.
    let mut found = read_shares(shard, looks, max_bytes, None, read_from).await;
    if found.iter().any(|(_, (_, outcome))| outcome.is_none()) {
        let mut looks = ByOwner::default();
        found.into_iter().for_each(|(place, (look, _))| looks.push(look.owner, place, look));
        let turn = shard.reads.take(max_bytes.min(wanted_bytes), max_batch_bytes).await;
        max_bytes = turn.max_bytes;
        let may_splice = shard.context.settings.fetch_splice && client.gate.tls.is_none();
        pipe = may_splice.then(|| shard.pipes.lend()).flatten();
        let transfer = if pipe.is_some() { Transfer::Splice } else { Transfer::Checked };
        found = read_shares(shard, looks, max_bytes, Some(transfer), read_from).await;
    }
    for (place, (_, outcome)) in found {
        outcomes[place].1 = outcome.expect("it was allowed the disk");
    }

    let mut taken = 0;
    for ((_, outcome), (start, partition_max_bytes)) in outcomes.iter_mut().zip(asked) {
        let room = partition_max_bytes.min(max_bytes.saturating_sub(taken));
        if taken > 0 && outcome.bytes() > room {
            outcome.cut(start, room);
        }
        taken += outcome.bytes();
    }
    let has_files = outcomes
        .iter()
        .any(|(_, outcome)| matches!(outcome, Outcome::Records { file: Some(_), .. }));
    (outcomes, pipe.filter(|_| has_files))
}

/// Without a `transfer`, an owner gives no outcomes from the first partition that needs the disk.
async fn read_shares(
    shard: &Rc<Shard>,
    looks: ByOwner<Look>,
    max_bytes: usize,
    transfer: Option<Transfer>,
    read_from: ReadFrom,
) -> Vec<(usize, (Look, Option<Outcome>))> {
    // What does not fit has been read for nothing, so many owners do not each get the whole limit.
    let share = max_bytes.min((2 * max_bytes / looks.owners().max(1)).max(FETCH_SHARE_BYTES));
    let read = move |owner, looks: Vec<Look>| async move {
        let outcomes = read_share(owner, &looks, share, transfer, read_from).await;
        let outcomes = outcomes.into_iter().map(Some).chain(iter::repeat_with(|| None));
        looks.into_iter().zip(outcomes).collect::<Vec<_>>()
    };
    looks.call(shard, read).await.collect()
}

async fn read_share(
    owner: Rc<Shard>,
    looks: &[Look],
    max_bytes: usize,
    transfer: Option<Transfer>,
    read_from: ReadFrom,
) -> Vec<Outcome> {
    let (mut outcomes, mut taken, mut is_full) = (Vec::with_capacity(looks.len()), 0, false);
    for look in looks {
        if transfer.is_none() && owner.store.is_on_disk(look.partition, look.offset) {
            break;
        }
        let room = if is_full { 0 } else { max_bytes.saturating_sub(taken) };
        let read = Read {
            partition: look.partition,
            offset: look.offset,
            max_bytes: look.max_bytes.min(room),
            // A batch that is larger than the limits must not block its consumer.
            oversize: if taken == 0 { Oversize::Allow } else { Oversize::Refuse },
            transfer: transfer.unwrap_or(Transfer::Checked),
        };
        let outcome = match check(&owner, look, read_from) {
            Ok(None) => read_one(&owner, look, read).await.map_err(read_error_code),
            Ok(Some(outcome)) => Ok(outcome),
            Err(error) => Err(error),
        };
        let outcome = outcome.unwrap_or_else(Outcome::Failed);
        // Every further partition would read from disk, to find that it does not fit either.
        is_full |= taken >= NEARLY_FULL_FETCH_BYTES && read.max_bytes == room && outcome.has_more();
        taken += outcome.bytes();
        outcomes.push(outcome);
        runtime::yield_if_needed().await;
    }
    outcomes
}

/// Returns the outcome, unless it takes a read.
fn check(
    owner: &Shard,
    look: &Look,
    read_from: ReadFrom,
) -> Result<Option<Outcome>, ResponseError> {
    let Look { partition, believed, offset, last_fetched_epoch, .. } = *look;
    let bounds = || owner.store.bounds(partition).map_err(read_error_code);
    if last_fetched_epoch.0 >= 0 {
        let (end, bounds) =
            (end_of_epoch(owner, partition, believed, last_fetched_epoch)?, bounds()?);
        let (epoch, end) =
            end.filter(|_| offset >= bounds.log_start).ok_or(ResponseError::OffsetOutOfRange)?;
        if epoch < last_fetched_epoch || end < offset {
            return Ok(Some(Outcome::Diverged { bounds, epoch, end }));
        }
    }
    match owner.replicas.check_fetch(partition, believed, read_from, offset) {
        // As in Kafka, a follower that has the records waits to hear that they are committed.
        Err(ResponseError::OffsetNotAvailable) if offset <= bounds()?.log_end => {}
        checked => checked?,
    }
    match nearby::choose(owner, partition, &look.nearby, offset) {
        Some(follower) => Ok(Some(Outcome::Elsewhere { bounds: bounds()?, follower })),
        None => Ok(None),
    }
}

async fn read_one(owner: &Shard, look: &Look, mut read: Read) -> Result<Outcome, ReadError> {
    let store = &owner.store;
    loop {
        let (records, aborted) = match look.reads_committed {
            true => store.read_stable(read).await?,
            false => (store.read(read).await?, Vec::new()),
        };
        let file = match records.file {
            Some(range) => Some(owner.splice_files.open(range).await),
            None => None,
        };
        if let Some(None) = file {
            read.transfer = Transfer::Checked;
            continue;
        }
        let (bounds, memory, next) = (records.bounds, records.memory, records.next);
        // The last stable offset moves only with the high watermark or the log start.
        if next >= records.ceiling {
            store.watch(read.partition, bounds.high_watermark, look.watcher.clone());
        }
        return Ok(Outcome::Records {
            partition: read.partition,
            bounds,
            memory,
            source: records.source,
            file: file.flatten(),
            next,
            ceiling: records.ceiling,
            aborted,
        });
    }
}
