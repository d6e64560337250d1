//! The crate's public behaviour, on good input and on hostile input under a memory cap.

mod batches;
mod codecs;
mod compaction;
mod fetch_responses;
mod frames;
mod hostile;
mod peer;
mod produce_requests;
mod requests;
mod sasl;
mod validation;
