//! The CPU of an append: the real store on a real shard, over a disk that is done at once.
//!
//! An iteration hands the shard many requests, and ends when all are synced. The journal goes round
//! and segments roll as in a node, so checkpoints are in the figure.

use std::collections::BTreeSet;
use std::future::ready;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use corelog_shard::disk::{Change, Disk, Io};
use corelog_shard::limits::REPLAY_BYTES;
use corelog_shard::runtime::{self, Beat, ShardScheduler};
use corelog_shard::{
    Ack, Append, AppendRules, Headroom, Placement, Store, StoreConfig, Volume, buffer,
    replay_journals,
};
use corelog_wire::batch::{Batch, BatchBuilder};
use corelog_wire::compression::Compression;
use corelog_wire::{LeaderEpoch, PartitionId, TopicId};
use tiny_bench::{BenchmarkConfig, bench_with_configuration_labeled};
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const BATCHES_A_REQUEST: usize = 8;
const RULES: AppendRules = AppendRules {
    segment_bytes: 1 << 30,
    segment_ms: i64::MAX,
    flush_messages: 1,
    headroom: Headroom::Keep,
};

/// It keeps nothing, since appending reads nothing back.
struct InstantDisk;

impl Disk for InstantDisk {
    fn read<'a>(&'a self, _: &'a Path, _: u64, _: usize) -> Io<'a, Bytes> {
        Box::pin(ready(Err(ErrorKind::NotFound.into())))
    }

    fn write<'a>(&'a self, _: &'a Path, _: u64, _: Bytes) -> Io<'a, ()> {
        Box::pin(ready(Ok(())))
    }

    fn change<'a>(&'a self, _: &'a Path, _: Change) -> Io<'a, ()> {
        Box::pin(ready(Ok(())))
    }

    fn list<'a>(&'a self, _: &'a Path) -> Io<'a, Vec<(String, u64)>> {
        Box::pin(ready(Ok(Vec::new())))
    }

    fn free_bytes(&self, _: &Path) -> io::Result<u64> {
        Ok(1 << 50)
    }

    fn close_files(&self) {}
}

/// As a node with its default settings has it.
async fn open_store() -> Rc<Store> {
    buffer::keep_idle(64 * MIB);
    let config = StoreConfig {
        shard: 0,
        shards: 1,
        journal_bytes: 128 * MIB as u64,
        crossover_bytes: 384 * KIB,
        idle_crossover_bytes: 4 * 384 * KIB,
        replay_bytes: REPLAY_BYTES,
        tail_cache_bytes: 96 * MIB,
        read_cache_bytes: 64 * MIB,
        key_map_bytes: 96 * MIB,
        min_free_bytes: 64 * MIB as u64,
        producer_expiration: Duration::from_secs(86_400),
        has_peers: false,
    };
    let volume = Volume::new(Path::new("instant"), Box::new(InstantDisk), Rc::new(ShardScheduler));
    let replayed = replay_journals(&volume, &config, &BTreeSet::new(), &[]).await.unwrap();
    Store::open(volume, config, replayed, Vec::new()).await.unwrap()
}

#[derive(Clone, Copy)]
struct Shape {
    partitions: i32,
    requests: usize,
    records_a_batch: usize,
    value_bytes: usize,
}

/// Runs an iteration for each message, and answers it.
async fn serve(shape: Shape, mut iterations: mpsc::Receiver<oneshot::Sender<()>>) {
    let store = open_store().await;
    let ids = (0..shape.partitions).map(|index| PartitionId { topic: TopicId(Uuid::max()), index });
    ids.clone().for_each(|id| store.create(id));
    let mut builder = BatchBuilder::new(Compression::None);
    for _ in 0..shape.records_a_batch {
        builder.push(runtime::now_ms(), None, Some(&vec![7; shape.value_bytes]), &[]);
    }
    let batch = Batch::parse(builder.finish()).unwrap();
    let mut appends = ids.cycle().map(|partition| Append {
        partition,
        batch: batch.clone(),
        placement: Placement::Next(LeaderEpoch(0)),
        ack: Ack::Synced,
        rules: RULES,
        transaction: None,
    });
    while let Some(done) = iterations.recv().await {
        let request = |_| {
            let (reply, results) = oneshot::channel();
            store.append(appends.by_ref().take(BATCHES_A_REQUEST).collect(), reply);
            results
        };
        for results in (0..shape.requests).map(request).collect::<Vec<_>>() {
            results.await.unwrap().into_iter().for_each(|result| _ = result.unwrap());
        }
        done.send(()).unwrap();
    }
}

fn append(name: &'static str, shape: Shape) {
    let (iterate, iterations) = mpsc::channel(1);
    let (cpu, beat) = (nix::sched::sched_getcpu().unwrap(), Beat::start().unwrap());
    let shard = runtime::start_shard("bench".into(), cpu, &beat, move || serve(shape, iterations));
    // Few and long samples, so that each has its share of checkpoints.
    let config = BenchmarkConfig { num_samples: 20, ..BenchmarkConfig::default() };
    bench_with_configuration_labeled(name, &config, || {
        let (done, finished) = oneshot::channel();
        iterate.blocking_send(done).unwrap();
        finished.blocking_recv().unwrap();
    });
    drop(iterate);
    shard.unwrap().join().unwrap().unwrap();
}

fn main() {
    let filter = std::env::args().skip(1).find(|it| !it.starts_with('-')).unwrap_or_default();
    let keyed = Shape { partitions: 288, requests: 125, records_a_batch: 1, value_bytes: KIB };
    let small = Shape { partitions: 16, requests: 32, records_a_batch: 150, value_bytes: 100 };
    let bulk = Shape { partitions: 16, requests: 4, records_a_batch: 250, value_bytes: KIB };
    for (name, shape) in [
        ("append 1000 batches of 1 KiB to 288 partitions", keyed),
        ("append 1000 batches of 1 KiB to 10000 partitions", Shape { partitions: 10_000, ..keyed }),
        ("append 256 batches of 16 KiB", small),
        ("append 32 batches of 256 KiB", bulk),
    ] {
        if name.contains(&filter) {
            append(name, shape);
        }
    }
}
