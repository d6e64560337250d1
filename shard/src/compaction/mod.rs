//! The parts of compaction that do no I/O: which records go, and what is remembered between runs.

pub(crate) mod key_map;
pub(crate) mod progress;
pub(crate) mod sieve;
