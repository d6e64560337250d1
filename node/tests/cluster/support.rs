//! A cluster in one call, and what tests ask of it.
//!
//! On a busy machine a healthy node can be fenced for a moment. So what depends on a leader or a
//! controller is looked up and tried again, and never remembered.

use std::ops::{Index, IndexMut};

use corelog_testbed::Kind;
use kafka_protocol::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use kafka_protocol::messages::metadata_response::MetadataResponsePartition;
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};

pub use crate::protocol::*;

/// `cluster[2]` is node 2.
pub struct Cluster {
    nodes: Vec<Broker>,
    settings: Vec<&'static str>,
    pub voters: String,
}

impl Cluster {
    /// The nodes 1 to `count`, all of them voters. Each setting is `KEY=VALUE`.
    pub fn start(count: usize, settings: &[&'static str]) -> Cluster {
        let nodes = Broker::corelog_cluster(count, settings);
        let cluster = Cluster { settings: settings.to_vec(), ..Cluster::of(nodes) };
        cluster.await_members();
        cluster
    }

    /// These are the voters, with the ids from 1.
    pub fn of(nodes: Vec<Broker>) -> Cluster {
        Cluster { voters: Broker::voters(&nodes), nodes, settings: Vec::new() }
    }

    /// Starts one more node, which is no voter, and returns its id.
    pub fn add(&mut self) -> i32 {
        let id = self.nodes.len() as i32 + 1;
        self.nodes.push(Broker::new(Kind::Corelog, &self.settings));
        let voters = self.voters.clone();
        self[id].enrol(id, &voters);
        self[id].start_again();
        self.await_members();
        id
    }

    /// Starts every node that is down, together, and waits until all know of all.
    pub fn start_all(&mut self) {
        self.nodes.iter_mut().filter(|node| !node.is_running()).for_each(Broker::spawn);
        self.nodes.iter_mut().for_each(Broker::await_ready);
        self.await_members();
    }

    pub fn running(&self) -> Vec<i32> {
        (1..=self.nodes.len() as i32).filter(|&id| self[id].is_running()).collect()
    }

    pub fn connect(&self, id: i32) -> Connection {
        Connection::open(self[id].address())
    }

    /// What one node says of the cluster, without topics.
    pub fn view(&self, id: i32) -> MetadataResponse {
        self.connect(id).call(&MetadataRequest::default().with_topics(Some(Vec::new())))
    }

    /// Waits until each running node lists exactly the running nodes.
    #[track_caller]
    pub fn await_members(&self) {
        let running = self.running();
        let listed = |id| Vec::from_iter(self.view(id).brokers.iter().map(|it| it.node_id.0));
        wait_until("all nodes list the running ones", || {
            running.iter().all(|&id| listed(id) == running)
        });
    }

    /// The running node that all running nodes take for the controller.
    #[track_caller]
    pub fn controller(&self) -> i32 {
        let (running, mut controller) = (self.running(), -1);
        wait_until("the nodes agree on a controller", || {
            controller = self.view(running[0]).controller_id.0;
            running.contains(&controller)
                && running.iter().all(|&id| self.view(id).controller_id == controller)
        });
        controller
    }

    /// A topic with these replicas for each partition. The first of them is its preferred leader.
    #[track_caller]
    pub fn create_on(&self, partitions: &[&[i32]], settings: &[(&str, &str)]) -> Topic {
        let assignment = |(replicas, index): (&&[i32], i32)| {
            CreatableReplicaAssignment::default()
                .with_partition_index(index)
                .with_broker_ids(replicas.iter().copied().map(BrokerId).collect())
        };
        let assignments = partitions.iter().zip(0..).map(assignment).collect();
        let asked = creatable(&unique_name(), -1, settings).with_replication_factor(-1);
        self.create(asked.with_assignments(assignments))
    }

    /// Returns once every running node has the topic.
    #[track_caller]
    pub fn create(&self, asked: CreatableTopic) -> Topic {
        let (running, name) = (self.running(), asked.name.clone());
        let result = self.connect(running[0]).try_create(asked);
        assert_eq!(error(result.error_code), None, "{:?}", result.error_message);
        let has_it = |&id: &i32| self.connect(id).describe(&name).topic_id == result.topic_id;
        wait_until("every node has the topic", || running.iter().all(has_it));
        Topic { name, id: result.topic_id }
    }

    /// Waits until every running node describes the partition so, and returns a description.
    #[track_caller]
    pub fn await_partition(
        &self,
        topic: &Topic,
        index: i32,
        holds: impl Fn(&MetadataResponsePartition) -> bool,
    ) -> MetadataResponsePartition {
        let mut last = None;
        wait_until("the partition is as wanted", || {
            self.running().into_iter().all(|id| {
                let partitions = self.connect(id).describe(&topic.name).partitions;
                last = partitions.into_iter().find(|it| it.partition_index == index);
                last.as_ref().is_some_and(&holds)
            })
        });
        last.unwrap()
    }

    #[track_caller]
    pub fn await_in_sync(&self, topic: &Topic, index: i32, count: usize) {
        self.await_partition(topic, index, |partition| partition.isr_nodes.len() == count);
    }

    #[track_caller]
    pub fn leader(&self, topic: &Topic, index: i32) -> i32 {
        let running = self.running();
        self.await_partition(topic, index, |it| running.contains(&it.leader_id.0)).leader_id.0
    }

    /// Appends one record to partition 0 with `acks=all`, exactly once.
    #[track_caller]
    pub fn append(&self, topic: &Topic) -> i64 {
        let batch = sequenced(self.connect(self.running()[0]).new_producer(), 0, 0, 1);
        let mut outcome = Err(NotLeaderOrFollower);
        wait_until("the record is acknowledged", || {
            outcome = self.connect(self.leader(topic, 0)).try_append(topic, batch.clone());
            outcome.is_ok()
        });
        outcome.unwrap()
    }

    /// Waits until the leader of partition 0 serves exactly this many records.
    #[track_caller]
    pub fn await_records(&self, topic: &Topic, count: i64) {
        wait_until("the leader serves every record", || {
            let fetched = self.connect(self.leader(topic, 0)).fetch(topic, 0, 0);
            fetched.high_watermark == count && offsets_in(&fetched).into_iter().eq(0..count)
        });
    }
}

impl Index<i32> for Cluster {
    type Output = Broker;

    fn index(&self, id: i32) -> &Broker {
        &self.nodes[id as usize - 1]
    }
}

impl IndexMut<i32> for Cluster {
    fn index_mut(&mut self, id: i32) -> &mut Broker {
        &mut self.nodes[id as usize - 1]
    }
}
