//! Which follower a leader sends a consumer to, so that it reads within its own rack (KIP-392).

use corelog_coordination::metadata::Image;
use corelog_wire::{NodeId, Offset, PartitionId};

use crate::server::Shard;

/// The in-sync followers in `rack`. There are none if the leader is there too.
pub fn followers(image: &Image, id: PartitionId, rack: &str) -> Vec<NodeId> {
    let is_near =
        |id: &NodeId| image.node(*id).is_some_and(|node| node.rack.as_deref() == Some(rack));
    match image.partition(id) {
        Some(partition) if !partition.leader.as_ref().is_some_and(is_near) => {
            partition.in_sync.iter().copied().filter(is_near).collect()
        }
        _ => Vec::new(),
    }
}

/// The one that has synced the most, if that reaches `offset`. Only a leader knows of any.
pub fn choose(
    owner: &Shard,
    id: PartitionId,
    followers: &[NodeId],
    offset: Offset,
) -> Option<NodeId> {
    let synced =
        followers.iter().filter_map(|&node| Some((owner.replicas.synced_by(id, node)?, node)));
    synced.max().filter(|&(end, _)| end >= offset).map(|(_, node)| node)
}
