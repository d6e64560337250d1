//! Clusters of real corelog processes, spoken to in Kafka's protocol.

mod failover;
mod groups;
mod idempotence;
mod in_sync;
mod log_start;
mod membership;
mod operating;
#[allow(dead_code, unused_imports, reason = "the protocol tests use the rest")]
#[path = "../protocol/support/mod.rs"]
mod protocol;
mod repair;
mod routing;
mod scenes;
mod support;
mod transactions;
