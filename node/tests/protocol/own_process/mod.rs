//! Tests that always start corelog itself: they need its process, its files or its settings, or
//! they cover an answer that differs from Kafka's on purpose.

mod administration;
mod bad_clients;
mod cleaning;
mod differences;
mod groups;
mod isolation;
mod logins;
mod quotas;
mod restarts;
mod rights;
mod segments;
mod settings;
mod transactions;
