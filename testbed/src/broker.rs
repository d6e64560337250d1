//! One broker process with its data directory. It keeps its address through restarts.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::ports::Port;
use crate::{corelog_program, in_repository, target_dir, wait_until};

/// Long enough for the script to fetch Kafka first.
const START_DEADLINE: Duration = Duration::from_secs(300);
const SHARDS: usize = 2;

/// Without the first two, the heartbeat in which a member gets its assignment depends on timing.
const KAFKA_SETTINGS: [&str; 5] = [
    "group.consumer.assignment.interval.ms=0",
    "group.consumer.assignor.offload.enable=false",
    // A broker that was killed cannot register again until its old session has run out.
    "broker.session.timeout.ms=6000",
    "transaction.state.log.num.partitions=4",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms=200",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Corelog,
    Kafka,
}

/// The process and its data are gone when this is dropped, or when the test's process ends.
pub struct Broker {
    kind: Kind,
    /// The process and its watchman.
    running: Option<(Child, Child)>,
    address: String,
    /// For clients, for other nodes, and for the second listener.
    ports: [Port; 3],
    /// The protocol of a second listener for clients.
    secure: Option<&'static str>,
    settings: Vec<String>,
    shards: usize,
    /// Its place among the allowed CPUs, counted round.
    cpu: usize,
    /// Under the target directory, because /tmp may be a file system without O_DIRECT.
    root: TempDir,
}

impl Broker {
    /// Each setting is `KEY=VALUE`. corelog gets two shards.
    pub fn start(kind: Kind, settings: &[&str]) -> Broker {
        let mut broker = Broker::new(kind, settings);
        broker.start_again();
        broker
    }

    /// Kafka brokers with the ids 1 to `count`. The first is also the only controller.
    pub fn kafka_cluster(count: usize, settings: &[&str]) -> Vec<Broker> {
        let mut brokers: Vec<_> = (0..count).map(|_| Broker::new(Kind::Kafka, settings)).collect();
        let voter = format!("controller.quorum.voters=1@127.0.0.1:{}", brokers[0].ports[1].number);
        for (broker, id) in brokers.iter_mut().zip(1..).skip(1) {
            let listener = format!("listeners=PLAINTEXT://{}", broker.address);
            let role = "process.roles=broker".to_owned();
            broker.settings.extend([format!("node.id={id}"), role, listener, voter.clone()]);
        }
        brokers.iter_mut().for_each(Broker::spawn);
        brokers.iter_mut().for_each(Broker::await_ready);
        brokers
    }

    /// corelog nodes with the ids 1 to `count`, all of them voters.
    pub fn corelog_cluster(count: usize, settings: &[&str]) -> Vec<Broker> {
        let mut nodes = Vec::from_iter((0..count).map(|_| Broker::new(Kind::Corelog, settings)));
        let voters = Broker::voters(&nodes);
        nodes.iter_mut().zip(1..).for_each(|(node, id)| node.enrol(id, &voters));
        nodes.iter_mut().for_each(Broker::spawn);
        nodes.iter_mut().for_each(Broker::await_ready);
        nodes
    }

    /// The list of voters in which these nodes have the ids from 1.
    pub fn voters(nodes: &[Broker]) -> String {
        let entry = |(node, id): (&Broker, i32)| format!("{id}@{}", node.peer_address());
        Vec::from_iter(nodes.iter().zip(1..).map(entry)).join(",")
    }

    /// Makes a corelog node part of a cluster, from its next start.
    pub fn enrol(&mut self, id: i32, voters: &str) {
        self.settings.extend([
            format!("node.id={id}"),
            format!("peer.listen={}", self.peer_address()),
            format!("controller.quorum.voters={voters}"),
        ]);
        self.cpu = id as usize;
    }

    /// Sets `KEY=VALUE` from the next start.
    pub fn set(&mut self, setting: &str) {
        self.settings.push(setting.to_owned());
    }

    /// From the next start it also has a listener of this protocol, at its `secure_address`.
    pub fn add_listener(&mut self, protocol: &'static str) {
        self.secure = Some(protocol);
    }

    fn listeners(&self) -> String {
        let secure = self.secure.map(|protocol| format!(",{protocol}://{}", self.secure_address()));
        format!("PLAINTEXT://{}{}", self.address, secure.unwrap_or_default())
    }

    /// A broker that has not been started.
    pub fn new(kind: Kind, settings: &[&str]) -> Broker {
        let target = target_dir();
        fs::create_dir_all(target.join("tmp")).unwrap();
        let ports = [(); 3].map(|()| Port::reserve());
        Broker {
            kind,
            running: None,
            address: format!("127.0.0.1:{}", ports[0].number),
            ports,
            secure: None,
            settings: settings.iter().map(|&setting| setting.to_owned()).collect(),
            shards: SHARDS,
            cpu: 0,
            root: TempDir::new_in(target.join("tmp")).unwrap(),
        }
    }

    /// Starts the broker after [`kill`](Self::kill) or [`stop`](Self::stop), and waits until it is ready.
    pub fn start_again(&mut self) {
        self.start_again_on(SHARDS);
    }

    pub fn start_again_on(&mut self, shards: usize) {
        self.shards = shards;
        self.spawn();
        self.await_ready();
    }

    /// Starts the process, and does not wait for it.
    pub fn spawn(&mut self) {
        assert!(self.running.is_none(), "the broker is still running");
        let mut command = match self.kind {
            Kind::Corelog => self.corelog_command(),
            Kind::Kafka => self.kafka_command(),
        };
        let child = command
            .args(self.settings.iter().flat_map(|setting| ["--set", setting]))
            .arg("--data-dir")
            .arg(self.data_dir())
            .stdin(Stdio::null())
            .stderr(File::create(self.root().join("log")).unwrap())
            .spawn()
            .unwrap();
        // Its input ends when this process does, however that happens.
        let watchman = Command::new("sh")
            .args(["-c", r#"read -r _; kill -9 "$0"; sleep 1; rm -rf "$1""#])
            .arg(child.id().to_string())
            .arg(self.root())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        self.running = Some((child, watchman));
    }

    fn corelog_command(&self) -> Command {
        let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
        let allowed = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu).unwrap());
        let cpu = allowed.cycle().nth(self.cpu).unwrap();
        let mut command = Command::new(corelog_program());
        command
            .args(["serve", "--listen", &self.listeners(), "--admin-listen", "127.0.0.1:0"])
            .args(["--cores", &vec![cpu.to_string(); self.shards].join(",")])
            .args(["--set", "journal.bytes=4194304"]);
        command
    }

    fn kafka_command(&self) -> Command {
        let [port, controller_port, _] = self.ports.each_ref().map(|port| port.number.to_string());
        let mut command = Command::new(in_repository("scripts/kafka"));
        command
            .args(["start", "--port", &port, "--controller-port", &controller_port])
            .args(KAFKA_SETTINGS.iter().flat_map(|setting| ["--set", setting]))
            .env("KAFKA_CLUSTER_ID", "corelogTestbedKafka00A")
            .env("KAFKA_HEAP", "512m")
            .env("KAFKA_LOG_LEVEL", "info")
            // So short a life does not repay the optimising compiler.
            .env("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1");
        if self.secure.is_some() {
            let (listeners, controller) = (self.listeners(), self.peer_address());
            command.args(["--set", &format!("listeners={listeners},CONTROLLER://{controller}")]);
            command.args(["--set", &format!("advertised.listeners={listeners}")]);
            let protocols = "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL";
            command.args(["--set", &format!("listener.security.protocol.map={protocols}")]);
        }
        command
    }

    pub fn await_ready(&mut self) {
        let ready = match self.kind {
            Kind::Corelog => "ready: listening on ",
            Kind::Kafka => "Kafka Server started",
        };
        let deadline = Instant::now() + START_DEADLINE;
        while !self.log().contains(ready) {
            let (child, _) = self.running.as_mut().unwrap();
            assert_eq!(child.try_wait().unwrap(), None, "the broker exited");
            assert!(Instant::now() < deadline, "the broker did not start");
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Ends the broker with SIGKILL, if it is running.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.take_process() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// Ends the broker with SIGTERM, and checks that corelog exits cleanly.
    pub fn stop(&mut self) {
        self.signal(Signal::SIGTERM);
        let status = self.await_exit();
        assert!(status.success() || self.kind == Kind::Kafka, "the node ended with {status}");
    }

    /// Starts a corelog node that must give up, and returns its reason.
    pub fn start_refused(&mut self) -> String {
        self.spawn();
        assert_eq!(self.await_exit().code(), Some(1));
        let log = self.log();
        log.lines().rfind(|line| line.contains("ERROR")).expect("it gave a reason").to_owned()
    }

    fn await_exit(&mut self) -> ExitStatus {
        let (child, _) = self.running.as_mut().unwrap();
        wait_until("the broker exits", || child.try_wait().unwrap().is_some());
        self.take_process().unwrap().wait().unwrap()
    }

    fn take_process(&mut self) -> Option<Child> {
        let (child, mut watchman) = self.running.take()?;
        watchman.kill().unwrap();
        watchman.wait().unwrap();
        Some(child)
    }

    /// Stops every thread with SIGSTOP. Connections stay open.
    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::SIGCONT);
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.running.as_ref().expect("the broker is running").0.id()
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn secure_address(&self) -> String {
        format!("127.0.0.1:{}", self.ports[2].number)
    }

    pub fn peer_address(&self) -> String {
        format!("127.0.0.1:{}", self.ports[1].number)
    }

    /// What the broker has logged since its last start.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.root().join("log")).unwrap_or_default()).into_owned()
    }

    /// The directory that holds `data`, which is the data directory, and `log`.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.root().join("data")
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = self.log();
            let last: Vec<_> = log.lines().rev().take(60).collect();
            eprintln!("the end of the log of {:?} at {}:", self.kind, self.address);
            last.iter().rev().for_each(|line| eprintln!("{line}"));
        }
    }
}
