//! corelog's decisions, as state machines with no I/O, clock, thread or unseeded randomness.
//!
//! This crate is a part of the node, and no public API: any release may change any of it.

#![forbid(unsafe_code)]

pub mod control;
pub mod coordinator;
pub mod groups;
mod guard;
pub mod limits;
pub mod lost_quorum;
pub mod metadata;
mod quorum;
pub mod replica;
#[cfg(test)]
mod simulation;
pub mod transactions;
