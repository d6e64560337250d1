//! Clusters of real corelog processes, spoken to in Kafka's protocol.

mod membership;
mod operating;
#[allow(dead_code, unused_imports, reason = "the protocol tests use the rest")]
#[path = "../protocol/support/mod.rs"]
mod protocol;
mod repair;
mod support;
