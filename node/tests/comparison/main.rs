//! Sends the same requests to corelog and to Apache Kafka, and compares the answers.
//!
//! Every version of every API that corelog advertises needs a script, and a trial of its rights. A difference fails the test
//! unless the script excuses it with a row of `docs/compatibility.md`, and so does an excuse for
//! something that no longer differs.
//!
//! The test starts a Kafka of its own. While working on one script, keep one running with the
//! settings here and in `testbed/src`, and name its two listeners:
//!
//! ```text
//! CORELOG_TEST_KAFKA=127.0.0.1:9092,127.0.0.1:9094 CORELOG_TEST_APIS=Fetch,Produce cargo test --test comparison
//! ```

mod fields;
mod kafka;
mod rights;
mod scripts;
mod session;
#[allow(dead_code, unused_imports, reason = "the protocol tests use the rest")]
#[path = "../protocol/support/mod.rs"]
mod support;
mod verdict;

use std::sync::Mutex;
use std::{env, thread};

use corelog_testbed::Kind;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};
use uuid::Uuid;

use kafka::Kafka;
use session::{Run, Session};
use support::{Connection, now_ms, secured};
use verdict::Verdict;

/// Scripts mostly wait for Kafka's controller, so more of them run than there are cores.
const SCRIPTS_AT_ONCE: usize = 6;

/// Both brokers get these.
const SETTINGS: [&str; 4] = [
    "group.initial.rebalance.delay.ms=0",
    "offsets.topic.num.partitions=4",
    "transaction.state.log.num.partitions=4",
    "connections.max.reauth.ms=3600000",
];

#[test]
fn corelog_answers_as_kafka_does() {
    let (mut corelog, kafka) = (secured(Kind::Corelog, &SETTINGS), Kafka::start(&SETTINGS));
    corelog.start_again();
    let addresses = [[corelog.address().to_owned(), corelog.secure_address()], kafka.addresses()];
    addresses.iter().for_each(|[address, _]| scripts::warm_up(&mut Connection::open(address)));

    let run = Run { stem: format!("c{:08x}", Uuid::new_v4().as_fields().0), now_ms: now_ms() };
    let waiting = Mutex::new(advertised(&mut Connection::open(corelog.address())));
    let verdict = Mutex::new(Verdict::default());
    let next = || waiting.lock().unwrap().pop();
    let work = || {
        while let Some((api, version)) = next() {
            let script = scripts::find(api).unwrap_or_else(|| panic!("{api:?} has no script"));
            let trials =
                rights::find(api).unwrap_or_else(|| panic!("{api:?} has no trial of rights"));
            for (kind, script) in [("", script), ("rights", trials)] {
                let play =
                    |addresses| Session::play(addresses, &run, (api, version), (kind, script));
                let transcripts = addresses.each_ref().map(play);
                verdict.lock().unwrap().compare(api, version, transcripts);
            }
        }
    };
    thread::scope(|scope| (0..SCRIPTS_AT_ONCE).for_each(|_| drop(scope.spawn(work))));
    kafka.remove_topics(&run.stem);

    let verdict = verdict.into_inner().unwrap();
    println!("{}", verdict.summary());
    let problems = verdict.problems(include_str!("../../../docs/compatibility.md"));
    assert!(problems.is_empty(), "{} problems:\n{}", problems.len(), problems.join("\n"));
}

fn advertised(client: &mut Connection) -> Vec<(ApiKey, i16)> {
    let chosen = env::var("CORELOG_TEST_APIS").ok();
    let mut all = Vec::new();
    for listed in client.call_in(0, &ApiVersionsRequest::default()).api_keys {
        let api = ApiKey::try_from(listed.api_key).unwrap();
        if chosen
            .as_ref()
            .is_none_or(|names| names.split(',').any(|name| name == format!("{api:?}")))
        {
            all.extend((listed.min_version..=listed.max_version).map(|version| (api, version)));
        }
    }
    assert!(!all.is_empty(), "CORELOG_TEST_APIS names no API that is served");
    all
}
