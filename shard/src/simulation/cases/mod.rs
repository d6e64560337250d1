//! Directed cases on the simulated disk. `journal`, `partition` and `cleaning` hold a test for each row of the
//! recovery table in `docs/storage.md`.

mod acknowledgement;
mod cleaning;
mod full_disk;
mod io_errors;
mod journal;
mod loss;
mod mending;
mod pacing;
mod partition;
mod rig;
mod scrub;
mod upkeep;
