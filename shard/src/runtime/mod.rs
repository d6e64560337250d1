//! The pinned thread that a shard runs on. glommio's types, and what works around its traps, stay
//! inside this module.

mod beat;
mod executor;
mod read_queue;
mod ring;
mod socket;
mod splice;
mod timer;

pub use beat::{Beat, Stalls, stalls};
pub use executor::{
    SHARD_DESCRIPTORS, ShardScheduler, blocking, busy_time, now_ms, spawn, start_shard, uptime,
    yield_if_needed,
};
pub use ring::Ring;
pub use socket::Socket;
pub use splice::{Pipe, Pipes, SpliceFile, SpliceFiles};
pub use timer::sleep;
