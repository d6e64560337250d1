//! Kafka's protocol, spoken to the real binary.
//!
//! Apache Kafka gives the same answers to every test outside `own_process`. To see that, start one
//! with `scripts/kafka start` and run:
//!
//! ```text
//! CORELOG_TEST_BROKER=127.0.0.1:9092 cargo test -p corelog --test protocol -- --skip own_process
//! ```

mod api_versions;
mod connections;
mod create_topics;
mod delete_topics;
mod fetch;
mod fetch_sessions;
mod idempotence;
mod leader_epochs;
mod list_offsets;
mod long_polls;
mod metadata;
mod own_process;
mod produce;
mod support;
