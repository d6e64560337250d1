//! Running the program, and reading what it leaves.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};

use corelog_client::Client;
use corelog_client::internals::IfMissing;
use corelog_testbed::wait_until;
use kafka_protocol::messages::MetadataResponse;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

/// The program, in a directory of its own. It is killed when this is dropped.
pub struct Bench {
    child: Child,
    directory: TempDir,
}

impl Bench {
    /// `arguments` has spaces between them. `files` are names and contents.
    pub fn start_with(files: &[(&str, &[u8])], arguments: &str) -> Bench {
        let directory = TempDir::new().unwrap();
        let path = |name| directory.path().join(name);
        files.iter().for_each(|(name, bytes)| fs::write(path(*name), bytes).unwrap());
        let child = Command::new(env!("CARGO_BIN_EXE_corelog-bench"))
            .args(arguments.split_whitespace())
            .current_dir(&directory)
            .stdout(File::create(path("stdout")).unwrap())
            .stderr(File::create(path("stderr")).unwrap())
            .spawn()
            .unwrap();
        Bench { child, directory }
    }

    /// A run with no warm-up, unless `arguments` asks for one.
    pub fn run(address: &str, arguments: &str) -> Bench {
        let arguments = format!("run -b {address} --set warm_up=0 --json result.json {arguments}");
        Bench::start_with(&[], &arguments)
    }

    /// A run whose fault is this shell script.
    pub fn fail_over(address: &str, arguments: &str, node: usize, script: &str) -> Bench {
        let fault = format!("--warm-up 0 --fault sh<fault --fault-node {node}");
        let arguments = format!("run -b {address} --json result.json {arguments} {fault}");
        Bench::start_with(&[("fault", script.as_bytes())], &arguments)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn await_progress(&self, text: &str) {
        wait_until(text, || self.text("stderr").contains(text));
    }

    pub fn interrupt(&self) {
        kill(Pid::from_raw(self.child.id() as i32), Signal::SIGINT).unwrap();
    }

    #[track_caller]
    pub fn exits_with(&mut self, code: i32) {
        wait_until("the generator exits", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(code));
    }

    /// The result of a run that passes, in which each reader has verified every record.
    #[track_caller]
    pub fn passes(&mut self) -> Value {
        self.exits_with(0);
        let result: Value = serde_json::from_str(&self.text("result.json")).unwrap();
        let count = |name| number(&result["check"], name);
        assert!(count("acknowledged_records") > 0.0);
        assert_eq!(count("verified_records"), count("acknowledged_records") * count("readers"));
        result
    }

    /// It must say all of `words`, and give no figures.
    #[track_caller]
    pub fn fails(&mut self, code: i32, words: &[&str]) {
        self.exits_with(code);
        let said = self.text("stderr");
        assert!(words.iter().all(|word| said.contains(word)), "expected {words:?}");
        assert_eq!(self.text("stdout"), "");
        assert!(!self.path("result.json").exists());
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("the generator said:\n{}{}", self.text("stderr"), self.text("stdout"));
        }
    }
}

/// `path` has dots between its steps.
#[track_caller]
pub fn number(result: &Value, path: &str) -> f64 {
    let found = path.split('.').fold(result, |value, step| &value[step]);
    found.as_f64().unwrap_or_else(|| panic!("{path} is {found}"))
}

pub fn topic_count(address: &str) -> usize {
    metadata(address).topics.len()
}

pub fn metadata(address: &str) -> MetadataResponse {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let client = Client::connect(address).await.unwrap();
        let cluster = client.cluster();
        cluster.metadata(None, IfMissing::Report, cluster.deadline()).await.unwrap()
    })
}
