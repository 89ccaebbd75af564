//! Renders reports and timelines for people.

pub mod explain;
pub mod gate;
mod incidents;
pub mod junit;
pub mod markdown;
pub mod redact;
mod table;
pub mod text;
pub mod top;
pub mod usage;
pub mod waste;
pub mod why;
pub mod workloads;
