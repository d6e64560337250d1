//! One partition's log: what is known about it, what is in memory, and its files.

pub(crate) mod checkpoint;
pub(crate) mod epochs;
pub(crate) mod files;
pub(crate) mod index;
pub(crate) mod lease;
pub(crate) mod producers;
pub(crate) mod segment;
pub(crate) mod state;
pub(crate) mod stretch;
pub(crate) mod tail;
