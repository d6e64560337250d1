//! The `corelog-bench` program against real brokers.

mod bad_input;
mod cluster;
mod dishonest;
mod faults;
mod program;
mod proxy;
mod workloads;
