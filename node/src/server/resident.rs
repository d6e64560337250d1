//! Has the allocator give freed memory back at once while the process is above `memory.bytes`.
//!
//! It otherwise keeps freed pages for seconds, and under a changing load those can be as many as
//! the budget. Below the budget it may: a fresh page costs more to touch than to fill.

use std::cell::Cell;
use std::ffi::c_long;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

use nix::unistd::{SysconfVar, sysconf};
use tracing::warn;

use crate::limits::{PURGE_STEP_DIVISOR, RESIDENT_CHECK_INTERVAL};

const STATM: &str = "/proc/self/statm";

/// The unit in which mimalloc hands out its arenas.
const PURGE_KIB: c_long = 64;

#[derive(Clone, Debug)]
pub struct Resident {
    statm: Option<Arc<File>>,
    page_bytes: u64,
    budget_bytes: u64,
}

/// One shard's watch. A purge also frees what other threads have returned to that shard's heap.
pub struct Purger {
    resident: Resident,
    checked: Cell<Instant>,
    /// The least that was resident since the last purge, which could not free that much.
    floor_bytes: Cell<u64>,
}

impl Resident {
    pub fn new(budget_bytes: u64) -> Resident {
        let statm = File::open(STATM).inspect_err(|error| {
            warn!("cannot open {STATM}: {error}; freed memory may exceed memory.bytes for seconds");
        });
        let page_bytes = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().expect("Linux has pages");
        Resident { statm: statm.ok().map(Arc::new), page_bytes: page_bytes as u64, budget_bytes }
    }

    pub fn purger(&self) -> Purger {
        Purger { resident: self.clone(), checked: Instant::now().into(), floor_bytes: 0.into() }
    }

    fn bytes(&self) -> Option<u64> {
        let mut line = [0; 64];
        let len = self.statm.as_ref()?.read_at(&mut line, 0).ok()?;
        let pages: u64 = str::from_utf8(&line[..len]).ok()?.split(' ').nth(1)?.parse().ok()?;
        Some(pages * self.page_bytes)
    }
}

impl Purger {
    /// Called where traffic passes, so that an idle node needs no timer.
    pub fn check(&self, now: Instant) {
        if now < self.checked.get() + RESIDENT_CHECK_INTERVAL {
            return;
        }
        self.checked.set(now);
        let Some(bytes) = self.resident.bytes() else { return };
        let (budget_bytes, floor_bytes) = (self.resident.budget_bytes, self.floor_bytes.get());
        if bytes > budget_bytes.max(floor_bytes + budget_bytes / PURGE_STEP_DIVISOR) {
            // By default it keeps every huge page of which any part is in use.
            mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_min_size, PURGE_KIB);
            mimalloc::collect(true);
            self.floor_bytes.set(self.resident.bytes().unwrap_or(bytes));
        } else {
            self.floor_bytes.set(floor_bytes.min(bytes));
        }
    }
}
