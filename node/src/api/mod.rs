//! Kafka's APIs, one to a file.

pub mod api_versions;
pub mod context;
pub mod create_topics;
pub mod delete_topics;
pub mod describe_cluster;
pub mod init_producer_id;
pub mod metadata;
mod operations;
#[cfg(test)]
mod tests;
