//! Getting an epoch, and adding to a transaction.

use kafka_protocol::messages::InitProducerIdRequest;

use super::{impostors, nameless, note_state, restarted, unknown};
use crate::session::Session;
use crate::support::*;

/// The default of `transaction.max.timeout.ms`.
const MAX_TIMEOUT_MS: i32 = 900_000;

fn init(s: &mut Session, label: &str, producer: &mut Transactor, request: &InitProducerIdRequest) {
    let answer = s.ask_and_retry(label, request, |answer| {
        error(answer.error_code) == Some(ConcurrentTransactions)
    });
    s.note(&format!("{label}: the same producer id"), answer.producer_id == producer.producer_id);
    producer.adopt(answer.producer_id, answer.producer_epoch);
}

fn recovery(producer: &Transactor) -> InitProducerIdRequest {
    producer.init().with_producer_id(producer.producer_id).with_producer_epoch(producer.epoch)
}

pub fn init_producer_id(s: &mut Session) {
    let (topic, mut producer) = (s.topic("t", 1, &[]), unknown(s, "p", Protocol::Explicit));
    let request = producer.init();
    for timeout_ms in [-1, 0, MAX_TIMEOUT_MS + 1] {
        let bad = request.clone().with_transaction_timeout_ms(timeout_ms);
        s.ask(&format!("a timeout of {timeout_ms}"), &bad);
    }
    init(s, "a transactional id", &mut producer, &request);
    let longest = request.clone().with_transaction_timeout_ms(MAX_TIMEOUT_MS);
    init(s, "the id again", &mut producer, &longest);
    s.ask("the state after two calls", &producer.describe());

    s.client.append_in(&mut producer, &topic, &["a"]);
    let fenced = producer.clone();
    init(s, "over an open transaction", &mut producer, &request);
    s.ask("the state after fencing", &producer.describe());
    s.ask("the fenced producer commits", &fenced.end(Outcome::Commit));
    let stable = s.client.fetch_committed(&topic, 0, 0).last_stable_offset;
    s.note("the last stable offset after fencing", stable);
    if s.version >= 3 {
        s.ask("the fenced producer recovers", &recovery(&fenced));
        recoveries(s, &topic);
    }
}

fn recoveries(s: &mut Session, topic: &Topic) {
    let mut producer = restarted(s, "recovering", Protocol::Explicit);
    for (label, impostor) in impostors(s, &producer) {
        s.ask(&format!("recovery with {label}"), &recovery(&impostor));
    }
    let request = recovery(&producer);
    init(s, "recovery", &mut producer, &request);
    init(s, "the same recovery again", &mut producer, &request);
    s.client.append_in(&mut producer, topic, &["a"]);
    let request = recovery(&producer);
    init(s, "recovery in an open transaction", &mut producer, &request);
}

pub fn add_partitions(s: &mut Session) {
    let (topic, mut producer) = (s.topic("t", 3, &[]), restarted(s, "p", Protocol::Explicit));
    for (label, impostor) in impostors(s, &producer) {
        s.ask(label, &impostor.add_partitions(&topic, &[0]));
    }
    s.ask("an empty id", &nameless(&producer).add_partitions(&topic, &[0]));
    s.ask("missing partitions", &producer.add_partitions(&topic, &[0, 3, -1]));
    let mut mixed = producer.add_partitions(&topic, &[0]);
    let missing = producer.add_partitions(&s.missing_topic(), &[0]);
    mixed.v3_and_below_topics.extend(missing.v3_and_below_topics);
    s.ask("a missing topic beside a good one", &mixed);
    s.ask("the state after refusals", &producer.describe());

    s.ask("a partition", &producer.add_partitions(&topic, &[0]));
    s.ask("the same again", &producer.add_partitions(&topic, &[0]));
    s.ask("an old and a new one", &producer.add_partitions(&topic, &[0, 1]));
    s.ask("a partition twice", &producer.add_partitions(&topic, &[1, 1]));
    s.ask("no partitions", &producer.add_partitions(&topic, &[]));
    s.ask("what was added", &producer.describe());
    s.client.end_transaction(&mut producer, Outcome::Commit);
    s.ask("the next transaction", &producer.add_partitions(&topic, &[2]));
    s.ask("what the next one holds", &producer.describe());
}

pub fn add_offsets(s: &mut Session) {
    let (group, mut producer) = (Group(s.name("g")), restarted(s, "p", Protocol::Explicit));
    for (label, impostor) in impostors(s, &producer) {
        s.ask(label, &impostor.add_offsets(&group));
    }
    s.ask("an empty id", &nameless(&producer).add_offsets(&group));
    note_state(s, "the state after refusals", &producer);
    s.ask("a group", &producer.add_offsets(&group));
    s.ask("the same again", &producer.add_offsets(&group));
    s.ask("an empty group id", &producer.add_offsets(&Group(text(""))));
    note_state(s, "the state with a group", &producer);
    s.client.end_transaction(&mut producer, Outcome::Commit);
    s.ask("the next transaction", &producer.add_offsets(&group));
}
