//! Chooses the CPU of each shard.

use std::thread;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use tracing::warn;

use crate::limits::LOCKED_BYTES_PER_SHARD;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CoresError {
    #[error("cannot read this process's CPU affinity: {0}; run it on at most 1024 CPUs")]
    Affinity(nix::Error),
    #[error(
        "--cores names CPU {cpu}, but this process may run only on CPUs {allowed:?}; \
         choose among those, or widen its affinity mask or cpuset"
    )]
    NotAllowed { cpu: usize, allowed: Vec<usize> },
    #[error(
        "locked memory is limited to {0} KiB, and a shard needs {needed} KiB; \
         raise the limit (ulimit -l, or LimitMEMLOCK=)",
        needed = LOCKED_BYTES_PER_SHARD / 1024
    )]
    LockedMemory(u64),
}

/// One CPU for each shard to run, and at least one.
pub fn shard_cores(chosen: Option<&[usize]>, locked_bytes: u64) -> Result<Vec<usize>, CoresError> {
    let mask = sched_getaffinity(Pid::this()).map_err(CoresError::Affinity)?;
    let allowed = (0..CpuSet::count()).filter(|cpu| mask.is_set(*cpu) == Ok(true)).collect();
    // The standard library counts the CPU quota of both versions of cgroups.
    let quota = thread::available_parallelism().map_or(usize::MAX, usize::from);
    choose(chosen, allowed, quota, locked_bytes)
}

fn choose(
    chosen: Option<&[usize]>,
    allowed: Vec<usize>,
    quota: usize,
    locked_bytes: u64,
) -> Result<Vec<usize>, CoresError> {
    if let Some(&cpu) = chosen.into_iter().flatten().find(|cpu| !allowed.contains(cpu)) {
        return Err(CoresError::NotAllowed { cpu, allowed });
    }
    let mut cores = chosen.unwrap_or(&allowed[..quota.min(allowed.len())]).to_vec();
    let covered = (locked_bytes / LOCKED_BYTES_PER_SHARD) as usize;
    if covered == 0 {
        return Err(CoresError::LockedMemory(locked_bytes / 1024));
    }
    if covered < cores.len() {
        warn!(
            "locked memory is limited to {} KiB, which covers {covered} of {} shards; \
             to run them all, raise it to {} KiB (ulimit -l, or LimitMEMLOCK=)",
            locked_bytes / 1024,
            cores.len(),
            cores.len() as u64 * LOCKED_BYTES_PER_SHARD / 1024,
        );
        cores.truncate(covered);
    }
    Ok(cores)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_fit_the_mask_the_quota_and_locked_memory() {
        let cores = |chosen, quota, locked| choose(chosen, vec![2, 3, 5], quota, locked);
        assert_eq!(cores(None, 8, u64::MAX), Ok(vec![2, 3, 5]));
        assert_eq!(cores(None, 2, u64::MAX), Ok(vec![2, 3]));
        assert_eq!(cores(None, 8, LOCKED_BYTES_PER_SHARD), Ok(vec![2]));
        assert_eq!(cores(None, 8, 65_536), Err(CoresError::LockedMemory(64)));
        assert_eq!(cores(Some(&[5, 5]), 1, u64::MAX), Ok(vec![5, 5]));
        assert!(matches!(cores(Some(&[4]), 8, u64::MAX), Err(CoresError::NotAllowed { .. })));
    }
}
