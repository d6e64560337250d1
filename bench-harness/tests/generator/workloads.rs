//! Each built-in workload, scaled down, and the files that a run writes.

use base64::prelude::{BASE64_STANDARD, Engine};
use corelog_testbed::{Broker, Kind, shared};
use hdrhistogram::Histogram;
use hdrhistogram::serialization::Deserializer;
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};
use serde_json::Value;

use crate::program::{Bench, number};

fn run(arguments: &str) -> Value {
    let node = shared(Kind::Corelog);
    Bench::run(node.address(), &format!("{arguments} --watch-pid {}", node.pid())).passes()
}

fn records_per_batch(result: &Value) -> f64 {
    number(result, "produced.records") / number(result, "produced.batches")
}

#[test]
fn flat_out_workloads_have_their_shapes() {
    assert!(records_per_batch(&run("bulk --set total=16MiB")) > 240.0);
    assert!(records_per_batch(&run("small --set total=2MB")) > 140.0);
    assert_eq!(records_per_batch(&run("keyed --set total=4MiB")), 1.0);
    assert_eq!(run("fanout --set total=4MiB")["check"]["verified_records"], 10 * 4096);
}

#[test]
fn paced_workloads_leave_out_their_warm_up() {
    for name in ["latency", "retention"] {
        let result = run(&format!("{name} --rate 1MB/s --warm-up 300ms --duration 300ms"));
        let measured = number(&result, "produce_latency.records");
        assert!((measured - 1e6 / 1024.0 * number(&result, "measured_seconds")).abs() <= 2.0);
        assert!(number(&result, "check.acknowledged_records") > measured + 250.0);
    }
}

#[test]
fn partitions_watches_the_idle_broker() {
    let result = run("partitions --partitions 100 --set idle=50ms --set total=2MiB");
    assert!(number(&result, "idle.before.resident_bytes") > 1e6);
    assert!(number(&result, "watched.peak_resident_bytes") > 1e6);
    assert!(number(&result, "creation_seconds") > 0.0);
}

#[test]
fn a_backlog_is_drained_after_the_command() {
    let address = shared(Kind::Corelog).address();
    let backlog = "backlog --set backlog=8MiB --rate 1000 --duration 1s --before-drain";
    let mut bench = Bench::run(address, &format!("{backlog} >ran"));
    let result = bench.passes();
    assert!(bench.path("ran").exists());
    assert!(number(&result, "backlog.bytes") >= f64::from(8 << 20));
    assert!(number(&result, "consumed.bytes") >= number(&result, "backlog.bytes"));
    assert!(number(&result, "backlog.calm_produce_latency.records") > 0.0);
    Bench::run(address, &format!("{backlog} false")).fails(1, &["--before-drain", "status: 1"]);
}

#[test]
fn a_kept_topic_is_reused_if_it_has_the_workloads_shape() {
    let address = shared(Kind::Corelog).address();
    let mut first = Bench::run(address, "--set total=1MiB --keep-topic");
    first.passes();
    let said = first.text("stderr");
    let name = said.split("kept the topic ").nth(1).unwrap().trim();
    let again = format!("--set total=2MiB --reuse-topic {name}");
    assert_eq!(Bench::run(address, &again).passes()["check"]["verified_records"], 2048);
    Bench::run(address, &format!("{again} --partitions 3")).fails(1, &["needs partitions = 16"]);
}

#[test]
fn every_codec_passes_the_check() {
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        run(&format!("--set compression={codec} --set acks=1 --set total=1MiB"));
    }
}

#[test]
fn the_hdr_log_and_the_page_hold_the_run() {
    let files = "--hdr run.hlog --html run.html --label first --rate 500 --duration 1200ms";
    let mut bench = Bench::run(shared(Kind::Corelog).address(), files);
    let result = bench.passes();
    assert!(bench.text("stdout").contains("first") && bench.text("run.html").contains("<svg"));
    let log = bench.text("run.hlog");
    let mut sum = Histogram::<u64>::new(3).unwrap();
    for entry in IntervalLogIterator::new(log.as_bytes()) {
        if let LogEntry::Interval(interval) = entry.unwrap()
            && interval.tag().unwrap().as_str() == "end-to-end"
        {
            let bytes = BASE64_STANDARD.decode(interval.encoded_histogram()).unwrap();
            sum += Deserializer::new().deserialize::<u64, _>(&mut &bytes[..]).unwrap();
        }
    }
    assert_eq!(sum.len() as f64, number(&result, "end_to_end_latency.records"));
    assert!((sum.max() as f64 / 1e6 - number(&result, "end_to_end_latency.max_ms")).abs() < 1e-6);
}

#[test]
fn it_drives_kafka() {
    let kafka = Broker::start(Kind::Kafka, &[]);
    for shape in ["keyed --partitions 8 --producers 4", "bulk --partitions 2 --set compression=lz4"]
    {
        Bench::run(kafka.address(), &format!("{shape} --set total=2MiB")).passes();
    }
}
