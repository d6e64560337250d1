//! What a client can learn of the cluster's layout, and the image that the planning wants of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use corelog_client::TopicPartition;
use corelog_client::admin::{
    Admin, BrokerState, PartitionInfo, QuorumInfo, QuorumMember, Reassignment,
};
use corelog_coordination::metadata::{
    self, Controller, Image, Node, NodeState, Partition, Record, Topic,
};
use corelog_wire::{DirectoryId, FormatRange, NodeEpoch, NodeId, PartitionId, TopicId};
use futures_util::future::join_all;
use tokio::time::timeout;
use uuid::Uuid;

use crate::cli::failure::Failure;
use crate::limits::{DETAIL_PATIENCE, MAX_MEMBER_SILENCE};

/// The replicas that partitions are to have, where those are not their present ones.
pub type Targets = BTreeMap<TopicPartition, Vec<i32>>;

/// By node, the bytes of each of its replicas. A node that did not answer is missing.
pub type Sizes = BTreeMap<i32, BTreeMap<TopicPartition, u64>>;

/// Its parts come from several answers, so they may differ by what happened in between.
pub struct Survey {
    pub nodes: Vec<BrokerState>,
    pub partitions: BTreeMap<TopicPartition, PartitionInfo>,
    pub moving: BTreeMap<TopicPartition, Reassignment>,
    min_in_sync: BTreeMap<String, String>,
}

impl Survey {
    pub async fn take(admin: &Admin) -> Result<Survey, Failure> {
        // A move that ends meanwhile is then seen as under way, and not as surplus replicas.
        let mut moving = admin.list_reassignments().await?;
        let topics = admin.list_topics().await?;
        let names = Vec::from_iter(topics.iter().map(|topic| &topic.name));
        let min_in_sync = admin.setting_of_topics(&names, "min.insync.replicas").await?;
        let mut partitions = BTreeMap::new();
        for topic in topics {
            let name = Arc::<str>::from(topic.name);
            let is_sound =
                |(it, at): (&PartitionInfo, _)| it.partition == at && !it.replicas.is_empty();
            if !topic.partitions.iter().zip(0..).all(is_sound) {
                return Err(Failure::Failed(format!("the metadata of topic {name:?} has gaps")));
            }
            let named = |it: PartitionInfo| (TopicPartition::new(name.clone(), it.partition), it);
            partitions.extend(topic.partitions.into_iter().map(named));
        }
        moving.retain(|name, _| partitions.contains_key(name));
        Ok(Survey { nodes: admin.list_brokers().await?, partitions, moving, min_in_sync })
    }

    pub fn node(&self, id: i32) -> Result<&BrokerState, Failure> {
        find_node(&self.nodes, id)
    }

    pub fn running_nodes(&self) -> impl Iterator<Item = i32> {
        self.nodes.iter().filter(|node| node.running).map(|node| node.info.id)
    }

    /// Where the moves that are under way lead.
    pub fn targets(&self) -> Targets {
        self.moving.iter().map(|(name, it)| (name.clone(), it.target.clone())).collect()
    }

    pub async fn sizes(&self, admin: &Admin) -> Sizes {
        sizes(admin, self.running_nodes(), None).await
    }

    /// The cluster as it will be once the partitions have these replicas. Ids and epochs are made up.
    pub fn image(&self, targets: &Targets) -> Image {
        let mut topics = BTreeMap::<&str, Vec<Arc<Partition>>>::new();
        for (name, info) in &self.partitions {
            let replicas = targets.get(name).unwrap_or(&info.replicas);
            let partition = self.partition(name, info, replicas);
            topics.entry(name.topic()).or_default().push(Arc::new(partition));
        }
        // Kafka forgets a broker even if it has replicas.
        let held = topics.values().flatten().flat_map(|partition| partition.replicas.clone());
        let ids = BTreeSet::from_iter(held.chain(self.nodes.iter().map(|it| NodeId(it.info.id))));
        let mut controller = Controller::default();
        ids.into_iter().for_each(|id| controller.apply(Record::NodeChanged(self.registration(id))));
        for ((name, partitions), number) in topics.into_iter().zip(1..) {
            let (id, name) = (TopicId(Uuid::from_u128(number)), name.to_owned());
            let topic = Topic { id, name, partitions, settings: BTreeMap::new() };
            controller.apply(Record::TopicCreated(Arc::new(topic)));
        }
        controller.image().clone()
    }

    fn partition(
        &self,
        name: &TopicPartition,
        info: &PartitionInfo,
        replicas: &[i32],
    ) -> Partition {
        let nodes = |ids: &[i32]| ids.iter().copied().map(NodeId).collect();
        let adding = self.moving.get(name).map_or(&[][..], |it| &it.adding);
        let settled = info.replicas.iter().filter(|node| !adding.contains(node)).count();
        let wanted = self.min_in_sync.get(name.topic()).and_then(|value| value.parse().ok());
        let minimum = wanted.unwrap_or(settled).min(settled).max(1) as u16;
        let (leader, in_sync) = (info.leader.map(NodeId), nodes(&info.in_sync));
        Partition { leader, in_sync, ..Partition::new(nodes(replicas), minimum) }
    }

    fn registration(&self, id: NodeId) -> Node {
        let known = self.node(id.0).ok();
        let is_running = known.is_some_and(|node| node.running);
        Node {
            id,
            epoch: NodeEpoch(0),
            directory: DirectoryId(1),
            incarnation: 0,
            client_address: String::new(),
            peer_address: String::new(),
            session: Default::default(),
            rack: known.and_then(|node| node.info.rack.clone()),
            state: if is_running { NodeState::Active } else { NodeState::Fenced },
            draining: known.is_none_or(|node| node.cordoned),
            formats: FormatRange::SUPPORTED,
        }
    }
}

pub fn find_node(nodes: &[BrokerState], id: i32) -> Result<&BrokerState, Failure> {
    let missing = || Failure::Failed(format!("node {id} is not in the cluster"));
    nodes.iter().find(|node| node.info.id == id).ok_or_else(missing)
}

/// The name of a partition of the image.
pub fn name_of(image: &Image, id: PartitionId) -> TopicPartition {
    let topic = image.topic_by_id(id.topic).expect("a partition has a topic");
    TopicPartition::new(&*topic.name, id.index)
}

/// A plan that was made from the image, under the partitions' names.
pub fn targets_of(image: &Image, plan: Vec<metadata::Reassignment>) -> Targets {
    let named = |it: metadata::Reassignment| {
        Some((name_of(image, it.partition), it.target?.iter().map(|node| node.0).collect()))
    };
    plan.into_iter().filter_map(named).collect()
}

/// Sizes only inform people, so no command fails or waits long for them.
pub async fn sizes(
    admin: &Admin,
    nodes: impl IntoIterator<Item = i32>,
    partitions: Option<&[TopicPartition]>,
) -> Sizes {
    let ask = async |node| {
        let answer = timeout(DETAIL_PATIENCE, admin.replica_sizes(node, partitions)).await;
        Some((node, answer.ok()?.ok()?))
    };
    join_all(nodes.into_iter().map(ask)).await.into_iter().flatten().collect()
}

pub fn voters(quorum: &QuorumInfo) -> Vec<i32> {
    quorum.members.iter().filter(|member| member.votes).map(|member| member.id).collect()
}

pub fn is_heard(member: &QuorumMember) -> bool {
    member.silence.is_some_and(|silence| silence < MAX_MEMBER_SILENCE)
}

/// Such as `orders-3`, or `orders-3 and 2 more`. `None` if there is no partition.
pub fn mention(mut partitions: impl Iterator<Item = impl std::fmt::Display>) -> Option<String> {
    let first = partitions.next()?;
    Some(match partitions.count() {
        0 => first.to_string(),
        more => format!("{first} and {more} more"),
    })
}
