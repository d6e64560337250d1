//! Ending a transaction, at its coordinator or at a partition.

use super::{impostors, nameless, protocol_of, restarted};
use crate::scripts::reading::ask_fetch;
use crate::session::Session;
use crate::support::*;

/// Returns the producer as the answer leaves it.
fn end(s: &mut Session, label: &str, producer: &Transactor, outcome: Outcome) -> Transactor {
    let (answer, mut next) = (s.ask(label, &producer.end(outcome)), producer.clone());
    s.client.await_markers(producer);
    s.ask(&format!("{label}: the state"), &producer.describe());
    next.adopt(answer.producer_id, answer.producer_epoch);
    next
}

pub fn end_txn(s: &mut Session) {
    let (topic, protocol) = (s.topic("t", 1, &[]), protocol_of(s, IMPLICIT_END));
    let mut producer = restarted(s, "p", protocol);
    producer = end(s, "a commit with nothing begun", &producer, Outcome::Commit);
    producer = end(s, "an abort with nothing begun", &producer, Outcome::Abort);

    s.client.append_in(&mut producer, &topic, &["a"]);
    for (label, impostor) in impostors(s, &producer) {
        s.ask(label, &impostor.end(Outcome::Commit));
    }
    s.ask("an empty id", &nameless(&producer).end(Outcome::Commit));

    for (outcome, opposite) in
        [(Outcome::Commit, Outcome::Abort), (Outcome::Abort, Outcome::Commit)]
    {
        s.client.append_in(&mut producer, &topic, &["b"]);
        let mut next = end(s, &format!("{outcome:?}"), &producer, outcome);
        end(s, &format!("{outcome:?} again"), &producer, outcome);
        end(s, &format!("{opposite:?} after {outcome:?}"), &producer, opposite);
        if protocol == Protocol::Implicit {
            for empty in [Outcome::Commit, Outcome::Abort] {
                next = end(s, &format!("an empty {empty:?} after {outcome:?}"), &next, empty);
            }
        }
        producer = next;
    }
    ask_fetch(s, "the markers", &topic.fetch(&[(0, 0)]).with_isolation_level(READ_COMMITTED));
}

pub fn write_markers(s: &mut Session) {
    let (topic, mut producer) = (s.topic("t", 2, &[]), restarted(s, "p", Protocol::Explicit));
    let abort = |producer: &Transactor, partitions: &[i32], coordinator_epoch: i32| {
        let mut request = producer.markers(&topic, partitions, Outcome::Abort);
        request.markers[0].coordinator_epoch = coordinator_epoch;
        request
    };
    s.client.append_in(&mut producer, &topic, &["a"]);
    let stale = Transactor { epoch: producer.epoch - 1, ..producer.clone() };
    s.ask("a stale epoch", &abort(&stale, &[0], 0));
    s.ask("missing partitions", &abort(&producer, &[2, -1], 0));
    s.ask("a missing topic", &producer.markers(&s.missing_topic(), &[0], Outcome::Abort));
    s.ask("no markers", &abort(&producer, &[], 0).with_markers(vec![]));
    s.ask("an abort", &abort(&producer, &[0], 5));
    ask_fetch(s, "the marker", &topic.fetch(&[(0, 0)]).with_isolation_level(READ_COMMITTED));
    s.ask("an old coordinator", &abort(&producer, &[0], 4));
    s.ask("the same abort again", &abort(&producer, &[0], 5));
    s.ask("a partition that it never wrote to", &abort(&producer, &[1], 0));
    s.ask("a commit", &producer.markers(&topic, &[1], Outcome::Commit));
    s.differs("only-aborts", &["error_code"]);
}
