//! What the node needs from its machine, checked before any shard starts, so that each lack is
//! one clear message.

mod block_file;
mod cores;
mod data_dir;
pub mod identity;
mod listener;
mod memory;
mod priority;
mod resources;
pub mod service;
mod signals;

pub use block_file::{BLOCK_BYTES, BlockFile};
pub use cores::shard_cores;
pub use data_dir::{DataDir, DataDirError, create_durably, lock_patiently, sync_directory};
pub use listener::{advertised_address, bind};
pub use memory::memory_bytes;
pub use priority::lower_priority;
pub use resources::{probe_io_uring, raise_limits};
pub use signals::StopSignals;
