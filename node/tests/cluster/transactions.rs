//! A transaction spans the nodes, and outlives its coordinator.

use crate::scenes::*;
use crate::support::*;

const SETTINGS: [&str; 2] =
    ["broker.session.timeout.ms=1500", "transaction.state.log.num.partitions=6"];

/// The node that a running node names as the coordinator, if that runs too.
fn named(cluster: &Cluster, producer: &Transactor) -> Option<i32> {
    let running = cluster.running();
    let found = cluster.connect(running[0]).call_in(3, &producer.find_coordinator());
    running.contains(&found.node_id.0).then_some(found.node_id.0)
}

/// Tries at the coordinator until that succeeds.
#[track_caller]
fn at_coordinator(
    cluster: &Cluster,
    producer: &Transactor,
    mut succeeds: impl FnMut(&mut Connection) -> bool,
) {
    wait_until("the coordinator agrees", || {
        named(cluster, producer).is_some_and(|id| succeeds(&mut cluster.connect(id)))
    });
}

fn transactor_on(cluster: &Cluster, id: i32, protocol: Protocol) -> Transactor {
    let mut producer = Transactor::unique(protocol);
    wait_until("a name falls to the node", || {
        producer = Transactor::unique(protocol);
        named(cluster, &producer) == Some(id)
    });
    cluster.connect(id).init_transactor(&mut producer);
    producer
}

fn write_everywhere(cluster: &Cluster, producer: &mut Transactor, topic: &Topic, key: &str) {
    if producer.protocol == Protocol::Explicit {
        let request = producer.add_partitions(topic, &[0, 1, 2]);
        at_coordinator(cluster, producer, |node| {
            let topics =
                node.call_in(ADD_PARTITIONS_VERSION, &request).results_by_topic_v3_and_below;
            topics[0].results_by_partition.iter().all(|row| row.partition_error_code == 0)
        });
    }
    let version = producer.protocol.version(IMPLICIT_PRODUCE);
    for index in 0..3 {
        let request = producer.produce(topic, index, &[key]);
        wait_until("the record is acknowledged", || {
            let mut leader = cluster.connect(cluster.leader(topic, index));
            produced(leader.call_in(version, &request)).error_code == 0
        });
    }
}

fn end(cluster: &Cluster, producer: &mut Transactor, outcome: Outcome) {
    let (version, request) = (producer.protocol.version(IMPLICIT_END), producer.end(outcome));
    let mut next = (producer.producer_id, -1);
    at_coordinator(cluster, producer, |node| {
        let answer = node.call_in(version, &request);
        next = (answer.producer_id, answer.producer_epoch);
        answer.error_code == 0
    });
    producer.adopt(next.0, next.1);
}

/// Waits until each leader has this last stable offset, and checks what it shows below that.
#[track_caller]
fn expect_everywhere(cluster: &Cluster, topic: &Topic, stable: i64, keys: &[&str]) {
    for index in 0..3 {
        let mut seen = Vec::new();
        wait_until("the last stable offset is as wanted", || {
            let mut leader = cluster.connect(cluster.leader(topic, index));
            let page = leader.fetch_committed(topic, index, 0);
            let is_there = page.error_code == 0 && page.last_stable_offset >= stable;
            if is_there {
                seen = committed_keys(&page);
            }
            is_there
        });
        assert_eq!(seen, keys, "in partition {index}");
    }
}

#[test]
fn an_open_transaction_outlives_its_coordinator_and_commits_and_the_next_aborts() {
    let mut cluster = Cluster::start(3, &SETTINGS);
    let victim = cluster.controller() % 3 + 1;
    let mut plays = Protocol::ALL.map(|protocol| {
        let topic = cluster.create_on(&[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]], &[]);
        (transactor_on(&cluster, victim, protocol), topic)
    });
    for (producer, topic) in &mut plays {
        write_everywhere(&cluster, producer, topic, "before");
    }

    cluster[victim].kill();
    for (producer, topic) in &mut plays {
        write_everywhere(&cluster, producer, topic, "after");
        expect_everywhere(&cluster, topic, 0, &[]);
        end(&cluster, producer, Outcome::Commit);
        expect_everywhere(&cluster, topic, 3, &["before", "after"]);

        write_everywhere(&cluster, producer, topic, "aborted");
        end(&cluster, producer, Outcome::Abort);
        expect_everywhere(&cluster, topic, 5, &["before", "after"]);
    }
}
