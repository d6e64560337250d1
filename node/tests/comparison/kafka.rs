//! The reference: a Kafka of the test's own, or the one that `CORELOG_TEST_KAFKA` names.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use kafka_protocol::messages::{DeleteTopicsRequest, MetadataRequest};
use tempfile::TempDir;

use crate::support::{Connection, TIMEOUT_MS};

/// Long enough for the script to fetch Kafka first.
const START_DEADLINE: Duration = Duration::from_secs(300);

/// Without these, the heartbeat in which a member gets its assignment depends on timing.
const SETTINGS: [&str; 2] =
    ["group.consumer.assignment.interval.ms=0", "group.consumer.assignor.offload.enable=false"];

pub struct Kafka {
    address: String,
    own: Option<(Child, TempDir)>,
}

impl Kafka {
    pub fn start(settings: &[&str]) -> Kafka {
        if let Ok(address) = env::var("CORELOG_TEST_KAFKA") {
            return Kafka { address, own: None };
        }
        let root = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let [port, controller_port] = [(); 2]
            .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
            .map(|listener| listener.local_addr().unwrap().port().to_string());
        let log_path = root.path().join("log");
        let child = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/kafka"))
            .args(["start", "--port", &port, "--controller-port", &controller_port, "--data-dir"])
            .arg(root.path().join("data"))
            .args(settings.iter().chain(&SETTINGS).flat_map(|setting| ["--set", setting]))
            .env("KAFKA_HEAP", "512m")
            .env("KAFKA_LOG_LEVEL", "info")
            // So short a life does not repay the optimising compiler.
            .env("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")
            .stdin(Stdio::null())
            .stderr(File::create(&log_path).unwrap())
            .spawn()
            .unwrap();
        let mut kafka = Kafka { address: format!("127.0.0.1:{port}"), own: Some((child, root)) };
        let deadline = Instant::now() + START_DEADLINE;
        loop {
            let log = String::from_utf8_lossy(&fs::read(&log_path).unwrap()).into_owned();
            if log.contains("Kafka Server started") {
                return kafka;
            }
            let is_running = kafka.own.as_mut().unwrap().0.try_wait().unwrap().is_none();
            assert!(is_running && Instant::now() < deadline, "Kafka did not start:\n{log}");
            thread::sleep(Duration::from_millis(100));
        }
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// Keeps a Kafka that outlives the test from filling up with its topics.
    pub fn remove_topics(&self, stem: &str) {
        if self.own.is_none() {
            let mut client = Connection::open(&self.address);
            let all = client.call(&MetadataRequest::default().with_topics(None)).topics;
            let names =
                all.into_iter().filter_map(|row| row.name).filter(|name| name.starts_with(stem));
            let request = DeleteTopicsRequest::default().with_timeout_ms(TIMEOUT_MS);
            client.call_in(5, &request.with_topic_names(names.collect()));
        }
    }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        if let Some((child, _)) = &mut self.own {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }
}
