//! What a produce costs before the log takes it, and a fetch after the log has answered.

use std::hint::black_box;

use corelog_wire::batch::{self, BatchBuilder, Rules, TimestampType};
use corelog_wire::compression::Compression;
use corelog_wire::frame::encode_fetch_response;
use kafka_protocol::messages::FetchResponse;
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::protocol::Message;
use tiny_bench::bench_labeled;

const NOW_MS: i64 = 1_800_000_000_000;
const RULES: Rules = Rules {
    max_batch_bytes: 1 << 20,
    timestamp_type: TimestampType::CreateTime,
    timestamp_before_max_ms: i64::MAX,
    timestamp_after_max_ms: 3_600_000,
    require_keys: false,
    allow_zstd: true,
};
const FETCH_VERSION: i16 = FetchResponse::VERSIONS.max;

/// The values are words, so that they shrink as text does.
fn validate(name: &'static str, compression: Compression, records: usize, value_bytes: usize) {
    let mut rng = fastrand::Rng::with_seed(0);
    let words: Vec<_> = (0..256).map(|_| format!("{:06x} ", rng.u32(..1 << 24))).collect();
    let mut builder = BatchBuilder::new(compression);
    for _ in 0..records {
        let text = std::iter::repeat_with(|| words[rng.usize(..words.len())].bytes());
        let value: Vec<_> = text.flatten().take(value_bytes).collect();
        builder.push(NOW_MS, None, Some(&value), &[]);
    }
    let sent = builder.finish();
    bench_labeled(name, || batch::validate(black_box(sent.clone()), &RULES, NOW_MS).unwrap());
}

/// Records are not copied into the frame, so only the number of partitions counts.
fn encode_fetch(name: &'static str, partitions: usize) {
    let partition =
        |index| PartitionData::default().with_partition_index(index as i32).with_records(None);
    let topic =
        FetchableTopicResponse::default().with_partitions((0..partitions).map(partition).collect());
    let response = FetchResponse::default().with_responses(vec![topic]);
    let lengths = vec![16 << 10; partitions];
    bench_labeled(name, || {
        encode_fetch_response(1, FETCH_VERSION, black_box(&response), &lengths).unwrap()
    });
}

fn main() {
    let filter = std::env::args().skip(1).find(|it| !it.starts_with('-')).unwrap_or_default();
    let is_chosen = |name: &str| name.contains(&filter);
    for (name, compression, records, value_bytes) in [
        ("validate 1 record of 1 KiB", Compression::None, 1, 1024),
        ("validate 150 records of 100 B", Compression::None, 150, 100),
        ("validate 250 records of 1 KiB", Compression::None, 250, 1024),
        ("validate 64 KiB in gzip", Compression::Gzip, 64, 1024),
        ("validate 64 KiB in snappy", Compression::Snappy, 64, 1024),
        ("validate 64 KiB in lz4", Compression::Lz4, 64, 1024),
        ("validate 64 KiB in zstd", Compression::Zstd, 64, 1024),
    ] {
        if is_chosen(name) {
            validate(name, compression, records, value_bytes);
        }
    }
    for (name, partitions) in [
        ("encode a fetch of 1 partition", 1),
        ("encode a fetch of 16 partitions", 16),
        ("encode a fetch of 1000 partitions", 1000),
    ] {
        if is_chosen(name) {
            encode_fetch(name, partitions);
        }
    }
}
