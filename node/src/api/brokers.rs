//! The nodes as clients are told of them: by the listener that has the name of the client's own.

use std::collections::BTreeSet;

use corelog_coordination::metadata::{Image, Node, NodeState, Partition};
use corelog_wire::{LeaderEpoch, NodeId};
use kafka_protocol::messages::BrokerId;
use kafka_protocol::protocol::StrBytes;

use super::context::Context;
use crate::settings::Address;

const NO_BROKER: BrokerId = BrokerId(-1);

pub struct Broker {
    pub id: BrokerId,
    pub host: StrBytes,
    pub port: i32,
    pub rack: Option<StrBytes>,
    pub is_fenced: bool,
}

impl Broker {
    /// `None` if the node has no listener of that name.
    fn of(node: &Node, listener: &str) -> Option<Broker> {
        let Address { host, port } = Address::find(&node.client_address, listener)?;
        Some(Broker {
            id: BrokerId(node.id.0),
            host: host.into(),
            port: port.into(),
            rack: node.rack.clone().map(Into::into),
            is_fenced: node.state == NodeState::Fenced,
        })
    }
}

/// Fenced ones too.
pub fn all(image: &Image, listener: &str) -> impl Iterator<Item = Broker> {
    image.nodes().filter_map(|node| Broker::of(node, listener))
}

pub fn live(image: &Image, listener: &str, id: NodeId) -> Option<Broker> {
    Broker::of(image.node(id)?, listener).filter(|broker| !broker.is_fenced)
}

/// As in Kafka, a node that is stopping counts until it is fenced.
pub fn is_live(image: &Image, id: NodeId) -> bool {
    image.node(id).is_some_and(|node| node.state != NodeState::Fenced)
}

/// Where clients send what changes the metadata. Every node forwards that, so while there is no
/// controller another node stands in.
pub fn controller(context: &Context, image: &Image) -> BrokerId {
    let preferred = context.control.controller().into_iter().chain([context.settings.node_id]);
    let mut candidates = preferred.chain(image.nodes().map(|node| node.id));
    id_or_none(candidates.find(|&id| image.is_active(id)))
}

pub fn id_or_none(node: Option<NodeId>) -> BrokerId {
    node.map_or(NO_BROKER, |node| BrokerId(node.0))
}

pub fn ids(nodes: &[NodeId]) -> Vec<BrokerId> {
    nodes.iter().map(|node| BrokerId(node.0)).collect()
}

pub fn offline(image: &Image, partition: &Partition) -> Vec<BrokerId> {
    let offline = partition.replicas.iter().filter(|&&node| !is_live(image, node));
    offline.map(|node| BrokerId(node.0)).collect()
}

/// The leaders that one answer sends its client to, which saves it a Metadata request (KIP-951).
#[derive(Default)]
pub struct Referrals(BTreeSet<NodeId>);

impl Referrals {
    pub fn refer(&mut self, partition: &Partition) -> (BrokerId, LeaderEpoch) {
        self.0.extend(partition.leader);
        (id_or_none(partition.leader), partition.leader_epoch)
    }

    pub fn brokers(self, image: &Image, listener: &str) -> impl Iterator<Item = Broker> {
        self.0.into_iter().filter_map(|id| live(image, listener, id))
    }
}
