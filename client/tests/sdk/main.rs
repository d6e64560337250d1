//! The SDK against real brokers. Each test runs against corelog and against Kafka, as
//! `NAME::corelog` and `NAME::kafka`.

#[macro_use]
mod support;

mod admin;
mod connecting;
mod consuming;
mod consuming_crashes;
mod consuming_feed;
mod consuming_scripted;
mod groups;
mod groups_journal;
mod groups_mishaps;
mod operating;
mod producing;
mod security;
mod transactions;
