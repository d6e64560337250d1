//! Counting and timing: what the load did, and what the processes used meanwhile.

mod meter;
mod processes;
mod replicas;
mod window;

pub use meter::{Meter, Tally};
pub use processes::{Gauge, Processes};
pub use replicas::ReplicaWatch;
pub use window::{Measured, Window};
