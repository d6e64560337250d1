//! A `corelog serve` process with two shards and a data directory, both gone when it is dropped.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::{Connection, wait_until};

const SHARDS: usize = 2;
const READY: &str = "ready: listening on ";

pub struct Process {
    child: Child,
    address: String,
    settings: Vec<String>,
    /// Under the target directory, because /tmp may be a file system without O_DIRECT.
    root: TempDir,
}

impl Process {
    /// Each setting is `KEY=VALUE`.
    pub fn start(settings: &[&str]) -> Process {
        let root = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let settings: Vec<_> = settings.iter().map(|&setting| setting.to_owned()).collect();
        let child = spawn(root.path(), &settings, SHARDS);
        let mut process = Process { child, address: String::new(), settings, root };
        process.await_ready();
        process
    }

    /// Starts the node again after [`kill`](Self::kill) or [`stop`](Self::stop), on a new port.
    pub fn start_again(&mut self) {
        self.start_again_on(SHARDS);
    }

    pub fn start_again_on(&mut self, shards: usize) {
        assert!(self.child.try_wait().unwrap().is_some(), "the node is still running");
        self.child = spawn(self.root.path(), &self.settings, shards);
        self.await_ready();
    }

    fn await_ready(&mut self) {
        wait_until("the node is ready", || {
            assert_eq!(self.child.try_wait().unwrap(), None, "the node exited");
            let log = self.log();
            let Some((line, _)) = log.split_once(READY).and_then(|(_, rest)| rest.split_once('\n'))
            else {
                return false;
            };
            self.address =
                line.chars().take_while(|c| matches!(c, '0'..='9' | '.' | ':')).collect();
            true
        });
    }

    /// Ends the node with SIGKILL.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// Ends the node with SIGTERM, and checks that it exits cleanly.
    pub fn stop(&mut self) {
        kill(Pid::from_raw(self.child.id() as i32), Signal::SIGTERM).unwrap();
        wait_until("the node exits", || self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        assert!(status.success(), "the node ended with {status}");
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn connect(&self) -> Connection {
        Connection::open(&self.address)
    }

    /// What the node has logged since its last start.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.root.path().join("log")).unwrap()).into_owned()
    }

    /// The directory that holds `data`, which is the data directory, and `log`.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// The segments of one partition of the node's only topic, oldest first.
    pub fn segments(&self, partition: i32) -> Vec<PathBuf> {
        let entries = |dir: PathBuf| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
        let topics: Vec<_> = entries(self.root().join("data/topics")).collect();
        assert_eq!(topics.len(), 1, "{topics:?}");
        let mut segments: Vec<_> = entries(topics[0].join(partition.to_string()))
            .filter(|path| path.extension().is_some_and(|extension| extension == "log"))
            .collect();
        segments.sort();
        segments
    }

    /// The most memory that has been resident at once.
    pub fn peak_memory_bytes(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
    }
}

fn spawn(root: &Path, settings: &[String], shards: usize) -> Child {
    let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
    let cpu = (0..CpuSet::count()).find(|&cpu| allowed.is_set(cpu).unwrap()).unwrap();
    Command::new(env!("CARGO_BIN_EXE_corelog"))
        .args(["serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"])
        .args([
            "--cores",
            &vec![cpu.to_string(); shards].join(","),
            "--set",
            "journal.bytes=4194304",
        ])
        .args(settings.iter().flat_map(|setting| ["--set", setting]))
        .arg("--data-dir")
        .arg(root.join("data"))
        .stdin(Stdio::null())
        .stderr(File::create(root.join("log")).unwrap())
        .spawn()
        .unwrap()
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("the node's log:\n{}", self.log());
        }
    }
}
