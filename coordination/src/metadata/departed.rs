//! What nodes had yet to remove when they were removed from the cluster.
//!
//! Such a node may join again with its old files, and tombstones have not waited for those. So it
//! gets its removals back with its registration, before it can get a partition.

use std::sync::Arc;

use corelog_wire::NodeId;
use imbl::OrdSet;

use super::{Record, Removal};
use crate::limits::{MAX_DEPARTED_NODES, MAX_DEPARTED_REMOVALS};

/// In the order of their removal. None of them is registered, and each has something to remove.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Departed(Arc<Vec<(NodeId, OrdSet<Removal>)>>);

impl Departed {
    pub fn add(&mut self, node: NodeId, removals: OrdSet<Removal>) {
        if !removals.is_empty() {
            Arc::make_mut(&mut self.0).push((node, removals));
        }
    }

    pub fn take(&mut self, node: NodeId) -> OrdSet<Removal> {
        let place = self.0.iter().position(|(id, _)| *id == node);
        place.map(|place| Arc::make_mut(&mut self.0).remove(place).1).unwrap_or_default()
    }

    /// The earliest nodes, as far as they must be forgotten for one more with so many removals.
    pub fn in_the_way_of(&self, mut removals: usize) -> Vec<NodeId> {
        let mut crowded_out = Vec::new();
        if removals > 0 {
            for (later, (node, own)) in self.0.iter().rev().enumerate() {
                removals += own.len();
                if later + 1 >= MAX_DEPARTED_NODES || removals > MAX_DEPARTED_REMOVALS {
                    crowded_out.push(*node);
                }
            }
        }
        crowded_out
    }

    pub fn snapshot(&self) -> impl Iterator<Item = Record> {
        self.0.iter().map(|(node, removals)| Record::RemovalsPending {
            node: *node,
            removals: removals.iter().copied().collect(),
        })
    }
}
