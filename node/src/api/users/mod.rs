//! The APIs for users' SCRAM credentials.

pub mod alter;
pub mod describe;
