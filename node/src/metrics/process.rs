//! The metrics that need no shard: of the process, its disk, and whom it has refused.
//!
//! What the kernel does not tell is left out.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, fs};

use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statvfs::statvfs;
use nix::time::ClockId;

use super::page::{NO_LABELS, NoLabels, Page};
use crate::security::audit;
use crate::settings::Settings;

const DESCRIPTORS: &str = "/proc/self/fd";

#[derive(Clone)]
pub struct Process {
    pub settings: Arc<Settings>,
    /// Since the Unix epoch.
    pub started_ms: i64,
}

impl Process {
    pub fn write(&self, page: &mut Page) -> fmt::Result {
        let version = [([("version", env!("CARGO_PKG_VERSION"))], 1_u64)];
        page.gauges("build_info", "Always 1. Its label is the program's version.", version)?;
        page.gauge("node_id", "This node's node.id.", self.settings.node_id.0)?;
        let started = self.started_ms as f64 / 1000.0;
        page.gauge("process_start_time_seconds", "When it started, in Unix time.", started)?;
        let cpu = ClockId::CLOCK_PROCESS_CPUTIME_ID.now().ok();
        let cpu = known(cpu.map(|time| Duration::from(time).as_secs_f64()));
        page.counters("process_cpu_seconds", "CPU time of all threads.", cpu)?;
        page.gauges("process_resident_memory_bytes", "Resident memory.", known(resident_bytes()))?;
        page.gauges("process_open_fds", "Open descriptors.", known(open_descriptors()))?;
        let limit = getrlimit(Resource::RLIMIT_NOFILE).ok().map(|(soft, _)| soft);
        page.gauges("process_max_fds", "The limit on open descriptors.", known(limit))?;

        let disk = statvfs(self.settings.data_dir.as_path()).ok();
        let size = disk.as_ref().map(|disk| disk.blocks() * disk.fragment_size());
        let free = disk.as_ref().map(|disk| disk.blocks_available() * disk.fragment_size());
        page.gauges("disk_size_bytes", "Size of the data directory's file system.", known(size))?;
        page.gauges("disk_free_bytes", "What the node may still use of it.", known(free))?;
        let reserve = self.settings.disk_reserve_bytes;
        page.gauge("disk_reserve_bytes", "Produces are refused when less is free.", reserve)?;

        let (logins, denials) = (audit::FAILED_LOGINS.load(Relaxed), audit::DENIALS.load(Relaxed));
        page.counter("failed_logins", "Logins and TLS handshakes that failed.", logins)?;
        page.counter("denials", "Operations that ACLs denied.", denials)
    }
}

fn known<T>(value: Option<T>) -> Option<(NoLabels, T)> {
    value.map(|value| (NO_LABELS, value))
}

fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    let kibibytes: u64 = line.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}

fn open_descriptors() -> Option<u64> {
    // Newer kernels give their number as the directory's size, which saves the listing.
    match fs::metadata(DESCRIPTORS).ok()?.len() {
        0 => Some(fs::read_dir(DESCRIPTORS).ok()?.count() as u64),
        count => Some(count),
    }
}
