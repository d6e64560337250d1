//! SIGTERM and SIGINT, taken by one thread that waits for them and by no handler.

use nix::sys::signal::{SigSet, Signal};

#[derive(Debug)]
pub struct StopSignals(SigSet);

impl StopSignals {
    /// Must be called before any thread starts, since threads inherit the mask.
    pub fn block() -> StopSignals {
        let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
        signals.thread_block().expect("the set holds valid signals");
        StopSignals(signals)
    }

    /// Sleeps until one arrives. One that came earlier counts.
    pub fn wait(&self) -> Signal {
        self.0.wait().expect("the set holds valid signals")
    }
}
