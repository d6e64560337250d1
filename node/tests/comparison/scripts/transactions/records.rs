//! What transactions change in writing and reading a partition.

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::{DescribeProducersRequest, ProduceRequest};

use super::{impostors, protocol_of, restarted, started};
use crate::scripts::reading::ask_fetch;
use crate::session::Session;
use crate::support::*;

/// Leaves out a refusal's log start offset, which `refusal-log-start` covers.
fn send(s: &mut Session, label: &str, request: &ProduceRequest) {
    s.ask_and_trim(&format!("in a transaction, {label}"), request, |_, answer| {
        let rows = answer.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses);
        rows.filter(|row| row.error_code != 0).for_each(|row| row.log_start_offset = -1);
    });
}

pub fn produce(s: &mut Session) {
    let (topic, protocol) = (s.topic("transactional", 2, &[]), protocol_of(s, IMPLICIT_PRODUCE));
    let mut producer = restarted(s, "p", protocol);
    for (label, mut impostor) in impostors(s, &producer) {
        send(s, label, &impostor.produce(&topic, 0, &["a"]));
    }
    s.client.add_partition(&producer, &topic, 0);
    let first = producer.produce(&topic, 0, &["a", "b"]);
    send(s, "the first batch", &first);
    send(s, "a retry", &first);
    s.differs("retry-time", &["log_append_time_ms"]);
    send(s, "the second batch", &producer.produce(&topic, 0, &["c"]));
    send(s, "a partition that was not added", &producer.produce(&topic, 1, &["a"]));
    send(s, "a missing partition", &producer.produce(&topic, 2, &["a"]));
    let plain = sequenced(corelog_wire::ProducerId(producer.producer_id.0), producer.epoch, 3, 1);
    send(s, "a batch that is not transactional", &topic.produce([(0, plain)]));
    s.ask("the partitions that were written to", &producer.describe());

    let mut late = producer.clone();
    s.client.end_transaction(&mut producer, Outcome::Commit);
    send(s, "a batch that comes after the end", &late.produce(&topic, 0, &["late"]));
    s.client.add_partition(&producer, &topic, 0);
    send(s, "the next one's first batch", &producer.produce(&topic, 0, &["d"]));
    s.client.init_transactor(&mut producer.clone());
    send(s, "a fenced producer", &producer.produce(&topic, 0, &["e"]));
}

pub fn fetch(s: &mut Session) {
    let topic = s.topic("transactional", 1, &[]);
    let committed = |offset: i64| topic.fetch(&[(0, offset)]).with_isolation_level(READ_COMMITTED);
    let mut first = started(s, "first", Protocol::Explicit);
    let mut second = started(s, "second", Protocol::Implicit);
    s.client.append_in(&mut first, &topic, &["a"]);
    s.client.append_in(&mut first, &topic, &["b"]);
    s.client.append_in(&mut second, &topic, &["c"]);
    ask_fetch(s, "two open transactions", &committed(0));
    ask_fetch(s, "two open transactions, uncommitted", &topic.fetch(&[(0, 0)]));
    s.client.end_transaction(&mut first, Outcome::Abort);
    ask_fetch(s, "an aborted transaction before an open one", &committed(0));
    s.client.end_transaction(&mut second, Outcome::Commit);
    s.client.append_in(&mut first, &topic, &["d"]);
    for (label, offset) in [
        ("aborted, committed and open", 0),
        ("inside an aborted transaction", 1),
        ("at its marker", 3),
        ("after its marker", 4),
        ("at the last stable offset", 5),
        ("beyond the last stable offset", 6),
    ] {
        ask_fetch(s, label, &committed(offset));
    }
    ask_fetch(s, "aborted, committed and open, uncommitted", &topic.fetch(&[(0, 0)]));
}

/// Partition 2 of the topic is empty.
pub fn list_offsets(s: &mut Session, topic: &Topic) {
    let (now, mut producer) = (s.now_ms, started(s, "p", Protocol::Implicit));
    s.client.append(topic, 2, timed(Compression::None, &[now - 10]));
    s.client.call(&producer.produce(topic, 2, &["a"]));
    let asking =
        |time: i64, level: i8| topic.list_offsets(&[(2, time)]).with_isolation_level(level);
    for (label, time) in [("latest", LATEST), ("by time", now), ("largest", MAX_TIMESTAMP)] {
        for level in [0, READ_COMMITTED] {
            s.ask(&format!("an open transaction, {label}, at level {level}"), &asking(time, level));
        }
    }
    s.client.end_transaction(&mut producer, Outcome::Abort);
    s.ask("an aborted transaction, latest", &asking(LATEST, READ_COMMITTED));
    s.ask("an aborted transaction, by time", &asking(now, READ_COMMITTED));
}

pub fn describe_producers(s: &mut Session) {
    for protocol in Protocol::ALL {
        let name = format!("{protocol:?}");
        let (topic, mut producer) = (s.topic(&name, 1, &[]), started(s, &name, protocol));
        let asked =
            TopicRequest::default().with_name(topic.name.clone()).with_partition_indexes(vec![0]);
        let request = DescribeProducersRequest::default().with_topics(vec![asked]);
        for outcome in [Outcome::Commit, Outcome::Abort] {
            s.client.append_in(&mut producer, &topic, &["a", "b"]);
            s.ask(&format!("{name}, before {outcome:?}"), &request);
            s.client.end_transaction(&mut producer, outcome);
            // A marker's time is the broker's.
            s.ask_and_trim(&format!("{name}, after {outcome:?}"), &request, |_, answer| {
                for state in &mut answer.topics[0].partitions[0].active_producers {
                    state.last_timestamp = state.last_timestamp.min(0);
                }
            });
        }
    }
}
