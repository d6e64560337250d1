//! Transactions. A script waits for the markers after each end, since until they are written Kafka
//! answers CONCURRENT_TRANSACTIONS where corelog waits.

pub mod beginning;
pub mod ending;
pub mod listing;
pub mod offsets;
pub mod records;

use kafka_protocol::messages::ProducerId;

use crate::session::Session;
use crate::support::*;

/// The protocol that the script's version belongs to.
pub fn protocol_of(s: &Session, first_implicit: i16) -> Protocol {
    if s.version < first_implicit { Protocol::Explicit } else { Protocol::Implicit }
}

/// One that has not called InitProducerId.
pub fn unknown(s: &Session, name: &str, protocol: Protocol) -> Transactor {
    Transactor { timestamp: s.now_ms, ..Transactor::new(s.name(name), protocol) }
}

pub fn started(s: &mut Session, name: &str, protocol: Protocol) -> Transactor {
    let mut producer = unknown(s, name, protocol);
    s.client.init_transactor(&mut producer);
    producer
}

/// One whose epoch is 1, so that there is a stale one.
fn restarted(s: &mut Session, name: &str, protocol: Protocol) -> Transactor {
    let mut producer = started(s, name, protocol);
    s.client.init_transactor(&mut producer);
    producer
}

fn impostors(s: &Session, real: &Transactor) -> [(&'static str, Transactor); 4] {
    let never_given = ProducerId(real.producer_id.0 + 1_000_000);
    [
        ("an unknown id", Transactor { id: s.name("unknown"), ..real.clone() }),
        ("a wrong producer id", Transactor { producer_id: never_given, ..real.clone() }),
        ("a stale epoch", Transactor { epoch: real.epoch - 1, ..real.clone() }),
        ("a future epoch", Transactor { epoch: real.epoch + 1, ..real.clone() }),
    ]
}

fn nameless(real: &Transactor) -> Transactor {
    Transactor { id: text(""), ..real.clone() }
}

/// Records the state alone, for a transaction that holds a partition of the offsets topic.
fn note_state(s: &mut Session, label: &str, producer: &Transactor) {
    let state = s.client.transaction_state(producer);
    s.note(label, state);
}
