//! Renders reports and timelines for people.

pub mod explain;
pub mod html;
mod incidents;
pub mod redact;
pub mod text;
pub mod waste;
