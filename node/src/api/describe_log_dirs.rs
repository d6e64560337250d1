//! DescribeLogDirs, v1 to v4: the one data directory, and the sizes of the partitions in it.

use std::collections::{BTreeMap, BTreeSet};
use std::path;
use std::rc::Rc;

use corelog_wire::PartitionId;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};
use kafka_protocol::protocol::StrBytes;
use nix::sys::statvfs::statvfs;

use crate::server::Shard;
use crate::server::shards::ByOwner;

/// Leaves out the partitions that are unknown or offline.
pub async fn handle(
    shard: &Rc<Shard>,
    _version: i16,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    let (routes, mut asked) = (shard.routes(), BTreeMap::<&str, BTreeSet<i32>>::new());
    match &request.topics {
        Some(topics) => topics.iter().for_each(|topic| {
            asked.entry(topic.topic.as_str()).or_default().extend(&topic.partitions);
        }),
        None => routes.all().for_each(|route| {
            asked.insert(&route.topic.name, (0..route.topic.partitions.len() as i32).collect());
        }),
    }
    let (mut queries, mut named) = (ByOwner::default(), Vec::new());
    for (name, indexes) in asked {
        let Ok(route) = routes.by_name(name) else { continue };
        for target in indexes.into_iter().filter_map(|index| route.target(index).ok()) {
            queries.push(target.owner, named.len(), target.id);
            named.push((name, target.id.index, None));
        }
    }
    let measure = async |owner: Rc<Shard>, ids: Vec<PartitionId>| {
        ids.into_iter().map(|id| owner.store.size_bytes(id).ok()).collect()
    };
    for (place, size_bytes) in queries.call(shard, measure).await {
        named[place].2 = size_bytes;
    }
    named.retain(|(_, _, size_bytes)| size_bytes.is_some());
    let topics = named.chunk_by(|a, b| a.0 == b.0).map(|of_topic| {
        let partitions = of_topic.iter().map(|&(_, index, size_bytes)| {
            DescribeLogDirsPartition::default()
                .with_partition_index(index)
                .with_partition_size(size_bytes.unwrap_or(0) as i64)
        });
        DescribeLogDirsTopic::default()
            .with_name(StrBytes::from_string(of_topic[0].0.to_owned()).into())
            .with_partitions(partitions.collect())
    });

    let directory = &shard.context.settings.data_dir;
    let directory = path::absolute(directory).unwrap_or_else(|_| directory.clone());
    let mut result = DescribeLogDirsResult::default()
        .with_log_dir(directory.display().to_string().into())
        .with_topics(topics.collect());
    match statvfs(&directory) {
        Ok(disk) => {
            let bytes = |blocks: u64| blocks.saturating_mul(disk.fragment_size());
            result.total_bytes = bytes(disk.blocks()).try_into().unwrap_or(i64::MAX);
            result.usable_bytes = bytes(disk.blocks_available()).try_into().unwrap_or(i64::MAX);
        }
        Err(_) => result.error_code = ResponseError::KafkaStorageError.code(),
    }
    DescribeLogDirsResponse::default().with_results(vec![result])
}
