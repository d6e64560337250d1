//! The clusters that the tests of clients' requests play on, and the requests that they share.
//!
//! These tests remember who leads. So their sessions are long enough that only the node which a
//! test strikes is fenced.

use std::sync::OnceLock;

use corelog_testbed::QUICK_GROUPS;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::metadata_response::MetadataResponsePartition;
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::*;

use crate::support::*;

pub const RACKS: [&str; 3] = ["east", "north", "west"];

/// One that all tests share, and none disturbs. Each node has its own rack.
pub fn calm() -> &'static Cluster {
    static CLUSTER: OnceLock<Cluster> = OnceLock::new();
    CLUSTER.get_or_init(|| {
        let own = ["broker.session.timeout.ms=4000", "log.retention.check.interval.ms=50"];
        let settings = [&QUICK_GROUPS[..], &own].concat();
        let nodes = RACKS.map(|_| Broker::new(corelog_testbed::Kind::Corelog, &settings));
        let mut cluster = Cluster::of(nodes.into());
        let voters = cluster.voters.clone();
        for (rack, id) in RACKS.iter().zip(1..) {
            cluster[id].enrol(id, &voters);
            cluster[id].set(&format!("broker.rack={rack}"));
        }
        cluster.start_all();
        cluster
    })
}

/// One for a test to strike, and its nodes. The last is the controller.
pub fn fragile() -> (Cluster, [i32; 3]) {
    let settings = [&QUICK_GROUPS[..], &["broker.session.timeout.ms=1500"]].concat();
    let cluster = Cluster::start(3, &settings);
    let controller = cluster.controller();
    (cluster, [controller % 3 + 1, (controller + 1) % 3 + 1, controller])
}

impl Cluster {
    /// A topic of one partition, and a connection to its first replica, which leads.
    #[track_caller]
    pub fn led_by(&self, replicas: &[i32], settings: &[(&str, &str)]) -> (Topic, Connection) {
        let topic = self.create_on(&[replicas], settings);
        let leader = self.serving(replicas[0], &topic);
        (topic, leader)
    }

    /// A connection to the node, once that answers as the leader of partition 0.
    #[track_caller]
    pub fn serving(&self, id: i32, topic: &Topic) -> Connection {
        let mut node = self.connect(id);
        wait_until("the node leads", || node.list_offset(topic, 0, LATEST).error_code == 0);
        node
    }
}

pub fn ids(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|broker| broker.0).collect()
}

pub fn produced(mut response: ProduceResponse) -> PartitionProduceResponse {
    response.responses.remove(0).partition_responses.remove(0)
}

pub fn fetched(mut response: FetchResponse) -> PartitionData {
    response.responses.remove(0).partitions.remove(0)
}

pub fn in_epoch(mut request: FetchRequest, leader_epoch: i32) -> FetchRequest {
    request.topics[0].partitions[0].current_leader_epoch = leader_epoch;
    request
}

impl Connection {
    /// Partition 0, once this node describes it so. No other node is asked: one may be frozen.
    #[track_caller]
    pub fn sees(
        &mut self,
        topic: &Topic,
        holds: impl Fn(&MetadataResponsePartition) -> bool,
    ) -> MetadataResponsePartition {
        let mut partition = MetadataResponsePartition::default();
        wait_until("the partition is as wanted", || {
            partition = self.describe(&topic.name).partitions.remove(0);
            holds(&partition)
        });
        partition
    }

    /// Returns the low watermark of partition 0.
    #[track_caller]
    pub fn delete_below(
        &mut self,
        topic: &Topic,
        offset: i64,
        timeout_ms: i32,
    ) -> Result<i64, ResponseError> {
        let topic = DeleteRecordsTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(vec![DeleteRecordsPartition::default().with_offset(offset)]);
        let request =
            DeleteRecordsRequest::default().with_timeout_ms(timeout_ms).with_topics(vec![topic]);
        let answer = self.call(&request).topics.remove(0).partitions.remove(0);
        error(answer.error_code).map_or(Ok(answer.low_watermark), Err)
    }

    /// The log start of partition 0 on this node, which need not lead it.
    #[track_caller]
    pub fn own_start(&mut self, topic: &Topic) -> i64 {
        let request = topic.list_offsets(&[(0, EARLIEST)]).with_replica_id(BrokerId(-2));
        let answer = self.call(&request).topics.remove(0).partitions.remove(0);
        assert_eq!(error(answer.error_code), None);
        answer.offset
    }
}
