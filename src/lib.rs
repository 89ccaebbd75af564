//! Finds Kueue Workload churn, quota leaks and stuck scheduling gates.
//!
//! The stable interfaces are the command line, the HTTP routes and the JSON report. `ARCHITECTURE.md` maps the modules.

#![cfg_attr(not(feature = "kafka"), allow(dead_code, reason = "the daemon's hand-over of clusters serves only Kafka"))]

mod access;
mod analysis;
mod cli;
mod config;
mod daemon;
mod decode;
mod engine;
mod forward;
mod kafka;
mod metrics;
mod model;
mod notify;
mod query;
mod report;
mod serve;
mod server;
mod setup;
mod source;
mod store;
mod stored;
mod telemetry;
mod web;

pub use cli::run;
