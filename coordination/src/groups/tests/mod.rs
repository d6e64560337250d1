//! Scenarios and a simulation, which speak to a coordinator as its driver does.

mod assignors;
mod bounds;
mod classic;
mod consumer;
mod migration;
mod offsets;
mod records;
mod requests;
mod rig;
mod simulated_client;
mod simulation;
