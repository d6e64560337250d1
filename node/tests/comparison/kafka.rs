//! The reference: a Kafka of the test's own, or the one that `CORELOG_TEST_KAFKA` names.

use std::env;

use corelog_testbed::{Broker, Kind};
use kafka_protocol::messages::{DeleteTopicsRequest, MetadataRequest};

use crate::support::{Connection, TIMEOUT_MS, secured};

pub enum Kafka {
    Own(Broker),
    External([String; 2]),
}

impl Kafka {
    pub fn start(settings: &[&str]) -> Kafka {
        match env::var("CORELOG_TEST_KAFKA") {
            Ok(addresses) => {
                let (plain, secure) = addresses.split_once(',').expect("it names two listeners");
                Kafka::External([plain.to_owned(), secure.to_owned()])
            }
            Err(_) => {
                let mut broker = secured(Kind::Kafka, settings);
                broker.start_again();
                Kafka::Own(broker)
            }
        }
    }

    /// The plaintext listener, and the one for logins.
    pub fn addresses(&self) -> [String; 2] {
        match self {
            Kafka::Own(broker) => [broker.address().to_owned(), broker.secure_address()],
            Kafka::External(addresses) => addresses.clone(),
        }
    }

    /// Keeps a Kafka that outlives the test from filling up with its topics.
    pub fn remove_topics(&self, stem: &str) {
        if let Kafka::External([address, _]) = self {
            let mut client = Connection::open(address);
            let all = client.call(&MetadataRequest::default().with_topics(None)).topics;
            let names =
                all.into_iter().filter_map(|row| row.name).filter(|name| name.starts_with(stem));
            let request = DeleteTopicsRequest::default().with_timeout_ms(TIMEOUT_MS);
            client.call_in(5, &request.with_topic_names(names.collect()));
        }
    }
}
