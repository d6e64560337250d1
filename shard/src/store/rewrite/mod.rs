//! What compaction and mending share: a partition's one job that writes segments anew, and the
//! segment that it writes.

mod job;
mod output;

pub(super) use self::job::{Job, Stop};
pub(super) use self::output::Output;
