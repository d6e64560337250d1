//! Kafka's protocol, spoken to the real binary.
//!
//! Apache Kafka gives the same answers to every test outside `own_process`. To see that, start one
//! with `scripts/kafka start` and run:
//!
//! ```text
//! CORELOG_TEST_BROKER=127.0.0.1:9092 cargo test -p corelog --test protocol -- --skip own_process
//! ```

mod api_versions;
mod classic_groups;
mod configs;
mod connections;
mod consumer_groups;
mod create_partitions;
mod create_topics;
mod delete_records;
mod delete_topics;
mod describe_logs;
mod fetch;
mod fetch_sessions;
mod find_coordinator;
mod idempotence;
mod leader_epochs;
mod list_offsets;
mod long_polls;
mod metadata;
mod offsets;
mod own_process;
mod produce;
mod support;
