//! corelog's decisions, as state machines with no I/O, clock, thread or unseeded randomness.
