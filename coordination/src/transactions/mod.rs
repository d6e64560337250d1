//! Transactions: who decides them, and what each partition knows of them.
//!
//! One [`Coordinator`] serves one partition of `__transaction_state`. It numbers each producer's
//! transactions. A partition's [`Ledger`] opens one only with its number, and a marker ends only the
//! one that it names. So a late or repeated message can neither leave one open nor end the next.

mod coordinator;
mod interface;
mod ledger;
mod record;
#[cfg(test)]
mod tests;
mod transaction;

pub use coordinator::Coordinator;
pub use interface::{
    Answer, Config, Effects, Enlisted, Listed, Markers, Producer, Reply, Request, Step,
    TransactionId,
};
pub use ledger::{Aborted, Ledger, LedgerError, Standing};
pub use transaction::{State, Transaction};
