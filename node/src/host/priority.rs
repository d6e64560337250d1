//! Keeps the threads that share the shards' CPUs out of their way.

use rustix::process::{getpid, getpriority_process, setpriority_process};

/// Makes the calling thread that much nicer than the process's first one. If that fails, it merely
/// competes with the shards as an equal.
pub fn lower_priority(by: i32) {
    // Linux keeps a niceness for each thread, and a new thread inherits that of its parent.
    let first = getpriority_process(Some(getpid())).unwrap_or(0);
    _ = setpriority_process(None, first + by);
}
