//! Seeded valid requests, with the values that a guard might mistake for lengths: large numbers,
//! long strings, long arrays and high tags.

use std::collections::BTreeMap;

use bytes::Bytes;
use fastrand::Rng;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

/// Makes the fields of one request. A field that the version lacks must keep its default.
pub struct Fields<'a> {
    pub rng: &'a mut Rng,
    pub version: i16,
    pub flexible: bool,
    /// How many more strings or arrays may be longer than the guard believes unchecked.
    pub long_ones: usize,
}

impl Fields<'_> {
    fn length(&mut self) -> usize {
        if self.long_ones > 0 && self.rng.u8(..4) == 0 {
            self.long_ones -= 1;
            return self.rng.usize(1020..1100);
        }
        self.rng.usize(..3)
    }

    fn int(&mut self) -> i32 {
        self.rng.i32(..) >> self.rng.u8(..32)
    }

    fn text<T: From<StrBytes>>(&mut self) -> T {
        StrBytes::from_string("é".repeat(self.length())).into()
    }

    fn uuid(&mut self) -> Uuid {
        Uuid::from_u128(self.rng.u128(..))
    }

    fn list<T>(&mut self, mut element: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.length()).map(|_| element(self)).collect()
    }

    fn since<T>(&mut self, version: i16, default: T, value: impl FnOnce(&mut Self) -> T) -> T {
        if self.version >= version { value(self) } else { default }
    }

    fn before<T: Default>(&mut self, version: i16, value: impl FnOnce(&mut Self) -> T) -> T {
        if self.version < version { value(self) } else { T::default() }
    }

    fn tags(&mut self) -> BTreeMap<i32, Bytes> {
        let tag = |f: &mut Self| (f.rng.i32(10..1000), vec![0xff; f.length()].into());
        if self.flexible { self.list(tag).into_iter().collect() } else { BTreeMap::new() }
    }
}

pub fn api_versions(f: &mut Fields) -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name(f.since(3, StrBytes::new(), Fields::text))
        .with_unknown_tagged_fields(f.tags())
}

pub fn metadata(f: &mut Fields) -> MetadataRequest {
    let topics = f.list(|f| {
        metadata_request::MetadataRequestTopic::default()
            .with_topic_id(f.since(10, Uuid::nil(), Fields::uuid))
            .with_name(Some(f.text()))
            .with_unknown_tagged_fields(f.tags())
    });
    MetadataRequest::default()
        .with_topics(f.rng.bool().then_some(topics))
        .with_allow_auto_topic_creation(f.since(4, true, |f| f.rng.bool()))
}

pub fn produce(f: &mut Fields) -> ProduceRequest {
    let partition = |f: &mut Fields| {
        produce_request::PartitionProduceData::default()
            .with_index(f.int())
            .with_records(f.rng.bool().then_some(vec![0xff; 20 * f.length()].into()))
            .with_unknown_tagged_fields(f.tags())
    };
    ProduceRequest::default().with_acks(-1).with_timeout_ms(f.int()).with_topic_data(f.list(|f| {
        produce_request::TopicProduceData::default()
            .with_name(f.before(13, Fields::text))
            .with_topic_id(f.since(13, Uuid::nil(), Fields::uuid))
            .with_partition_data(f.list(partition))
    }))
}

pub fn fetch(f: &mut Fields) -> FetchRequest {
    let partition = |f: &mut Fields| {
        fetch_request::FetchPartition::default()
            .with_partition(f.int())
            .with_fetch_offset(f.rng.i64(..))
            .with_partition_max_bytes(f.int())
            .with_replica_directory_id(f.since(17, Uuid::nil(), Fields::uuid))
    };
    let forgotten = |f: &mut Fields| {
        fetch_request::ForgottenTopic::default().with_partitions(f.list(Fields::int))
    };
    FetchRequest::default()
        .with_cluster_id(f.since(12, None, |f| Some(f.text())))
        .with_max_bytes(f.int())
        .with_session_id(f.since(7, 0, Fields::int))
        .with_forgotten_topics_data(f.since(7, Vec::new(), |f| f.list(forgotten)))
        .with_rack_id(f.since(11, StrBytes::new(), Fields::text))
        .with_unknown_tagged_fields(f.tags())
        .with_topics(f.list(|f| {
            fetch_request::FetchTopic::default()
                .with_topic(f.before(13, Fields::text))
                .with_topic_id(f.since(13, Uuid::nil(), Fields::uuid))
                .with_partitions(f.list(partition))
        }))
}

pub fn list_offsets(f: &mut Fields) -> ListOffsetsRequest {
    let partition = |f: &mut Fields| {
        list_offsets_request::ListOffsetsPartition::default()
            .with_partition_index(f.int())
            .with_timestamp(f.rng.i64(..))
    };
    ListOffsetsRequest::default().with_timeout_ms(f.since(10, 0, Fields::int)).with_topics(f.list(
        |f| {
            list_offsets_request::ListOffsetsTopic::default()
                .with_name(f.text())
                .with_partitions(f.list(partition))
        },
    ))
}

pub fn init_producer_id(f: &mut Fields) -> InitProducerIdRequest {
    InitProducerIdRequest::default()
        .with_transactional_id(f.rng.bool().then_some(f.text()))
        .with_transaction_timeout_ms(f.int())
        .with_unknown_tagged_fields(f.tags())
}

pub fn offset_for_leader_epoch(f: &mut Fields) -> OffsetForLeaderEpochRequest {
    use offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
    let partition = |f: &mut Fields| {
        OffsetForLeaderPartition::default().with_partition(f.int()).with_leader_epoch(f.int())
    };
    OffsetForLeaderEpochRequest::default().with_topics(f.list(|f| {
        OffsetForLeaderTopic::default().with_topic(f.text()).with_partitions(f.list(partition))
    }))
}

pub fn create_topics(f: &mut Fields) -> CreateTopicsRequest {
    use create_topics_request::{CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig};
    let assignment = |f: &mut Fields| {
        CreatableReplicaAssignment::default().with_broker_ids(f.list(|f| BrokerId(f.int())))
    };
    let config = |f: &mut Fields| {
        CreatableTopicConfig::default().with_name(f.text()).with_value(Some(f.text()))
    };
    CreateTopicsRequest::default()
        .with_timeout_ms(f.int())
        .with_validate_only(f.rng.bool())
        .with_topics(f.list(|f| {
            CreatableTopic::default()
                .with_name(f.text())
                .with_num_partitions(f.int())
                .with_assignments(f.list(assignment))
                .with_configs(f.list(config))
        }))
}

pub fn delete_topics(f: &mut Fields) -> DeleteTopicsRequest {
    let by_id =
        |f: &mut Fields| delete_topics_request::DeleteTopicState::default().with_topic_id(f.uuid());
    DeleteTopicsRequest::default()
        .with_topic_names(f.before(6, |f| f.list(Fields::text)))
        .with_topics(f.since(6, Vec::new(), |f| f.list(by_id)))
        .with_timeout_ms(f.int())
}

pub fn describe_cluster(f: &mut Fields) -> DescribeClusterRequest {
    DescribeClusterRequest::default()
        .with_include_cluster_authorized_operations(f.rng.bool())
        .with_unknown_tagged_fields(f.tags())
}
