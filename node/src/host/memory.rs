//! Sizes the node's budget for buffers from the memory that it may use.

use std::fs;
use std::path::Path;

use nix::sys::sysinfo::sysinfo;

use crate::limits::{DEFAULT_MEMORY_DIVISOR, MAX_DEFAULT_MEMORY_BYTES_PER_SHARD, MIN_MEMORY_BYTES};
use crate::settings::Settings;

/// The budget of the whole node.
pub fn memory_bytes(settings: &Settings, shards: usize) -> u64 {
    settings.memory_bytes.unwrap_or_else(|| {
        let machine = sysinfo().map_or(u64::MAX, |info| info.ram_total());
        let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let cgroup = cgroup_limit(&membership, Path::new("/sys/fs/cgroup")).unwrap_or(u64::MAX);
        (machine.min(cgroup) / DEFAULT_MEMORY_DIVISOR)
            .clamp(MIN_MEMORY_BYTES, shards as u64 * MAX_DEFAULT_MEMORY_BYTES_PER_SHARD)
    })
}

/// The lowest limit of this process's cgroup and of those above it.
fn cgroup_limit(membership: &str, mount: &Path) -> Option<u64> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = if controllers.is_empty() {
            (mount.to_owned(), "memory.max")
        } else if controllers.split(',').any(|name| name == "memory") {
            (mount.join("memory"), "memory.limit_in_bytes")
        } else {
            return None;
        };
        let read = |group: &Path| fs::read_to_string(root.join(group).join(file)).ok();
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        groups.filter_map(|group| read(group)?.trim().parse().ok()).min()
    };
    membership.lines().filter_map(limit).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_the_process_counts_in_both_cgroup_versions() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("slice/memory.max", "2000\n"),
            ("slice/unit/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "3000\n"),
        ] {
            let path = mount.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        assert_eq!(cgroup_limit("0::/slice/unit\n", mount.path()), Some(2000));
        assert_eq!(cgroup_limit("5:cpu:/slice\n4:memory:/docker/1\n", mount.path()), Some(3000));
        assert_eq!(cgroup_limit("0::/\n", mount.path()), None);
    }
}
