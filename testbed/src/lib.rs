//! Real corelog and Kafka processes for the Rust tests. Anything that goes wrong panics.

#![forbid(unsafe_code)]

mod broker;
mod ports;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{env, thread};

pub use broker::{Broker, Kind};

/// How long anything may take before a test fails. Generous, for busy machines.
pub const DEADLINE: Duration = Duration::from_secs(30);

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + DEADLINE;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// A file of the repository, such as `scripts/kafka`.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A broker that all tests of this process use, so their topics and groups need unique names.
pub fn shared(kind: Kind) -> &'static Broker {
    static BROKERS: [OnceLock<Broker>; 2] = [const { OnceLock::new() }; 2];
    BROKERS[kind as usize].get_or_init(|| Broker::start(kind, &QUICK_GROUPS))
}

/// Settings under which groups form quickly, for either kind of broker.
pub const QUICK_GROUPS: [&str; 6] = [
    "group.initial.rebalance.delay.ms=0",
    "offsets.topic.num.partitions=4",
    "group.min.session.timeout.ms=1000",
    "group.consumer.min.heartbeat.interval.ms=100",
    "group.consumer.heartbeat.interval.ms=100",
    "group.consumer.min.session.timeout.ms=1000",
];

/// ACLs and SCRAM for either kind of broker, with a listener SASL_PLAINTEXT. Whoever uses the
/// plaintext listener is a super user.
pub const SECURED: [&str; 5] = [
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users=User:ANONYMOUS",
    "sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512",
    "listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
    "listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
];

/// The `corelog` program: the one in `CORELOG_BIN`, or the one that cargo built beside this test.
pub fn corelog_program() -> PathBuf {
    let beside = env::current_exe().unwrap().ancestors().nth(2).unwrap().join("corelog");
    let program = env::var_os("CORELOG_BIN").map_or_else(
        // A doctest is built in a temporary directory.
        || if beside.is_file() { beside } else { target_dir().join("debug/corelog") },
        PathBuf::from,
    );
    assert!(program.is_file(), "{program:?} is missing: test with --workspace, or set CORELOG_BIN");
    program
}

fn target_dir() -> PathBuf {
    env::var_os("CARGO_TARGET_DIR").map_or(in_repository("target"), PathBuf::from)
}
