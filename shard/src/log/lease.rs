//! Keeps the files of segments that have left a log until the reads that began earlier have ended.

use std::mem;
use std::sync::{Arc, OnceLock, Weak};

/// A reader holds a clone. Each lease holds the next, since its readers may use any segment that a
/// later change removes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lease(Arc<OnceLock<Lease>>);

pub(crate) struct EarlierReads(Weak<OnceLock<Lease>>);

impl Lease {
    /// Gives later readers a lease of their own.
    pub fn renew(&mut self) -> EarlierReads {
        let old = mem::take(self);
        old.0.set(self.clone()).expect("only the newest lease is renewed");
        EarlierReads(Arc::downgrade(&old.0))
    }
}

impl EarlierReads {
    pub fn have_ended(&self) -> bool {
        self.0.strong_count() == 0
    }
}
