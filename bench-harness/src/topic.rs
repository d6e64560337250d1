//! The run's own topic: creating it, finding its leaders, writing to each partition, deleting it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use corelog_client::internals::{
    ANY_VERSION, Cluster, Connection, EndAt, IfMissing, Reply, Target, Topic, string, topic_name,
};
use corelog_client::{Client, ErrorKind, Position, TopicPartition};
use corelog_wire::batch::{BatchBuilder, HEADER_BYTES};
use corelog_wire::compression::Compression;
use corelog_wire::{NodeId, ProducerId};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::metadata_response::MetadataResponsePartition;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, InitProducerIdRequest, ProduceRequest,
    ProduceResponse, TopicName,
};
use kafka_protocol::protocol::Request;

use crate::clock::unix_ms;
use crate::failure::{Failure, Patience};
use crate::limits::{
    MIN_RECORD_BYTES, PARTITIONS_PER_CREATION, POLL, PROBES_PER_REQUEST, RETRY_PAUSE_PER_PARTITION,
};
use crate::workload::Workload;

pub const NAME_PREFIX: &str = "corelog-bench-";

/// The value of a probe's one record.
const PROBE_VALUE: &[u8] = b"probe";

#[derive(Clone)]
pub struct RunTopic {
    client: Client,
    pub name: Arc<str>,
    pub wire_name: TopicName,
    pub partitions: usize,
    pub patience: Patience,
}

/// Partitions by their leader.
pub type Shares = BTreeMap<NodeId, Vec<usize>>;

fn probe(unix_ms: i64) -> Bytes {
    let mut builder = BatchBuilder::new(Compression::None);
    builder.push(unix_ms, None, Some(PROBE_VALUE), &[]);
    builder.finish()
}

pub fn is_probe(batch: &[u8]) -> bool {
    // No batch of the load is as short.
    batch.len() < HEADER_BYTES + MIN_RECORD_BYTES as usize
        && batch[..batch.len() - 1].ends_with(PROBE_VALUE)
}

/// No other topic has this name, so whatever has it later is this run's own.
pub fn new_name() -> String {
    format!("{NAME_PREFIX}{}-{:016x}", unix_ms() / 1000, fastrand::u64(..))
}

impl RunTopic {
    pub fn new(client: Client, name: &str, partitions: usize, timeout: Duration) -> RunTopic {
        let pause = POLL + RETRY_PAUSE_PER_PARTITION * partitions as u32;
        let patience = Patience { pause, timeout };
        RunTopic { client, name: name.into(), wire_name: topic_name(name), partitions, patience }
    }

    pub fn cluster(&self) -> &Cluster {
        self.client.cluster()
    }

    /// Not the SDK's `create_topic`, whose growing pauses would be in the time to create.
    pub async fn create(&self, workload: &Workload) -> Result<(), Failure> {
        let configs = workload.topic_settings.iter().map(|(name, value)| {
            CreatableTopicConfig::default().with_name(string(name)).with_value(Some(string(value)))
        });
        let timeout_ms = self.cluster().request_timeout().as_millis() as i32;
        let mut count = self.partitions.min(PARTITIONS_PER_CREATION);
        let topic = CreatableTopic::default()
            .with_name(self.wire_name.clone())
            .with_num_partitions(count as i32)
            .with_replication_factor(workload.replicas)
            .with_configs(configs.collect());
        let request =
            CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(timeout_ms);
        self.ask_controller(request, ResponseError::TopicAlreadyExists, |mut response| {
            response
                .topics
                .pop()
                .map(|told| (told.error_code, told.error_message.map(|it| it.to_string())))
        })
        .await?;
        while count < self.partitions {
            count = self.partitions.min(count + PARTITIONS_PER_CREATION);
            let topic = CreatePartitionsTopic::default()
                .with_name(self.wire_name.clone())
                .with_count(count as i32)
                .with_assignments(None);
            let request = CreatePartitionsRequest::default()
                .with_topics(vec![topic])
                .with_timeout_ms(timeout_ms);
            self.ask_controller(request, ResponseError::InvalidPartitions, |mut response| {
                response
                    .results
                    .pop()
                    .map(|told| (told.error_code, told.error_message.map(|it| it.to_string())))
            })
            .await?;
        }
        Ok(())
    }

    /// `already_done` is what a retry is told if an earlier attempt had its effect.
    async fn ask_controller<R: Request<Response: Default>>(
        &self,
        request: R,
        already_done: ResponseError,
        verdict: impl Fn(R::Response) -> Option<(i16, Option<String>)>,
    ) -> Result<(), Failure> {
        let mut attempts = 0;
        let attempt = async || {
            attempts += 1;
            let cluster = self.cluster();
            if attempts > 1 {
                cluster.metadata(Some(&[]), IfMissing::Report, cluster.deadline()).await?;
            }
            let controller = cluster.route(Target::Controller, cluster.deadline()).await?;
            let version = controller.version::<R>(ANY_VERSION)?;
            let response = controller.send(version, &request, cluster.deadline()).await?;
            let subject = "cannot create the topic";
            match verdict(response).ok_or_else(|| Failure::fatal(subject, "the answer is empty"))? {
                (code, _) if code == already_done.code() && attempts > 1 => Ok(()),
                (code, Some(message)) => {
                    Failure::from_code(code, format_args!("{subject}: {message}"))
                }
                (code, None) => Failure::from_code(code, subject),
            }
        };
        self.patience.retry(attempt).await
    }

    pub async fn delete(&self) -> Result<(), Failure> {
        match self.client.admin().delete_topic(&self.name).await {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub async fn describe(&self) -> Result<Topic, Failure> {
        let (cluster, names) = (self.cluster(), [self.name.clone()]);
        Ok(cluster.topics(&names, IfMissing::Report, cluster.deadline()).await?.remove(0)?)
    }

    /// One attempt at each partition's leader, replicas and in-sync set.
    pub async fn placement(&self) -> Result<Vec<MetadataResponsePartition>, Failure> {
        let (cluster, names) = (self.cluster(), [self.name.clone()]);
        let mut told =
            cluster.metadata(Some(&names), IfMissing::Report, cluster.deadline()).await?;
        let topic = told.topics.pop().unwrap_or_default();
        Failure::from_code(topic.error_code, &self.name)?;
        Ok(topic.partitions)
    }

    /// For a topic that an earlier run has left.
    pub async fn require_shape(&self, workload: &Workload) -> Result<(), Failure> {
        let told = self.placement().await?;
        let replicas = told.first().map_or(0, |partition| partition.replica_nodes.len());
        if (told.len(), replicas) == (workload.partitions, workload.replicas as usize) {
            return Ok(());
        }
        let cause = format!("it needs partitions = {} and replicas = {replicas}", told.len());
        Err(Failure::fatal(&self.name, cause))
    }

    /// One attempt. It fails unless every partition has a leader.
    pub async fn leaders(&self) -> Result<Shares, Failure> {
        self.shares(&self.describe().await?)
    }

    /// It fails unless every partition has a leader.
    pub fn shares(&self, topic: &Topic) -> Result<Shares, Failure> {
        let mut shares = Shares::new();
        for index in 0..self.partitions {
            let leader = topic.leaders.get(index).and_then(|leader| leader.node);
            let none = || Failure::Passing(format!("partition {index} has no leader"));
            shares.entry(leader.ok_or_else(none)?).or_default().push(index);
        }
        Ok(shares)
    }

    /// One attempt at a connection of the caller's own.
    pub async fn connect(&self, node: NodeId) -> Result<Connection, Failure> {
        Ok(self.cluster().open(node, self.cluster().deadline()).await?)
    }

    /// With its epoch.
    pub async fn new_producer_id(&self) -> Result<(ProducerId, i16), Failure> {
        let cluster = self.cluster();
        let attempt = async || {
            let broker = cluster.route(Target::Any, cluster.deadline()).await?;
            let request = InitProducerIdRequest::default().with_transactional_id(None);
            let version = broker.version::<InitProducerIdRequest>(0..=4)?;
            let response = broker.send(version, &request, cluster.deadline()).await?;
            Failure::from_code(response.error_code, "cannot get a producer id")?;
            Ok((ProducerId(response.producer_id.0), response.producer_epoch))
        };
        self.patience.retry(attempt).await
    }

    pub fn produce(
        &self,
        connection: &Connection,
        acks: i16,
        batches: impl Iterator<Item = (usize, Bytes)>,
    ) -> Result<Reply<ProduceResponse>, Failure> {
        let batches = batches.map(|(index, batch)| {
            PartitionProduceData::default().with_index(index as i32).with_records(Some(batch))
        });
        let topic = TopicProduceData::default()
            .with_name(self.wire_name.clone())
            .with_partition_data(batches.collect());
        let request = ProduceRequest::default()
            .with_acks(acks)
            .with_timeout_ms(self.cluster().request_timeout().as_millis() as i32)
            .with_topic_data(vec![topic]);
        // Later versions name a topic by its id.
        let version = connection.version::<ProduceRequest>(3..=12)?;
        Ok(connection.produce(version, request, self.cluster().deadline()))
    }

    /// Retries until each partition has accepted a small write, and returns those writes' offsets.
    pub async fn probe(&self) -> Result<Vec<i64>, Failure> {
        let mut offsets = vec![None; self.partitions];
        let attempt = async || {
            let (batch, mut replies) = (probe(unix_ms()), Vec::new());
            for (node, mut share) in self.leaders().await? {
                share.retain(|&index| offsets[index].is_none());
                let leader =
                    self.cluster().route(Target::Node(node), self.cluster().deadline()).await?;
                for some in share.chunks(PROBES_PER_REQUEST) {
                    let batches = some.iter().map(|&index| (index, batch.clone()));
                    replies.push(self.produce(&leader, -1, batches)?);
                }
            }
            let mut failure = Failure::Passing("the broker's answer lacks a partition".into());
            for reply in replies {
                for answer in answers(reply.await?) {
                    match (accepted(&answer), offsets.get_mut(answer.index as usize)) {
                        (Ok(offset), Some(slot)) => *slot = Some(offset),
                        (Ok(_), None) => {}
                        (Err(refusal), _) => failure = refusal,
                    }
                }
            }
            offsets.iter().copied().collect::<Option<_>>().ok_or(failure)
        };
        self.patience.retry(attempt).await
    }

    /// The offset of `position` in each of these partitions.
    pub async fn offsets(
        &self,
        partitions: impl Iterator<Item = usize>,
        position: Position,
    ) -> Result<Vec<i64>, Failure> {
        let named = |index| (TopicPartition::new(self.name.clone(), index as i32), position);
        let (cluster, wanted) = (self.cluster(), partitions.map(named).collect::<Vec<_>>());
        let found = cluster.offsets(&wanted, EndAt::HighWatermark, cluster.deadline()).await;
        found.into_iter().map(|found| Ok(found?.offset)).collect()
    }
}

/// The answers to a request for one topic.
pub fn answers(mut response: ProduceResponse) -> Vec<PartitionProduceResponse> {
    response.responses.pop().map_or(Vec::new(), |topic| topic.partition_responses)
}

/// The offset at which a batch was acknowledged.
pub fn accepted(answer: &PartitionProduceResponse) -> Result<i64, Failure> {
    let (index, message) =
        (answer.index, answer.error_message.as_deref().unwrap_or("no reason given"));
    let subject = format_args!("partition {index} refused a batch ({message})");
    Failure::from_code(answer.error_code, subject).map(|()| answer.base_offset)
}
