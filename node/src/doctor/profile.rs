//! The profiles in `tuning/`, compiled in. They say what is checked and why, and their paths are the
//! only files of the kernel that the doctor ever writes.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

const THROUGHPUT: &str = include_str!("../../../tuning/throughput.toml");
const LATENCY: &str = include_str!("../../../tuning/latency.toml");

#[derive(Clone, Copy, Debug, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Profile {
    Throughput,
    Latency,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Item {
    pub name: String,
    pub(super) only_with: Option<Feature>,
    /// The knob, with a `{name}` for each part that depends on the host. Empty if it has none.
    #[serde(default)]
    pub(super) path: String,
    pub(super) want: Want,
    /// A miss stops the node or endangers its records.
    #[serde(default)]
    pub(super) required: bool,
    /// What to do by hand. A knob that has this is never written.
    pub advice: Option<String>,
    pub reason: String,
    pub measured: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Feature {
    Numa,
    Nvme,
    Swap,
    Xfs,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Want {
    /// Any will do, and the first is written.
    OneOf(Vec<String>),
    /// Of a knob with several numbers, the last.
    AtLeast {
        base: u64,
        #[serde(default)]
        per_shard: u64,
        unlimited: Option<u64>,
    },
    AtMost(u64),
    WakeWithinUs(u64),
    SpreadOver(InterruptCpus),
    OwnSendQueues,
    IoUring,
    DirectIo,
    /// A row of `/proc/self/limits`.
    HardLimit {
        of: String,
        #[serde(default)]
        base: u64,
        #[serde(default)]
        per_shard: u64,
    },
    NotRunning(String),
    NearDisk(Share),
    WriteCache,
    FileSystem(Vec<String>),
    MountedWith(String),
    MountedWithout(Vec<String>),
    SyncP99AtMostUs(u64),
    CachedSyncP50AtLeastUs(u64),
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum InterruptCpus {
    ShardCpus,
    SpareCpus,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Share {
    SomeShards,
    AllShards,
}

impl Profile {
    pub fn items(self) -> Vec<Item> {
        let mut items = parse(THROUGHPUT);
        if let Profile::Latency = self {
            for item in parse(LATENCY) {
                match items.iter_mut().find(|known| known.name == item.name) {
                    Some(known) => *known = item,
                    None => items.push(item),
                }
            }
        }
        items
    }
}

fn parse(text: &str) -> Vec<Item> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        item: Vec<Item>,
    }
    toml::from_str::<File>(text).expect("a test reads both profiles").item
}

/// The paths that some profile may write.
pub(super) struct Knobs(Vec<String>);

impl Knobs {
    pub fn of_all_profiles() -> Knobs {
        let items = [THROUGHPUT, LATENCY].into_iter().flat_map(parse);
        let written = items.filter(|item| !item.path.is_empty() && item.advice.is_none());
        Knobs(written.map(|item| item.path).collect())
    }

    pub fn contains(&self, path: &str) -> bool {
        let fits = |(pattern, part): (&str, &str)| match pattern.split_once('{') {
            Some((stem, _)) => part.strip_prefix(stem).is_some_and(|name| {
                !["", ".", ".."].contains(&name) && !name.contains(char::is_control)
            }),
            None => pattern == part,
        };
        self.0.iter().any(|pattern| {
            pattern.split('/').count() == path.split('/').count()
                && pattern.split('/').zip(path.split('/')).all(fits)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::{LOCKED_BYTES_PER_SHARD, MAX_PIPES};

    #[test]
    fn every_item_has_a_reason_a_remedy_and_a_row_in_the_manual() {
        let manual = include_str!("../../../docs/tuning.md");
        for item in [THROUGHPUT, LATENCY].into_iter().flat_map(parse) {
            let has_remedy = !item.path.is_empty() || item.advice.is_some();
            assert!(has_remedy || matches!(item.want, Want::WriteCache), "{}", item.name);
            assert!(item.reason.ends_with('.'), "{}", item.name);
            let row = manual.lines().find(|row| row.starts_with(&format!("| `{}` |", item.name)));
            let mark = if item.measured { "| yes |" } else { "| no |" };
            assert!(row.is_some_and(|row| row.ends_with(mark)), "{}", item.name);
        }
    }

    #[test]
    fn the_figures_for_each_shard_are_the_nodes_own() {
        let items = Profile::Latency.items();
        let per_shard = |name| match items.iter().find(|item| item.name == name).unwrap().want {
            Want::AtLeast { per_shard, .. } | Want::HardLimit { per_shard, .. } => per_shard,
            _ => panic!("{name} does not grow with the shards"),
        };
        assert_eq!(per_shard("locked-memory"), LOCKED_BYTES_PER_SHARD);
        assert_eq!(per_shard("pipe-pages") * 4096, (MAX_PIPES as u64) << 20);
    }

    #[test]
    fn only_the_written_paths_of_the_profiles_are_knobs() {
        let knobs = Knobs::of_all_profiles();
        assert!(knobs.contains("/sys/block/nvme0n1/queue/scheduler"));
        assert!(knobs.contains("/sys/devices/system/cpu/cpu12/cpuidle/state3/disable"));
        for path in [
            "",
            "/proc/sys/kernel/io_uring_disabled",
            "/sys/block/nvme0n1/queue/write_cache",
            "/sys/block/../queue/scheduler",
            "/sys/block//queue/scheduler",
            "/sys/block/a/b/queue/scheduler",
            "/proc/sys/vm/swappiness/more",
            "proc/sys/vm/swappiness",
        ] {
            assert!(!knobs.contains(path), "{path}");
        }
    }
}
