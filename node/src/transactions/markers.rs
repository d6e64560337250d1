//! Gets a transaction's marker into its partitions, on this node and on others.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use corelog_coordination::groups;
use corelog_coordination::metadata::OFFSETS_TOPIC;
use corelog_coordination::transactions::{Coordinator, Markers, Request};
use corelog_shard::{Ack, Append, AppendRules, Headroom, Placement, runtime};
use corelog_wire::batch::Marker;
use corelog_wire::{LeaderEpoch, PartitionId};
use futures_util::future::{join, join_all};
use kafka_protocol::ResponseError;
use tokio::sync::oneshot;

use super::calls;
use crate::api::produce::append_error_code;
use crate::coordinators::{self, Queue};
use crate::groups::Question;
use crate::limits::MARKER_BACKOFF;
use crate::server::Shard;
use crate::server::shards::ByOwner;

/// With the leader epoch that a marker is meant for. A later leader may have copied a log from which
/// the marker had expired, and would take a late one for the end of the next transaction.
pub type Places = Vec<(PartitionId, LeaderEpoch)>;

/// Goes on until all have it, or until the coordinator that asked is gone.
pub(super) async fn deliver(
    shard: Rc<Shard>,
    (queue, life): (Rc<Queue<Coordinator>>, u64),
    Markers { id, marker, partitions }: Markers,
) {
    let (shard, mut left, mut pause) = (&shard, BTreeSet::from_iter(partitions), MARKER_BACKOFF.0);
    while queue.life() == life {
        let (image, mut by_leader) = (shard.context.image(), BTreeMap::<_, Vec<_>>::new());
        left.retain(|&id| {
            let Some(partition) = image.partition(id) else { return false };
            partition.leader.into_iter().for_each(|node| {
                by_leader.entry(node).or_default().push((id, partition.leader_epoch))
            });
            true
        });
        let rounds = by_leader.into_iter().map(|(node, partitions)| async move {
            match node == shard.context.settings.node_id {
                true => mark_here(shard, marker, partitions).await,
                false => calls::mark(shard, node, marker, partitions).await,
            }
        });
        join_all(rounds).await.iter().flatten().for_each(|id| _ = left.remove(id));
        if left.is_empty() {
            // If it is refused, the next load sends the markers again.
            return drop(super::ask(shard, &id.clone(), Request::Marked(id, marker)).await);
        }
        runtime::sleep(pause).await;
        pause = MARKER_BACKOFF.1.min(2 * pause);
    }
}

/// Returns the partitions that have it.
pub(super) async fn mark_here(
    shard: &Rc<Shard>,
    marker: Marker,
    partitions: Places,
) -> Vec<PartitionId> {
    let results = write_here(shard, marker, &partitions).await;
    partitions
        .into_iter()
        .zip(results)
        .filter_map(|((id, _), result)| result.ok().map(|()| id))
        .collect()
}

/// For partitions that this node leads. Each result comes once the marker is replicated.
pub async fn write_here(
    shard: &Rc<Shard>,
    marker: Marker,
    partitions: &Places,
) -> Vec<Result<(), ResponseError>> {
    let (routes, batch) = (shard.routes(), marker.to_batch(runtime::now_ms()));
    let (mut results, mut appends, mut asked) = (Vec::new(), ByOwner::default(), Vec::new());
    for (place, &(id, leader_epoch)) in partitions.iter().enumerate() {
        results.push(routes.by_id(id.topic.0).and_then(|route| {
            let target = route.target(id.index)?;
            if route.topic.name == OFFSETS_TOPIC {
                let question = Question::new(0, groups::Request::Marker(marker));
                let outcome = coordinators::ask::<groups::Coordinator>(shard, Ok(target), question);
                asked.push(async move { (place, outcome.await.map(drop)) });
            } else if route.is_internal {
                return Err(ResponseError::InvalidTopicException);
            } else {
                let append = Append {
                    partition: target.id,
                    batch: batch.clone(),
                    placement: Placement::Next(leader_epoch),
                    ack: Ack::Replicated,
                    // Readers wait for it, so it goes in even on a disk that refuses produces.
                    rules: AppendRules {
                        flush_messages: 1,
                        headroom: Headroom::Use,
                        ..route.append_rules()
                    },
                    transaction: None,
                };
                appends.push(target.owner, place, append);
            }
            Ok(())
        }));
    }
    let append = |owner: Rc<Shard>, appends| async move {
        let (reply, results) = oneshot::channel();
        owner.replicas.append(appends, reply);
        let results = results.await.expect("the store answers every append").into_iter();
        Vec::from_iter(results.map(|result| result.map(drop).map_err(append_error_code)))
    };
    let (appended, ended) = join(appends.call(shard, append), join_all(asked)).await;
    appended.chain(ended).for_each(|(place, result)| results[place] = result);
    results
}
