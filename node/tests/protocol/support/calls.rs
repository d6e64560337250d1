//! The everyday requests. They name a topic both by name and by id, so they suit every version.

use bytes::Bytes;
use corelog_wire::ProducerId;
use corelog_wire::batch::Record;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::create_topics_response::CreatableTopicResult;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::list_offsets_response::ListOffsetsPartitionResponse;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::{Connection, DEADLINE, ResponseError, error, records_in, wait_until};

pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;
pub const MAX_TIMESTAMP: i64 = -3;
pub const TIMEOUT_MS: i32 = DEADLINE.as_millis() as i32;
/// A wait that outlasts the test's patience: a fetch that sits it out fails the test.
pub const FOREVER_MS: i32 = 4 * TIMEOUT_MS;

pub fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

pub fn unique_name() -> TopicName {
    text(&format!("test-{}", Uuid::new_v4()))
}

pub fn creatable(name: &TopicName, partitions: i32, settings: &[(&str, &str)]) -> CreatableTopic {
    let setting = |&(name, value): &(&str, &str)| {
        CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
    };
    CreatableTopic::default()
        .with_name(name.clone())
        .with_num_partitions(partitions)
        .with_replication_factor(1)
        .with_configs(settings.iter().map(setting).collect())
}

pub fn create_request(topics: Vec<CreatableTopic>) -> CreateTopicsRequest {
    CreateTopicsRequest::default().with_timeout_ms(TIMEOUT_MS).with_topics(topics)
}

/// Asks for one topic, and lets the node create it.
pub fn metadata_request(name: &TopicName) -> MetadataRequest {
    MetadataRequest::default()
        .with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(name.clone()))]))
}

#[derive(Clone)]
pub struct Topic {
    pub name: TopicName,
    pub id: Uuid,
}

impl Topic {
    pub fn missing() -> Topic {
        Topic { name: unique_name(), id: Uuid::new_v4() }
    }

    /// With `acks=all`.
    pub fn produce(&self, batches: impl IntoIterator<Item = (i32, Bytes)>) -> ProduceRequest {
        let partitions = batches.into_iter().map(|(index, batch)| {
            PartitionProduceData::default().with_index(index).with_records(Some(batch))
        });
        let topic = TopicProduceData::default()
            .with_name(self.name.clone())
            .with_topic_id(self.id)
            .with_partition_data(partitions.collect());
        ProduceRequest::default()
            .with_transactional_id(None)
            .with_acks(-1)
            .with_timeout_ms(TIMEOUT_MS)
            .with_topic_data(vec![topic])
    }

    /// From each (partition, offset), up to 1 MiB, without waiting and without a session.
    pub fn fetch(&self, positions: &[(i32, i64)]) -> FetchRequest {
        let partitions = positions.iter().map(|&(index, offset)| {
            FetchPartition::default()
                .with_partition(index)
                .with_fetch_offset(offset)
                .with_partition_max_bytes(1 << 20)
        });
        let topic = FetchTopic::default()
            .with_topic(self.name.clone())
            .with_topic_id(self.id)
            .with_partitions(partitions.collect());
        FetchRequest::default().with_topics(vec![topic])
    }

    /// Like [`fetch`](Self::fetch), but waits for at least one byte.
    pub fn poll(&self, positions: &[(i32, i64)]) -> FetchRequest {
        self.fetch(positions).with_min_bytes(1).with_max_wait_ms(FOREVER_MS)
    }

    /// For each (partition, timestamp).
    pub fn list_offsets(&self, queries: &[(i32, i64)]) -> ListOffsetsRequest {
        let partitions = queries.iter().map(|&(index, timestamp)| {
            ListOffsetsPartition::default().with_partition_index(index).with_timestamp(timestamp)
        });
        let topic = ListOffsetsTopic::default()
            .with_name(self.name.clone())
            .with_partitions(partitions.collect());
        ListOffsetsRequest::default().with_replica_id(BrokerId(-1)).with_topics(vec![topic])
    }

    /// Asks where `epoch` ends in partition 0.
    pub fn epoch_end(&self, epoch: i32) -> OffsetForLeaderEpochRequest {
        let partition = OffsetForLeaderPartition::default().with_leader_epoch(epoch);
        let topic = OffsetForLeaderTopic::default()
            .with_topic(self.name.clone())
            .with_partitions(vec![partition]);
        OffsetForLeaderEpochRequest::default().with_topics(vec![topic])
    }
}

impl Connection {
    #[track_caller]
    pub fn create_topic(&mut self, partitions: i32, settings: &[(&str, &str)]) -> Topic {
        self.create_named(&unique_name(), partitions, settings)
    }

    #[track_caller]
    pub fn create_named(
        &mut self,
        name: &TopicName,
        partitions: i32,
        settings: &[(&str, &str)],
    ) -> Topic {
        let result = self.try_create(creatable(name, partitions, settings));
        assert_eq!(error(result.error_code), None, "{:?}", result.error_message);
        let topic = Topic { name: name.clone(), id: result.topic_id };
        // Kafka answers before its partitions are ready.
        for partition in 0..partitions {
            wait_until("the partition has a leader", || {
                self.fetch(&topic, partition, 0).error_code == 0
            });
        }
        topic
    }

    #[track_caller]
    pub fn try_create(&mut self, topic: CreatableTopic) -> CreatableTopicResult {
        self.call(&create_request(vec![topic])).topics.remove(0)
    }

    /// A topic's metadata, without creating it.
    #[track_caller]
    pub fn describe(&mut self, name: &TopicName) -> MetadataResponseTopic {
        self.call(&metadata_request(name).with_allow_auto_topic_creation(false)).topics.remove(0)
    }

    /// Whether the topic is missing even after a later change to the metadata has become visible.
    #[track_caller]
    pub fn lacks(&mut self, name: &TopicName) -> bool {
        self.create_topic(1, &[]);
        error(self.describe(name).error_code) == Some(ResponseError::UnknownTopicOrPartition)
    }

    #[track_caller]
    pub fn delete_topic(&mut self, topic: &Topic) {
        let request = DeleteTopicsRequest::default()
            .with_timeout_ms(TIMEOUT_MS)
            .with_topic_names(vec![topic.name.clone()]);
        assert_eq!(error(self.call_in(5, &request).responses[0].error_code), None);
        wait_until("the topic is gone", || self.describe(&topic.name).error_code != 0);
    }

    #[track_caller]
    pub fn new_producer(&mut self) -> ProducerId {
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        let mut id = -1;
        // Kafka refuses until it has fetched its first block of ids.
        wait_until("there is a producer id", || {
            id = self.call(&request).producer_id.0;
            id >= 0
        });
        ProducerId(id)
    }

    #[track_caller]
    pub fn produce(
        &mut self,
        topic: &Topic,
        partition: i32,
        batch: Bytes,
    ) -> PartitionProduceResponse {
        self.call(&topic.produce([(partition, batch)]))
            .responses
            .remove(0)
            .partition_responses
            .remove(0)
    }

    /// The batch's base offset in partition 0, or why it was refused.
    #[track_caller]
    pub fn try_append(&mut self, topic: &Topic, batch: Bytes) -> Result<i64, ResponseError> {
        let response = self.produce(topic, 0, batch);
        error(response.error_code).map_or(Ok(response.base_offset), Err)
    }

    #[track_caller]
    pub fn append(&mut self, topic: &Topic, partition: i32, batch: Bytes) -> i64 {
        let response = self.produce(topic, partition, batch);
        assert_eq!(error(response.error_code), None, "{:?}", response.error_message);
        response.base_offset
    }

    #[track_caller]
    pub fn fetch(&mut self, topic: &Topic, partition: i32, offset: i64) -> PartitionData {
        self.call(&topic.fetch(&[(partition, offset)])).responses.remove(0).partitions.remove(0)
    }

    /// Every record up to the high watermark, having checked that the offsets count up from 0.
    #[track_caller]
    pub fn read_all(&mut self, topic: &Topic, partition: i32) -> Vec<Record> {
        let mut records = Vec::new();
        loop {
            let next = records.len() as i64;
            let fetched = self.fetch(topic, partition, next);
            records.extend(records_in(&fetched));
            if records.len() as i64 >= fetched.high_watermark {
                assert!(records.iter().map(|record| record.offset.0).eq(0..fetched.high_watermark));
                return records;
            }
            assert!(records.len() as i64 > next, "no progress at offset {next}");
        }
    }

    #[track_caller]
    pub fn list_offset(
        &mut self,
        topic: &Topic,
        partition: i32,
        timestamp: i64,
    ) -> ListOffsetsPartitionResponse {
        self.call(&topic.list_offsets(&[(partition, timestamp)]))
            .topics
            .remove(0)
            .partitions
            .remove(0)
    }

    /// The (offset, timestamp) that ListOffsets finds in partition 0.
    #[track_caller]
    pub fn find(&mut self, topic: &Topic, timestamp: i64) -> (i64, i64) {
        let found = self.list_offset(topic, 0, timestamp);
        assert_eq!(error(found.error_code), None);
        (found.offset, found.timestamp)
    }

    /// The high watermark of partition 0.
    #[track_caller]
    pub fn end_offset(&mut self, topic: &Topic) -> i64 {
        self.find(topic, LATEST).0
    }
}
