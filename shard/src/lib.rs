//! What one core owns: a journal, its partitions' segments and indexes, and the caches over them.
//!
//! [`Store`] is the whole of a shard's storage. It reaches files through [`disk::Disk`] and time
//! through [`Scheduler`], so the same code runs on io_uring ([`runtime`]) and in the simulation.
//!
//! This crate is internal to corelog and is no public API: any release may change any item.

pub mod buffer;
mod compaction;
pub mod disk;
mod envelope;
mod error;
pub mod inspect;
mod journal;
mod latencies;
pub mod limits;
mod log;
mod recovery;
pub mod replication;
pub mod runtime;
mod scheduler;
#[cfg(test)]
mod simulation;
mod store;
mod volume;

pub use error::StorageError;
pub use latencies::{LATENCY_BOUNDS_SECONDS, Latencies};
pub use log::producers::{ActiveProducer, SequenceError};
pub use log::tail::Oversize;
pub use recovery::{Replayed, replay_journals};
pub use scheduler::Scheduler;
pub use store::{
    Ack, Append, AppendError, AppendResults, AppendRules, Appended, Bounds, Compacted, Compaction,
    DeleteError, FileRange, Found, Headroom, PartitionFigures, Placement, Read, ReadError, Records,
    Retention, Scrub, Source, Store, StoreConfig, StoreFigures, Transfer, Watch,
};
pub use volume::Volume;
