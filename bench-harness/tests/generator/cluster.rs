//! Three nodes, one of which fails under the generator.

use std::thread::sleep;
use std::time::Duration;

use corelog_testbed::{Broker, wait_until};
use serde_json::Value;

use crate::program::{Bench, metadata, number};

/// With the id of one that is not the controller, whose loss would pause the others too.
fn three_nodes() -> (Vec<Broker>, usize) {
    let nodes = Broker::corelog_cluster(3, &["broker.session.timeout.ms=1500"]);
    wait_until("every node knows of all", || {
        nodes.iter().all(|node| metadata(node.address()).brokers.len() == 3)
    });
    let victim = if metadata(nodes[0].address()).controller_id.0 == 3 { 2 } else { 3 };
    (nodes, victim)
}

fn partitions_that_waited(result: &Value, ms: f64) -> usize {
    let gaps = result["partition_gaps_ms"].as_array().unwrap();
    gaps.iter().filter(|gap| gap.as_f64().unwrap() > ms).count()
}

#[test]
fn the_other_brokers_get_their_records_while_one_is_frozen_or_down() {
    let (mut nodes, victim) = three_nodes();
    let shape = "--partitions 6 --consumers 0 --set keyed=true --record-size 100 --duration 4s";
    let mut benches = ["--rate 600", "--set batch_size=1 --set request_size=1"]
        .map(|pace| Bench::run(nodes[0].address(), &format!("{shape} {pace}")));
    benches.iter().for_each(|bench| bench.await_progress("records/s"));
    let frozen_ms = jiff::Timestamp::now().as_millisecond() as f64;
    nodes[victim - 1].freeze();
    sleep(Duration::from_millis(2400));
    nodes[victim - 1].kill();
    sleep(Duration::from_millis(800));
    nodes[victim - 1].start_again();
    for bench in &mut benches {
        let result = bench.passes();
        assert_eq!(partitions_that_waited(&result, 3000.0), 2);
        let samples = result["samples"].as_array().unwrap().iter();
        let is_in_outage =
            |sample: &&Value| (1300.0..3400.0).contains(&(number(sample, "unix_ms") - frozen_ms));
        let records: Vec<_> =
            samples.filter(is_in_outage).map(|it| number(it, "produced.records")).collect();
        assert!(!records.is_empty() && !records.contains(&0.0), "{records:?}");
    }
}

#[test]
fn a_failover_is_timed_by_one_run_and_reported_as_a_disturbance_by_another() {
    let (nodes, victim) = three_nodes();
    let shape = "failover --partitions 12 --rate 600 --set timeout=20s";
    let mut bystander =
        Bench::run(nodes[0].address(), &format!("{shape} --consumers 1 --duration 4s"));
    bystander.await_progress("measuring");
    let script = format!("kill -s STOP {}", nodes[victim - 1].pid());
    let result = Bench::fail_over(nodes[0].address(), shape, victim, &script).passes();
    assert_eq!(result["failover"]["partitions"], 4);
    let [first, all] =
        ["first", "all"].map(|it| number(&result["failover"], &format!("{it}_writable_ms")));
    // No node is given up sooner than half a session after its last heartbeat.
    assert!(350.0 < first && first <= all, "{first} and {all}");
    assert_eq!(partitions_that_waited(&result, 350.0), 12);
    assert_eq!(result["replication"]["moved_leaders"], 0);

    let result = bystander.passes();
    assert_eq!(result["replication"]["moved_leaders"], 4);
    assert_eq!(result["replication"]["shrunk_in_sync_sets"], 12);
    let warnings = result["warnings"].to_string();
    assert!(
        warnings.contains("of 4 partitions moved") && warnings.contains("shrank"),
        "{warnings}"
    );
}

#[test]
fn a_fault_that_does_not_happen_gives_no_figures() {
    let (nodes, victim) = three_nodes();
    let shape = "failover --partitions 3 --rate 100 --set timeout=2s";
    let cases = [
        (victim, "true", "no other node has taken over"),
        (victim, "false", "--fault: the command ended"),
        (9, "true", "node 9 leads no partition"),
    ];
    cases
        .map(|(node, script, cause)| {
            (Bench::fail_over(nodes[0].address(), shape, node, script), cause)
        })
        .iter_mut()
        .for_each(|(bench, cause)| bench.fails(1, &[cause]));
}
