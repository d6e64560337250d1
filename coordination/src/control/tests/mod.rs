//! Stories of a few nodes on a network in memory. Random faults are the simulator's work.

mod formats;
mod founding;
mod leases;
mod liveness;
mod log;
mod lost_quorum;
mod members;
mod network;
mod requests;

use crate::guard::Guard;

/// The story ends well with the rule, and badly without it.
fn needs(guard: Guard, story: fn()) {
    story();
    assert!(guard.is_missed_by(story), "the story ends well without {guard:?}");
}
