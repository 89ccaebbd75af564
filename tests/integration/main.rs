//! Tests of the program as its users run it.
//!
//! Those that need real servers are marked `#[ignore]` with the reason. `.ci/run` installs the servers and runs them;
//! they fail, not skip, if a server is missing.

mod alerts;
mod cluster;
mod deploy;
mod detection;
mod fleet;
mod input;
mod layers;
mod manual;
mod page;
mod questions;
mod remedies;
mod serve;
mod support;
